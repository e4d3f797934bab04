"""A biopsy plan as a table, for the page, and as points for the structured report."""

from __future__ import annotations

from typing import Any

import numpy as np
from highdicom import sr

from pcadtool.outputs import codes, reports
from pcadtool.outputs.dicom import StackContext
from pcadtool.outputs.mri.plan_diagram import CORE_COLOURS, plan_diagram
from pcadtool.outputs.tables import csv_bytes
from pcadtool.results.plan import Core, Plan
from pcadtool.results.result import MriResult, computed


def plan_csv(result: MriResult) -> bytes:
    plan = computed(result.findings.plan)
    rows = [_row(core) | {"route": plan.route, "case": result.case, "landmark": core.landmark} for core in plan.cores]
    return csv_bytes(list(rows[0]), rows)


def plan_values(result: MriResult) -> dict[str, object]:
    """Return what the template plan.html needs."""
    plan = result.findings.plan
    return {"plan": plan, "plan_diagram": plan and plan_diagram(result), "core_colours": CORE_COLOURS}


def plan_groups(plan: Plan | None, context: StackContext) -> list[Any]:
    """Return a measurement group that says what was assumed, then a point for each core."""
    if plan is None:
        return []
    prostate = [sr.FindingSite(codes.PROSTATE)]
    heading = sr.MeasurementsAndQualitativeEvaluations(reports.tracking("Biopsy plan", context), finding_sites=prostate)
    reports.comment(heading, " ".join([f"Biopsy plan: {plan.summary}.", plan.placement, *plan.notes]))
    return [heading, *(_core_group(core, context) for core in plan.cores)]


def _row(core: Core) -> dict[str, object]:
    points = {
        "target_{}_mm": core.target_lps_mm,
        "direction_{}": core.direction_lps,
        "start_{}_mm": core.start_lps_mm,
        "end_{}_mm": core.end_lps_mm,
    }
    return {
        "core": core.label,
        "kind": core.kind,
        "site": core.site,
        "lesion": core.lesion,
        "side": core.side,
        "level": core.level,
        "hole": core.hole,
        "depth_mm": core.depth_mm,
        "off_hole_mm": core.off_hole_mm,
        **{
            name.format(axis): value for name, point in points.items() for axis, value in zip("xyz", point, strict=True)
        },
        "length_mm": core.length_mm,
        "in_gland_mm": core.in_gland_mm,
        "urethra_distance_mm": core.urethra_distance_mm,
        "sections": "; ".join(core.sections),
        "note": core.note,
    }


def _core_group(core: Core, context: StackContext) -> Any:
    group = sr.PlanarROIMeasurementsAndQualitativeEvaluations(
        reports.tracking(f"Core {core.label}", context),
        sr.ImageRegion3D("POINT", np.array([core.target_lps_mm]), context.images[0].FrameOfReferenceUID),
        geometric_purpose=codes.CENTER,
        measurements=[reports.measurement(codes.CORE_LENGTH, core.length_mm, codes.MILLIMETRE)],
    )
    words = [f"Core {core.label}: {core.kind}, {core.site}"]
    words += [f"hole {core.hole}, {core.depth_mm:.0f} mm beyond the apex"] if core.hole else [core.landmark]
    words.append("target L {:.1f}, P {:.1f}, S {:.1f} mm".format(*core.target_lps_mm))
    words.append("direction L {:.2f}, P {:.2f}, S {:.2f}".format(*core.direction_lps))
    reports.comment(group, f"{'; '.join(words)}. {core.note}".strip())
    return group
