"""Learn from a slide's result that a pathologist has signed."""

from __future__ import annotations

from pathlib import Path

from pcadtool.errors import InputError
from pcadtool.evaluation.sources import load_signed
from pcadtool.inputs.cases import Case
from pcadtool.inputs.slides.files import dicom_levels, slide_digest
from pcadtool.results.result import SlideResult
from pcadtool.results.terms import NEGATIVE
from pcadtool.slides.slide import Slide


def reviewed_label(folder: Path, case: Case, slide: Slide) -> bool:
    """Return whether the slide has cancer. Only a grade says so: a suspicion that was left standing is the model's."""
    result, path = load_signed(folder), case.scanned().path("slide")
    assert path
    pixels = slide.digest(slide_digest(path, dicom_levels(path)))
    if not isinstance(result, SlideResult) or pixels not in result.evidence.pixels:
        raise InputError("its review is of another slide; name the result that belongs to this one")
    cancer = any(section.grade_group for section in result.sections)
    if not cancer and result.verdict != NEGATIVE:
        raise InputError(f"its review leaves it {result.verdict}; review it with --gleason, or drop the case")
    if case.flag("label") not in (None, cancer):
        raise InputError("its `label` contradicts its review; correct one of them")
    return cancer
