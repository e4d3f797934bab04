"""Voxel grids in patient space, and the pixels that lie on them.

Arrays are indexed (slice, row, column). Points are DICOM patient coordinates in
millimetres: x grows to the patient's left, y to the back, z to the head (LPS).
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

if TYPE_CHECKING:
    import SimpleITK as sitk  # imported where it is used: sorting files needs grids, but no pixels

Array = NDArray[Any]
Box = tuple[slice, ...]

# Where the slice, row and column index grow in an upright axial image.
AXIAL_AXES = np.array([[0.0, 0.0, 1.0], [0.0, 1.0, 0.0], [1.0, 0.0, 0.0]])


@dataclass(frozen=True, eq=False)
class Grid:
    """A regular grid.

    Parameters
    ----------
    origin_mm
        Centre of voxel (0, 0, 0).
    axes
        Rows are the unit vectors along which the slice, row and column index grow.
    spacing_mm
        Step of the slice, row and column index.
    """

    shape: tuple[int, ...]
    origin_mm: Array
    axes: Array
    spacing_mm: Array

    @classmethod
    def of(cls, image: sitk.Image) -> Grid:
        return cls(
            shape=image.GetSize()[::-1],
            origin_mm=np.array(image.GetOrigin()),
            axes=np.reshape(image.GetDirection(), (3, 3)).T[::-1],
            spacing_mm=np.array(image.GetSpacing()[::-1]),
        )

    @classmethod
    def around(cls, centre_mm: ArrayLike, shape: Sequence[int], axes: Array, spacing_mm: ArrayLike) -> Grid:
        spacing = np.asarray(spacing_mm, float)
        corner_mm = ((np.asarray(shape) - 1) / 2 * spacing) @ axes
        return cls(tuple(int(n) for n in shape), np.asarray(centre_mm) - corner_mm, axes, spacing)

    @property
    def voxel_mm3(self) -> float:
        return float(np.prod(self.spacing_mm))

    @property
    def size_mm(self) -> Array:
        return np.asarray(self.shape * self.spacing_mm)

    @property
    def centre_mm(self) -> Array:
        return self.to_patient((np.asarray(self.shape) - 1) / 2)

    def to_patient(self, index: ArrayLike) -> Array:
        """Return the patient coordinates of (..., 3) indices."""
        return np.asarray(self.origin_mm + (np.asarray(index) * self.spacing_mm) @ self.axes)

    def to_index(self, point_mm: ArrayLike) -> Array:
        """Return the fractional indices of (..., 3) patient coordinates."""
        steps = (np.asarray(point_mm) - self.origin_mm) @ np.linalg.inv(self.axes)
        return np.asarray(steps / self.spacing_mm)

    def matches(self, other: Grid, tolerance_mm: float = 0.01) -> bool:
        """Say whether both grids have the same voxels in the same order."""
        corners = np.array([[0, 0, 0], *np.diag(self.shape)])
        apart_mm = self.to_patient(corners) - other.to_patient(corners)
        return self.shape == other.shape and bool(np.abs(apart_mm).max() <= tolerance_mm)

    def upright(self) -> Grid:
        """Return the same voxels, indexed feet to head, front to back and right to left."""
        cosines = AXIAL_AXES @ self.axes.T
        order = list(max(itertools.permutations(range(3)), key=lambda p: np.abs(cosines[range(3), p]).sum()))
        signs = np.sign(cosines[range(3), order])
        return Grid.around(
            self.centre_mm,
            [self.shape[axis] for axis in order],
            self.axes[order] * signs[:, None],
            self.spacing_mm[order],
        )

    def respaced(self, spacing_mm: ArrayLike) -> Grid:
        """Return a grid of about the same extent with another voxel size."""
        shape = np.maximum(np.floor(self.size_mm / spacing_mm + 0.51), 1).astype(int)
        return Grid.around(self.centre_mm, list(shape), self.axes, spacing_mm)

    def box_around(self, other: Grid, margin: ArrayLike = 0) -> Box:
        """Return the part of this grid that the other one reaches, with a margin in voxels. It may be empty."""
        corners = self.to_index(other.to_patient(list(itertools.product(*((-1, n) for n in other.shape)))))
        edges = (corners.min(axis=0) - margin, corners.max(axis=0) + 2 + margin)
        return tuple(map(slice, *(np.clip(edge, 0, self.shape).astype(int) for edge in edges)))

    def crop(self, box: Box) -> Grid:
        return replace(
            self,
            shape=tuple(int(part.stop - part.start) for part in box),
            origin_mm=self.to_patient([part.start for part in box]),
        )


@dataclass(frozen=True, eq=False)
class Volume:
    """Pixels with their geometry. Floats are intensities; integers and booleans are labels."""

    array: Array
    grid: Grid

    @classmethod
    def of(cls, image: sitk.Image) -> Volume:
        import SimpleITK as sitk

        return cls(sitk.GetArrayFromImage(image), Grid.of(image))

    def to_image(self) -> sitk.Image:
        import SimpleITK as sitk

        array = self.array.astype(np.uint8) if self.array.dtype == bool else self.array
        image = sitk.GetImageFromArray(array)
        image.SetOrigin(self.grid.origin_mm.tolist())
        image.SetSpacing(self.grid.spacing_mm[::-1].tolist())
        image.SetDirection(self.grid.axes[::-1].T.ravel().tolist())
        return image

    def with_array(self, array: Array) -> Volume:
        return Volume(array, self.grid)

    def crop(self, box: Box) -> Volume:
        return Volume(self.array[box], self.grid.crop(box))

    def shifted(self, shift_mm: Array) -> Volume:
        return Volume(self.array, replace(self.grid, origin_mm=self.grid.origin_mm + shift_mm))

    def resample(self, grid: Grid, fill: float = 0.0, *, nearest: bool = False) -> Volume:
        """Return the values at the voxels of `grid`, and `fill` outside this volume."""
        if self.grid.matches(grid):
            return Volume(self.array, grid)
        # A box around the gland fills little of a full field, so only what it reaches is computed.
        box, array = grid.box_around(self.grid), np.zeros(grid.shape, self.array.dtype)
        if fill:
            array[...] = fill
        first = np.rint(self.grid.to_index(grid.origin_mm)).astype(int)
        if self.grid.crop(tuple(map(slice, first, first + grid.shape))).matches(grid):  # the same voxels, cut otherwise
            low, high = (np.clip(edge, 0, self.grid.shape) for edge in (first, first + grid.shape))
            if (high > low).all():
                array[*map(slice, low - first, high - first)] = self.array[*map(slice, low, high)]
            return Volume(array, grid)
        nearest = nearest or self.array.dtype.kind != "f"
        # Cropping saves a copy, but its rounding would change which of two equally near voxels is the nearest.
        source = self if nearest else self.crop(self.grid.box_around(grid, 1))
        if array[box].size and source.array.size:
            array[box] = source._interpolate(grid.crop(box), fill, nearest)
        return Volume(array, grid)

    def _interpolate(self, grid: Grid, fill: float, nearest: bool) -> Array:
        import SimpleITK as sitk

        image = sitk.Resample(
            self.to_image(),
            [int(n) for n in grid.shape[::-1]],
            sitk.Transform(),
            sitk.sitkNearestNeighbor if nearest else sitk.sitkLinear,
            grid.origin_mm.tolist(),
            grid.spacing_mm[::-1].tolist(),
            grid.axes[::-1].T.ravel().tolist(),
            fill,
        )
        return sitk.GetArrayFromImage(image)


def bounding_box(mask: Array, margin: ArrayLike = 0) -> Box:
    """Return the box around a non-empty mask, grown by `margin` voxels within the array."""
    box = []
    for axis, extra in enumerate(np.broadcast_to(np.ceil(margin), mask.ndim).astype(int)):
        others = tuple(other for other in range(mask.ndim) if other != axis)
        (filled,) = np.nonzero(mask.any(axis=others))
        box.append(slice(max(filled[0] - extra, 0), min(filled[-1] + 1 + extra, mask.shape[axis])))
    return tuple(box)
