"""RT Structure Sets: polygons in patient space, filled into voxels."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from pcadtool.errors import InputError
from pcadtool.geometry import Array, Grid, Volume
from pcadtool.inputs.dicom.attributes import Attributes
from pcadtool.inputs.dicom.stacks import check_grid
from pcadtool.inputs.masks.meaning import Label
from pcadtool.inputs.masks.polygons import inside, is_nearly_closed
from pcadtool.inputs.masks.seg import SAME_PLANE_MM, code_of
from pcadtool.inputs.masks.segment import MaskSegment
from pcadtool.inputs.masks.words import Meaning

# ORGAN is missing on purpose: editors give it to everything.
_TYPES = {
    "GTV": Meaning.LESION,
    **dict.fromkeys(("CTV", "PTV"), Meaning.MARGIN),
    **dict.fromkeys(("EXTERNAL", "OAR", "AVOIDANCE", "SUPPORT", "FIXATION", "BOLUS", "MARKER"), Meaning.OTHER),
}
# Some editors draw through the centres of the outermost voxels, so a centre on the line is inside.
_NUDGES_PX = np.array([(1, 2), (2, -1), (-1, -2), (-2, 1)]) * 0.02
_PARALLEL_COSINE = 0.99995
_ON_SLICE = 0.1  # of a slice step
_THICKEST_SLICE_MM, _USUAL_SLICE_MM, _THIN_SLICE_MM = 5.0, 3.0, 2.0
_MAX_WARP_MM = 1.0


def read_rtstruct(whole: Attributes, grid: Grid) -> Iterator[MaskSegment]:
    """`grid` is the image's. Contours that were drawn on its slices come back as its own voxels."""
    structures = {item.integer("ROINumber"): item for item in whole.items("StructureSetROISequence")}
    contours, observations = (
        {item.integer("ReferencedROINumber"): item for item in whole.items(keyword)}
        for keyword in ("ROIContourSequence", "RTROIObservationsSequence")
    )
    if (structures and not whole.has("ROIContourSequence")) or contours.keys() - structures.keys():
        raise InputError("its contours do not match its list of structures; save it again")
    for number, item in structures.items():
        own = contours[number].items("ContourSequence") if number in contours else []
        lines = [(points, _is_closed(contour, points)) for contour in own if len(points := _points(contour)) >= 3]
        # A repeated polygon would be taken as a hole in its twin.
        polygons = list({points.tobytes(): points for points, closed in lines if closed}.values())
        coded = _coded(observations[number]) if number in observations else Meaning.UNKNOWN
        label = Label(number, item.text("ROIName"), coded, empty=not own, points_only=bool(own) and not polygons)
        yield MaskSegment(label, partial(_filled, polygons, grid, all(closed for _, closed in lines)))


def _coded(observation: Attributes) -> Meaning:
    coded = code_of(observation, "RTROIIdentificationCodeSequence").meaning
    return _TYPES.get(observation.text("RTROIInterpretedType").upper(), coded)


def _is_closed(contour: Attributes, points: Array) -> bool:
    return not contour.text("ContourGeometricType").upper().startswith("OPEN") or is_nearly_closed(points)


def _points(contour: Attributes) -> Array:
    if contour.text("ContourGeometricType").upper() == "POINT":
        return np.zeros((0, 3))
    numbers = contour.numbers("ContourData")
    if not numbers or len(numbers) % 3:
        raise InputError("a contour's points are missing or damaged; save it again")
    return np.reshape(numbers, (-1, 3))


def _filled(polygons: Sequence[Array], image: Grid, all_closed: bool) -> Volume:
    """Fill polygons in their own planes; a polygon inside another is a hole."""
    if not polygons:
        return Volume(np.zeros((1, 1, 1), np.uint8), image.crop((slice(0, 1),) * 3))
    if not all_closed:
        raise InputError("a structure has an open contour among its closed ones; close it, or delete it")
    grid = _grid_of(polygons, image)
    mask = np.zeros(grid.shape, bool)
    for points in map(grid.to_index, polygons):
        covered = [inside(points[:, 1:] + nudge, grid.shape[1:]) for nudge in _NUDGES_PX]
        mask[round(points[:, 0].mean())] ^= np.any(covered, axis=0)
    if not mask.any():  # smaller than a voxel
        mask[tuple(np.rint(grid.to_index(polygons[0].mean(axis=0))).astype(int))] = True
    return Volume(mask.view(np.uint8), grid)


def _grid_of(polygons: Sequence[Array], image: Grid) -> Grid:
    """Return a grid with a slice through each polygon, and the image's own pixels if it is parallel to them."""
    centred = np.concatenate([points - points.mean(axis=0) for points in polygons])
    normal = np.linalg.svd(centred, full_matrices=False)[2][2]
    if np.abs(centred @ normal).max() > _MAX_WARP_MM:
        raise InputError("the contours of one structure do not lie in parallel planes; export it as SEG")
    order = np.argsort(-np.abs(image.axes @ normal))
    axes, spacing_mm = image.axes[order], image.spacing_mm[order]
    parallel = abs(axes[0] @ normal) > _PARALLEL_COSINE
    if not parallel:
        axes = np.linalg.qr(np.array([normal, *axes[1:]]).T)[0].T
        spacing_mm[1:] = spacing_mm.min() / 2
    heights_mm = np.sort([(points.mean(axis=0) - image.origin_mm) @ axes[0] for points in polygons])
    spacing_mm[0] = _slice_step_mm(heights_mm, spacing_mm[0], parallel)
    lattice = Grid((1, 1, 1), image.origin_mm + heights_mm[0] * axes[0], axes, spacing_mm)
    index = np.rint(lattice.to_index(np.concatenate(polygons))).astype(int)
    grid = lattice.crop(tuple(map(slice, index.min(axis=0) - [0, 1, 1], index.max(axis=0) + np.array([1, 2, 2]))))
    check_grid(grid)
    return grid


def _slice_step_mm(heights_mm: Array, image_step_mm: float, parallel: bool) -> float:
    """Return how thick the contours are. The gap between two foci is not the thickness of a slice."""
    gaps = np.diff(heights_mm)
    gaps = gaps[gaps > 2 * SAME_PLANE_MM]
    slices = heights_mm / image_step_mm
    on_slices = parallel and np.abs(slices - np.rint(slices)).max() < _ON_SLICE
    if not len(gaps):
        return image_step_mm if on_slices else max(image_step_mm, _USUAL_SLICE_MM)
    gap = float(gaps.min())
    # Contours from thick slices also fall on the slices of a finely resampled image.
    from_thicker_slices = image_step_mm < _THIN_SLICE_MM and len(gaps) > 1 and gap <= _THICKEST_SLICE_MM
    if on_slices and not from_thicker_slices:
        return image_step_mm
    return gap if gap <= _THICKEST_SLICE_MM + SAME_PLANE_MM else gap / round(gap / _USUAL_SLICE_MM)
