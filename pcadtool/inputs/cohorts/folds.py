"""Divide a cohort into folds that keep each patient's cases together."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Sequence

from pcadtool.errors import UsageError
from pcadtool.inputs.cases import Case


def deal_folds(patients: Sequence[str], strata: Sequence[object], count: int, seed: int = 0) -> list[int]:
    """Return each case's fold. Patients are dealt out stratum by stratum, whatever the row order."""
    highest: dict[str, str] = {}
    for patient, stratum in zip(map(str.casefold, patients), strata, strict=True):
        highest[patient] = max(highest.get(patient, ""), str(stratum))
    order = sorted(highest, key=lambda p: (highest[p], hashlib.sha256(json.dumps([seed, p]).encode()).digest()))
    fold = {patient: index % count for index, patient in enumerate(order)}
    return [fold[patient.casefold()] for patient in patients]


def given_folds(cases: Sequence[Case], column: str) -> list[str]:
    """Return each case's fold as the cohort names it."""
    if not any(column in case.columns for case in cases):
        raise UsageError(f"--folds {column}: the cohort has no such column; name one, or give a number of folds")
    folds: dict[str, tuple[str, Case]] = {}
    for case in cases:
        if column not in case.columns:
            raise UsageError(f"case {case.name} has no `{column}`; give it its patient's fold")
        fold = re.sub(r"^(\d+)[.,]0+$", r"\1", case.columns[column])  # as pandas and spreadsheets save whole numbers
        known, other = folds.setdefault(case.patient.casefold(), (fold, case))
        if fold != known:
            raise UsageError(
                f"cases {other.name} and {case.name} are of one patient, but in folds {known} and {fold}; "
                "put them in one"
            )
    if len({fold for fold, _ in folds.values()}) < 2:
        raise UsageError(f"--folds {column}: all cases are in one fold; name a column with at least two values")
    return [folds[case.patient.casefold()][0] for case in cases]


def fold_order(fold: str) -> tuple[int, str]:
    """Sort 2 before 10."""
    return len(fold) * fold.isdigit(), fold
