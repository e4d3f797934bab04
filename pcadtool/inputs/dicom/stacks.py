"""Put frames in order along their normal, refuse gaps, and read their pixels."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pcadtool.errors import IncompleteStudyError, InputError
from pcadtool.geometry import Array, Grid, Volume
from pcadtool.inputs import limits
from pcadtool.inputs.dicom import vendors
from pcadtool.inputs.dicom.attributes import Attributes
from pcadtool.inputs.dicom.frames import Frame, Plane
from pcadtool.inputs.dicom.pixels import read_pixels
from pcadtool.inputs.dicom.series import MIN_SLICES, Series, partition
from pcadtool.inputs.dicom.tags import TAGS
from pcadtool.inputs.files.listing import ChangedInputError

_SAME_POSITION_MM = 0.05
_MAX_SKEW = 5e-3  # of direction cosines that should be at right angles
_MAX_POSITION_MM = 1e5
# In slice spacings.
_MAX_STEP = 1.5  # a wider step is a gap
_MAX_STEP_OVER_STATED = 1.3  # the stated spacing is nominal
_MIN_STATED_SPACING = 0.9  # of the thickness; less is the gap between slices, as some scanners state it
_MAX_OFFSET = 0.1  # of a slice from its place in the grid


@dataclass(frozen=True)
class Stack:
    """A regular grid, and the frames that lie at each of its slices."""

    name: str
    grid: Grid
    slices: list[list[Frame]]


def plane_grid(plane: Plane, slices: int, step_mm: float) -> Grid:
    """Return the grid that starts at `plane` and ascends along its normal."""
    grid = Grid((slices, *plane.shape), np.array(plane.position_mm), plane.axes, np.array([step_mm, *plane.pixel_mm]))
    check_grid(grid)
    return grid


def check_grid(grid: Grid) -> None:
    low, high = limits.SPACING_RANGE_MM
    if np.prod(grid.shape, dtype=float) > limits.MAX_VOXELS:
        raise InputError(f"the image has over {limits.MAX_VOXELS:,} voxels; use the original resolution")
    if not np.all((low <= grid.spacing_mm) & (grid.spacing_mm <= high)):
        raise InputError(f"the voxel size is not within {low} to {high} mm; correct the header or export again")
    if (
        not np.allclose(grid.axes @ grid.axes.T, np.eye(3), atol=_MAX_SKEW)
        or not np.abs(grid.origin_mm).max() < _MAX_POSITION_MM
    ):
        raise InputError("the image's position or orientation is not valid; correct the header or export again")


def stack_of(series: Series) -> Stack:
    """Check the series from its headers alone."""
    try:
        if series.damage:
            raise series.damage
        return _stack(series)
    except InputError as error:
        raise type(error)(f"{series.name}: {error}") from error


def _levels(series: Series) -> tuple[Array, list[Array]]:
    """Return each frame's height along the normal, and the frames' indices at each height, ascending."""
    heights = np.array([frame.plane.position_mm for frame in series.frames]) @ series.plane.axes[0]
    order = np.argsort(heights, kind="stable")
    return heights, np.split(order, np.flatnonzero(np.diff(heights[order]) > _SAME_POSITION_MM) + 1)


def _stack(series: Series) -> Stack:
    frames = series.frames
    heights, groups = _levels(series)
    if len(groups) < MIN_SLICES:
        raise IncompleteStudyError(f"only {len(groups)} slice(s) are present; export the whole series")
    levels = heights[[group[0] for group in groups]]
    steps = np.diff(levels)
    usual_mm = float(np.min(steps))
    # Losing every other slice leaves even steps, but wider than the scanner set.
    stated_mm = abs(series.attributes.number("SpacingBetweenSlices") or usual_mm)
    if stated_mm >= _MIN_STATED_SPACING * (series.attributes.number("SliceThickness") or np.inf):
        usual_mm = min(usual_mm, stated_mm * _MAX_STEP_OVER_STATED)
    if steps.max() > _MAX_STEP * usual_mm:
        raise IncompleteStudyError(
            f"a slice is missing after slice {steps.argmax() + 1} (a gap of {steps.max():.1f} mm); "
            "export the series again"
        )
    grid = plane_grid(frames[groups[0][0]].plane, len(groups), float(steps.mean()))
    places = grid.to_patient([[level, 0, 0] for level, group in enumerate(groups) for _ in group])
    positions = [frames[index].plane.position_mm for group in groups for index in group]
    if np.abs(positions - places).max() > _MAX_OFFSET * grid.spacing_mm[0]:
        raise InputError("the slices are unevenly spaced or shifted against each other; export the original images")
    return Stack(series.name, grid, [[frames[index] for index in group] for group in groups])


def read_volume(series: Series, *, comparable: bool = False) -> Volume:
    """Read a series that has one image at each position; exact copies are dropped."""
    stack = stack_of(series)
    planes = read_planes(stack, comparable=comparable)
    if not all(map(_are_equal, planes)):
        raise InputError(f"{series.name}: different images share a position; choose a series that holds one volume")
    return Volume(np.stack([images[0] for images in planes]), stack.grid)


def diffusion_stacks(series: Series, needed: Collection[float]) -> dict[float, Stack]:
    """Return a stack for each b-value that is needed. Faults in the others are ignored."""
    parts = {b: series.where(lambda frame: frame.b_value == b) for b in series.b_values}  # noqa: B023
    levels = {}
    for b_value, part in parts.items():
        heights, groups = _levels(part)
        levels[b_value] = heights[[group[0] for group in groups]]
    deepest = max(levels.values(), key=len)
    short = [b_value for b_value in parts if len(levels[b_value]) < len(deepest)]
    stacks = {}
    for b_value in filter(needed.__contains__, parts):
        if b_value in short and not series.damage:
            distances = np.abs(deepest[:, None] - levels[b_value]).min(axis=1)
            raise _lacks_image(series, int(distances.argmax()), b_value)
        # A damaged file's b-value is unknown. If another b-value lacks an image, we take the file to be that one.
        accounted_for = short and b_value not in short
        stacks[b_value] = _traces(replace(parts[b_value], damage=None) if accounted_for else parts[b_value], b_value)
    _check_same_place(series, stacks)
    return stacks


def _traces(series: Series, b_value: float) -> Stack:
    """Keep the trace images where there are any, else the directional ones."""
    stack = stack_of(series)
    traces = [[frame for frame in frames if not vendors.is_directional(frame.attributes)] for frames in stack.slices]
    if all(traces):
        return replace(stack, slices=traces)
    counts = [len(frames) for frames in (traces if any(traces) else stack.slices)]
    if min(counts) < max(counts):
        raise _lacks_image(series, int(np.argmin(counts)), b_value)
    return stack


def _lacks_image(series: Series, level: int, b_value: float) -> InputError:
    return IncompleteStudyError(
        f"{series.name}: slice {level + 1} lacks an image with b = {b_value:.0f}; export the series again"
    )


def _check_same_place(series: Series, stacks: dict[float, Stack]) -> None:
    """Either the header or the anatomy has moved, and a fit across the two would be wrong if we guessed."""
    for (first_b, first), (b_value, stack) in itertools.pairwise(stacks.items()):
        ends = [[0, 0, 0], [first.grid.shape[0] - 1, 0, 0]]
        apart_mm = np.linalg.norm(stack.grid.to_patient(ends) - first.grid.to_patient(ends), axis=1).max()
        if apart_mm > _MAX_OFFSET * first.grid.spacing_mm[0]:
            raise InputError(
                f"{series.name}: the images with b = {b_value:.0f} are positioned {apart_mm:.1f} mm apart from those "
                f"with b = {first_b:.0f}; include the scanner's ADC map and high-b image in the export"
            )


def unknown_b_values(series: Series) -> InputError:
    return InputError(
        f"{series.name}: the b-values are not in the headers; "
        "export it with its private tags, or include the scanner's ADC map and high-b image"
    )


def read_trace(stack: Stack, *, comparable: bool = False) -> Volume:
    """Read one b-value."""
    return Volume(np.stack([trace_of(images) for images in read_planes(stack, comparable=comparable)]), stack.grid)


def trace_of(images: Sequence[Array]) -> Array:
    """Return the geometric mean over directions or repeats."""
    if len(images) == 1:
        return images[0]
    return np.asarray(np.prod(np.maximum(images, 0) ** (1 / len(images)), axis=0), np.float32)


def read_planes(stack: Stack, *, comparable: bool = False) -> list[list[Array]]:
    """Return each frame's real values, float32, in the layout of `stack.slices`.

    `comparable` undoes the scale that a scanner gave each series, for signals that are fitted together.
    """
    originals = [frame for frames in stack.slices for frame in frames]
    if len(originals) * np.prod(stack.grid.shape[1:], dtype=float) > limits.MAX_VOXELS:
        raise InputError(f"{stack.name}: it has over {limits.MAX_VOXELS:,} voxels; use the original resolution")
    values: dict[Frame, Array] = {}
    try:
        for frames in partition((copy for frame in originals for copy in (frame, *frame.copies)), lambda f: f.file):
            header, stored = read_pixels(frames[0].file)
            if header != frames[0].attributes.header:
                raise ChangedInputError
            values |= {frame: _real_values(stored[frame.index], frame.attributes, comparable) for frame in frames}
    except InputError as error:
        raise type(error)(f"{stack.name}: {error}") from error
    if not all(_are_equal([values[copy] for copy in (frame, *frame.copies)]) for frame in originals):
        raise InputError(
            f"{stack.name}: different images have the same header, so two examinations may be mixed; "
            "put each in a folder of its own, and run them apart"
        )
    return [[values[frame] for frame in frames] for frames in stack.slices]


def _are_equal(images: Sequence[Array]) -> bool:
    return all(np.array_equal(images[0], other) for other in images[1:])


def _real_values(stored: Array, frame: Attributes, comparable: bool) -> Array:
    scale = vendors.scale_slope(frame) if comparable else None
    prefix = "RealWorldValue" if frame.raw("RealWorldValueSlope") and not scale else "Rescale"
    keywords = (f"{prefix}Slope", f"{prefix}Intercept")
    if not frame.raw(keywords[0]).strip() and (private := vendors.private_rescale(frame))[0]:
        frame = Attributes(frame.header, [{TAGS[key][0]: raw for key, raw in zip(keywords, private, strict=True)}])
    if any(frame.raw(keyword).strip() and not frame.numbers(keyword) for keyword in keywords):
        raise InputError("an image's rescale slope or intercept is not a number; export the series again")
    slope, intercept = frame.number(keywords[0]) or 1.0, frame.number(keywords[1]) or 0.0
    with np.errstate(all="ignore"):
        real = stored * slope + intercept
        values: Array = (real / (slope * scale) if scale else real).astype(np.float32)
    values[~np.isfinite(values)] = 0
    return values
