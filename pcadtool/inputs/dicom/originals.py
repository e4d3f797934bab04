"""Tell the scanner's own series from the copies that workstations make, which may be marked, filtered or cropped."""

import re
from collections.abc import Sequence

from pcadtool.inputs.dicom.frames import is_capture
from pcadtool.inputs.dicom.series import Series

_NAMED_AS_COPY = re.compile(r"(?i)annot|overlay|burn[te]|(?<![a-z])(copy|copie|kopie|copia|marked|markiert)(?![a-z])")


def originality(series: Series) -> tuple[bool, ...]:
    """Return a key by which an original ranks above a copy."""
    image = series.attributes
    return (
        image.text("BurnedInAnnotation") != "YES",
        not is_capture(image),
        "SECONDARY" not in image.words("ImageType"),
        not _NAMED_AS_COPY.search(series.description),
    )


def is_underived(series: Series) -> bool:
    return "DERIVED" not in series.attributes.words("ImageType")


def is_copy(series: Series, others: Sequence[Series]) -> bool:
    """Say whether a series names one of the others as its source, or repeats its slices and ranks below it."""
    sources = series.attributes.raw("SourceImageSequence")
    for other in others:
        if other is series or other.kind is not series.kind or series.b_values not in ([], other.b_values):
            continue
        uids = {frame.sop_uid.encode() for frame in other.frames} - {frame.sop_uid.encode() for frame in series.frames}
        if uids & set(re.findall(rb"\d[\d.]+", sources)):
            return True
        if other.plane.is_parallel(series.plane) and originality(other) > originality(series):
            return True
    return False
