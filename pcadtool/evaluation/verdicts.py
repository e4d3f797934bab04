"""Count what the results said of each study, slide, core and patient, by whether it has cancer."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from typing import Literal, NamedTuple

import numpy as np

from pcadtool.evaluation.measure import Call, Cases
from pcadtool.geometry import Array
from pcadtool.results.terms import NOT_ASSESSED, WORST_FIRST, Status

Unit = Literal["patient", "study", "slide", "core"]
# How each unit's metrics begin, and what their counts call it.
KEYS: dict[Unit, tuple[str, str]] = {
    "patient": ("patient_", "patients"),
    "study": ("", "studies"),
    "slide": ("slide_", "slides"),
    "core": ("core_", "cores"),
}


class Verdicts(NamedTuple):
    cancer: dict[Status, int]
    cancer_free: dict[Status, int]

    @classmethod
    def of(cls, table: Array) -> Verdicts:
        return cls(*(dict(zip(WORST_FIRST, row.tolist(), strict=True)) for row in table[::-1]))


def worst(statuses: Iterable[Status]) -> Status:
    return min(statuses, key=WORST_FIRST.index, default=NOT_ASSESSED)


def verdict_tables(cases: Cases) -> dict[Unit, Array]:
    """Return counts, (case, cancer-free or cancer, status), for each unit that the cases have.

    Patients are counted only if some have several cases. Each is counted with the first, and has the worst of them.
    """
    calls: dict[Unit, list[tuple[int, Call]]] = {unit: [] for unit in KEYS}
    by_patient = defaultdict(list)
    for index, case in enumerate(cases):
        calls["core"] += [(index, call) for call in case.cores]
        if case.whole and case.verdict and case.positive is not None:
            calls["slide" if case.is_slide else "study"].append((index, (case.positive, case.verdict)))
            by_patient[case.patient].append((index, case.positive, case.verdict))
    if any(len(own) > 1 for own in by_patient.values()):
        for own in by_patient.values():
            indices, truths, verdicts = zip(*own, strict=True)
            calls["patient"].append((indices[0], (any(truths), worst(verdicts))))
    tables = {unit: np.zeros((len(cases), 2, len(WORST_FIRST)), int) for unit in calls if calls[unit]}
    for unit, table in tables.items():
        for index, (cancer, status) in calls[unit]:
            table[index, int(cancer), WORST_FIRST.index(status)] += 1
    return tables
