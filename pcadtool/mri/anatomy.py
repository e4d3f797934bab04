"""Find the gland and its zones in a T2-weighted volume."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy import ndimage

from pcadtool.errors import IncompleteStudyError, InputError
from pcadtool.geometry import Array, Grid, Volume, bounding_box
from pcadtool.mri.filters import downsample, local_mean
from pcadtool.results.mri import PERIPHERAL, TRANSITION

SPACING_MM = (3.0, 1.0, 1.0)
SIZE_MULTIPLE = (2, 8, 8)  # what the network's strides divide by
MAX_FIELD_MM = (240.0, 320.0, 320.0)
PLAUSIBLE_GLAND_ML = (8.0, 400.0)
MIN_CONFIDENCE = 0.87
_MAX_END_SHARE = 0.7  # of the widest cross-section
_CONTEXT_MM = 14.0
_MIDDLE_PX, _EDGE_PX = 120, 10

# (1, 1, slice, row, column) -> (1, 2, slice, row, column): the probability of gland,
# and of transition zone given gland.
Network = Callable[[Array], Array]


def network_input(t2w: Volume) -> Volume:
    """Return upright T2w as contrast against its surroundings, NaN outside the image.

    Dividing by a wide local mean removes the scanner's scale and most of the coil's bias field.
    """
    grid = t2w.grid.upright()
    extent = np.minimum(np.floor(grid.size_mm / SPACING_MM + 0.51), np.divide(MAX_FIELD_MM, SPACING_MM))
    grid = Grid.around(grid.centre_mm, list(np.maximum(extent, 1)), grid.axes, SPACING_MM)
    signal = np.maximum(downsample(t2w, grid).array, 0)
    known = np.isfinite(signal)
    scale = float(signal[known].mean())
    if not scale > 0:
        raise InputError("the T2w image is blank; export it again or choose another with --t2w")
    signal /= scale
    contrast = signal / (local_mean(signal, known, 15.0, default=1.0) + 0.05)
    return Volume(np.log(contrast + 0.25).astype(np.float32), grid)


def predict_zones(image: Volume, network: Network, grid: Grid) -> Volume:
    """Return unchecked zone labels on `grid`. `image` comes from `network_input`."""
    return _labels(*_probabilities(image, network), grid)


def segment(t2w: Volume, network: Network) -> Volume:
    """Return zone labels on the T2w grid, or refuse an image that shows no credible gland."""
    gland, transition = _probabilities(network_input(t2w), network)
    return credible(_labels(gland, transition, t2w.grid), gland)


def credible(zones: Volume, gland: Volume) -> Volume:
    """Return a network's zones unless they, or its probability of gland, speak against a whole prostate."""
    _check_not_cut(zones)
    check_gland(zones)
    confidence = gland_confidence(gland.array)
    if confidence < MIN_CONFIDENCE:
        raise InputError(
            f"no prostate was recognised in the T2w image (confidence {confidence:.2f}, "
            f"{MIN_CONFIDENCE:.2f} needed); choose the series with --t2w or give a mask with --zones"
        )
    return zones


def divide_gland(gland: Volume, t2w: Volume, network: Network) -> Volume:
    """Return zone labels for a given gland mask."""
    _, transition = _probabilities(network_input(t2w), network)
    return _labels(gland.with_array((gland.array > 0).astype(np.float32)), transition, gland.grid)


def gland_confidence(probability: Array) -> float:
    """Return the Dice that the network expects of its own mask: 1 when it has no doubt."""
    mask = probability > 0.5
    return float(2 * probability[mask].sum() / max(mask.sum() + probability.sum(), 1))


def check_gland(zones: Volume) -> None:
    volume_ml = gland_volume_ml(zones)
    low, high = PLAUSIBLE_GLAND_ML
    if not low <= volume_ml <= high:
        raise InputError(
            f"no plausible prostate was found ({volume_ml:.1f} mL, expected {low:.0f} to "
            f"{high:.0f}); choose the series with --t2w or give a mask with --zones"
        )


def _check_not_cut(zones: Volume) -> None:
    areas = np.count_nonzero(zones.resample(zones.grid.upright()).array, axis=(1, 2))
    if max(areas[0], areas[-1]) > _MAX_END_SHARE * areas.max():
        raise IncompleteStudyError(
            "the T2w stack ends in the middle of the gland; export the whole series, or give a mask with --zones"
        )


def gland_volume_ml(zones: Volume) -> float:
    return float(np.count_nonzero(zones.array)) * zones.grid.voxel_mm3 / 1000


def _probabilities(image: Volume, network: Network) -> tuple[Volume, Volume]:
    """Locate the gland, then look again at it alone, mirrored."""
    image, first, located = _locate(image, network)
    if located.any():
        box = bounding_box(located, np.array([9, _CONTEXT_MM, _CONTEXT_MM]) / SPACING_MM)
        image, first = image.crop(box), first[:, *box]
    gland, transition = (first + run_padded(image.array[None, ..., ::-1], network)[..., ::-1]) / 2
    near_body = ndimage.maximum_filter(main_body(gland), (3, 7, 7))
    return image.with_array(gland * near_body), image.with_array(transition)


def _locate(image: Volume, network: Network) -> tuple[Volume, Array, Array]:
    """Return the part of the image that was searched, the network's output on it, and the gland.

    The radiographer puts the gland near the middle, so the rest is searched only if it is not plainly there.
    """
    slices, *sizes = image.grid.shape
    if max(sizes) > _MIDDLE_PX:
        middle = image.crop(
            (slice(0, slices), *(slice(max(n - _MIDDLE_PX, 0) // 2, min(n, (n + _MIDDLE_PX) // 2)) for n in sizes))
        )
        output, located = _search(middle, network)
        clear_of_edges = located[:, _EDGE_PX:-_EDGE_PX, _EDGE_PX:-_EDGE_PX].sum() == located.sum()
        if clear_of_edges and gland_confidence(output[0]) >= MIN_CONFIDENCE:
            return middle, output, located
    return image, *_search(image, network)


def _search(image: Volume, network: Network) -> tuple[Array, Array]:
    output = run_padded(image.array[None], network)
    rows, columns = (np.arange(n) - (n - 1) / 2 for n in image.grid.shape[1:])
    # Between look-alikes, prefer the more central.
    return output, main_body(output[0], np.exp(-0.5 * (rows[:, None] ** 2 + columns**2) / 40.0**2))


def run_padded(channels: Array, network: Network) -> Array:
    """Apply a U-Net to (channel, slice, row, column) of any size."""
    extra = -np.array(channels.shape) % (1, *SIZE_MULTIPLE)
    padded = np.pad(np.nan_to_num(channels), [(0, n) for n in extra])
    _, slices, rows, columns = channels.shape
    return network(padded[None])[0, :, :slices, :rows, :columns]


def main_body(probability: Array, prior: Array | float = 1.0) -> Array:
    """Return the connected region that holds the most confident gland."""
    regions, count = ndimage.label(probability > 0.5)
    if count == 0:
        return np.zeros(probability.shape, bool)
    inside = regions > 0
    weight = np.bincount(regions[inside], probability[inside] ** 8 * np.broadcast_to(prior, inside.shape)[inside])
    return np.asarray(regions == weight.argmax())


def _labels(gland: Volume, transition: Volume, grid: Grid) -> Volume:
    near = grid.crop(grid.box_around(gland.grid))
    inside = gland.resample(near).array > 0.5
    zone = np.where(transition.resample(near).array > 0.5, np.uint8(TRANSITION), np.uint8(PERIPHERAL))
    return Volume(zone * inside, near).resample(grid)
