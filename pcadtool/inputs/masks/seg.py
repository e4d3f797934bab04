"""DICOM Segmentation objects, of MRI and of slides."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pydicom

from pcadtool.errors import InputError, reason
from pcadtool.geometry import Array, Grid, Volume
from pcadtool.inputs.dicom.attributes import Attributes, frame_views
from pcadtool.inputs.dicom.frames import Plane
from pcadtool.inputs.dicom.headers import DEFLATED
from pcadtool.inputs.dicom.pixels import read_pixels
from pcadtool.inputs.dicom.stacks import plane_grid
from pcadtool.inputs.dicom.tiled import matrix_pixels
from pcadtool.inputs.files.listing import File
from pcadtool.inputs.masks.meaning import Code, Label
from pcadtool.inputs.masks.segment import Segment
from pcadtool.results.headers import matrix_grid

SAME_PLANE_MM = 0.05


def read_seg(path: Path) -> Iterator[Segment]:
    header, pixels = read_pixels(File(str(path)))
    whole, frames = Attributes(header), frame_views(header)
    grid, slices = seg_grid(frames)
    items = {item.integer("SegmentNumber"): item for item in whole.items("SegmentSequence")}
    labelmap = whole.text("SegmentationType") == "LABELMAP"
    full = 1 if labelmap else whole.integer("MaximumFractionalValue", 1)
    owners = np.array([frame.integer("ReferencedSegmentNumber") for frame in frames])
    if not labelmap and not np.isin(owners, list(items)).all():
        raise InputError("some of its frames belong to no segment; save it again")

    def planes_of(number: int) -> tuple[Array, Array]:
        return (slices, pixels == number) if labelmap else (slices[owners == number], pixels[owners == number])

    def occupancy(number: int) -> Volume:
        array, (indices, planes) = np.zeros(grid.shape, np.float32), planes_of(number)
        array[indices] = planes / np.float32(full)
        return Volume(array, grid)

    for number, item in items.items():
        if not (labelmap and number == whole.integer("PixelPaddingValue")):
            yield Segment(_label(item, planes_of(number)[1].any()), partial(occupancy, number))


def read_slide_seg(path: Path, whole: Attributes) -> Iterator[Segment]:
    if whole.header.syntax == DEFLATED:  # pydicom would inflate it whole, whatever its size
        raise InputError("a slide's SEG cannot be read deflated; save it in another transfer syntax")
    items = {number: item for item in whole.items("SegmentSequence") if (number := item.integer("SegmentNumber"))}
    try:
        dataset = pydicom.dcmread(path, force=True)
        volumes = [Volume(matrix_pixels(dataset, number), matrix_grid(dataset)) for number in items]
    except (OSError, EOFError, ValueError, RuntimeError, LookupError, AttributeError) as error:  # as highdicom raises
        raise InputError(f"it is not a readable mask ({reason(error)}); save it again") from error
    for item, volume in zip(items.values(), volumes, strict=True):
        yield Segment(_label(item, volume.array.any(), on_slide=True), partial(volume.with_array, volume.array))


def seg_grid(frames: Sequence[Attributes]) -> tuple[Grid, Array]:
    """Return the grid that a SEG's or map's frames span, and each frame's slice in it."""
    planes = [Plane.of(frame) for frame in frames]
    heights = np.array([plane.position_mm for plane in planes]) @ planes[0].axes[0]
    steps = np.diff(np.sort(heights))
    steps = steps[steps > SAME_PLANE_MM]
    # Empty frames are omitted, so the steps between frames can all be wider than the slices.
    stated = (abs(frames[0].number(key) or 0) for key in ("SpacingBetweenSlices", "SliceThickness"))
    for step_mm in (*stated, steps.min() if len(steps) else 0):
        index = (heights - heights.min()) / (step_mm or np.nan)
        if np.abs(index - np.rint(index)).max() < 0.1:
            index = np.rint(index).astype(int)
            step_mm = np.ptp(heights) / index.max() if index.max() else step_mm
            return plane_grid(planes[int(heights.argmin())], int(index.max()) + 1, step_mm), index
    raise InputError("its frames do not lie on a regular grid; save it again on the image's grid")


def code_of(item: Attributes, type_keyword: str) -> Code:
    def text(sequence: str, keyword: str) -> str:
        return next((code.text(keyword) for code in item.items(sequence)), "")

    category = text("SegmentedPropertyCategoryCodeSequence", "CodeValue")
    return Code(category, text(type_keyword, "CodeValue"), text(type_keyword, "CodeMeaning"))


def _label(item: Attributes, drawn: object, *, on_slide: bool = False) -> Label:
    coded = code_of(item, "SegmentedPropertyTypeCodeSequence").meaning
    return Label(item.integer("SegmentNumber"), item.text("SegmentLabel"), coded, on_slide, empty=not drawn)
