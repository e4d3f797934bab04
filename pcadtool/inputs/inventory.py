"""Describe what a case holds, and what `detect` would make of it."""

from __future__ import annotations

from collections.abc import Mapping

from pcadtool.errors import InputError
from pcadtool.inputs.cases import Case
from pcadtool.inputs.dicom.kinds import SeriesKind
from pcadtool.inputs.dicom.roles import ROLE_NAMES, SeriesChoice
from pcadtool.inputs.dicom.selection import choose_in
from pcadtool.inputs.dicom.series import Series

Row = dict[str, str | float | None]


def take_inventory(case: Case, overrides: Mapping[str, int], mpp: float | None) -> tuple[list[Row], str | None]:
    """Return a row per series, volume or slide level, and any reason for refusal that the headers show."""
    choice = SeriesChoice()
    error = None
    try:
        if case.path("slide"):
            return _levels(case, mpp), None
        study = case.scanned().study
        if study is None:
            rows: list[Row] = [
                {"role": r, "file": p.name, "reason": "named in the cohort"} for r in ROLE_NAMES if (p := case.path(r))
            ]
            return rows, next(iter(case.missing_files()), None)
        choose_in(study, overrides, choice)
    except InputError as problem:
        error = str(problem)
    except OSError as problem:
        error = f"a file cannot be read ({problem.strerror}); check the disk, and run again"
    return [_row(member, choice) for member in choice.series], error


def _levels(case: Case, mpp: float | None) -> list[Row]:
    # Importing these takes longer than listing a whole MRI export.
    from pcadtool.inputs.slides.files import open_case
    from pcadtool.slides.scan import PIXEL_UM, SURVEY_UM

    slide = open_case(case, mpp)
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


def _row(series: Series, choice: SeriesChoice) -> Row:
    roles = [role for role, chosen in choice.roles.items() if chosen is series] + [
        "dwi" for s in choice.dwi if s is series
    ]
    if series.orientation != "axial":
        reason = f"{series.orientation}, not axial"
    elif series.kind is SeriesKind.DWI and not series.b_values:
        reason = "diffusion-weighted, but its b-values are not in the headers"
    elif series.kind is SeriesKind.DWI:
        reason = "diffusion-weighted; not needed for the ADC map or the high-b image"
    else:
        reason = series.kind.value
    rows, columns = series.plane.shape
    return {
        "series": series.number,
        "description": series.description,
        "images": len(series.frames) + series.unread_files,
        "matrix": f"{columns} x {rows}",
        "b": " ".join(f"{b_value:.0f}" for b_value in series.b_values) if any(series.b_values) else "",
        "role": ", ".join(roles),
        "reason": choice.reasons.get(series, reason),
    }
