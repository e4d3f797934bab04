"""Keep every plan of a case, since its cores may have been taken."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from pcadtool.mri.extent import with_places
from pcadtool.results.mri import MriFindings, MriMaps
from pcadtool.results.plan import Plan, named_after


def with_earlier_plans(findings: MriFindings, maps: MriMaps, before: Sequence[Plan]) -> MriFindings:
    """Name the findings' cores to suit the plans before them, and set all tracks against its lesions."""
    if not before:
        return findings
    plan = findings.plan and with_places(named_after(findings.plan, before), maps.zones, maps.lesion_labels)
    earlier = (with_places(each, maps.zones, maps.lesion_labels) for each in before)
    return replace(findings, plan=plan, earlier_plans=tuple(each for each in earlier if each != plan))
