"""What the objects that are made at sending share."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable

from pydicom import Dataset, FileMetaDataset, uid

from pcadtool.results.headers import PATIENT_KEYWORDS, REQUIRED_KEYWORDS, item

# From a report's SOP Instance UID, a SOP class and an instance number (0 for the series) to a UID.
Naming = Callable[[str, str, int], str]
EQUIPMENT = ("Manufacturer", "ManufacturerModelName", "SoftwareVersions", "DeviceSerialNumber")
PATIENT_AND_STUDY = (*REQUIRED_KEYWORDS, *PATIENT_KEYWORDS, "SpecificCharacterSet", "StudyInstanceUID")


def copied(source: Dataset, keywords: Iterable[str]) -> Dataset:
    dataset = Dataset()
    for keyword in keywords:
        if keyword in source:
            dataset.add(copy.deepcopy(source[keyword]))
    return dataset


def identify(dataset: Dataset, sop_class: str, instance_uid: str, series_uid: str) -> Dataset:
    dataset.SOPClassUID, dataset.SOPInstanceUID, dataset.SeriesInstanceUID = sop_class, instance_uid, series_uid
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    return dataset


def code(value: str, meaning: str) -> list[Dataset]:
    return [item(CodeValue=value, CodingSchemeDesignator="DCM", CodeMeaning=meaning)]


def name_of(content: Dataset) -> Dataset:
    """Return the concept name of a content item; an image reference may have none."""
    names = content.get("ConceptNameCodeSequence")
    return names[0] if names else item(CodeValue="", CodeMeaning="")


def point_text(content: Dataset) -> str:
    """Return a 3D point in words, or nothing for other coordinates. Only MRI reports have points."""
    if content.ValueType != "SCOORD3D" or content.GraphicType != "POINT":
        return ""
    return "L {:.1f}, P {:.1f}, S {:.1f} mm".format(*content.GraphicData)
