"""Tie the plans of a case's earlier runs to the lesions of a later one."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from pcadtool.geometry import Volume
from pcadtool.results.mri import MriFindings
from pcadtool.results.plan import Plan


def relinked_plans(earlier: Iterable[MriFindings], labels: Volume) -> list[Plan]:
    """Return the plans of findings that number their lesions otherwise, with the numbers of `labels`.

    A core's lesion is the one that now lies where its own lesion's target lay, if any does.
    """
    plans: dict[Plan, None] = {}
    for findings in earlier:
        now = {lesion.number: _label_at(labels, lesion.target_lps_mm) for lesion in findings.lesions}
        for plan in findings.plans:
            cores = [
                replace(core, lesion=number, site=f"Lesion {number}" if number else "An earlier lesion")
                if core.lesion
                else core
                for core in plan.cores
                for number in [now.get(core.lesion or 0)]
            ]
            plans[replace(plan, cores=tuple(cores))] = None
    return list(plans)


def _label_at(labels: Volume, point_mm: tuple[float, ...]) -> int | None:
    index = np.rint(labels.grid.to_index(point_mm)).astype(int)
    inside = np.all((index >= 0) & (index < labels.grid.shape))
    return int(labels.array[tuple(index)]) or None if inside else None
