"""The parts that all our TID 1500 reports are made of."""

from __future__ import annotations

import datetime
from collections.abc import Sequence
from typing import Any

import highdicom as hd
from highdicom import sr
from pydicom import Dataset
from pydicom.sr.coding import Code

from pcadtool import __version__
from pcadtool.outputs import codes
from pcadtool.outputs.dicom import DEVICE_UID, Context, person_name
from pcadtool.results.headers import item
from pcadtool.results.provenance import Replaced
from pcadtool.results.statements import Signature
from pcadtool.results.terms import EQUIVOCAL, NEGATIVE, NOT_ASSESSED, POSITIVE, Status

_PRESENCE = {
    POSITIVE: codes.PRESENT,
    EQUIVOCAL: codes.EQUIVOCAL,
    NEGATIVE: codes.ABSENT,
    NOT_ASSESSED: codes.NOT_EVALUATED,
}


def presence(status: Status) -> sr.QualitativeEvaluation:
    return sr.QualitativeEvaluation(_PRESENCE[status], codes.NEOPLASM)


def tracking(name: str, context: Context) -> sr.TrackingIdentifier:
    return sr.TrackingIdentifier(context.provenance.uid(name), _printable(name))


def measurement(name: Code, value: float, unit: Code, digits: int = 3, **details: Any) -> sr.Measurement:
    return sr.Measurement(name, round(value, digits), unit, **details)


def if_known(name: Code, value: float | None, unit: Code, digits: int = 3, **details: Any) -> list[sr.Measurement]:
    return [] if value is None else [measurement(name, value, unit, digits, **details)]


def probability(value: float, source: sr.AlgorithmIdentification | None = None) -> sr.Measurement:
    return measurement(codes.PROBABILITY, 100 * value, codes.PERCENT, 1, derivation=codes.MAXIMUM, algorithm_id=source)


def algorithm(context: Context) -> sr.AlgorithmIdentification:
    return sr.AlgorithmIdentification(
        "pcadtool", __version__, [f"{name}={value}" for name, value in context.parameters.items()]
    )


def segment(segmentation: Dataset, number: int, context: Context) -> sr.ReferencedSegment:
    series = sr.SourceSeriesForSegmentation(context.images[0].SeriesInstanceUID)
    return sr.ReferencedSegment(segmentation.SOPClassUID, segmentation.SOPInstanceUID, number, source_series=series)


def comment(group: Any, *texts: str, name: Code = codes.COMMENT) -> None:
    """Add a comment to a measurement group for each text that is not empty."""
    for text in filter(None, texts):
        group[0].ContentSequence.append(sr.TextContentItem(name, _printable(text), "CONTAINS"))


def by_reader(name: Code, value: Code, author: Signature) -> sr.QualitativeEvaluation:
    """Return a judgement that is marked as its author's, not the model's."""
    evaluation = sr.QualitativeEvaluation(name, value)
    evaluation[0].ContentSequence = sr.ContentSequence(_reader(author))
    return evaluation


def document(
    context: Context,
    naming: tuple[str, int, str],
    title: Code,
    groups: Sequence[Any],
    evidence: Sequence[Dataset],
    procedure: Code = codes.PROSTATE_MRI,
    subject: sr.SubjectContext | None = None,
) -> Dataset:
    """Return a report of measurement groups. `naming` is its name, and its series' number and description."""
    for index, group in enumerate(groups):
        group[0].ObservationUID = context.provenance.uid(naming[0], "observation", index)
    device = sr.DeviceObserverIdentifyingAttributes(DEVICE_UID, "pcadtool", "pcadtool", "pcadtool")
    observer = sr.ObservationContext(
        observer_person_context=_reader(context.signature) if context.signature else None,
        observer_device_context=sr.ObserverContext(sr.CodedConcept.from_code(codes.DEVICE), device),
        subject_context=subject,
    )
    # highdicom copies and re-parses the whole tree, which costs more than building it, so the groups go in later.
    empty_group = sr.MeasurementsAndQualitativeEvaluations(tracking(naming[0], context))
    report = sr.MeasurementReport(observer, procedure, [empty_group], title)
    written = hd.sr.Comprehensive3DSR(
        evidence=[*context.images, *evidence], content=report[0], is_complete=True, **context.arguments(*naming)
    )
    written.ContentSequence[-1].ContentSequence = [group[0] for group in groups]
    if context.signature:
        _verify(written, context.signature)
    # A slide that was given its patient later has left its made-up one behind.
    if (replaced := context.provenance.replaces) and replaced.patient_id == context.patient_id:
        written.PredecessorDocumentsSequence = [_predecessor(written, replaced, naming[0], context)]
    return written


def _printable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)


def _reader(signature: Signature) -> sr.ObserverContext:
    person = sr.PersonObserverIdentifyingAttributes("Stand^In", organization_name=signature.organisation)
    person[0].add(person_name("PersonName", signature.reader))
    return sr.ObserverContext(sr.CodedConcept.from_code(codes.PERSON), person)


def _verify(document: Dataset, signature: Signature) -> None:
    observer = item(
        VerifyingOrganization=signature.organisation,
        VerificationDateTime=f"{datetime.datetime.fromisoformat(signature.signed_at):%Y%m%d%H%M%S%z}",
        VerifyingObserverIdentificationCodeSequence=[],
    )
    observer.add(person_name("VerifyingObserverName", signature.reader))
    document.VerificationFlag, document.PreliminaryFlag = "VERIFIED", "FINAL"
    document.VerifyingObserverSequence = [observer]


def _predecessor(document: Dataset, replaced: Replaced, name: str, context: Context) -> Dataset:
    instance, series, study = Dataset(), Dataset(), Dataset()
    instance.ReferencedSOPClassUID = document.SOPClassUID
    instance.ReferencedSOPInstanceUID = replaced.uid(name)
    series.SeriesInstanceUID, series.ReferencedSOPSequence = replaced.uid(name, "series"), [instance]
    study_uid = context.stand_in(replaced.study_uid) if replaced.study_uid else document.StudyInstanceUID
    study.StudyInstanceUID, study.ReferencedSeriesSequence = study_uid, [series]
    return study
