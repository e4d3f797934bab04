"""The rejection note of IHE Imaging Object Change Management (IOCM)."""

from __future__ import annotations

import datetime
from collections.abc import Sequence
from typing import NamedTuple

from pydicom import Dataset, uid

from pcadtool import __version__
from pcadtool.delivery.forms.common import EQUIPMENT, PATIENT_AND_STUDY, code, copied, identify
from pcadtool.results.headers import REQUIRED_KEYWORDS, item, text_of
from pcadtool.results.provenance import derived_uid

_SERIES_NUMBER = 9099
_IMAGES = (
    *(uid.SegmentationStorage, uid.ParametricMapStorage, uid.MRImageStorage),
    *(uid.SecondaryCaptureImageStorage, uid.VLWholeSlideMicroscopyImageStorage),
)


class Rejected(NamedTuple):
    sop_class: str
    uid: str
    series_uid: str


def rejection_note(
    objects: Sequence[Rejected], study_uid: str, patient_id: str, issuer: str, present: Dataset
) -> Dataset:
    """Return a note in the objects' own study. `present` is a header of the result that replaced them.

    Under the title for quality reasons, an archive may go on showing the objects; under this one it may not.
    """
    note, now = copied(present, EQUIPMENT), datetime.datetime.now()
    now_of = [text_of(present, keyword) for keyword in ("StudyInstanceUID", "PatientID", "IssuerOfPatientID")]
    if now_of == [study_uid, patient_id.strip(), issuer.strip()]:
        note.update(copied(present, PATIENT_AND_STUDY))
    else:  # the identifiers were corrected, and nothing of the present patient may go into the other's study
        note.update(item(**dict.fromkeys(REQUIRED_KEYWORDS, "")))
        note.SpecificCharacterSet, note.StudyInstanceUID, note.PatientID = "ISO_IR 192", study_uid, patient_id
        if issuer:
            note.IssuerOfPatientID = issuer
    note.Modality, note.SeriesNumber, note.InstanceNumber = "KO", _SERIES_NUMBER, 1
    note.SeriesDescription, note.SoftwareVersions = "pcadtool rejection note", __version__
    note.ContentDate, note.ContentTime = f"{now:%Y%m%d}", f"{now:%H%M%S}"
    note.ReferencedPerformedProcedureStepSequence = []
    note.ValueType, note.ContinuityOfContent = "CONTAINER", "SEPARATE"
    note.ConceptNameCodeSequence = code("113037", "Rejected for Patient Safety Reasons")
    note.ContentTemplateSequence = [item(MappingResource="DCMR", TemplateIdentifier="2010")]
    note.ContentSequence = [_description(), *map(_content, objects)]
    series = [
        item(SeriesInstanceUID=one, ReferencedSOPSequence=[_reference(o) for o in objects if o.series_uid == one])
        for one in dict.fromkeys(o.series_uid for o in objects)
    ]
    note.CurrentRequestedProcedureEvidenceSequence = [item(StudyInstanceUID=study_uid, ReferencedSeriesSequence=series)]
    names = ("rejection", *sorted(o.uid for o in objects))
    return identify(note, uid.KeyObjectSelectionDocumentStorage, derived_uid(*names), derived_uid(*names, "series"))


def _description() -> Dataset:
    name, text = code("113012", "Key Object Description"), "Superseded by a later result of pcadtool."
    return item(RelationshipType="CONTAINS", ValueType="TEXT", ConceptNameCodeSequence=name, TextValue=text)


def _content(rejected: Rejected) -> Dataset:
    value_type = "IMAGE" if rejected.sop_class in _IMAGES else "COMPOSITE"
    return item(RelationshipType="CONTAINS", ValueType=value_type, ReferencedSOPSequence=[_reference(rejected)])


def _reference(rejected: Rejected) -> Dataset:
    return item(ReferencedSOPClassUID=rejected.sop_class, ReferencedSOPInstanceUID=rejected.uid)
