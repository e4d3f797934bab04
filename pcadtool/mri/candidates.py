"""Separate a probability map into candidate lesions."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import ndimage

from pcadtool.geometry import Array, Volume, bounding_box
from pcadtool.mri.filters import CONNECTIVITY_26

_OUTLINE_SHARE = 0.4  # of the peak, as in PI-CAI
_MIN_PEAK = 0.002
_MAX_WEAK_CANDIDATES = 8
_MIN_SATELLITE_MM3 = 10.0


@dataclass(frozen=True)
class Candidate:
    probability: float  # the peak
    mask: Array
    target_mm: Array


def find_candidates(probability: Volume, threshold: float) -> list[Candidate]:
    """Return regions that do not touch, the most suspicious first.

    Every voxel at or above `threshold` lies in one of them, but for specks on a stronger one's fringe.
    PI-CAI's extraction drops any region that touches a stronger one, which can lose a second
    cancer; here its outline shrinks instead.
    """
    values = probability.array
    peaks = np.argwhere((values == ndimage.maximum_filter(values, 3)) & (values >= min(_MIN_PEAK, threshold)))
    peaks = peaks[np.argsort(-values[tuple(peaks.T)], kind="stable")]
    outlined_at = np.zeros(values.shape, values.dtype)
    found: list[Candidate] = []
    weak = 0
    for peak in map(tuple, peaks):
        if outlined_at[peak]:
            continue
        weak += values[peak] < threshold
        if weak > _MAX_WEAK_CANDIDATES:
            break
        level = min(_OUTLINE_SHARE * values[peak], threshold)
        mask = _region(values, peak, level)
        if neighbour_level := outlined_at[mask].max():
            level = neighbour_level
            if values[peak] < level:
                continue  # a shoulder of the neighbour
            mask = _region(values, peak, level)
            if mask.sum() * probability.grid.voxel_mm3 < _MIN_SATELLITE_MM3:
                continue
        outlined_at[mask] = level
        found.append(Candidate(float(values[peak]), mask, target_of(probability, mask)))
    return found


def target_of(probability: Volume, mask: Array) -> Array:
    """Return the patient coordinates of the voxel in the middle of the mask's most suspicious part."""
    box = bounding_box(mask)
    values = np.where(mask[box], probability.array[box], -1)
    summit = _region(values, np.unravel_index(values.argmax(), values.shape), 0.9 * values.max())
    points_mm = probability.grid.crop(box).to_patient(np.argwhere(summit))
    return np.asarray(points_mm[np.linalg.norm(points_mm - points_mm.mean(axis=0), axis=1).round(4).argmin()])


def _region(values: Array, seed: tuple[Any, ...], level: float) -> Array:
    regions = ndimage.label(values >= level, CONNECTIVITY_26)[0]
    return np.asarray(regions == regions[seed])
