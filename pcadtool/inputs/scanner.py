"""Which scanner made an MRI, as its header says."""

import contextlib
from pathlib import Path

from pcadtool.inputs.dicom.attributes import Attributes
from pcadtool.inputs.volumes.files import read_fields
from pcadtool.results.provenance import Scanner

_GAUSS_PER_TESLA = 10_000


def scanner_of_image(image: Attributes) -> Scanner:
    return _scanner(
        image.text("Manufacturer"), image.text("ManufacturerModelName"), image.number("MagneticFieldStrength")
    )


def scanner_of_volume(path: Path) -> Scanner:
    """ITK keeps DICOM's elements in the MetaImage and NRRD files that it converts, such as PI-CAI's."""
    fields, field_t = read_fields(path), None
    with contextlib.suppress(ValueError):
        field_t = float(fields.get("0018|0087", ""))
    return _scanner(fields.get("0008|0070", ""), fields.get("0008|1090", ""), field_t)


def _scanner(manufacturer: str, model: str, field: float | None) -> Scanner:
    """Give the nominal field strength: scanners of 3 T state 2.89, 3 or 30000."""
    field_t = field / _GAUSS_PER_TESLA if field and field > 100 else field
    nominal_t = None
    if field_t and 0 < field_t < 100:
        nominal_t = round(2 * field_t) / 2 if field_t > 1.4 else round(field_t, 2)
    return Scanner(manufacturer=_text(manufacturer), scanner_model=_text(model), field_strength_t=nominal_t)


def _text(value: str) -> str | None:
    return "".join(filter(str.isprintable, value)).strip()[:64] or None
