"""Maps that none of our methods made, a user's or an imported model's. Their lesions are their own."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from pcadtool.errors import InputError
from pcadtool.geometry import Array, Volume
from pcadtool.mri.candidates import Candidate, find_candidates
from pcadtool.mri.filters import CONNECTIVITY_26
from pcadtool.mri.findings import Analysis, analyse, report_grid
from pcadtool.mri.prepare import Prepared

MAX_LESIONS = 50
_MAX_PEAK_MM3 = 10_000  # anything larger below the threshold is the map's background


class OutsideMap(NamedTuple):
    """All lie on the T2w's voxels. `reach` is where the map says anything, and `detections` are its own candidates."""

    probability: Volume
    reach: Volume
    detections: Volume | None = None


def describe_outside(prepared: Prepared, outside: OutsideMap, zones: Volume, threshold: float, scheme: str) -> Analysis:
    grid = zones.grid.upright()
    probability, reach = (volume.resample(grid, nearest=True) for volume in (outside.probability, outside.reach))
    if not reach.array[zones.resample(grid).array > 0].any():
        raise InputError("the map does not reach the gland; give the one that was made from this study")
    # In float32, a map's 0.7 lies just below a threshold of 0.7.
    level = np.float32(threshold)
    at_least = np.nextafter(level, np.float32(1)) if float(level) < threshold else level
    probability = probability.with_array(np.where(probability.array == level, at_least, probability.array))
    if outside.detections:
        detections = outside.detections.resample(grid, nearest=True).array
        counted = probability.with_array(probability.array * (detections > 0))
        candidates = _regions(probability.array, detections > 0)
    else:
        counted, candidates = probability, _regions(probability.array, probability.array >= threshold)
        candidates += _weaker(probability, zones, threshold)
    return analyse(prepared, counted, candidates, zones, threshold, scheme, published=probability, reach=reach)


def _weaker(probability: Volume, zones: Volume, threshold: float) -> list[Candidate]:
    """Return the peaks around the gland that miss the threshold, and stand apart from the lesions."""
    around = probability.resample(report_grid(zones), nearest=True)
    near_lesions = ndimage.maximum_filter(probability.array >= threshold, 3)
    found = (
        one
        for one in find_candidates(around, threshold)
        if one.probability < threshold and one.mask.sum() * around.grid.voxel_mm3 <= _MAX_PEAK_MM3
    )
    placed = (replace(one, mask=around.with_array(one.mask).resample(probability.grid).array > 0) for one in found)
    return [one for one in placed if not near_lesions[one.mask].any()]


def _regions(values: Array, inside: Array) -> list[Candidate]:
    regions, count = ndimage.label(inside, CONNECTIVITY_26)
    if count > MAX_LESIONS:
        raise InputError(f"the map has {count} separate lesions, which is noise; check the model, or raise --threshold")
    masks = (regions == number for number in range(1, count + 1))
    found = [Candidate(float(values[mask].max()), mask) for mask in masks]
    return sorted(found, key=lambda candidate: (-candidate.probability, -candidate.mask.sum()))
