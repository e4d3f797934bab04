"""From a probability map, or a reader's outlines, to what is reported. Everything is measured here."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pcadtool.errors import InputError
from pcadtool.geometry import Array, Grid, Volume, bounding_box
from pcadtool.mri import coverage
from pcadtool.mri.anatomy import gland_volume_ml
from pcadtool.mri.assessment import assess_sections
from pcadtool.mri.candidates import Candidate, confined, find_candidates
from pcadtool.mri.contrast import relative_images
from pcadtool.mri.filters import local_mean
from pcadtool.mri.lesions import Measures, as_point, depth_within, kinetic_maps, measure_lesion
from pcadtool.mri.prepare import SEARCH_MARGIN_MM, Prepared
from pcadtool.mri.sections import divide
from pcadtool.mri.shapes import gland_extents_mm
from pcadtool.results.mri import PERIPHERAL, TRANSITION, Gland, Lesion, MriBasis, MriFindings, MriMaps, Origin, Section
from pcadtool.results.outlines import mask_of
from pcadtool.results.review import Statements
from pcadtool.results.terms import POSITIVE
from pcadtool.results.verdict.mri import decide, is_listed

_EDGE_SMOOTHING_MM = 0.8
_REPORT_MARGIN_MM = SEARCH_MARGIN_MM + 1.5  # interpolation carries the map a little past the search
_NOT_IN_SEARCH = "outside the gland that the model searched"  # which a reader has since corrected
NOT_REACHED = "the map does not reach here"
_FAINTEST = 0.001
_MAX_CANDIDATES, _CANDIDATE_SHARE = 5, 0.1  # of the threshold; fainter peaks are in every gland


class Analysis(NamedTuple):
    findings: MriFindings
    maps: MriMaps


def describe(
    prepared: Prepared, probability: Array, zones: Volume, threshold: float, scheme: str, *, confine: bool = True
) -> Analysis:
    """Outline and measure what a method's map shows, on the voxels of `zones`: the T2w's own.

    `probability` lies on the prepared grid. Without `confine`, it is published as it is.
    """
    if not np.isfinite(probability[prepared.search]).all():
        raise ArithmeticError("the model returned values that are not numbers")
    grid = report_grid(zones)
    searched = np.where(prepared.search, np.clip(probability, 0, 1), 0).astype(np.float32)
    known = prepared.volume(prepared.known).resample(grid).array
    smooth = Volume(prepared.volume(searched).resample(grid).array * known, grid)
    restriction = local_mean(relative_images(prepared).restriction, prepared.known, _EDGE_SMOOTHING_MM)
    candidates = find_candidates(smooth, threshold, prepared.volume(restriction).resample(grid).array * known)
    counted = confined(smooth, candidates, threshold)
    return analyse(prepared, counted, candidates, zones, threshold, scheme, published=counted if confine else smooth)


def analyse(
    prepared: Prepared,
    probability: Volume,
    candidates: list[Candidate],
    zones: Volume,
    threshold: float,
    scheme: str,
    *,
    published: Volume,
    reach: Volume | None = None,
) -> Analysis:
    """Measure candidates, which lie on the grid of `probability`. Only a map from outside has a `reach`."""
    if not any(x.probability >= threshold for x in candidates) and coverage.dark_mass(prepared).any():
        raise InputError(
            "ADC is low in a large part of the gland, so cancer may fill it and leave nothing to compare with; "
            "have the study read, or check the ADC map"
        )
    outlines = _numbered(candidates, threshold, probability.grid)
    grid = report_grid(zones, outlines)
    basis = basis_of(prepared, published_part(probability, grid), outlines.resample(grid))
    if reach:
        basis = replace(basis, outside=True, blind=basis.blind | {NOT_REACHED: reach.with_array(reach.array == 0)})
    (findings, maps), _ = measure(basis, zones, threshold, scheme, Statements())
    detections = _detections(candidates, probability.grid).resample(grid, nearest=True)
    return Analysis(
        replace(findings, diffusion_shift_lps_mm=as_point(prepared.motion_mm), quality=prepared.quality),
        replace(maps, detections=detections, probability=published_part(published, grid)),
    )


def published_part(probability: Volume, grid: Grid) -> Volume:
    """Return the map on the report's grid, and as far beyond it as a map from outside says anything."""
    said = probability.array >= _FAINTEST
    if probability.grid.matches(grid) or not said.any():
        return probability.resample(grid, nearest=True)
    box, beyond = bounding_box(said), probability.grid
    corners = np.rint(grid.to_index(beyond.to_patient([[b.start for b in box], [b.stop - 1 for b in box]]))).astype(int)
    low, high = np.minimum(corners.min(axis=0), 0), np.maximum(corners.max(axis=0) + 1, grid.shape)
    return probability.resample(grid.crop(tuple(map(slice, low, high))), nearest=True)


def basis_of(prepared: Prepared, probability: Volume, outlines: Volume) -> MriBasis:
    """`outlines` numbers the model's lesions and candidates. It and `probability` lie on the T2w's voxels."""
    blind = coverage.blind_spots(prepared) | {_NOT_IN_SEARCH: prepared.known & ~prepared.search}
    return MriBasis(
        outlines=outlines,
        probability=probability,
        adc=prepared.volume(prepared.adc),
        blind={reason: prepared.volume(mask) for reason, mask in blind.items()},
        kinetics=kinetic_maps(prepared),
    )


def measure(
    basis: MriBasis, zones: Volume, threshold: float, scheme: str, statements: Statements
) -> tuple[Analysis, tuple[Lesion, ...]]:
    """Return what follows from the model's outlines and the readers' statements, and the lesions that are dropped.

    `zones` covers the T2w's whole grid. A reader's outlines lie on that grid made upright, and are kept exactly.
    """
    t2w_grid, whole = zones.grid, zones.grid.upright()
    drawn = {n: Volume(mask_of(x.outline, whole.shape), whole) for n, x in statements.lesions.items() if x.outline}
    grid = report_grid(zones, basis.outlines, *drawn.values())
    zones, probability = zones.resample(grid), basis.probability.resample(grid, nearest=True)
    gland, found = zones.array > 0, basis.outlines.resample(grid).array
    own = {int(number): found == number for number in np.unique(found[found > 0])}
    reported = {number for number, mask in own.items() if float(probability.array[mask].max()) >= threshold}
    masks = dict(sorted((own | {number: mask.resample(grid).array for number, mask in drawn.items()}).items()))
    listed = [number for number in masks if is_listed(statements.lesion(number), reported=number in reported)]
    labels = _labels({number: masks[number] for number in listed}, drawn, grid)
    masks |= {number: labels == number for number in listed}
    # The map's peak means nothing in a reader's outline, so needles aim for its interior.
    aim = probability.array.copy()
    for number in set(listed) & set(drawn):
        aim[masks[number]] = depth_within(zones.with_array(masks[number]))[masks[number]]
    adc, section_map = basis.adc.resample(grid, nearest=True).array, divide(zones, scheme)
    measures = Measures(probability, zones.with_array(aim), threshold, zones, adc, basis.kinetics, section_map)
    measured = [
        replace(measure_lesion(number, mask, measures), origin=_origin(mask, own.get(number)))
        for number, mask in masks.items()
        # A candidate that lies mostly within a reader's lesion has been looked at.
        if number in listed or number in reported or number in drawn or np.mean(labels[mask] > 0) < 0.5
    ]
    if basis.outside:  # the levels are those of our own models' probabilities
        measured = [replace(lesion, suspicion=None) for lesion in measured]
    blind = {reason: mask.resample(grid, reason == _NOT_IN_SEARCH).array for reason, mask in basis.blind.items()}

    def sections_with(positive: Collection[int]) -> tuple[Section, ...]:
        return assess_sections(measures, labels * np.isin(labels, list(positive)), blind)

    verdict = decide(measured, reported, statements, sections_with)
    findings = MriFindings(
        conclusion=verdict.conclusion,
        status=verdict.status,
        category=verdict.category,
        overruled=verdict.overruled,
        score=float(basis.probability.array.max()),
        threshold=threshold,
        gland_volume_ml=round(gland_volume_ml(zones), 1),
        gland=_gland(zones, whole=basis.adc.grid.shape[0] > 1 and not blind[coverage.T2W_ENDS][gland].any()),
        diffusion_shift_lps_mm=(0.0, 0.0, 0.0),
        lesions=verdict.lesions,
        candidates=verdict.candidates,
        sections=verdict.sections,
        outside=basis.outside,
    )
    # Whatever a reader calls positive is a detection, however low the model scored it.
    detected = [
        Candidate(max(x.probability, threshold), masks[x.number]) for x in verdict.lesions if x.status == POSITIVE
    ]
    aside = {x.number: zones.with_array(masks[x.number]) for x in (*verdict.candidates, *verdict.dropped)}
    maps = MriMaps(
        grid=t2w_grid,
        zones=zones,
        probability=probability,
        detections=_detections(detected, grid),
        lesion_labels=zones.with_array(labels),
        section_labels=zones.with_array(section_map.labels.array * gland),
        set_aside={number: mask.crop(bounding_box(mask.array)) for number, mask in aside.items()},
        basis=basis,
    )
    return Analysis(findings, maps), verdict.dropped


def report_grid(zones: Volume, *outlines: Volume) -> Grid:
    """Return the T2w's voxels around the gland and the outlines, upright."""
    grid = zones.grid.upright()
    occupied = np.zeros(grid.shape, bool)
    occupied[bounding_box(zones.resample(grid).array > 0, _REPORT_MARGIN_MM / grid.spacing_mm)] = True
    for outline in outlines:
        occupied |= outline.resample(grid).array > 0
    return grid.crop(bounding_box(occupied))


def _numbered(candidates: list[Candidate], threshold: float, grid: Grid) -> Volume:
    """Number the lesions, which come first, and then the candidates that are worth a look."""
    lesions = sum(candidate.probability >= threshold for candidate in candidates)
    labels = np.zeros(grid.shape, np.uint16)
    for number, candidate in enumerate(candidates[: lesions + _MAX_CANDIDATES], 1):
        labels[candidate.mask] = number * (candidate.probability >= _CANDIDATE_SHARE * threshold)
    return Volume(labels, grid)


def _labels(masks: Mapping[int, Array], drawn: Collection[int], grid: Grid) -> Array:
    """A voxel is part of one lesion. A reader's outline takes it from the model's, but not from another reader's."""
    labels = np.zeros(grid.shape, np.uint16)
    for number in sorted(masks, key=lambda number: number not in drawn):
        taken = labels[masks[number]]
        if taken.all() or (number in drawn and taken.any()):
            raise InputError(f"lesions {taken.max()} and {number} overlap; drop one of them, or draw them apart")
        labels[masks[number] & (labels == 0)] = number
    return labels


def _origin(mask: Array, models: Array | None) -> Origin:
    return "drawn" if models is None else "model" if np.array_equal(mask, models) else "changed"


def _detections(candidates: list[Candidate], grid: Grid) -> Volume:
    likelihoods = np.zeros(grid.shape, np.float32)
    for candidate in candidates:
        likelihoods[candidate.mask] = candidate.probability
    return Volume(likelihoods, grid)


def _gland(zones: Volume, *, whole: bool) -> Gland:
    width_mm, height_mm, length_mm = (round(mm, 1) for mm in gland_extents_mm(zones.with_array(zones.array > 0)))
    peripheral_ml, transition_ml = (
        round(gland_volume_ml(zones.with_array(zones.array == zone)), 1) for zone in (PERIPHERAL, TRANSITION)
    )
    return Gland(
        width_mm=width_mm,
        height_mm=height_mm,
        length_mm=length_mm,
        peripheral_ml=peripheral_ml,
        transition_ml=transition_ml,
        whole=whole,
    )
