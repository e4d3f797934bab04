"""Scored items of many cases, and the curves through them. Case weights are (resamples, cases)."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from pcadtool.evaluation.measure import Cases
from pcadtool.geometry import Array

CALIBRATION_BINS = 10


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

    @cached_property
    def thresholds(self) -> Array:
        return np.unique(self.score)[::-1]

    @property
    def classes(self) -> tuple[Array, Array]:
        return self.case[self.true], self.case[~self.true]

    @cached_property
    def _counts(self) -> list[sparse.csr_array]:
        """Count the true and the false items, by threshold and case."""
        level = np.searchsorted(-self.thresholds, -self.score)
        shape = (len(self.thresholds), self.case.max(initial=0) + 1)
        return [
            sparse.csr_array((np.ones(kind.sum()), (level[kind], self.case[kind])), shape)
            for kind in (self.true, ~self.true)
        ]

    def tallies(self, weights: Array) -> tuple[Array, Array]:
        """Return the weight of true and of false items at each threshold, from the highest down."""
        if not len(self.case):
            return np.zeros((len(weights), 0)), np.zeros((len(weights), 0))
        true, false = ((counts @ weights[:, : counts.shape[1]].T).T for counts in self._counts)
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


def afroc_ranking(cases: Cases) -> Ranking:
    """Follow Chakraborty's JAFROC: each lesion against the worst false positive of each cancer-free case."""
    free = cancer_free(cases)
    lesions = [(i, True, lesion.hit_score) for i, case in enumerate(cases) if case.whole for lesion in case.lesions]
    return Ranking.of(
        lesions + [(i, False, max(case.false_scores, default=-1.0)) for i, case in enumerate(cases) if free[i]]
    )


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
    member = np.minimum(ranking.score * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(int)[:, None] == np.arange(
        CALIBRATION_BINS
    )
    weight = weights[:, ranking.case]
    return weight @ member, (weight * ranking.true) @ member, (weight * ranking.score) @ member
