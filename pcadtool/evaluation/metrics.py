"""Metrics over many cases, each with its counts and a patient-level bootstrap interval.

A metric is a function of case weights, (resamples, cases) -> (resamples,), and is NaN where it is
undefined. The first resample is the cohort itself.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from pcadtool.evaluation import sections
from pcadtool.evaluation.lesions import GRADES
from pcadtool.evaluation.measure import BIN_EDGES, Cases
from pcadtool.evaluation.ranking import (
    CALIBRATION_BINS,
    Ranking,
    area_under_roc,
    calibration_table,
    cancer_free,
    case_ranking,
    chance_sensitivity,
    froc_curve,
    froc_ranking,
    lesion_ranking,
)
from pcadtool.evaluation.verdicts import KEYS, Unit, Verdicts, verdict_tables
from pcadtool.geometry import Array

RESAMPLES = 1000
FALSE_POSITIVE_RATES = (1, 3, 5)
_WEIGHTS_AT_A_TIME = 250_000  # a metric's tables grow with these


@dataclass(frozen=True)
class Metric:
    name: str
    compute: Callable[[Array], Array]
    counts: dict[str, int]
    classes: Sequence[Array] = ()  # for a metric from 0 to 1: the indices of the cases of each class that it needs
    exact: bool = False  # it is a plain share of `counts`, so it has an exact interval if no patient counts twice
    by_rank: bool = False  # it depends only on the order of the scores
    terms: Array | None = None  # for a ratio of sums: (case, numerator or denominator)


class Figure(NamedTuple):
    value: float | None  # None where it is undefined
    interval: list[float] | None
    counts: dict[str, int]


@dataclass(frozen=True)
class Summary:
    cases: int
    patients: int
    figures: dict[str, Figure]
    verdicts: dict[Unit, Verdicts]

    @classmethod
    def of(cls, cases: Cases) -> Summary:
        weights, patients = bootstrap_weights(cases), len({case.patient for case in cases})
        figures = {}
        for metric in all_metrics(cases):
            values = resample(metric, weights)
            limits = _interval_of(metric, cases, values) if patients > 1 else None
            figures[metric.name] = Figure(float(values[0]) if np.isfinite(values[0]) else None, limits, metric.counts)
        verdicts = {unit: Verdicts.of(table.sum(axis=0)) for unit, table in verdict_tables(cases).items()}
        return cls(len(cases), patients, figures, verdicts)

    def to_json(self) -> dict[str, Any]:
        """Return each metric as a plain number or None, with `intervals` and `counts` beside them."""
        return {
            "cases": self.cases,
            "patients": self.patients,
            **{name: figure.value for name, figure in self.figures.items()},
            "intervals": {name: figure.interval for name, figure in self.figures.items()},
            "counts": {name: figure.counts for name, figure in self.figures.items()},
            "verdicts": {unit: verdicts._asdict() for unit, verdicts in self.verdicts.items()},
        }


def bootstrap_weights(cases: Cases) -> Array:
    patients, patient_of = np.unique([case.patient for case in cases], return_inverse=True)
    if not len(patients):
        return np.ones((1, 0))
    draws = np.random.default_rng(0).multinomial(len(patients), np.full(len(patients), 1 / len(patients)), RESAMPLES)
    return np.vstack([np.ones(len(cases)), draws[:, patient_of]])


def resample(metric: Metric, weights: Array) -> Array:
    blocks = np.array_split(weights, min(weights.size // _WEIGHTS_AT_A_TIME + 1, len(weights)))
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.concatenate([metric.compute(block) for block in blocks])


def interval(values: Array) -> list[float] | None:
    """Return the central 95% of the resamples in which the metric is defined."""
    defined = values[1:][np.isfinite(values[1:])]
    return np.percentile(defined, [2.5, 97.5]).tolist() if np.isfinite(values[0]) and len(defined) else None


def _interval_of(metric: Metric, cases: Cases, values: Array) -> list[float] | None:
    """The bootstrap is too narrow for a few patients, and claims certainty where all its resamples agree."""
    if not (limits := interval(values)):
        return None
    patients = min((len({cases[index].patient for index in members}) for members in metric.classes), default=0)
    if metric.exact:
        right, total = metric.counts.values()
        if total == patients:
            return _binomial_interval(right, total)
    if not np.isclose(limits[0], limits[1]):
        return limits
    return _binomial_interval(int(limits[0]) * patients, patients) if patients and limits[0] in (0, 1) else None


def _binomial_interval(right: int, total: int) -> list[float]:
    """Return Clopper and Pearson's 95% interval."""
    low = special.betaincinv(right, total - right + 1, 0.025) if right else 0
    high = special.betaincinv(right + 1, total - right, 0.975) if right < total else 1
    return [float(low), float(high)]


def summarise(cases: Cases) -> dict[str, Any]:
    return Summary.of(cases).to_json()


def all_metrics(cases: Cases) -> Iterator[Metric]:
    patients, lesions = case_ranking(cases), lesion_ranking(cases)
    in_patients, in_lesions = patients.counts("cancer", "cancer_free"), lesions.counts("lesions", "false_positives")
    yield ranked("auroc", patients, "cancer", "cancer_free")
    yield Metric("ap", lesions.average_precision, in_lesions, lesions.classes[:1], by_rank=True)
    yield Metric(
        "picai_score",
        lambda w: (patients.auc(w) + lesions.average_precision(w)) / 2,
        in_patients | in_lesions,
        by_rank=True,
    )
    yield from _verdict_metrics(cases)
    yield from _section_metrics(cases)
    yield from _lesion_metrics(cases)
    findings = Ranking.of((i, *case.finding) for i, case in enumerate(cases) if case.finding)
    if len(findings.case):
        yield ranked("finding_auc", findings, "significant", "other")
    yield from _tile_metrics(cases)
    yield from _voxel_metrics(cases)
    yield from _overlap_metrics(cases)
    errors = [[(c.score - c.positive) ** 2] if c.score is not None and c.positive is not None else [] for c in cases]
    yield _mean("brier", errors, "cases")

    def calibration_error(weights: Array) -> Array:
        total, true, expected = calibration_table(patients, weights)
        return np.asarray(np.abs(true - expected).sum(axis=1) / total.sum(axis=1))

    yield Metric("calibration_error", calibration_error, in_patients)


def ranked(name: str, ranking: Ranking, true: str, false: str) -> Metric:
    """Return the area under the ROC curve. `true` and `false` are what the counts call the items."""
    return Metric(name, ranking.auc, ranking.counts(true, false), ranking.classes, by_rank=True)


def _ratio(name: str, parts: ArrayLike, wholes: ArrayLike, counts: dict[str, int]) -> Metric:
    above, below = np.asarray(parts, float), np.asarray(wholes, float)
    terms = np.column_stack([above, below])
    return Metric(name, lambda w: (w @ above) / (w @ below), counts, [np.flatnonzero(below)], terms=terms)


def _mean(name: str, values: Sequence[Sequence[float]], unit: str) -> Metric:
    """Pool items of which each case has some."""
    sizes = [len(items) for items in values]
    return _ratio(name, [sum(items) for items in values], sizes, {unit: sum(sizes)})


def _share(name: str, right: Array, wrong: Array, unit: str) -> Metric:
    counts = {"correct": int(right.sum()), unit: int((right + wrong).sum())}
    return replace(_ratio(name, right, right + wrong, counts), exact=True)


def _verdict_metrics(cases: Cases) -> Iterator[Metric]:
    for unit, table in verdict_tables(cases).items():
        prefix, plural = KEYS[unit]
        (fp, benign_equivocal, benign_unassessed, tn), (tp, equivocal, unassessed, fn) = table.transpose(1, 2, 0)
        shares = {"sensitivity": (tp, fn), "specificity": (tn, fp), "ppv": (tp, fp), "npv": (tn, fn)}
        shares["decided"] = (tp + fp + tn + fn, equivocal + unassessed + benign_equivocal + benign_unassessed)
        if unit != "study":
            shares |= {
                "sensitivity_with_equivocal": (tp + equivocal, fn),
                "specificity_with_equivocal": (tn, fp + benign_equivocal),
            }
        for name, (right, wrong) in shares.items():
            yield _share(prefix + name, right, wrong, plural)


def _section_metrics(cases: Cases) -> Iterator[Metric]:
    for scope, suffix in (("gland", ""), ("cancer_slices", "_cancer_slices")):
        table = np.reshape([case.sections.get(scope, np.zeros((2, 3))) for case in cases], (-1, 2, 3))
        for lowest_positive, rule in ((sections.EQUIVOCAL, ""), (sections.POSITIVE, "_strict")):
            (tn, fn), (fp, tp) = (part.sum(axis=2).T for part in np.split(table, [lowest_positive], axis=2))
            yield _share(f"sbe{suffix}{rule}", tp + tn, fp + fn, "sections")
            yield _share(f"section_sensitivity{suffix}{rule}", tp, fn, "sections")
            yield _share(f"section_specificity{suffix}{rule}", tn, fp, "sections")


def _lesion_metrics(cases: Cases) -> Iterator[Metric]:
    hits = _mean("lesion_sensitivity", [case.reported_hits for case in cases], "lesions")
    yield replace(hits, counts={"found": sum(sum(case.reported_hits) for case in cases)} | hits.counts, exact=True)
    whole = [[case.reported_false] if case.whole and case.matches is not None else [] for case in cases]
    false = _mean("false_positives_per_study", whole, "studies")
    yield replace(false, counts={"false_positives": sum(map(sum, whole))} | false.counts, classes=())
    free = cancer_free(cases)
    grades = sorted({lesion.grade for case in cases if case.whole for lesion in case.lesions} & set(GRADES))
    for grade in (None, *grades):
        ranking = froc_ranking(cases, grade)
        lesions = np.bincount(ranking.case, ranking.true, len(cases))
        counts = {"lesions": int(ranking.true.sum()), "cancer_free": int(free.sum())}
        for rate in FALSE_POSITIVE_RATES:

            def sensitivity(
                weights: Array, ranking: Ranking = ranking, lesions: Array = lesions, rate: int = rate
            ) -> Array:
                rates, found = froc_curve(ranking, free, weights)
                defined = (weights @ free > 0) & (weights @ lesions > 0)
                return np.where(defined, np.where(rates <= rate, found, 0).max(axis=1, initial=0), np.nan)

            name = f"froc_{rate}fp" + (f"_isup{grade}" if grade else "")
            yield Metric(name, sensitivity, counts, ranking.classes[:1], by_rank=True)
    for rate in FALSE_POSITIVE_RATES:
        yield _mean(f"froc_{rate}fp_chance", chance_sensitivity(cases, rate), "lesions")


def _tile_metrics(cases: Cases) -> Iterator[Metric]:
    tiles = Ranking.of((index, *tile) for index, case in enumerate(cases) for tile in case.tiles)
    if len(tiles.case):
        yield ranked("tile_auc", tiles, "cancer_tiles", "benign_tiles")
        for name, kinds in (("sensitivity", {True}), ("specificity", {False}), ("accuracy", {True, False})):
            right = [[(score >= (c.threshold or 0)) == true for true, score in c.tiles if true in kinds] for c in cases]
            yield _mean(f"tile_{name}", right, "tiles")


def _voxel_metrics(cases: Cases) -> Iterator[Metric]:
    yield from _region_metrics(cases, "gland", "voxel_auc")
    for zone in ("peripheral", "transition"):
        yield from _region_metrics(cases, zone, f"voxel_auc_{zone}")


def _region_metrics(cases: Cases, region: str, name: str) -> Iterator[Metric]:
    members = np.flatnonzero([region in case.voxels for case in cases])
    table = np.reshape([case.voxels[region] for case in cases if region in case.voxels], (-1, 2, len(BIN_EDGES) + 1))
    used = np.flatnonzero(table.any(axis=(0, 1)))[::-1]  # the bins, from the highest down
    benign, cancer = (table[:, kind, used].astype(float) for kind in range(2))
    counts = {"cancer_voxels": int(cancer.sum()), "benign_voxels": int(benign.sum())}
    yield Metric(name, lambda w: area_under_roc(w[:, members] @ cancer, w[:, members] @ benign), counts)
    if region == "gland":
        middles = np.convolve([0, *BIN_EDGES, 1], [0.5, 0.5], "valid")[used]
        tenth = (middles * CALIBRATION_BINS).astype(int)[:, None] == np.arange(CALIBRATION_BINS)
        excess, total = ((benign + cancer) * middles - cancer) @ tenth, (benign + cancer).sum(axis=1)
        yield Metric(
            "voxel_calibration_error",
            lambda w: np.abs(w[:, members] @ excess).sum(axis=1) / (w[:, members] @ total),
            counts,
        )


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
