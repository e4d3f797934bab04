"""Apply a pathologist's statements to a slide's result."""

from __future__ import annotations

from dataclasses import replace

from pcadtool.errors import InputError, UsageError
from pcadtool.inputs.cases import Case
from pcadtool.pipeline.job import Job
from pcadtool.pipeline.review.edits import Edits, Request, check_numbers
from pcadtool.pipeline.slides import detection
from pcadtool.pipeline.work import Stopwatch
from pcadtool.results.result import SlideResult, computed
from pcadtool.results.review import Review
from pcadtool.results.section_statements import BENIGN
from pcadtool.results.slides import SlideFindings


def reopen(stored: SlideResult, case: Case | None, job: Job) -> SlideResult:
    if case is None:
        raise InputError(f"a slide needs its input: pcadtool review INPUT -o {stored.folder}")
    global _case
    _case = case
    return replace(detection(case, job).compute(Stopwatch()), review=stored.review)


def edits_for(result: SlideResult, request: Request) -> tuple[Edits, list[str]]:
    if request.outlines or any(set(changes) - {"kept"} for changes in request.edits.lesions.values()):
        raise UsageError("--category is for MRI; give a slide's sections a score with --gleason")
    check_numbers(request.edits.lesions, [region.number for region in result.lesions], "region")
    check_numbers(request.edits.sections, [section.number for section in result.sections], "section")
    return request.edits, []


def revise(result: SlideResult, review: Review[SlideFindings], job: Job) -> SlideResult:
    from pcadtool.pipeline.slides import revised

    scores = {number: computed(stated.gleason) for number, stated in review.statements.sections.items()}
    grades = {number: None if score == BENIGN else (int(score[0]), int(score[2])) for number, score in scores.items()}
    result = revised(result, _case, job, grades, review.dropped, None) if grades or review.dropped else result
    return replace(result, review=review)


def name_lesion(result: SlideResult, number: int) -> str:
    return f"region {number}"


def name_section(result: SlideResult, number: int) -> str:
    return f"section {number}"


def standing(result: SlideResult) -> list[str]:
    return [f"section {section.number}: {section.gleason or section.status}" for section in result.sections]


_case: Case
