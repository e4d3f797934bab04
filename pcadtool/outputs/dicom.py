"""What all our DICOM objects share: the patient's study, our equipment, and their source images."""

from __future__ import annotations

import io
from collections.abc import Mapping
from typing import Any

import highdicom as hd
import numpy as np
from numpy.typing import ArrayLike
from pydicom import Dataset, FileMetaDataset, uid, valuerep
from pydicom.datadict import dictionary_VR

from pcadtool import __version__
from pcadtool.geometry import Array, Volume
from pcadtool.inputs.discovery import OUR_MANUFACTURER
from pcadtool.inputs.studies import OPTIONAL_KEYWORDS, REQUIRED_KEYWORDS, Source
from pcadtool.outputs import codes
from pcadtool.outputs.provenance import Provenance, derived_uid

DEVICE_UID = derived_uid("device")


class Context:
    """Builds objects that belong to the study of `first`. `images` are what they are derived from."""

    def __init__(self, first: Dataset, provenance: Provenance) -> None:
        self._character_set, self.provenance = first.get("SpecificCharacterSet"), provenance
        self.images: list[Dataset] = []

    @property
    def algorithm(self) -> hd.AlgorithmIdentificationSequence:
        parameters = dict(line.split("=", 1) for line in self.provenance.parameters)
        return hd.AlgorithmIdentificationSequence(
            "pcadtool", codes.ARTIFICIAL_INTELLIGENCE, __version__, None, parameters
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
            "series_description": f"pcadtool {description} (research, unverified)",
            "contributing_equipment": [contributor],
        }

    def files(self, datasets: Mapping[str, Dataset]) -> dict[str, bytes]:
        return {f"{name}.dcm": self.encode(dataset) for name, dataset in datasets.items()}

    def encode(self, dataset: Dataset) -> bytes:
        dataset.pop("SpecificCharacterSet", None)
        if self._character_set:
            dataset.SpecificCharacterSet = self._character_set
        buffer = io.BytesIO()
        dataset.save_as(buffer, enforce_file_format=True)
        return buffer.getvalue()


class StackContext(Context):
    """Builds objects that belong to the source's study and lie on its grid.

    highdicom gets one plain stand-in image per slice, whatever the source's encoding or faults.
    `encode` points the references at the real instances and frames.
    """

    def __init__(self, source: Source, provenance: Provenance) -> None:
        super().__init__(source.headers[0], provenance)
        self.grid = source.grid
        self._frames: dict[str, tuple[Dataset, int]] = {}
        template = _template(source.headers[0], source)
        for index, (header, frame) in enumerate(source.slices):
            image = Dataset(dict(template.items()))
            image.file_meta = template.file_meta
            stand_in = header.SOPInstanceUID
            if header.get("SOPClassUID") != uid.MRImageStorage:
                stand_in = derived_uid("frame", index)
                self._frames[stand_in] = (header, frame.index)
            image.add_new("SOPInstanceUID", "UI", stand_in)
            image.add_new("ImagePositionPatient", "DS", decimals(frame.plane.position_mm))
            self.images.append(image)

    def on_grid(self, volume: Volume) -> Array:
        return volume.resample(self.grid).array

    def encode(self, dataset: Dataset) -> bytes:
        if self._frames:
            self._redirect(dataset, "")
        return super().encode(dataset)

    def _redirect(self, dataset: Dataset, parent: str) -> None:
        for element in dataset:
            if element.VR != "SQ":
                continue
            # Lists of evidence name whole instances, once each.
            whole = element.keyword == "ReferencedInstanceSequence" or parent == "ReferencedSeriesSequence"
            for item in element.value:
                if real := self._frames.get(item.get("ReferencedSOPInstanceUID")):
                    header, frame = real
                    item.ReferencedSOPClassUID = header.get("SOPClassUID") or uid.MRImageStorage
                    item.ReferencedSOPInstanceUID = header.SOPInstanceUID
                    if not whole and int(header.get("NumberOfFrames") or 1) > 1:
                        item.ReferencedFrameNumber = frame + 1
                self._redirect(item, element.keyword)
            if whole and all("ReferencedSOPInstanceUID" in item for item in element.value):
                element.value = list({item.ReferencedSOPInstanceUID: item for item in element.value}.values())


def decimals(values: ArrayLike) -> list[str]:
    """Keep every digit that fits: OHIF opens a map only if its orientation equals the source's exactly."""
    return [valuerep.format_number_as_ds(float(value)) for value in np.ravel(values)]


def load_standard() -> None:
    """Have highdicom read its 20 MB of module tables now, and not for the first object."""
    hd.SOPClass.copy_patient_and_study_information(
        hd.SOPClass("1", "1", 1, "1", uid.MRImageStorage, 1, "MR"),
        item(SOPClassUID=uid.MRImageStorage, SOPInstanceUID="1"),
    )


def item(**values: object) -> Dataset:
    dataset = Dataset()
    dataset.update(values)  # type: ignore[arg-type]
    return dataset


def with_valid_identity(image: Dataset) -> Dataset:
    """Add the attributes that highdicom requires, and blank those that it or a validator would reject."""
    for keyword in REQUIRED_KEYWORDS:
        image.add_new(keyword, dictionary_VR(keyword), image.get(keyword) or "")
    image.pop("SpecificCharacterSet", None)  # highdicom rejects the Japanese ones; `encode` puts it back
    # Anonymisers leave values that are not valid; ours must be.
    for keyword, parse in (("PatientBirthDate", valuerep.DA), ("StudyDate", valuerep.DA), ("StudyTime", valuerep.TM)):
        try:
            parse(image[keyword].value)
        except (TypeError, ValueError):
            image[keyword].value = ""
    if image.PatientSex not in ("M", "F", "O"):
        image.PatientSex = ""
    if "DeidentificationMethod" not in image and "DeidentificationMethodCodeSequence" not in image:
        image.pop("PatientIdentityRemoved", None)
    return image


def _template(header: Dataset, source: Source) -> Dataset:
    image = Dataset()
    for keyword in REQUIRED_KEYWORDS + OPTIONAL_KEYWORDS:
        if header.get(keyword):
            setattr(image, keyword, header.get(keyword))
    with_valid_identity(image)
    image.setdefault("FrameOfReferenceUID", derived_uid("space", image.SeriesInstanceUID))
    grid = source.grid
    image.SOPClassUID, image.Modality = uid.MRImageStorage, "MR"
    image.Rows, image.Columns = grid.shape[1:]
    image.ImageOrientationPatient = decimals(grid.axes[:0:-1])
    image.PixelSpacing = decimals(grid.spacing_mm[1:])
    image.SliceThickness = image.SpacingBetweenSlices = decimals(grid.spacing_mm[:1].round(5))[0]
    image.file_meta = FileMetaDataset()
    image.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    return image
