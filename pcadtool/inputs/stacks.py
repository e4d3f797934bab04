"""Put frames in order along their normal, refuse gaps, and read their pixels."""

from __future__ import annotations

import tempfile
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pydicom
import SimpleITK as sitk
from pydicom import Dataset, uid

from pcadtool.errors import IncompleteStudyError, InputError
from pcadtool.geometry import Array, Grid, Volume
from pcadtool.inputs import limits, vendors
from pcadtool.inputs.files import File
from pcadtool.inputs.series import Frame, Plane, Series

_SAME_POSITION_MM = 0.05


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
    if not np.allclose(grid.axes @ grid.axes.T, np.eye(3), atol=5e-3) or not np.abs(grid.origin_mm).max() < 1e5:
        raise InputError("the image's position or orientation is not valid; correct the header or export again")


def stack_of(series: Series) -> Stack:
    """Check the series from its headers alone."""
    try:
        if series.damage:
            raise series.damage
        return _stack(series)
    except InputError as error:
        raise type(error)(f"{series.name}: {error}") from error


def _stack(series: Series) -> Stack:
    frames = list({(frame.sop_uid, frame.index, frame.plane): frame for frame in series.frames}.values())
    positions = np.array([frame.plane.position_mm for frame in frames])
    heights = positions @ series.plane.axes[0]
    order = np.argsort(heights, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(heights[order]) > _SAME_POSITION_MM) + 1)
    if len(groups) < 3:
        raise IncompleteStudyError(f"only {len(groups)} slice(s) are present; export the whole series")
    levels = heights[[group[0] for group in groups]]
    steps = np.diff(levels)
    usual_mm = float(np.min(steps))
    # Losing every other slice leaves even steps, but wider than the scanner set.
    stated_mm = abs(series.attributes.number("SpacingBetweenSlices") or usual_mm)
    if stated_mm >= 0.9 * (series.attributes.number("SliceThickness") or np.inf):
        usual_mm = min(usual_mm, stated_mm * 1.3)
    if steps.max() > 1.5 * usual_mm:
        raise IncompleteStudyError(
            f"a slice is missing after slice {steps.argmax() + 1} (a gap of {steps.max():.1f} mm); "
            "export the series again"
        )
    grid = plane_grid(frames[groups[0][0]].plane, len(groups), float(steps.mean()))
    for level, group in enumerate(groups):
        if np.abs(positions[group] - grid.to_patient([level, 0, 0])).max() > 0.1 * grid.spacing_mm[0]:
            raise InputError("the slices are unevenly spaced or shifted against each other; export the original images")
    return Stack(series.name, grid, [[frames[index] for index in group] for group in groups])


def read_volume(series: Series) -> Volume:
    """Read a series that has one image at each position; exact copies are dropped."""
    stack = stack_of(series)
    planes = read_planes(stack)
    if any(not np.array_equal(images[0], other) for images in planes for other in images[1:]):
        raise InputError(f"{series.name}: different images share a position; choose a series that holds one volume")
    return Volume(np.stack([images[0] for images in planes]), stack.grid)


def diffusion_stacks(series: Series) -> dict[float, Stack]:
    """Return a stack per b-value: the trace images where there are any, else the directional ones."""
    if any(frame.b_value is None for frame in series.frames):
        raise unknown_b_values(series)
    whole = stack_of(series)
    stacks = {}
    for b_value in series.b_values:
        slices = [[frame for frame in frames if frame.b_value == b_value] for frames in whole.slices]
        traces = [[frame for frame in frames if not vendors.is_directional(frame.attributes)] for frames in slices]
        counts = [len(frames) for frames in slices]
        if not all(traces) and (any(traces) or min(counts) < max(counts)):
            lacking = [not frames for frames in traces].index(True) if any(traces) else int(np.argmin(counts))
            raise IncompleteStudyError(
                f"{series.name}: slice {lacking + 1} lacks an image with b = {b_value:.0f}; export the series again"
            )
        stacks[b_value] = Stack(whole.name, whole.grid, traces if all(traces) else slices)
    return stacks


def unknown_b_values(series: Series) -> InputError:
    return InputError(
        f"{series.name}: the b-values are not in the headers; "
        "export it with its private tags, or include the scanner's ADC map and high-b image"
    )


def read_trace(stack: Stack) -> Volume:
    """Read one b-value. The geometric mean over directions or repeats is the trace image."""
    planes = [
        images[0] if len(images) == 1 else np.prod(np.maximum(images, 0) ** (1 / len(images)), axis=0)
        for images in read_planes(stack)
    ]
    return Volume(np.stack(planes).astype(np.float32), stack.grid)


def read_planes(stack: Stack) -> list[list[Array]]:
    """Return each frame's real values, float32, in the layout of `stack.slices`."""
    frames = [frame for frames in stack.slices for frame in frames]
    if len(frames) * np.prod(stack.grid.shape[1:], dtype=float) > limits.MAX_VOXELS:
        raise InputError(f"{stack.name}: it has over {limits.MAX_VOXELS:,} voxels; use the original resolution")
    by_file: dict[File, list[Frame]] = defaultdict(list)
    for frame in frames:
        by_file[frame.file].append(frame)
    values: dict[tuple[File, int], Array] = {}
    for file, wanted in by_file.items():
        try:
            values |= _real_values(file, wanted)
        except Exception as error:  # decoders raise all sorts
            raise IncompleteStudyError(
                f"{stack.name}: a slice is truncated or its pixels cannot be decoded; "
                "export the series again, uncompressed"
            ) from error
    return [[values[frame.file, frame.index] for frame in frames] for frames in stack.slices]


def _real_values(file: File, frames: Sequence[Frame]) -> dict[tuple[File, int], Array]:
    with file.open() as stream:
        dataset = pydicom.dcmread(stream, force=True)
    stored = decode(dataset)
    values = {}
    for frame in frames:
        view = frame.attributes
        slope, intercept = view.number("RealWorldValueSlope"), view.number("RealWorldValueIntercept")
        if slope is None:
            slope, intercept = view.number("RescaleSlope"), view.number("RescaleIntercept")
        real = stored[frame.index] * (slope or 1.0) + (intercept or 0.0)
        values[file, frame.index] = np.nan_to_num(real.astype(np.float32), posinf=0, neginf=0)
    return values


def decode(dataset: Dataset) -> Array:
    """Return the stored values as (frame, row, column)."""
    if "TransferSyntaxUID" not in dataset.file_meta:
        implicit, _ = dataset.original_encoding
        dataset.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian if implicit else uid.ExplicitVRLittleEndian
    shape = (int(dataset.get("NumberOfFrames") or 1), dataset.Rows, dataset.Columns)
    if dataset.file_meta.TransferSyntaxUID in (uid.JPEGLossless, uid.JPEGLosslessSV1, uid.JPEGExtended12Bit):
        # pydicom's only plugin for these is GPL. ITK's decoder would apply the rescale, so hide it.
        bare = dataset.group_dataset(0x0028)
        bare.update(dataset.group_dataset(0x7FE0))
        bare.file_meta, bare.RescaleSlope, bare.RescaleIntercept = dataset.file_meta, 1, 0
        bare.SOPClassUID, bare.SOPInstanceUID = dataset.SOPClassUID, dataset.SOPInstanceUID
        with tempfile.NamedTemporaryFile(suffix=".dcm") as copy:
            bare.save_as(copy.name, enforce_file_format=True)
            return sitk.GetArrayFromImage(sitk.ReadImage(copy.name, imageIO="GDCMImageIO")).reshape(shape)
    return np.asarray(dataset.pixel_array).reshape(shape)
