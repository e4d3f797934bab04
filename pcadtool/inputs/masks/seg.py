"""DICOM Segmentation objects, of MRI and of slides."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pydicom

from pcadtool.errors import InputError, reason
from pcadtool.geometry import Array, Grid, Volume
from pcadtool.inputs.dicom.attributes import Attributes, frame_views
from pcadtool.inputs.dicom.frames import Plane
from pcadtool.inputs.dicom.headers import DEFLATED, read_header
from pcadtool.inputs.dicom.kinds import SeriesKind
from pcadtool.inputs.dicom.pixels import read_pixels
from pcadtool.inputs.dicom.series import read_series
from pcadtool.inputs.dicom.stacks import plane_grid
from pcadtool.inputs.dicom.tiled import matrix_pixels
from pcadtool.inputs.files.identity import DicomStudy, is_ours
from pcadtool.inputs.files.listing import File
from pcadtool.inputs.masks.meaning import Code, Label
from pcadtool.inputs.masks.segment import MaskSegment
from pcadtool.inputs.masks.words import Meaning
from pcadtool.results.headers import matrix_grid

SAME_PLANE_MM = 0.05
_MAX_OFF_IMAGE = 0.6  # of a slice's thickness: a SEG on a finer grid names the nearest image
_USUAL_THICKNESS_MM = 3.0
_OUR_EQUIVOCAL = "Equivocal lesion"


def read_seg(path: Path, images: DicomStudy | Path | None = None) -> Iterator[MaskSegment]:
    header, pixels = read_pixels(File(str(path)))
    whole, frames = Attributes(header), frame_views(header)
    grid, slices = seg_grid(frames)
    if images:
        _check_references(frames, images)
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
            yield MaskSegment(_label(item, planes_of(number)[1].any()), partial(occupancy, number))


def read_slide_seg(path: Path, whole: Attributes) -> Iterator[MaskSegment]:
    if whole.header.syntax == DEFLATED:  # pydicom would inflate it whole, whatever its size
        raise InputError("a slide's SEG cannot be read deflated; save it in another transfer syntax")
    items = {number: item for item in whole.items("SegmentSequence") if (number := item.integer("SegmentNumber"))}
    try:
        dataset = pydicom.dcmread(path, force=True)
        volumes = [Volume(matrix_pixels(dataset, number), matrix_grid(dataset)) for number in items]
    except (OSError, EOFError, ValueError, RuntimeError, LookupError, AttributeError) as error:  # as highdicom raises
        raise InputError(f"it is not a readable mask ({reason(error)}); save it again") from error
    for item, volume in zip(items.values(), volumes, strict=True):
        label = _label(item, volume.array.any(), on_slide=True)
        if label.name == _OUR_EQUIVOCAL and is_ours(whole):  # it is coded as a lesion, but nobody has called it cancer
            label = replace(label, coded=Meaning.EQUIVOCAL)
        yield MaskSegment(label, partial(volume.with_array, volume.array))


def _check_references(frames: Sequence[Attributes], images: DicomStudy | Path) -> None:
    """Viewers place a frame by the image that it names or by its position, so the two must agree."""
    named = list(map(_source_images, frames))
    if len(set(named)) == 1 and len({Plane.of(frame).position_mm for frame in frames}) > 1:
        return  # one reference was copied to every frame, and says nothing
    known = defaultdict(list)  # anonymisers reuse UIDs
    for key, image in _images(images):
        known[key].append(image)
    for frame, keys in zip(frames, named, strict=True):
        sources = [image for key in keys for image in known[key]]
        if sources and not any(_lies_on(frame, image) for image in sources):
            raise InputError(
                "its frames do not lie where the images that they name do, so their slices are in doubt; save it again"
            )


def _source_images(frame: Attributes) -> frozenset[tuple[str, int]]:
    """Return the SOP Instance UID and frame number of each image that a frame was made from."""
    items = frame.items("SourceImageSequence")
    return frozenset(
        (item.text("ReferencedSOPInstanceUID"), item.integer("ReferencedFrameNumber", 1)) for item in items
    )


def _images(images: DicomStudy | Path) -> Iterator[tuple[tuple[str, int], Attributes]]:
    if isinstance(images, Path):
        for view in frame_views(read_header(File(str(images)))):
            yield from ((key, view) for key in _source_images(view))
    else:
        for series in read_series(images, lambda series: series.kind is not SeriesKind.GRADIENT_ECHO)[0]:
            yield from (((frame.sop_uid, frame.index + 1), frame.attributes) for frame in series.frames)


def _lies_on(frame: Attributes, image: Attributes) -> bool:
    ours, theirs = Plane.of(frame), Plane.of(image)
    if abs(ours.axes[0] @ theirs.axes[0]) < 0.999:  # resampled at an angle, so it lies on no one image
        return True
    thickness_mm = abs(image.number("SpacingBetweenSlices", "SliceThickness") or _USUAL_THICKNESS_MM)
    return bool(
        abs(np.subtract(ours.position_mm, theirs.position_mm) @ theirs.axes[0]) <= _MAX_OFF_IMAGE * thickness_mm
    )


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
