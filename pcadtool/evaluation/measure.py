"""Compare one case's result with its reference, keeping only what the metrics need."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np
from scipy import special

from pcadtool.errors import InputError
from pcadtool.evaluation.lesions import Match, TrueLesion, measure_lesions
from pcadtool.evaluation.overlap import Overlap, overlap
from pcadtool.evaluation.sections import count_sections
from pcadtool.evaluation.view import View, view_of
from pcadtool.geometry import Array, Grid, Volume, bounding_box
from pcadtool.inputs.cases import Case
from pcadtool.inputs.cohorts import cells
from pcadtool.mri.findings import Analysis
from pcadtool.results.mri import TRANSITION, ZONE_NAMES
from pcadtool.results.terms import NEGATIVE, NOT_ASSESSED, POSITIVE, Status

FINDING_RADIUS_MM = 5.0
# Voxels are counted in narrow bins of probability, so memory does not grow with their number.
BIN_EDGES = special.expit(np.linspace(-14, 10, 2047))

Call = tuple[bool, Status]  # whether there is cancer, and what the result said


@dataclass(frozen=True)
class Prediction:
    """A result. The volumes share one grid.

    Parameters
    ----------
    detections
        Each candidate lesion holds its likelihood.
    reported
        The lesions at the operating point, as any values above 0.
    targets_mm
        A point in each lesion, by the number that the result gives it.
    is_partial
        Some sections were not assessed, so it is no negative at any threshold.
    """

    score: float | None = None
    detections: Volume | None = None
    reported: Volume | None = None
    probability: Volume | None = None
    zones: Volume | None = None
    threshold: float | None = None
    targets_mm: Mapping[int, Array] = field(default_factory=dict)
    is_partial: bool = False

    @classmethod
    def of(cls, analysis: Analysis) -> Prediction:
        findings, maps = analysis
        targets_mm = {
            lesion.number: np.array(lesion.target_lps_mm) for lesion in (*findings.lesions, *findings.candidates)
        }
        volumes = (maps.detections, maps.lesion_labels, maps.probability, maps.zones)
        return cls(findings.score, *volumes, findings.threshold, targets_mm, bool(findings.unassessed))

    def resample(self, grid: Grid) -> Prediction:
        """Take the nearest voxels: interpolation would put a halo of other likelihoods around each detection."""
        return _each_volume(self, lambda volume: volume.resample(grid, nearest=True))


@dataclass(frozen=True)
class Truth:
    """A reference, on the result's grid.

    Parameters
    ----------
    zones
        Without a transition zone, a plain gland mask.
    untouched
        Those of `lesions` that a model outlined and a reader only accepted. They say nothing about outlines.
    """

    lesions: Volume | None = None
    zones: Volume | None = None
    label: bool | None = None
    untouched: Volume | None = None


@dataclass
class CaseMeasures:
    name: str
    patient: str
    columns: dict[str, str]
    refusal: str = ""  # why cross-validation got no result for it
    positive: bool | None = None
    score: float | None = None
    matches: list[tuple[bool, float]] | None = None  # PI-CAI: (is a lesion, likelihood)
    lesions: list[TrueLesion] = field(default_factory=list)
    false_scores: list[float] = field(default_factory=list)  # detection points outside every lesion
    reported_hits: list[bool] = field(default_factory=list)  # per true lesion, at the operating point
    reported_false: int = 0
    listing: list[Match] = field(default_factory=list)
    whole: bool = True  # not a single slice
    is_slide: bool = False
    verdict: Status | None = None  # on the whole case
    cores: list[Call] = field(default_factory=list)  # those whose truth is known
    finding: tuple[bool, float] | None = None
    tiles: list[tuple[bool, float]] = field(default_factory=list)  # of a slide: (is cancer, score)
    threshold: float | None = None  # the operating point
    voxels: dict[str, Array] = field(default_factory=dict)  # region -> (benign or cancer, bin)
    sections: dict[str, Array] = field(default_factory=dict)  # scope -> counts, as `count_sections` gives them
    overlaps: dict[str, Overlap] = field(default_factory=dict)
    names: tuple[str, ...] = ()  # how the reference's outlines were taken
    edits: Counter[str] | None = None  # what the reader did, where the reference is a review
    view: View | None = None
    doubt: str = ""  # why its reference should be looked at

    @classmethod
    def of(cls, case: Case, **values: Any) -> CaseMeasures:
        return cls(case.name, case.patient.casefold(), case.columns, **values)


Cases = Sequence[CaseMeasures]
_Side = TypeVar("_Side", Prediction, Truth)


def measure_case(case: Case, prediction: Prediction, truth: Truth, scheme: str | None) -> CaseMeasures:
    """Without a scheme, as for a slide, sections are not counted."""
    measures = CaseMeasures.of(case, positive=truth.label, score=prediction.score, threshold=prediction.threshold)
    prediction, truth = _cropped(prediction, truth)
    if prediction.zones and truth.zones:
        measures.overlaps = measure_anatomy(prediction.zones, truth.zones)
    if prediction.probability and "finding_lps" in case.columns:
        significant = cells.flag(case.columns, "finding_significant")
        measures.finding = None if significant is None else (significant, _finding_score(case, prediction.probability))
    if prediction.detections is None or prediction.reported is None:
        return measures
    reported = prediction.reported.array > 0
    measures.whole = len(reported) > 1 or scheme is None
    measures.verdict = POSITIVE if reported.any() else NOT_ASSESSED if prediction.is_partial else NEGATIVE
    zones = next((z for z in (truth.zones, prediction.zones) if z and z.array.any()), None)
    measures.view = view_of(prediction.probability or prediction.detections, reported, truth.lesions, zones)
    if truth.lesions is None:
        return measures
    cancer = truth.lesions.array > 0
    measures.positive = bool(cancer.any()) or bool(truth.label)
    if measures.positive and not cancer.any():
        return measures  # cancer without an outline says nothing about places
    gland_voxels = int(np.count_nonzero(zones.array)) if zones else 0
    found = measure_lesions(
        truth.lesions, prediction.detections, reported, prediction.probability, gland_voxels, prediction.targets_mm
    )
    measures = replace(measures, **found._asdict())
    judged = truth.untouched.array == 0 if truth.untouched else np.ones_like(cancer)
    if (cancer & judged).any():
        measures.overlaps["lesion"] = overlap(truth.lesions.with_array(reported & judged), cancer & judged)
    if zones and scheme:
        measures.sections = count_sections(zones, prediction.reported, truth.lesions, scheme)
    if zones and prediction.probability:
        measures.voxels = _voxel_counts(zones.array, prediction.probability.array, cancer)
    return measures


def measure_anatomy(zones: Volume, truth: Volume) -> dict[str, Overlap]:
    if not truth.array.any():
        return {}
    overlaps = {"gland": overlap(zones.with_array(zones.array > 0), truth.array > 0)}
    if (truth.array == TRANSITION).any():
        for label, name in ZONE_NAMES.items():
            if (truth.array == label).any():
                overlaps[name] = overlap(zones.with_array(zones.array == label), truth.array == label)
    return overlaps


def _voxel_counts(zones: Array, probability: Array, cancer: Array) -> dict[str, Array]:
    gland, bin_count = zones > 0, len(BIN_EDGES) + 1
    bins = np.searchsorted(BIN_EDGES, probability[gland]) + cancer[gland] * bin_count
    regions = {"gland": bins}
    if (zones == TRANSITION).any():
        regions |= {name: bins[zones[gland] == zone] for zone, name in ZONE_NAMES.items()}
    return {
        name: np.bincount(members, minlength=2 * bin_count).reshape(2, -1).astype(np.float32)
        for name, members in regions.items()
    }


def _finding_score(case: Case, probability: Volume) -> float:
    try:
        point_mm = np.array(case.columns["finding_lps"].replace(",", ".").split(), float).reshape(3)
    except ValueError as error:
        raise InputError("`finding_lps` must be three numbers with spaces between; correct the cohort") from error
    index = np.argwhere(probability.array > 0)
    near = np.linalg.norm(probability.grid.to_patient(index) - point_mm, axis=1) <= FINDING_RADIUS_MM
    return float(probability.array[tuple(index[near].T)].max(initial=0))


def _cropped(prediction: Prediction, truth: Truth) -> tuple[Prediction, Truth]:
    """Drop the empty surroundings, which are most of a full-size volume."""
    masks = [v for v in (prediction.detections, prediction.reported, prediction.zones, truth.lesions, truth.zones) if v]
    if not masks:
        return prediction, truth
    occupied = np.logical_or.reduce([mask.array > 0 for mask in masks])
    box = bounding_box(occupied, 1) if occupied.any() else tuple(slice(0, min(n, 2)) for n in occupied.shape)
    return _each_volume(prediction, lambda v: v.crop(box)), _each_volume(truth, lambda v: v.crop(box))


def _each_volume(side: _Side, change: Callable[[Volume], Volume]) -> _Side:
    changed = {name: change(value) for name, value in vars(side).items() if isinstance(value, Volume)}
    return replace(side, **changed)  # type: ignore[arg-type]
