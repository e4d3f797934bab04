"""Learn from a slide's result that a pathologist has signed."""

from __future__ import annotations

from pathlib import Path

from pcadtool.errors import InputError
from pcadtool.inputs.cases import Case
from pcadtool.inputs.slides.files import dicom_levels, slide_digest
from pcadtool.results.result import SlideResult
from pcadtool.results.terms import NEGATIVE
from pcadtool.slides.slide import Slide
from pcadtool.store import stored


def reviewed_label(folder: Path, case: Case, slide: Slide) -> bool:
    """Return whether the slide has cancer. Only a grade says so: a suspicion that was left standing is the model's."""
    result, path = stored.load_detection(folder), case.scanned().path("slide")
    assert path
    if not isinstance(result, SlideResult) or result.review is None:
        raise InputError("its `lesions` are a result that no pathologist has reviewed; review it, or give a mask")
    if slide.digest(slide_digest(path, dicom_levels(path))) not in result.evidence.pixels:
        raise InputError("its review is of another slide; name the result that belongs to this one")
    cancer = any(section.grade_group for section in result.sections)
    if not cancer and result.findings.status != NEGATIVE:
        raise InputError(f"its review leaves it {result.findings.status}; review it with --gleason, or drop the case")
    if case.flag("label") not in (None, cancer):
        raise InputError("its `label` contradicts its review; correct one of them")
    return cancer
