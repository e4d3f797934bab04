"""Paired tests between two sets of results on the same cases.

If two models are equally good, it is chance which of a patient's two results came from which. So each figure is
computed again with the results of some patients exchanged, and p is the share of those exchanges that give at least
the observed difference. For a share with one verdict a patient, this is McNemar's exact test.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from typing import TypedDict

import numpy as np
from scipy import stats

from pcadtool.evaluation import metrics
from pcadtool.evaluation.measure import Cases
from pcadtool.evaluation.metrics import Metric
from pcadtool.evaluation.ranking import afroc_ranking
from pcadtool.geometry import Array

SIGNIFICANCE = 0.05
EXCHANGES = 1999  # all of them are tried where there are no more, which is up to ten patients


class Test(TypedDict):
    first: float
    second: float
    difference: float
    interval: list[float] | None
    p: float


class Comparison(TypedDict):
    cases: int
    metrics: dict[str, Test]


def compare(first: Cases, second: Cases, names: Collection[str] | None = None) -> Comparison:
    """Return first minus second, on the cases that both have a result for. `names` picks among the metrics."""
    others = {case.name: case for case in second if not case.refusal}
    first = [case for case in first if case.name in others and not case.refusal]
    second = [others[case.name] for case in first]
    patient_of = np.unique([case.patient for case in first], return_inverse=True)[1]
    draws = metrics.bootstrap_weights(first)
    as_scored, as_ranked = (_pooled(*sides) for sides in ((first, second), (_ranked(first), _ranked(second))))
    tests = {
        name: test
        for name, metric in as_scored.items()
        if (names is None or name in names) and not name.endswith("_chance")
        if (test := _test(as_ranked[name] if metric.by_rank else metric, patient_of, draws))
    }
    return {"cases": len(first), "metrics": tests}


def _pooled(first: Cases, second: Cases) -> dict[str, Metric]:
    """Return the metrics over both sets as one list, in which weights then pick one result of each case."""
    cases = [
        replace(case, patient=f"{side} {case.patient}") for side, own in enumerate((first, second)) for case in own
    ]
    jafroc = metrics.ranked("jafroc", afroc_ranking(cases), "lesions", "cancer_free")
    return {metric.name: metric for metric in (*metrics.all_metrics(cases), jafroc)}


def _test(metric: Metric, patient_of: Array, draws: Array) -> Test | None:
    def value(ours: Array, theirs: Array) -> Array:
        return metrics.resample(metric, np.hstack([ours, theirs]))

    nothing = np.zeros_like(draws)
    first, second = value(draws, nothing), value(nothing, draws)
    if not np.isfinite(first[0] - second[0]):
        return None
    # An exchange of equal results changes nothing. Leaving those out keeps the test exact where few patients differ.
    differs = (
        np.ones(len(patient_of), bool) if metric.terms is None else np.not_equal(*np.split(metric.terms, 2)).any(1)
    )
    patients = np.unique(patient_of[differs])

    def distance(exchanged: Array, _kept: Array, axis: int) -> Array:
        by_patient = np.zeros((exchanged.size // len(patients), len(patient_of)))
        by_patient[:, patients] = exchanged
        moved = by_patient[:, patient_of]
        apart = np.nan_to_num(np.abs(value(1 - moved, moved) - value(moved, 1 - moved)))
        return np.asarray(apart.round(10).reshape(exchanged.shape[:axis]))  # ties must survive rounding

    p_value, least_p = 1.0, 1.0
    if len(patients) > 1:
        test = stats.permutation_test(
            (np.zeros(len(patients)), np.ones(len(patients))),
            distance,
            permutation_type="samples",
            vectorized=True,
            n_resamples=EXCHANGES,
            batch=250,
            alternative="greater",
            rng=0,
        )
        p_value, least_p = float(test.pvalue), np.mean(test.null_distribution == test.null_distribution.max())
    limits = metrics.interval(first - second) if least_p < SIGNIFICANCE else None
    return {
        "first": float(first[0]),
        "second": float(second[0]),
        "difference": float(first[0] - second[0]),
        "interval": _honest(limits, p_value),
        "p": p_value,
    }


def _honest(limits: list[float] | None, p_value: float) -> list[float] | None:
    """The bootstrap is too narrow for a few patients, and must not claim a difference that the test denies."""
    if limits is None or np.isclose(limits[0], limits[1]):
        return None
    return limits if p_value < SIGNIFICANCE else [min(limits[0], 0.0), max(limits[1], 0.0)]


def _ranked(cases: Cases) -> Cases:
    """Put ranks in place of scores. Two models' scales differ, and mixing them would bury any difference in noise."""
    of_case = _ranks(case.score for case in cases if case.score is not None)
    of_match = _ranks(score for case in cases for _, score in case.matches or () if score > 0)
    marks = [score for case in cases for score in (*case.false_scores, *(x.hit_score for x in case.lesions))]
    of_mark = _ranks(score for score in marks if score >= 0)
    of_finding = _ranks(case.finding[1] for case in cases if case.finding)
    of_tile = _ranks(score for case in cases for _, score in case.tiles)
    return [
        replace(
            case,
            score=None if case.score is None else of_case(case.score),
            matches=case.matches and [(true, of_match(score)) for true, score in case.matches],
            lesions=[lesion._replace(hit_score=of_mark(lesion.hit_score)) for lesion in case.lesions],
            false_scores=list(map(of_mark, case.false_scores)),
            finding=case.finding and (case.finding[0], of_finding(case.finding[1])),
            tiles=[(true, of_tile(score)) for true, score in case.tiles],
        )
        for case in cases
    ]


def _ranks(scores: Iterable[float]) -> Callable[[float], float]:
    """Return the map from a score to 1 / its place from the top. Other values, which stand for a miss, stay."""
    listed = list(scores)
    places = dict(zip(listed, (1 / stats.rankdata(np.negative(listed))).tolist(), strict=True))
    return lambda score: places.get(score, score)
