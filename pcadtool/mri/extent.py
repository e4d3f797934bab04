"""Where lesions and planned cores lie in the gland, for setting a biopsy against them later."""

from __future__ import annotations

import itertools
from dataclasses import replace

import numpy as np
from scipy import ndimage

from pcadtool.geometry import Array, Volume
from pcadtool.mri.sections import position_in
from pcadtool.results.plan import Plan
from pcadtool.results.schemes import HALVES, LEVELS, SIDES, Position

_PLACES = [" ".join(words) for words in itertools.product(SIDES, LEVELS, HALVES)]
_TRACK_POINTS = 37  # one for each half millimetre


def extent_ml(mask: Array, zones: Volume, position: Position) -> dict[str, float]:
    """Return a lesion's volume in each twelfth of the gland that it reaches, such as "left mid posterior"."""
    own = mask[zones.array > 0]
    places = (position.side[own] * len(LEVELS) + position.level[own]) * len(HALVES) + (position.depth[own] >= 0.5)
    voxels = np.bincount(places)
    return {_PLACES[n]: round(float(voxels[n] * zones.grid.voxel_mm3 / 1000), 3) for n in np.flatnonzero(voxels)}


def with_places(plan: Plan, zones: Volume, lesion_labels: Volume) -> Plan:
    """Give each core its place in the gland, and its distance from each lesion."""
    position, gland_mm = position_in(zones), zones.grid.to_patient(np.argwhere(zones.array > 0))
    lesions = {
        int(number): lesion_labels.grid.to_patient(np.argwhere(lesion_labels.array == number))
        for number in np.unique(lesion_labels.array[lesion_labels.array > 0])
    }
    cores = []
    for core in plan.cores:
        nearest = np.square(gland_mm - core.target_lps_mm).sum(axis=1).argmin()
        track_mm = np.linspace(core.start_lps_mm, core.end_lps_mm, _TRACK_POINTS)
        index = lesion_labels.grid.to_index(track_mm).T
        crossed = ndimage.map_coordinates(lesion_labels.array, index, order=0, mode="grid-constant")
        distances_mm = {
            number: 0.0 if number in crossed else _nearest_mm(track_mm, voxels_mm)
            for number, voxels_mm in lesions.items()
        }
        place = round(float(position.across[nearest]), 2), round(float(position.depth[nearest]), 2)
        cores.append(replace(core, place=place, lesion_distances_mm=distances_mm))
    return replace(plan, cores=tuple(cores))


def _nearest_mm(track_mm: Array, voxels_mm: Array) -> float:
    return round(float(min(np.linalg.norm(voxels_mm - point_mm, axis=1).min() for point_mm in track_mm)), 1)
