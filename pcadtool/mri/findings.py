"""From a probability map to what is reported: lesions, sections and a case score."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from pcadtool.errors import InputError
from pcadtool.geometry import Array, Grid, Volume, bounding_box
from pcadtool.mri.anatomy import ZONE_NAMES, gland_volume_ml
from pcadtool.mri.candidates import Candidate, find_candidates, target_of
from pcadtool.mri.prepare import SEARCH_MARGIN_MM, Prepared
from pcadtool.mri.sections import SectionMap, SectionName, divide

POSITIVE, NEGATIVE, NOT_ASSESSED = "positive", "negative", "not assessed"
MIN_ASSESSED_SHARE = 0.75
_MASS_MM = 18.0
KINETICS = {
    "ktrans": "ktrans_per_min",
    "ve": "ve",
    "kep": "kep_per_min",
    "washout": "washout_per_min",
    "ttp": "time_to_peak_s",
    "ser": "enhancement_ratio",
}


@dataclass(frozen=True)
class Lesion:
    number: int
    probability: float
    volume_ml: float
    longest_diameter_mm: float
    adc_mean_um2_s: float
    zone: str
    side: str
    sections: list[str]  # the most involved first
    target_lps_mm: Array
    kinetics: dict[str, float] | None = None  # medians of the perfusion maps, when DCE was read


@dataclass(frozen=True)
class Section:
    number: int
    name: SectionName
    status: str
    reason: str = ""  # why it was not assessed
    probability: float | None = None
    involved_ml: float = 0.0
    target_lps_mm: Array | None = None


@dataclass(frozen=True)
class Findings:
    """The volumes share one upright grid: the T2w's own voxels around the gland.

    Parameters
    ----------
    lesion_labels, section_labels
        Each lesion's and section's `number`. Sections are drawn inside the gland only.
    candidates
        The lesions, then weaker regions that stay below `threshold`.
    """

    threshold: float
    scheme: str
    lesions: list[Lesion]
    sections: list[Section]
    candidates: list[Candidate]
    probability: Volume
    zones: Volume
    lesion_labels: Volume
    section_labels: Volume

    @property
    def score(self) -> float:
        return float(self.probability.array.max())

    @property
    def gland_volume_ml(self) -> float:
        return gland_volume_ml(self.zones)

    @property
    def detections(self) -> Volume:
        """Return PI-CAI's detection map: each candidate holds its one likelihood."""
        values = np.zeros(self.zones.grid.shape, np.float32)
        for candidate in self.candidates:
            values[candidate.mask] = candidate.probability
        return self.zones.with_array(values)

    @property
    def unassessed(self) -> list[Section]:
        """Return the gland's own sections that could not be assessed."""
        return [section for section in self.sections if section.status == NOT_ASSESSED and section.name.level]

    @property
    def conclusion(self) -> str:
        count = len(self.lesions)
        text = (
            f"{count} lesion{'s' * (count > 1)} suspicious for clinically significant cancer"
            if count
            else "no clinically significant cancer detected"
        )
        if missed := len(self.unassessed):
            text += f"{'' if count else ' in the sections assessed'}; {missed} section{'s' * (missed > 1)} not assessed"
        return text


def describe(prepared: Prepared, probability: Array, zones: Volume, threshold: float, scheme: str) -> Findings:
    """Measure on the T2w's own voxels. `probability` lies on the prepared grid, `zones` on the T2w's."""
    if not np.isfinite(probability[prepared.search]).all():
        raise ArithmeticError("the model returned values that are not numbers")
    zones = zones.resample(zones.grid.upright())
    zones = zones.crop(bounding_box(zones.array > 0, (SEARCH_MARGIN_MM + 1.5) / zones.grid.spacing_mm))
    searched = np.where(prepared.search, np.clip(probability, 0, 1), 0).astype(np.float32)
    fine = prepared.volume(searched).resample(zones.grid)
    known = prepared.volume(prepared.known).resample(zones.grid).array
    fine = fine.with_array(fine.array * known)
    adc = prepared.volume(prepared.adc).resample(zones.grid, nearest=True).array
    section_map = divide(zones, scheme)
    candidates = find_candidates(fine, threshold)
    labels = np.zeros(zones.grid.shape, np.uint16)
    lesions = []
    for number, candidate in enumerate((c for c in candidates if c.probability >= threshold), 1):
        labels[candidate.mask] = number
        lesions.append(
            replace(
                _lesion(number, candidate, zones, adc, section_map),
                kinetics=_kinetics(prepared, zones.with_array(candidate.mask)),
            )
        )
    # Every method compares tissue with the rest of the gland, which fails when cancer is much of it.
    if (dark := _dark_mass(adc, (zones.array > 0) & known, zones.grid)).any():
        known = known & ~dark
        if not lesions:
            raise InputError(
                "ADC is low in a large part of the gland, so cancer may fill it and leave nothing to compare with; "
                "have the study read, or check the ADC map"
            )
    return Findings(
        threshold=threshold,
        scheme=scheme,
        lesions=lesions,
        sections=_sections(section_map, fine, labels > 0, zones.array > 0, known),
        candidates=candidates,
        probability=fine,
        zones=zones,
        lesion_labels=zones.with_array(labels),
        section_labels=zones.with_array(section_map.labels.array * (zones.array > 0)),
    )


def _dark_mass(adc: Array, gland: Array, grid: Grid) -> Array:
    """Return the tissue with a cancer's ADC if it is nearly half the gland or a solid mass, else nothing."""
    bright = np.percentile(adc[gland], 97)  # every normal gland has some bright tissue
    dark = gland & (adc < (np.clip(0.62 * bright, 900, 1100) if bright > 1150 else 1150))
    solid = ndimage.uniform_filter(
        dark.astype(np.float32), np.rint(_MASS_MM / grid.spacing_mm).astype(int), mode="constant"
    )
    return np.asarray(dark & (grid.shape[0] > 1 and (dark.sum() > 0.45 * gland.sum() or solid.max() > 0.9)))


def longest_diameter_mm(mask: Volume) -> float:
    """Return the greatest distance between two voxel centres in 3D, plus one pixel."""
    mask = mask.crop(bounding_box(mask.array))
    edge = mask.array & ~ndimage.binary_erosion(mask.array, np.ones((1, 3, 3), bool))
    points_mm = (np.argwhere(edge) * mask.grid.spacing_mm).astype(np.float32)
    squares = (points_mm**2).sum(axis=1)
    longest = max(
        (squares[start : start + 500, None] + squares - 2 * points_mm[start : start + 500] @ points_mm.T).max()
        for start in range(0, len(points_mm), 500)
    )
    return float(np.sqrt(max(longest, 0)) + mask.grid.spacing_mm[1:].mean())


def _lesion(number: int, candidate: Candidate, zones: Volume, adc: Array, section_map: SectionMap) -> Lesion:
    mask = candidate.mask
    in_zone = np.bincount(zones.array[mask], minlength=3)[1:]
    if not in_zone.any():
        distance_mm = ndimage.distance_transform_edt(~mask, zones.grid.spacing_mm)
        in_zone = np.array([-distance_mm[zones.array == zone].min(initial=np.inf) for zone in ZONE_NAMES])
    in_section = np.bincount(section_map.labels.array[mask])[1:]
    left_share = section_map.left[mask].mean()
    return Lesion(
        number=number,
        probability=candidate.probability,
        volume_ml=float(mask.sum() * zones.grid.voxel_mm3 / 1000),
        longest_diameter_mm=longest_diameter_mm(zones.with_array(mask)),
        adc_mean_um2_s=float(adc[mask].mean()),
        zone=ZONE_NAMES[int(in_zone.argmax()) + 1],
        side="left" if left_share > 0.75 else "right" if left_share < 0.25 else "bilateral",
        sections=[str(section_map.names[i]) for i in np.argsort(-in_section, kind="stable") if in_section[i]],
        target_lps_mm=candidate.target_mm,
    )


def _kinetics(prepared: Prepared, mask: Volume) -> dict[str, float] | None:
    if "dce" not in prepared.channels:
        return None
    inside = mask.resample(prepared.grid).array & (prepared.maps["signal_0s"] > 0)
    return (
        {key: round(float(np.median(prepared.maps[name][inside])), 3) for name, key in KINETICS.items()}
        if inside.any()
        else None
    )


def _sections(section_map: SectionMap, probability: Volume, cancer: Array, gland: Array, known: Array) -> list[Section]:
    sections = []
    for number, name in enumerate(section_map.names, 1):
        member = section_map.labels.array == number
        inside, involved = member & gland, member & cancer
        if not inside.any():
            reason = "not in the segmented gland" if name.level else "outside the gland, not searched"
            sections.append(Section(number, name, NOT_ASSESSED, reason))
        elif not involved.any() and known[inside].mean() < MIN_ASSESSED_SHARE:
            sections.append(Section(number, name, NOT_ASSESSED, "diffusion missing or unusable"))
        else:
            sections.append(
                Section(
                    number,
                    name,
                    POSITIVE if involved.any() else NEGATIVE,
                    probability=float(probability.array[member].max()),
                    involved_ml=float(involved.sum() * probability.grid.voxel_mm3 / 1000),
                    target_lps_mm=target_of(probability, involved if involved.any() else inside),
                )
            )
    return sections
