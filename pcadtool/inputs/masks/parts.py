"""Judge a mask's regions by their size: specks are slips of the brush, and a region as large as the gland is that."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence

import numpy as np
from scipy import ndimage

from pcadtool.errors import InputError
from pcadtool.geometry import Array, Volume, bounding_box
from pcadtool.mri.filters import CONNECTIVITY_26

SPECK_ML = 0.01  # the smallest lesion that `detect` reports
_MAX_SHARE_OF_GLAND = 0.6
_SMALL_GLAND_ML = 20.0  # the limit where the gland is unknown
_HELD_SHARE = 0.9
_MAX_SPLINTER_GAP_MM = 6.0


def volume_ml(mask: Volume) -> float:
    return np.count_nonzero(mask.array) * mask.grid.voxel_mm3 / 1000


def cropped(mask: Volume) -> Volume:
    return mask.crop(bounding_box(mask.array > 0))


def check_unnamed(masks: Mapping[str, Volume], gland_ml: float | None) -> None:
    """Refuse regions without a name that could be the gland or its zones. The keys say what to call them."""
    masks = {name: cropped(mask) for name, mask in masks.items() if mask.array.any()}
    remedy = "name the lesions with --lesion-segments"
    for (name, outer), (_, inner) in itertools.permutations(masks.items(), 2):
        if volume_ml(outer) > volume_ml(inner) and _holds(outer, inner):
            raise InputError(f"it is unclear whether {name} is a lesion, as it holds another; {remedy}")
    total_ml = sum(map(volume_ml, masks.values()))
    if total_ml >= (_MAX_SHARE_OF_GLAND * gland_ml if gland_ml else _SMALL_GLAND_ML):
        largest = max(masks, key=lambda name: volume_ml(masks[name]))
        raise InputError(
            f"it is unclear whether {largest} is a lesion, as {total_ml:.0f} mL are outlined, the size of a gland; "
            + remedy
        )


def _holds(outer: Volume, inner: Volume) -> bool:
    """In a single layer, the inner region is cut out of the outer one. A speck in another value is no region."""
    if volume_ml(inner) < SPECK_ML:
        return False
    in_slices = np.zeros((3, 3, 3), bool)
    np.moveaxis(in_slices, int(np.abs(outer.grid.axes[:, 2]).argmax()), 0)[1] = ndimage.generate_binary_structure(2, 1)
    filled = outer.with_array(ndimage.binary_fill_holes(outer.array, in_slices).view(np.uint8))
    return bool(filled.resample(inner.grid).array[inner.array > 0].mean() >= _HELD_SHARE)


def separate_parts(mask: Volume) -> tuple[Array, int]:
    """Number the connected parts of a boolean mask. A speck close to a larger part is numbered with it."""
    regions, _ = ndimage.label(mask.array, CONNECTIVITY_26)
    large = np.append(False, _sizes_ml(regions, mask) >= SPECK_ML)[regions]
    if large.any() and (specks := mask.array & ~large).any():
        gap_mm, nearest = ndimage.distance_transform_edt(~large, mask.grid.spacing_mm, return_indices=True)
        regions = np.where(specks & (gap_mm <= _MAX_SPLINTER_GAP_MM), regions[tuple(nearest)], regions)
    numbers = np.unique(np.append(0, regions))
    return np.searchsorted(numbers, regions), len(numbers) - 1


def remove_specks(masks: Sequence[Volume], deliberate: Sequence[bool], *, ours: bool) -> int:
    """Erase the specks in a file's masks if it has a larger part, and return their number.

    A `deliberate` mask is known to be a lesion, so it keeps its largest part, however small. So do `ours`, which also
    keep the splinters that resampling has left beside a lesion.
    """
    found = []
    for mask, keeps_largest in zip(masks, deliberate, strict=True):
        if not mask.array.any():
            continue
        part = cropped(mask)  # a view, so that erasing reaches the mask
        for value in np.unique(part.array[part.array > 0]):
            one = part.with_array(part.array == value)
            regions, _ = separate_parts(one) if ours else ndimage.label(one.array, CONNECTIVITY_26)
            sizes_ml = _sizes_ml(regions, part)
            found.append((part.array, regions, sizes_ml, keeps_largest or ours))
    if not any(sizes_ml.max() >= SPECK_ML for _, _, sizes_ml, _ in found):
        return 0
    count = 0
    for array, regions, sizes_ml, keeps_largest in found:
        specks = sizes_ml < (min(SPECK_ML, sizes_ml.max()) if keeps_largest else SPECK_ML)
        array[np.append(False, specks)[regions]] = 0
        count += int(specks.sum())
    return count


def _sizes_ml(regions: Array, mask: Volume) -> Array:
    return np.bincount(regions.ravel())[1:] * mask.grid.voxel_mm3 / 1000
