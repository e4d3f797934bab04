"""Divide the cases by the values of their columns."""

from collections import defaultdict
from collections.abc import Sequence

from pcadtool.evaluation.measure import CaseMeasures, Cases


def groups_of(cases: Cases, columns: Sequence[str]) -> dict[str, list[CaseMeasures]]:
    """Divide by each column in turn. A group is named by its value, or by `column=value` if there are several."""
    groups = defaultdict(list)
    for column in columns:
        for case in sorted(cases, key=lambda case: case.columns.get(column, "")):
            groups[f"{column}=" * (len(columns) > 1) + case.columns.get(column, "")].append(case)
    return dict(groups)
