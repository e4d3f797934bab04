"""Maps that none of our methods made, a user's or an imported model's. Their lesions are their own."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from pcadtool.errors import InputError
from pcadtool.geometry import Array, Volume, bounding_box
from pcadtool.mri.candidates import Candidate, find_candidates
from pcadtool.mri.filters import CONNECTIVITY_26
from pcadtool.mri.findings import Analysis, _detections, measure, report_grid
from pcadtool.mri.prepare import Prepared

MAX_LESIONS = 50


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
    if outside.detections:
        detections = outside.detections.resample(grid, nearest=True).array
        candidates, counted = (
            _regions(detections, detections > 0),
            probability.with_array(probability.array * (detections > 0)),
        )
    else:
        candidates, counted = _candidates(probability, threshold), probability
    labels = np.zeros(grid.shape, np.uint16)
    for number, candidate in enumerate(candidates, 1):
        labels[candidate.mask] = number * (candidate.probability >= threshold)
    prepared = replace(prepared, known=prepared.known & reach.resample(prepared.grid).array)
    findings, maps = measure(prepared, counted, zones, threshold, scheme, Volume(labels, grid))
    shown = report_grid(zones, Volume(labels, grid))
    return Analysis(findings, replace(maps, detections=_detections(candidates, grid).resample(shown, nearest=True)))


def _candidates(probability: Volume, threshold: float) -> list[Candidate]:
    """Return the regions at the threshold, and then the weaker peaks that stand apart from them."""
    above = probability.array >= threshold
    lesions = _regions(probability.array, above)
    if not probability.array.any():
        return []
    box = bounding_box(probability.array > 0)
    near = ndimage.maximum_filter(above[box], 3)
    weaker = [one for one in find_candidates(probability.crop(box), threshold) if not near[one.mask].any()]
    padding = [(part.start, size - part.stop) for part, size in zip(box, above.shape, strict=True)]
    return lesions + [replace(one, mask=np.pad(one.mask, padding)) for one in weaker]


def _regions(values: Array, inside: Array) -> list[Candidate]:
    regions, count = ndimage.label(inside, CONNECTIVITY_26)
    if count > MAX_LESIONS:
        raise InputError(f"the map has {count} separate lesions, which is noise; check the model, or raise --threshold")
    masks = (regions == number for number in range(1, count + 1))
    found = [Candidate(float(values[mask].max()), mask) for mask in masks]
    return sorted(found, key=lambda candidate: (-candidate.probability, -candidate.mask.sum()))
