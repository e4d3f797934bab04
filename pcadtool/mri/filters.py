"""Small image operations shared by the MRI steps. Arrays are (slice, row, column)."""

import numpy as np
from scipy import ndimage

from pcadtool.geometry import Array, Grid, Volume

CONNECTIVITY_26 = np.ones((3, 3, 3), bool)
_BINNED_STEP_PX = 2.2  # the least that is left of a step after binning


def smooth_in_plane(array: Array, sigma_px: float) -> Array:
    """Blur each slice with a Gaussian, taking the outside as zero.

    Two matrix products cost the same for any width, and beat a sliding kernel on images this size.
    """

    def kernel(length: int) -> Array:
        offsets = np.subtract.outer(np.arange(length), np.arange(length)) / sigma_px
        weights = np.where(np.abs(offsets) <= 4, np.exp(-0.5 * offsets**2), 0)
        return np.asarray(weights / (sigma_px * np.sqrt(2 * np.pi)), np.float32)

    rows, columns = array.shape[-2:]
    return np.asarray(kernel(rows) @ array.astype(np.float32, copy=False) @ kernel(columns))


def local_mean(array: Array, known: Array, sigma_px: float, default: float = 0.0) -> Array:
    """Average the known pixels near each pixel; tend to `default` where there are none."""
    prior = 1e-3
    total = smooth_in_plane(np.where(known, array, 0), sigma_px) + prior * default
    return np.asarray(total / (smooth_in_plane(known, sigma_px) + prior), np.float32)


def downsample(volume: Volume, grid: Grid) -> Volume:
    """Resample intensities without aliasing. NaN marks what lies outside the volume."""
    step_px = np.abs(volume.grid.axes @ grid.axes.T) @ grid.spacing_mm / volume.grid.spacing_mm
    near = volume.crop(volume.grid.box_around(grid, np.ceil(1.6 * step_px) + 1))
    if not near.array.size:
        return Volume(np.full(grid.shape, np.nan, volume.array.dtype), grid)
    # Averaging blocks first keeps the cost of a very fine image near that of an ordinary one.
    block_px = np.clip(step_px // _BINNED_STEP_PX, 1, near.grid.shape).astype(int)
    if block_px.max() > 1:
        near = _binned(near, block_px)
    # Linear interpolation already averages two voxels.
    sigma = 0.4 * np.sqrt(np.maximum((step_px / block_px) ** 2 - 4.1, 0))
    return near.with_array(ndimage.gaussian_filter(near.array, sigma)).resample(grid, np.nan)


def _binned(volume: Volume, block_px: Array) -> Volume:
    import SimpleITK as sitk

    return Volume.of(sitk.BinShrink(volume.to_image(), block_px[::-1].tolist()))


def nearest_label(labels: Volume) -> Array:
    """Give every unlabelled voxel the label that is nearest in millimetres."""
    return np.asarray(
        labels.array[tuple(ndimage.distance_transform_edt(labels.array == 0, labels.grid.spacing_mm, False, True))]
    )


def signed_distance_px(mask: Array) -> Array:
    """Return the in-plane distance to the mask's edge: positive inside, negative outside."""
    distance = np.empty(mask.shape, np.float32)
    for index, plane in enumerate(mask):
        if plane.all() or not plane.any():
            distance[index] = sum(plane.shape) * (1 if plane.any() else -1)
        else:
            inside, outside = (ndimage.distance_transform_edt(m) - 0.5 for m in (plane, ~plane))
            distance[index] = np.where(plane, inside, -outside)
    return distance
