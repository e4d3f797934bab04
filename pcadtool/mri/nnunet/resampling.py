"""nnU-Net's resampling, which stretches an array to a shape and so keeps its outer edges in place."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy import ndimage
from skimage.transform import resize

from pcadtool.geometry import Array
from pcadtool.models.nnunet import Interpolation

_THICK = 3.0  # a slice's spacing over the finest one, above which each slice is resampled on its own


def stretched(image: Array, shape: Sequence[int], spacings_mm: tuple[Array, Array], how: Interpolation) -> Array:
    """Return a 3D image at another shape. `spacings_mm` are the one that it has and the one that it gets."""
    if image.shape == tuple(shape):
        return image

    def resized(array: Array, size: Sequence[int]) -> Array:
        return np.asarray(resize(array.astype(float), size, how.order, mode="edge", anti_aliasing=False), np.float32)

    axis = _thick_axis(spacings_mm, how.by_slice)
    if axis is None:
        return resized(image, shape)
    slices, in_plane = np.moveaxis(image, axis, 0), np.delete(shape, axis).tolist()
    if list(slices.shape[1:]) != in_plane:
        slices = np.stack([resized(one, in_plane) for one in slices])
    if len(slices) != shape[axis]:
        # Interpolation is linear, so what it makes of each unit vector gives its matrix.
        places = len(slices) / shape[axis] * (np.arange(shape[axis]) + 0.5) - 0.5
        weights = [
            ndimage.map_coordinates(unit, [places], order=how.order_across, mode="nearest")
            for unit in np.eye(len(slices))
        ]
        slices = np.tensordot(np.array(weights, np.float32), slices, (0, 0))
    return np.moveaxis(slices, 0, axis)


def _thick_axis(spacings_mm: tuple[Array, Array], by_slice: bool | None) -> int | None:
    for spacing_mm in spacings_mm:
        if by_slice or (by_slice is None and spacing_mm.max() / spacing_mm.min() > _THICK):
            first, *others = np.flatnonzero(spacing_mm == spacing_mm.max())
            return None if others else int(first)
    return None
