"""Measure one outlined lesion."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from pcadtool.geometry import Array, Volume, bounding_box
from pcadtool.mri.candidates import target_of
from pcadtool.mri.extent import extent_ml
from pcadtool.mri.involvement import held_sections
from pcadtool.mri.prepare import Prepared
from pcadtool.mri.sections import SectionMap
from pcadtool.mri.shapes import axial_diameter_mm, capsular_contact_mm, longest_diameter_mm
from pcadtool.results.mri import ZONE_NAMES, Kinetics, Lesion, Suspicion
from pcadtool.results.terms import Point

_BESIDE_GLAND_MM = 8.0  # twice as far as our own models search
_ONE_SIDED_SHARE = 0.75
INTERMEDIATE_FROM, HIGH_FROM = 0.35, 0.55  # a lesion's peak probability
_KINETIC_MAPS = {
    "ktrans_per_min": "ktrans",
    "ve": "ve",
    "kep_per_min": "kep",
    "washout_per_min": "washout",
    "time_to_peak_s": "ttp",
    "enhancement_ratio": "ser",
}


@dataclass(frozen=True)
class Measures:
    """What outlines are measured on. All but `kinetics` lie on the grid of `zones`.

    Parameters
    ----------
    aim
        Highest where a needle should go.
    adc
        0 where it was not measured.
    """

    probability: Volume
    aim: Volume
    threshold: float
    zones: Volume
    adc: Array
    kinetics: Mapping[str, Volume]
    section_map: SectionMap


def suspicion_of(probability: float) -> Suspicion:
    return "high" if probability >= HIGH_FROM else "intermediate" if probability >= INTERMEDIATE_FROM else "low"


def measure_lesion(number: int, mask: Array, measures: Measures) -> Lesion:
    probability, zones, adc, section_map = measures.probability, measures.zones, measures.adc, measures.section_map
    outline, peak = zones.with_array(mask), float(probability.array[mask].max())
    in_zone = np.bincount(zones.array[mask], minlength=3)[1:]
    apart_mm = 0.0
    if not in_zone.any():
        distance_mm = ndimage.distance_transform_edt(~mask, zones.grid.spacing_mm)
        in_zone = np.array([-distance_mm[zones.array == zone].min(initial=np.inf) for zone in ZONE_NAMES])
        apart_mm = -float(in_zone.max())
    left_share, measured = section_map.left[mask].mean(), adc[mask & (adc > 0)]
    return Lesion(
        number=number,
        probability=peak,
        suspicion=suspicion_of(peak) if peak >= measures.threshold else None,
        volume_ml=volume_ml(outline),
        longest_diameter_mm=round(longest_diameter_mm(outline), 1),
        axial_diameter_mm=round(axial_diameter_mm(outline), 1),
        capsular_contact_mm=round(capsular_contact_mm(outline, zones.array > 0), 1),
        beyond_gland_mm=round(apart_mm) if apart_mm > _BESIDE_GLAND_MM else None,
        adc_mean_um2_s=round(float(measured.mean())) if measured.size else None,
        adc_p10_um2_s=round(float(np.percentile(measured, 10))) if measured.size else None,
        zone=ZONE_NAMES[int(in_zone.argmax()) + 1],
        side="left" if left_share > _ONE_SIDED_SHARE else "right" if left_share < 1 - _ONE_SIDED_SHARE else "bilateral",
        extent_ml=extent_ml(mask, zones, section_map.position),
        sections=tuple(str(section_map.names[n - 1]) for n in held_sections(section_map.labels, mask)),
        target_lps_mm=as_point(target_of(measures.aim, mask)),
        kinetics=_kinetics(measures.kinetics, outline),
    )


def volume_ml(mask: Volume) -> float:
    return round(float(mask.array.sum() * mask.grid.voxel_mm3 / 1000), 3)


def as_point(point_mm: Array) -> Point:
    left, back, head = (np.round(point_mm, 2) + 0.0).tolist()  # adding zero removes the sign of -0.0
    return left, back, head


def depth_within(mask: Volume) -> Array:
    """Return how far inside the mask each voxel lies, from 0 outside to 1 at its deepest."""
    box, depth = bounding_box(mask.array), np.zeros(mask.grid.shape, np.float32)
    depth[box] = ndimage.distance_transform_edt(np.pad(mask.array[box], 1), mask.grid.spacing_mm)[1:-1, 1:-1, 1:-1]
    return np.asarray(depth / depth.max())


def kinetic_maps(prepared: Prepared) -> dict[str, Volume]:
    """Half precision keeps three digits, which is all that is reported, and halves what a result must store."""
    if "dce" not in prepared.channels:
        return {}
    measured = prepared.maps["signal_0s"] > 0
    return {
        name: prepared.volume(np.where(measured, prepared.maps[source], np.nan).astype(np.float16))
        for name, source in _KINETIC_MAPS.items()
    }


def _kinetics(maps: Mapping[str, Volume], mask: Volume) -> Kinetics | None:
    if not maps:
        return None
    first = next(iter(maps.values()))
    inside = mask.resample(first.grid).array & np.isfinite(first.array)
    if not inside.any():
        return None
    return Kinetics(**{name: round(float(np.median(x.array[inside].astype(float))), 3) for name, x in maps.items()})
