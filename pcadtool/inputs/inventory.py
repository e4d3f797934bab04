"""Describe what a case holds, and what `detect` would make of it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from pcadtool.errors import InputError
from pcadtool.inputs.cases import Case
from pcadtool.inputs.roles import ROLE_NAMES, Choice, choose
from pcadtool.inputs.series import Kind, Series, read_series
from pcadtool.inputs.slides import open_case
from pcadtool.inputs.stacks import diffusion_stacks, stack_of
from pcadtool.slides.scan import PIXEL_UM, SURVEY_UM
from pcadtool.slides.slide import Slide

Rows = list[dict[str, Any]]


def take_inventory(case: Case, overrides: Mapping[str, int], mpp: float | None) -> tuple[Rows, str | None]:
    """Return a row per series, volume or slide level, and any reason for refusal that the headers show."""
    series: list[Series] = []
    choice = Choice()
    error = None
    try:
        if case.path("slide"):
            return _levels(open_case(case, mpp)), None
        study = case.scanned().study
        if study is None:
            rows = [
                {"role": r, "file": p.name, "reason": "named in the cohort"} for r in ROLE_NAMES if (p := case.path(r))
            ]
            return rows, next(iter(case.missing_files()), None)
        series, unreadable = read_series(study)
        study.check_patient()
        choose(series, overrides, choice, unreadable=unreadable)
        for chosen in choice.roles.values():
            stack_of(chosen)
        for chosen in choice.dwi:
            diffusion_stacks(chosen)
    except InputError as problem:
        error = str(problem)
    return [_row(member, choice) for member in series], error


def _levels(slide: Slide) -> Rows:
    analysed, surveyed = (slide.level_for(um) for um in (PIXEL_UM, SURVEY_UM))
    uses = [("analysis", analysed, PIXEL_UM), ("finding tissue", surveyed, SURVEY_UM)]
    return [
        {
            "level": level,
            "matrix": " x ".join(str(round(n / step)) for n in slide.size_px),
            "um_per_px": round(slide.pixel_um[0] * step, 3),
            "role": ", ".join(role for role, used, _ in uses if used == level),
            "reason": "; ".join(f"the coarsest that suits {um:g} µm" for _, used, um in uses if used == level)
            or "not needed",
        }
        for level, step in enumerate(slide.downsamples)
    ]


def _row(series: Series, choice: Choice) -> dict[str, Any]:
    roles = [role for role, chosen in choice.roles.items() if chosen is series] + [
        "dwi" for s in choice.dwi if s is series
    ]
    if series.orientation != "axial":
        reason = f"{series.orientation}, not axial"
    elif series.kind is Kind.DWI and not series.b_values:
        reason = "diffusion-weighted, but its b-values are not in the headers"
    elif series.kind is Kind.DWI:
        reason = "diffusion-weighted; not needed for the ADC map or the high-b image"
    else:
        reason = series.kind.value
    rows, columns = series.plane.shape
    return {
        "series": series.number,
        "description": series.description,
        "images": len(series.frames),
        "matrix": f"{columns} x {rows}",
        "b": " ".join(f"{b_value:.0f}" for b_value in series.b_values) if any(series.b_values) else "",
        "role": ", ".join(roles),
        "reason": choice.reasons.get(id(series), reason),
    }
