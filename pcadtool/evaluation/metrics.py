"""Metrics over many cases, each with its counts and a patient-level bootstrap interval.

A metric is a function of case weights, (resamples, cases) -> (resamples,), and is NaN where it is
undefined. The first resample is the cohort itself.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pcadtool.evaluation.measure import BIN_EDGES, CaseMeasures
from pcadtool.geometry import Array

RESAMPLES = 1000
FALSE_POSITIVE_RATES = (1, 3, 5)
_CALIBRATION_BINS = 10

Cases = Sequence[CaseMeasures]


@dataclass(frozen=True)
class Metric:
    name: str
    compute: Callable[[Array], Array]
    counts: dict[str, int]
    classes: Sequence[Array] = ()  # for a metric from 0 to 1: the indices of the cases of each class that it needs


@dataclass(frozen=True)
class Ranking:
    """Scored items, each of which is true or false and belongs to a case."""

    case: Array
    true: Array
    score: Array

    @classmethod
    def of(cls, items: Iterable[tuple[int, bool, float]]) -> Ranking:
        table = np.array(sorted(items, key=lambda item: -item[2]), float).reshape(-1, 3)
        return cls(table[:, 0].astype(int), table[:, 1] > 0, table[:, 2])

    @property
    def thresholds(self) -> Array:
        return np.unique(self.score)[::-1]

    @property
    def classes(self) -> tuple[Array, Array]:
        return self.case[self.true], self.case[~self.true]

    def tallies(self, weights: Array) -> tuple[Array, Array]:
        """Return the weight of true and of false items at each threshold, from the highest down."""
        starts = np.flatnonzero(np.diff(self.score, prepend=np.inf))
        if not len(starts):
            return np.zeros((len(weights), 0)), np.zeros((len(weights), 0))
        true, false = (
            np.add.reduceat(weights[:, self.case] * kind, starts, axis=1) for kind in (self.true, ~self.true)
        )
        return true, false

    def auc(self, weights: Array) -> Array:
        return area_under_roc(*self.tallies(weights))

    def average_precision(self, weights: Array) -> Array:
        """Follow PI-CAI: missed lesions have likelihood 0 and earn nothing."""
        true, false = self.tallies(weights)
        precision = true.cumsum(axis=1) / np.maximum((true + false).cumsum(axis=1), 1)
        return np.asarray((true * precision * (self.thresholds > 0)).sum(axis=1) / true.sum(axis=1))

    def counts(self, true: str, false: str) -> dict[str, int]:
        return {true: int(self.true.sum()), false: int((~self.true).sum())}


def area_under_roc(true: Array, false: Array) -> Array:
    """Take tallies from the highest score down; ties count half."""
    wins = (false * (true.cumsum(axis=1) - true / 2)).sum(axis=1)
    return np.asarray(wins / (true.sum(axis=1) * false.sum(axis=1)))


def case_ranking(cases: Cases) -> Ranking:
    return Ranking.of(
        (i, c.positive, c.score) for i, c in enumerate(cases) if c.positive is not None and c.score is not None
    )


def lesion_ranking(cases: Cases) -> Ranking:
    return Ranking.of((i, *match) for i, case in enumerate(cases) for match in case.matches or [])


def cancer_free(cases: Cases) -> Array:
    """Mark the cases on which false positives are counted: whole studies without cancer."""
    return np.array([case.matches is not None and case.whole and not case.positive for case in cases], float)


def froc_ranking(cases: Cases, grade: int | None = None) -> Ranking:
    """Follow Vos: lesions by their best detection point, against the points in cancer-free patients."""
    free = cancer_free(cases)
    lesions = [
        (i, True, x.hit_score) for i, c in enumerate(cases) if c.whole for x in c.lesions if grade in (None, x.grade)
    ]
    return Ranking.of(lesions + [(i, False, score) for i, c in enumerate(cases) if free[i] for score in c.false_scores])


def froc_curve(ranking: Ranking, free: Array, weights: Array) -> tuple[Array, Array]:
    """Return false positives per cancer-free case and lesion sensitivity, from the highest threshold down."""
    true, false = ranking.tallies(weights)
    found = true * (ranking.thresholds >= 0)
    return false.cumsum(axis=1) / (weights @ free)[:, None], found.cumsum(axis=1) / true.sum(axis=1, keepdims=True)


def chance_sensitivity(cases: Cases, points: float) -> list[list[float]]:
    """Return, per case and lesion, the chance that one of so many random points in the gland hits it."""
    return [
        [1 - (1 - x.gland_share) ** points for x in c.lesions if c.whole and x.gland_share is not None] for c in cases
    ]


def calibration_table(ranking: Ranking, weights: Array) -> tuple[Array, Array, Array]:
    """Return, per tenth of probability, the weight of its items, of its true items, and of their scores."""
    member = np.minimum(ranking.score * _CALIBRATION_BINS, _CALIBRATION_BINS - 1).astype(int)[:, None] == np.arange(
        _CALIBRATION_BINS
    )
    weight = weights[:, ranking.case]
    return weight @ member, (weight * ranking.true) @ member, (weight * ranking.score) @ member


def bootstrap_weights(cases: Cases) -> Array:
    patients, patient_of = np.unique([case.patient for case in cases], return_inverse=True)
    if not len(patients):
        return np.ones((1, 0))
    draws = np.random.default_rng(0).multinomial(len(patients), np.full(len(patients), 1 / len(patients)), RESAMPLES)
    return np.vstack([np.ones(len(cases)), draws[:, patient_of]])


def resample(metric: Metric, weights: Array) -> Array:
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.concatenate([metric.compute(weights[start : start + 250]) for start in range(0, len(weights), 250)])


def interval(values: Array) -> list[float] | None:
    """Return the central 95% of the resamples in which the metric is defined."""
    defined = values[1:][np.isfinite(values[1:])]
    return np.percentile(defined, [2.5, 97.5]).tolist() if np.isfinite(values[0]) and len(defined) else None


def _unanimous_interval(metric: Metric, cases: Cases, value: float) -> list[float] | None:
    """Where all resamples agree the bootstrap would claim certainty, so give the exact binomial limit, or none."""
    if not metric.classes or value not in (0, 1):
        return None
    patients = min(len({cases[index].patient for index in members}) for members in metric.classes)
    limit = 0.025 ** (1 / patients)
    return [limit, 1.0] if value else [0.0, 1 - limit]


def summarise(cases: Cases) -> dict[str, Any]:
    """Return each metric as a plain number or None, with `intervals` and `counts` beside them."""
    weights = bootstrap_weights(cases)
    patients = len({case.patient for case in cases})
    summary: dict[str, Any] = {"cases": len(cases), "patients": patients}
    intervals, counts = {}, {}
    for metric in all_metrics(cases):
        values = resample(metric, weights)
        summary[metric.name] = float(values[0]) if np.isfinite(values[0]) else None
        limits = interval(values) if patients > 1 else None
        if limits and np.isclose(limits[0], limits[1]):
            limits = _unanimous_interval(metric, cases, limits[0])
        intervals[metric.name], counts[metric.name] = limits, metric.counts
    return summary | {"intervals": intervals, "counts": counts}


def summarise_groups(cases: Cases, column: str) -> dict[str, dict[str, Any]]:
    values = sorted({case.columns.get(column, "") for case in cases})
    return {value: summarise([case for case in cases if case.columns.get(column, "") == value]) for value in values}


def defined_only(summary: dict[str, Any]) -> dict[str, Any]:
    """Return a summary in the short form of a model card: each defined metric with its own evidence."""
    return {"cases": summary["cases"], "patients": summary["patients"]} | {
        name: {"value": round(summary[name], 4), "ci95": limits and [round(limit, 4) for limit in limits]}
        | summary["counts"][name]
        for name, limits in summary["intervals"].items()
        if summary[name] is not None
    }


def all_metrics(cases: Cases) -> Iterator[Metric]:
    patients, lesions = case_ranking(cases), lesion_ranking(cases)
    in_patients, in_lesions = patients.counts("cancer", "cancer_free"), lesions.counts("lesions", "false_positives")
    yield Metric("auroc", patients.auc, in_patients, patients.classes)
    yield Metric("ap", lesions.average_precision, in_lesions, lesions.classes[:1])
    yield Metric(
        "picai_score", lambda w: (patients.auc(w) + lesions.average_precision(w)) / 2, in_patients | in_lesions
    )
    yield from _section_metrics(cases)
    yield from _lesion_metrics(cases)
    findings = Ranking.of((i, *case.finding) for i, case in enumerate(cases) if case.finding)
    if len(findings.case):
        yield Metric("finding_auc", findings.auc, findings.counts("significant", "other"), findings.classes)
    yield from _tile_metrics(cases)
    yield from _voxel_metrics(cases)
    yield from _overlap_metrics(cases)
    errors = [[(c.score - c.positive) ** 2] if c.score is not None and c.positive is not None else [] for c in cases]
    yield _mean("brier", errors, "cases")

    def calibration_error(weights: Array) -> Array:
        total, true, expected = calibration_table(patients, weights)
        return np.asarray(np.abs(true - expected).sum(axis=1) / total.sum(axis=1))

    yield Metric("calibration_error", calibration_error, in_patients)


def _ratio(name: str, parts: Any, wholes: Any, counts: dict[str, int]) -> Metric:
    parts, wholes = np.asarray(parts, float), np.asarray(wholes, float)
    return Metric(name, lambda w: (w @ parts) / (w @ wholes), counts, [np.flatnonzero(wholes)])


def _mean(name: str, values: Sequence[Sequence[float]], unit: str) -> Metric:
    """Pool items of which each case has some."""
    sizes = [len(items) for items in values]
    return _ratio(name, [sum(items) for items in values], sizes, {unit: sum(sizes)})


def _section_metrics(cases: Cases) -> Iterator[Metric]:
    for scope, suffix in (("gland", ""), ("cancer_slices", "_cancer_slices")):
        tn, fp, fn, tp = np.reshape([case.sections.get(scope, np.zeros(4)) for case in cases], (-1, 4)).T
        for name, right, wrong in (
            ("sbe", tp + tn, fp + fn),
            ("section_sensitivity", tp, fn),
            ("section_specificity", tn, fp),
        ):
            yield _ratio(
                name + suffix,
                right,
                right + wrong,
                {"correct": int(right.sum()), "sections": int((right + wrong).sum())},
            )


def _lesion_metrics(cases: Cases) -> Iterator[Metric]:
    yield _mean("lesion_sensitivity", [case.reported_hits for case in cases], "lesions")
    whole = [[case.reported_false] if case.whole and case.matches is not None else [] for case in cases]
    yield replace(_mean("false_positives_per_study", whole, "studies"), classes=())
    free = cancer_free(cases)
    grades = sorted({lesion.grade for case in cases if case.whole for lesion in case.lesions} - {1})
    for grade in (None, *grades):
        ranking = froc_ranking(cases, grade)
        counts = {"lesions": int(ranking.true.sum()), "cancer_free": int(free.sum())}
        for rate in FALSE_POSITIVE_RATES:

            def sensitivity(weights: Array, ranking: Ranking = ranking, rate: int = rate) -> Array:
                rates, found = froc_curve(ranking, free, weights)
                defined = (weights @ free > 0) & (weights[:, ranking.case] @ ranking.true > 0)
                return np.where(defined, np.where(rates <= rate, found, 0).max(axis=1, initial=0), np.nan)

            yield Metric(
                f"froc_{rate}fp" + (f"_isup{grade}" if grade else ""), sensitivity, counts, ranking.classes[:1]
            )
    for rate in FALSE_POSITIVE_RATES:
        yield _mean(f"froc_{rate}fp_chance", chance_sensitivity(cases, rate), "lesions")


def _tile_metrics(cases: Cases) -> Iterator[Metric]:
    tiles = Ranking.of((index, *tile) for index, case in enumerate(cases) for tile in case.tiles)
    if len(tiles.case):
        yield Metric("tile_auc", tiles.auc, tiles.counts("cancer_tiles", "benign_tiles"), tiles.classes)
        for name, kinds in (("sensitivity", {True}), ("specificity", {False}), ("accuracy", {True, False})):
            right = [[(score >= c.threshold) == true for true, score in c.tiles if true in kinds] for c in cases]
            yield _mean(f"tile_{name}", right, "tiles")


def _voxel_metrics(cases: Cases) -> Iterator[Metric]:
    empty = np.zeros((2, len(BIN_EDGES) + 1), np.float32)
    for region, name in (
        ("gland", "voxel_auc"),
        ("peripheral", "voxel_auc_peripheral"),
        ("transition", "voxel_auc_transition"),
    ):
        table = np.reshape([case.voxels.get(region, empty) for case in cases], (-1, *empty.shape)).astype(float)
        benign, cancer = np.ascontiguousarray(table[:, 0, ::-1]), np.ascontiguousarray(table[:, 1, ::-1])
        counts = {"cancer_voxels": int(cancer.sum()), "benign_voxels": int(benign.sum())}
        yield Metric(name, lambda w, c=cancer, b=benign: area_under_roc(w @ c, w @ b), counts)  # type: ignore[misc]
        if region == "gland":
            middles = np.convolve([0, *BIN_EDGES, 1], [0.5, 0.5], "valid")[::-1]
            tenth = (middles * _CALIBRATION_BINS).astype(int)[:, None] == np.arange(_CALIBRATION_BINS)
            excess, total = ((benign + cancer) * middles - cancer) @ tenth, (benign + cancer).sum(axis=1)
            yield Metric("voxel_calibration_error", lambda w: np.abs(w @ excess).sum(axis=1) / (w @ total), counts)  # noqa: B023


def _overlap_metrics(cases: Cases) -> Iterator[Metric]:
    for structure in ("lesion", "gland", "transition", "peripheral"):
        overlaps = [case.overlaps.get(structure) for case in cases]
        yield _mean(f"dice_{structure}", [[o.dice] if o else [] for o in overlaps], "cases")
        # Millimetres mean nothing where the cohort says that the voxel size was guessed.
        measured = [
            o if case.columns.get("spacing") != "guessed" else None for o, case in zip(overlaps, cases, strict=True)
        ]
        for name, index in ((f"surface_distance_{structure}_mm", 1), (f"hausdorff95_{structure}_mm", 2)):
            distances: list[Any] = [[o[index]] if o and o[index] is not None else [] for o in measured]
            yield replace(_mean(name, distances, "cases"), classes=())
