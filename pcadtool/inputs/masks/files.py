"""Open a file of named segments, whichever its format."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from pcadtool.errors import InputError
from pcadtool.geometry import Grid
from pcadtool.inputs.dicom.attributes import Attributes
from pcadtool.inputs.dicom.headers import NotDicomError, read_header
from pcadtool.inputs.files.identity import DicomStudy, is_ours
from pcadtool.inputs.files.listing import File
from pcadtool.inputs.masks.rtstruct import read_rtstruct
from pcadtool.inputs.masks.seg import read_seg, read_slide_seg
from pcadtool.inputs.masks.segment import MaskSegment
from pcadtool.inputs.masks.slicer import is_slicer, read_slicer
from pcadtool.inputs.volumes.files import is_volume, read_fields
from pcadtool.results.terms import OUR_MANUFACTURER


def has_segments(path: Path) -> bool:
    """Tell a SEG, RTSTRUCT or Slicer file from a volume of bare values."""
    return not is_volume(path) or is_slicer(path)


def is_our_mask(path: Path) -> bool:
    if is_volume(path):
        return read_fields(path).get("descrip") == OUR_MANUFACTURER
    return is_ours(read_mask_header(path))


def read_segments(path: Path, grid: Grid, images: DicomStudy | Path | None = None) -> list[MaskSegment]:
    """`grid` is the image's, which says how thick an RTSTRUCT's contours are. `images` is as in `StudyFacts`."""
    if is_volume(path):
        return list(read_slicer(path))
    with naming(path):
        whole = read_mask_header(path)
        if whole.has("StructureSetROISequence"):
            return list(read_rtstruct(whole, grid))
        if whole.has("SegmentSequence"):
            return list(read_slide_seg(path, whole) if whole.has("TotalPixelMatrixRows") else read_seg(path, images))
        raise InputError("it is neither a SEG nor an RTSTRUCT; name a mask file")


def read_mask_header(path: Path) -> Attributes:
    if not path.is_file():
        raise InputError("there is no such file; correct the path")
    try:
        return Attributes(read_header(File(str(path))))
    except NotDicomError as error:
        raise InputError("it is neither DICOM nor a label volume; name a mask file") from error


@contextlib.contextmanager
def naming(path: Path) -> Iterator[None]:
    """Put the file's name before any refusal."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path.name}: {error}") from error
