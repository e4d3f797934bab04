"""What all our DICOM objects share: the patient's study, our equipment, and their source images."""

from __future__ import annotations

import io
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import highdicom as hd
import numpy as np
from numpy.typing import ArrayLike
from pydicom import DataElement, Dataset, FileMetaDataset, charset, config, uid, valuerep
from pydicom.datadict import dictionary_VR

from pcadtool import __version__
from pcadtool.geometry import Array, Grid, Volume
from pcadtool.outputs import codes
from pcadtool.outputs.character_sets import choose_character_set
from pcadtool.results.headers import IMAGE_KEYWORDS, PATIENT_KEYWORDS, REQUIRED_KEYWORDS, Source, item, text_of
from pcadtool.results.identity import Identity, identifier
from pcadtool.results.provenance import Provenance, derived_uid
from pcadtool.results.result import MriResult, computed
from pcadtool.results.statements import Signature
from pcadtool.results.terms import OUR_MANUFACTURER

DEVICE_UID = derived_uid("device")
_PARSERS: dict[str, Callable[[str], object]] = {"DA": valuerep.DA, "TM": valuerep.TM, "AS": str}
_STATED_SETTINGS = ("threshold", "sections", "given_zones", "plan", "mpp", "slice", "mirror")


class Context:
    """Builds objects that belong to the study of `first`. `images` are what they are derived from."""

    def __init__(self, first: Dataset, provenance: Provenance, signature: Signature | None = None) -> None:
        self._character_set, self.provenance, self.signature = first.get("SpecificCharacterSet"), provenance, signature
        self.standing = "reviewed" if signature else "unverified"
        self.images: list[Dataset] = []
        self.patient_id = identifier(text_of(first, "PatientID"))
        self._identity = valid_identity(first)
        self._real_uids: dict[str, str] = {}

    @staticmethod
    def of_study(
        patient: Dataset, identity: Identity, provenance: Provenance, signature: Signature | None = None
    ) -> Context:
        """For objects that refer to no image. highdicom takes the study from one, so it gets a dummy."""
        context = Context(patient, provenance, signature)
        dummy = item(SeriesInstanceUID="1", SOPClassUID=uid.MRImageStorage, SOPInstanceUID="1")
        dummy.StudyInstanceUID = context.stand_in(identity.study_uid or "")
        context.images = [context.blanked(dummy)]
        return context

    def stand_in(self, real_uid: str) -> str:
        """Return a UID that the libraries take without a warning."""
        if uid.UID(real_uid, config.IGNORE).is_valid:
            return real_uid
        self._real_uids[valid := derived_uid("stand-in", real_uid)] = real_uid
        return valid

    def blanked(self, header: Dataset) -> Dataset:
        """Return a header for highdicom, whose warnings would quote the patient. `encode` puts him back."""
        image = Dataset(dict(header.items()))
        for keyword in (*PATIENT_KEYWORDS, "SpecificCharacterSet"):  # highdicom rejects the Japanese character sets
            image.pop(keyword, None)
        for keyword in REQUIRED_KEYWORDS:
            image.add_new(keyword, dictionary_VR(keyword), "")
        for keyword in ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID", "FrameOfReferenceUID"):
            if header.get(keyword):
                image.add_new(keyword, "UI", self.stand_in(text_of(header, keyword)))
        image.file_meta = FileMetaDataset()
        image.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
        return image

    @property
    def algorithm(self) -> hd.AlgorithmIdentificationSequence:
        return hd.AlgorithmIdentificationSequence(
            "pcadtool", codes.ARTIFICIAL_INTELLIGENCE, __version__, None, self.parameters
        )

    @property
    def parameters(self) -> dict[str, str]:
        """Return the models, and the settings that are not the user's own text, in short ASCII."""
        models = {role: f"{model.method} {model.sha256[:12]}" for role, model in self.provenance.models.items()}
        settings = {name: getattr(self.provenance.settings, name) for name in _STATED_SETTINGS}
        return models | {name: str(value) for name, value in settings.items() if value}

    def reference(self, name: str, sop_class: str) -> Dataset:
        """Return as much of another object of this result as it takes to refer to it."""
        return item(
            StudyInstanceUID=self.images[0].StudyInstanceUID,
            SeriesInstanceUID=self.provenance.uid(name, "series"),
            SOPClassUID=sop_class,
            SOPInstanceUID=self.provenance.uid(name),
        )

    def arguments(self, name: str, number: int, description: str) -> dict[str, Any]:
        """Return the constructor arguments that every object takes."""
        equipment = {
            "manufacturer": OUR_MANUFACTURER,
            "manufacturer_model_name": "pcadtool",
            "software_versions": __version__,
            "device_serial_number": "research",
        }
        contributor = hd.ContributingEquipment(purpose_of_reference=codes.PROCESSING_EQUIPMENT, **equipment)
        contributor.DeviceUID = DEVICE_UID
        return equipment | {
            "series_instance_uid": self.provenance.uid(name, "series"),
            "series_number": 9000 + number,
            "sop_instance_uid": self.provenance.uid(name),
            "instance_number": 1,
            "series_description": f"pcadtool {description} (research, {self.standing})",
            "contributing_equipment": [contributor],
        }

    def encode(self, dataset: Dataset) -> bytes:
        dataset.update(self._identity)
        if self.signature and dataset.SOPClassUID == uid.SegmentationStorage:
            dataset.add(person_name("ContentCreatorName", self.signature.reader))
        if self._real_uids:
            dataset.walk(self._restore_uid)
        choose_character_set(dataset, self._character_set)
        _mark_as_encoded(dataset)
        buffer = io.BytesIO()
        dataset.save_as(buffer, enforce_file_format=True)
        return buffer.getvalue()

    def _restore_uid(self, parent: Dataset, element: DataElement) -> None:
        """Put in a new element: highdicom shares the old one with the stand-in images."""
        if element.VR == "UI" and (real := self._real_uids.get(str(element.value))):
            parent.add(DataElement(element.tag, "UI", real, validation_mode=config.IGNORE))


class StackContext(Context):
    """Builds objects that belong to the source's study and lie on its grid.

    highdicom gets one plain stand-in image per slice, whatever the source's encoding or faults.
    `encode` points the references at the real instances and frames.
    """

    def __init__(self, source: Source, provenance: Provenance, signature: Signature | None = None) -> None:
        super().__init__(source.header, provenance, signature)
        self.grid = source.grid
        self._frames: dict[str, tuple[Dataset, int]] = {}
        self._series = {
            self.stand_in(header.SOPInstanceUID): self.stand_in(header.SeriesInstanceUID)
            for header, *_ in source.slices
        }
        template = _on_grid(self.blanked(source.header), source.grid)
        for index, (header, frame, position_mm) in enumerate(source.slices):
            image = Dataset(dict(template.items()))
            image.file_meta = template.file_meta
            stand_in = self.stand_in(header.SOPInstanceUID)
            if header.get("SOPClassUID") != uid.MRImageStorage:
                stand_in = derived_uid("frame", index)
                self._frames[stand_in] = (header, frame)
            image.add_new("SOPInstanceUID", "UI", stand_in)
            image.add_new("ImagePositionPatient", "DS", decimals(position_mm))
            self.images.append(image)

    @classmethod
    def of(cls, result: MriResult) -> StackContext:
        return cls(computed(result.source), result.provenance, result.review)

    def on_grid(self, volume: Volume) -> Array:
        return volume.resample(self.grid, nearest=True).array

    def encode(self, dataset: Dataset) -> bytes:
        if self._frames:
            self._redirect(dataset, "")
        if len(set(self._series.values())) > 1:
            self._regroup(dataset)
        return super().encode(dataset)

    def _regroup(self, dataset: Dataset) -> None:
        """Some anonymisers give each slice a series of its own. List each under that, where an archive has it."""
        for element in [element for element in dataset.iterall() if element.keyword == "ReferencedSeriesSequence"]:
            groups: dict[tuple[str, str], list[Dataset]] = defaultdict(list)
            for series in element.value:
                keyword = "ReferencedSOPSequence" if "ReferencedSOPSequence" in series else "ReferencedInstanceSequence"
                for instance in series[keyword].value:
                    own = self._series.get(instance.ReferencedSOPInstanceUID, series.SeriesInstanceUID)
                    groups[own, keyword].append(instance)
            element.value = [item(SeriesInstanceUID=own, **{key: members}) for (own, key), members in groups.items()]

    def _redirect(self, dataset: Dataset, parent: str) -> None:
        for element in dataset:
            if element.VR != "SQ":
                continue
            # Lists of evidence name whole instances, once each.
            whole = element.keyword == "ReferencedInstanceSequence" or parent == "ReferencedSeriesSequence"
            for entry in element.value:
                if real := self._frames.get(entry.get("ReferencedSOPInstanceUID")):
                    header, frame = real
                    entry.ReferencedSOPClassUID = header.get("SOPClassUID") or uid.MRImageStorage
                    entry.ReferencedSOPInstanceUID = self.stand_in(header.SOPInstanceUID)
                    if not whole and int(header.get("NumberOfFrames") or 1) > 1:
                        entry.ReferencedFrameNumber = frame + 1
                self._redirect(entry, element.keyword)
            if whole and all("ReferencedSOPInstanceUID" in entry for entry in element.value):
                element.value = list({entry.ReferencedSOPInstanceUID: entry for entry in element.value}.values())


def decimals(values: ArrayLike) -> list[str]:
    """Keep every digit that fits: OHIF opens a map only if its orientation equals the source's exactly."""
    return [valuerep.format_number_as_ds(float(value)) for value in np.ravel(values)]


def load_standard() -> None:
    """Have highdicom read its 20 MB of module tables now, and not for the first object."""
    hd.SOPClass.copy_patient_and_study_information(
        hd.SOPClass("1", "1", 1, "1", uid.MRImageStorage, 1, "MR"),
        item(SOPClassUID=uid.MRImageStorage, SOPInstanceUID="1"),
    )


def person_name(keyword: str, name: str) -> DataElement:
    """Keep a name as it was typed, but for separators beyond the three spellings of five parts that DICOM allows."""
    spellings = [spelling.replace("=", " ") for spelling in name.replace("\\", " ").split("=", 2)]
    valid = "=".join("^".join(part.replace("^", " ") for part in spelling.split("^", 4)) for spelling in spellings)
    return DataElement(keyword, "PN", valid, validation_mode=config.IGNORE)


def valid_identity(header: Dataset) -> Dataset:
    """Return the patient and the study as the source states them, blank where a validator would reject a value."""
    identity = Dataset()
    for keyword in (*REQUIRED_KEYWORDS, *filter(header.get, PATIENT_KEYWORDS)):
        value, vr = header.get(keyword) or "", dictionary_VR(keyword)
        # Anonymisers leave values that are not valid; ours must be.
        if (vr in _PARSERS and not _parses(value, vr)) or (keyword == "PatientSex" and value not in ("M", "F", "O")):
            value = ""
        if isinstance(value, valuerep.PersonName) and not value.encodings:
            value = str(value)  # else it keeps the bytes that it was first written as, in any other character set
        identity.add(DataElement(keyword, vr, value, validation_mode=config.IGNORE))
    if "DeidentificationMethod" not in identity and "DeidentificationMethodCodeSequence" not in identity:
        identity.pop("PatientIdentityRemoved", None)
    return identity


def _mark_as_encoded(dataset: Dataset) -> None:
    """pydicom converts a whole tree once, and then again from each item that is not marked as needing no conversion."""
    for element in dataset.values():
        for entry in dataset[element.tag].value if element.VR == "SQ" else ():
            entry.set_original_encoding(False, True, charset.default_encoding)
            _mark_as_encoded(entry)


def _parses(value: object, vr: str) -> bool:
    try:
        valuerep.validate_value(vr, str(value), config.RAISE)
        _PARSERS[vr](str(value))
    except ValueError:
        return False
    return True


def _on_grid(header: Dataset, grid: Grid) -> Dataset:
    image = Dataset({header[k].tag: header[k] for k in (*REQUIRED_KEYWORDS, *filter(header.get, IMAGE_KEYWORDS))})
    image.setdefault("FrameOfReferenceUID", derived_uid("space", image.SeriesInstanceUID))
    image.SOPClassUID, image.Modality = uid.MRImageStorage, "MR"
    image.Rows, image.Columns = grid.shape[1:]
    image.ImageOrientationPatient = decimals(grid.axes[:0:-1])
    image.PixelSpacing = decimals(grid.spacing_mm[1:])
    image.SliceThickness = image.SpacingBetweenSlices = decimals(grid.spacing_mm[:1].round(5))[0]
    image.file_meta = header.file_meta
    return image
