"""All that one run of `eval` found."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from pcadtool.evaluation.comparison import Comparison, compare
from pcadtool.evaluation.groups import groups_of
from pcadtool.evaluation.measure import CaseMeasures
from pcadtool.evaluation.metrics import Summary
from pcadtool.evaluation.rules import Rules
from pcadtool.evaluation.scoring import Scored
from pcadtool.inputs.masks.meaning import tally
from pcadtool.results.terms import NEGATIVE, POSITIVE

# What the tables by group show, with each one's heading.
KEY_FIGURES = {
    "auroc": "AUROC",
    "ap": "AP",
    "sensitivity": "sensitivity",
    "specificity": "specificity",
    "decided": "decided",
    "slide_sensitivity": "slide sensitivity",
    "slide_specificity": "slide specificity",
    "slide_decided": "slides decided",
    "dice_gland": "gland Dice",
}


@dataclass(frozen=True)
class Evaluation:
    """`groups` are by the cohort's `columns`, and the comparisons are with the `other` results."""

    scored: Scored
    rules: Rules
    summary: Summary
    columns: Sequence[str]
    groups: dict[str, Summary]
    other: Scored | None
    comparison: Comparison | None
    group_comparisons: dict[str, Comparison]

    @classmethod
    def of(cls, scored: Scored, rules: Rules, columns: Sequence[str], other: Scored | None) -> Evaluation:
        groups = groups_of(scored.cases, columns)
        return cls(
            scored,
            rules,
            Summary.of(scored.cases),
            columns,
            {name: Summary.of(cases) for name, cases in groups.items()},
            other,
            compare(scored.cases, other.cases) if other else None,
            {name: compare(cases, other.cases, KEY_FIGURES) for name, cases in groups.items()} if other else {},
        )

    @property
    def names(self) -> list[str]:
        return tally(case.names for case in self.scored.cases)

    @property
    def reviews(self) -> Counter[str]:
        """Count the cases whose reference is a review, and what their readers did."""
        edits = [case.edits + Counter(cases=1) for case in self.scored.cases if case.edits is not None]
        return sum(edits, Counter())

    @property
    def worst_first(self) -> list[CaseMeasures]:
        return sorted(self.scored.cases, key=_badness, reverse=True)

    def to_json(self) -> dict[str, object]:
        content = self.summary.to_json() | {
            "sections": self.rules.scheme,
            "thresholds": self.scored.thresholds,
            "unscored": self.scored.unscored,
            "doubtful": self.scored.doubtful,
            "without_reference": self.scored.without_reference,
            "names": self.names,
            "agreement_with_reader": dict(self.reviews) or None,
        }
        if self.columns:
            content["groups"] = {name: group.to_json() for name, group in self.groups.items()}
        if self.comparison and self.other:
            content["comparison"] = {
                **self.comparison,
                "thresholds": self.other.thresholds,
                "unscored": self.other.unscored,
                "groups": self.group_comparisons,
            }
        return content


def _badness(case: CaseMeasures) -> tuple[float, ...]:
    """A false all-clear comes first, then missed lesions, false alarms, scores far from the truth and poor glands."""
    error = abs(case.score - case.positive) if case.score is not None and case.positive is not None else 0
    return (
        case.positive is True and case.verdict == NEGATIVE,
        case.cores.count((True, NEGATIVE)),
        case.reported_hits.count(False) * (not case.is_slide),
        case.positive is False and case.verdict == POSITIVE,
        case.cores.count((False, POSITIVE)),
        case.reported_false > 0,
        error,
        -case.overlaps["gland"].dice if "gland" in case.overlaps else -1,
    )
