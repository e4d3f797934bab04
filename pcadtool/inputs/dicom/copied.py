"""Turn what results copy from a header into a pydicom Dataset. No value, however invalid, fails or warns."""

from __future__ import annotations

import math

from pydicom import DataElement, Dataset, config, valuerep
from pydicom.datadict import dictionary_has_tag, dictionary_VR
from pydicom.errors import InvalidDicomError

from pcadtool.inputs.dicom.attributes import Attributes
from pcadtool.inputs.dicom.headers import Elements, Header
from pcadtool.inputs.dicom.tags import TAGS
from pcadtool.inputs.dicom.text import character_sets, decode, encodings_of
from pcadtool.inputs.files.listing import DamagedFileError

# The instance and its origin, the patient, de-identification, the study and series, and the pixels' history.
_GROUPS = (0x0008, 0x0010, 0x0012, 0x0020, 0x0028)
_PATIENT_POSITION = 0x0018_5100
_DEIDENTIFICATION_CODES = 0x0012_0064
_CHARACTER_SET = TAGS["SpecificCharacterSet"][0]
DICOM_DAMAGE = (OSError, InvalidDicomError, EOFError, ValueError, AttributeError, IndexError)  # as pydicom reports it


def dataset_of(header: Header) -> Dataset:
    names = character_sets(Attributes(header).raw("SpecificCharacterSet"))
    encodings = encodings_of(names)
    dataset = _dataset(header.elements, encodings)
    if any(names):
        dataset.add(DataElement(_CHARACTER_SET, "CS", "\\".join(names), validation_mode=config.IGNORE))
    try:
        codes = [_dataset(item, encodings) for item in header.items(header.elements.get(_DEIDENTIFICATION_CODES, b""))]
    except DamagedFileError:
        codes = []
    if codes:
        dataset.add_new(_DEIDENTIFICATION_CODES, "SQ", codes)
    return dataset


def _dataset(elements: Elements, encodings: list[str]) -> Dataset:
    dataset = Dataset()
    for tag, raw in elements.items():
        if (tag >> 16 in _GROUPS or tag == _PATIENT_POSITION) and dictionary_has_tag(tag) and tag != _CHARACTER_SET:
            vr = dictionary_VR(tag)
            if vr in valuerep.STR_VR:
                dataset.add(
                    DataElement(tag, vr, _value(raw.rstrip(b"\0 "), vr, encodings), validation_mode=config.IGNORE)
                )
    return dataset


def _value(raw: bytes, vr: str, encodings: list[str]) -> object:
    text = decode(raw, encodings)
    if vr == "PN":
        return valuerep.PersonName(text, encodings, original_string=raw, validation_mode=config.IGNORE)
    if vr not in ("DS", "IS"):
        return text
    try:
        numbers = [float(part) for part in text.replace(",", ".").split("\\")]
    except ValueError:
        return None
    if not all(map(math.isfinite, numbers)):
        return None
    return "\\".join(valuerep.format_number_as_ds(number) if vr == "DS" else str(int(number)) for number in numbers)
