"""The sheets of a report's PDF as Secondary Capture, for archives that take no Structured Report."""

from __future__ import annotations

import contextlib

import pypdfium2
from PIL import Image
from pydicom import Dataset, uid

from pcadtool.delivery.forms.common import EQUIPMENT, PATIENT_AND_STUDY, Naming, copied, identify

_WIDTH_PX = 1240  # 150 dots per inch
_DATES = ("InstanceCreationDate", "InstanceCreationTime", "ContentDate", "ContentTime")


def report_pictures(pdf: bytes, report: Dataset, naming: Naming) -> list[Dataset]:
    """Return one series, in the study of `report` and with UIDs that follow from its own."""
    with contextlib.closing(pypdfium2.PdfDocument(pdf)) as sheets:
        return [
            _capture(report, sheet.render(_WIDTH_PX / sheet.get_width()).to_pil().convert("RGB"), number, naming)
            for number, sheet in enumerate(sheets, 1)
        ]


def _capture(report: Dataset, page: Image.Image, number: int, naming: Naming) -> Dataset:
    image = copied(report, (*PATIENT_AND_STUDY, *EQUIPMENT, *_DATES, "SeriesNumber", "SeriesDescription"))
    image.Modality, image.ConversionType, image.ImageType = "OT", "SYN", ["DERIVED", "SECONDARY"]
    image.InstanceNumber, image.PatientOrientation, image.BodyPartExamined = number, "", "PROSTATE"
    image.BurnedInAnnotation = "YES"  # every sheet names the patient
    image.Columns, image.Rows = page.size
    image.SamplesPerPixel, image.PhotometricInterpretation, image.PlanarConfiguration = 3, "RGB", 0
    image.BitsAllocated, image.BitsStored, image.HighBit, image.PixelRepresentation = 8, 8, 7, 0
    image.add_new("PixelData", "OB", page.tobytes())
    form, original_uid = uid.SecondaryCaptureImageStorage, report.SOPInstanceUID
    return identify(image, form, naming(original_uid, form, number), naming(original_uid, form, 0))
