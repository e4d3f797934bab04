"""What cross-validation puts on a model's card."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec.structs import replace

from pcadtool.evaluation.comparison import compare
from pcadtool.evaluation.measure import CaseMeasures
from pcadtool.evaluation.metrics import Summary
from pcadtool.models.card import Comparison, Contest, Figure, Validation
from pcadtool.training.run import Training

_OPTIMISTIC = "optimistic for any patient that the starting model was fitted on"


def validate(
    training: Training, measures: Sequence[CaseMeasures], method: str, summary: Summary, groups: dict[str, Summary]
) -> Validation:
    return replace(
        _figures(summary),
        method=method,
        suspicion=training.trainer.tallies(measures),
        refused_cases=sum(bool(case.refusal) for case in measures),
        caution=_OPTIMISTIC if training.start else "",
        groups={value: _figures(group) for value, group in groups.items()},
    )


def against_start(
    adapted: Sequence[CaseMeasures], start: Sequence[CaseMeasures], metrics: Sequence[str]
) -> Comparison | None:
    """Compare two models' measures of the same cases. The first of the metrics that is defined decides."""
    tests = compare(adapted, start, metrics)["metrics"]
    contests = {
        name: Contest(
            adapted=round(test["first"], 4),
            start=round(test["second"], 4),
            difference_ci95=_rounded(test["interval"]),
            p=round(test["p"], 4),
        )
        for name in metrics
        if (test := tests.get(name))
    }
    if not contests:
        return None
    gain = next(contest.adapted - contest.start for contest in contests.values())
    return Comparison(winner="adapted" if gain > 0 else "start" if gain < 0 else "neither", metrics=contests)


def _rounded(limits: Sequence[float] | None) -> tuple[float, float] | None:
    return (round(limits[0], 4), round(limits[1], 4)) if limits else None


def _figures(summary: Summary) -> Validation:
    figures = {
        name: Figure(round(value, 4), _rounded(limits), counts)
        for name, (value, limits, counts) in summary.figures.items()
        if value is not None
    }
    return Validation(cases=summary.cases, patients=summary.patients, figures=figures)
