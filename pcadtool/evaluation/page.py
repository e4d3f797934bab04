"""The files of `eval -o`: the tables, the figures, and a page with pictures and plots."""

from __future__ import annotations

import os
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

import numpy as np
from PIL import Image

from pcadtool.atomic import write_loose
from pcadtool.errors import InputError
from pcadtool.evaluation import plots, wording
from pcadtool.evaluation.measure import CaseMeasures
from pcadtool.evaluation.report import Evaluation
from pcadtool.evaluation.tables import write_tables
from pcadtool.evaluation.view import View
from pcadtool.geometry import Array, Volume
from pcadtool.inputs.cases import Case
from pcadtool.inputs.slides.files import open_case
from pcadtool.inputs.studies import load_study
from pcadtool.outputs.pages import render
from pcadtool.results.serial import to_json

_WORST_CASES, _PICTURES = 12, 6


class WorstCase(NamedTuple):
    case: CaseMeasures
    faults: str
    link: str | None
    picture: Image.Image | None


def write_evaluation(evaluation: Evaluation, out: Path) -> list[Path]:
    scored = evaluation.scored
    links = {name: quote(os.path.relpath(path, out), errors="replace") for name, path in scored.reports.items()}
    worst = [
        WorstCase(case, wording.faults(case), links.get(case.name), _picture(case) if rank < _PICTURES else None)
        for rank, case in enumerate(wording.wrong_cases(evaluation)[:_WORST_CASES])
    ]
    leading, following = wording.split_blocks(evaluation)
    page = render(
        "evaluation.html",
        evaluation=evaluation,
        headline=wording.headline(evaluation),
        thresholds=wording.thresholds(evaluation),
        leading=leading,
        worst=worst,
        colours=(plots.REFERENCE_COLOUR, plots.REPORTED_COLOUR),
        curves=plots.curves(scored.cases),
        following=following,
    )
    return [
        write_loose(out / "evaluation.html", page, b"<title>pcadtool evaluation"),
        write_loose(out / "evaluation.json", to_json(evaluation.to_json()), b'"without_reference"'),
        *write_tables(evaluation, out),
    ]


def _picture(case: CaseMeasures) -> Image.Image | None:
    return plots.picture(case.view, _background(case, case.view)) if case.view else None


def _background(measures: CaseMeasures, view: View) -> Array | None:
    """Return the T2w or the slide under a view, if the cohort names it and it is still there."""
    case = Case(measures.name, measures.columns)
    try:
        if not measures.is_slide:
            t2w = load_study(case, diffusion=False)[0].t2w
            return t2w.resample(view.grid).array[0] if t2w else None
        slide = open_case(case)
        um_per_px = float(view.grid.spacing_mm[1] * 1000)
        whole = slide.read(0, 0, *slide.shape_at(um_per_px), um_per_px)
    except InputError:
        return None
    colours = [
        Volume(plane[None], slide.grid(um_per_px)).resample(view.grid, 255) for plane in whole.transpose(2, 0, 1)
    ]
    return np.stack([colour.array[0] for colour in colours], axis=-1)
