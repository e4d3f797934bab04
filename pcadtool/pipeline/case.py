"""Run one case, and turn whatever goes wrong into a failure that cannot pass for a result."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from pcadtool.errors import (
    IncompleteStudyError,
    InputError,
    ModelError,
    OutputError,
    PcadError,
    UsageError,
    as_expected_errors,
)
from pcadtool.inputs.cases import Case, find_cases
from pcadtool.pipeline.job import DONE, FAILED, HELD_BACK, RETIRED, UNCHANGED, Job, Outcome
from pcadtool.pipeline.models import imported_models
from pcadtool.pipeline.staleness import Seen, already_done
from pcadtool.pipeline.work import Stopwatch, Work
from pcadtool.results.result import MriResult, Result, SlideResult, computed
from pcadtool.store.identity import Claim
from pcadtool.store.marks import retirement
from pcadtool.store.publishing import HeldBackError, Place, confirm, find_place, publish
from pcadtool.threads import beside

_STUDY_PAGES, _SLIDE_PAGES = ("mri.html", "mri-workspace.html", "mri.css"), ("slide.html",)


def run_case(case: Case, job: Job) -> Outcome:
    try:
        with as_expected_errors():
            return _run(case, job)
    except IncompleteStudyError as error:
        return Outcome(case.name, FAILED, str(error), cause="incomplete")
    except HeldBackError as error:
        return Outcome(case.name, FAILED, str(error), cause=HELD_BACK)
    except (OutputError, ModelError) as error:
        return Outcome(case.name, FAILED, str(error), cause="system")
    except PcadError as error:
        return Outcome(case.name, FAILED, str(error), cause="input")


def one_case(inputs: Sequence[Path], named: str = "") -> Case:
    """Return the only case of the inputs or, of several, the one that is named."""
    found = find_cases(inputs)
    if chosen := [case for case in found.cases if case.name == named]:
        return chosen[0].scanned()
    for name, error in found.failures:
        raise type(error)(f"{name}: {error}") from error
    if len(found.cases) != 1:
        raise UsageError(f"the input holds {len(found.cases)} cases; give one at a time")
    return found.cases[0].scanned()


def read_for_detection(case: Case, job: Job) -> Work[MriResult] | Work[SlideResult]:
    """Import only what this kind of case needs."""
    if "slide" in case.columns:
        from pcadtool.pipeline.slides import detection
    else:
        from pcadtool.pipeline.mri import detection  # type: ignore[assignment]
    return detection(case, job)


def _read(case: Case, job: Job) -> Work[Result]:
    if "slide" in case.columns:
        raise InputError(f"`{job.command}` is for MRI; run `detect` on slides")
    if job.command == "map-histology":
        from pcadtool.pipeline import histology

        return histology.mapping(case, job)
    from pcadtool.pipeline import maps, mri

    return maps.mapping(case, job) if job.command == "maps" else mri.segmentation(case, job)


def unchanged(case: Case, job: Job) -> Outcome | None:
    """Recognise, without reading any image, a case that this very job has done before."""
    with contextlib.suppress(PcadError, OSError):  # running it will say what is wrong
        if done := already_done(case, job):
            folder, manifest = done
            return Outcome(case.name, UNCHANGED, manifest.summary.conclusion, str(folder), manifest.summary)
    return None


def _run(case: Case, job: Job) -> Outcome:
    case = case.scanned()
    if outcome := unchanged(case, job):
        return outcome
    seen, analyse = Seen.of(case, job), partial(_analyse, case, job)
    pages = _STUDY_PAGES if case.study else _SLIDE_PAGES if "slide" in case.columns else ()
    # Loading the DICOM writers takes half as long as a study's analysis.
    # A child that fails is run again here, which would take too long with an imported model.
    with beside(analyse) if pages and not imported_models(job) else contextlib.nullcontext(analyse) as collect:
        if pages:
            _load_writers(*pages)
        place, claim, result, watch = collect()
    if result:
        case.check_unchanged()  # a slide is read as it is analysed
        place = publish(result, job.out, place)
        watch.lap("write")
    else:
        place = confirm(place, claim)
    if retired := retirement(place.folder):
        return Outcome(case.name, RETIRED, retired, str(place.folder))
    if not place.outdated and not (place.earlier and place.earlier.reader):  # else it is said again
        seen.store(place.folder)
    summary = place.earlier.summary if place.settled and place.earlier else computed(result).summary
    status = UNCHANGED if place.settled else DONE
    return Outcome(
        case.name, status, summary.conclusion, str(place.folder), summary, note=place.note, seconds=watch.seconds
    )


def _analyse(case: Case, job: Job) -> tuple[Place, Claim, Result | None, Stopwatch]:
    """Return where the result belongs and, unless it is there already, the result."""
    watch = Stopwatch()
    work = read_for_detection(case, job) if job.command == "detect" else _read(case, job)
    watch.lap("read")
    place = find_place(job.out, work.claim, work.provenance, job.command)
    return place, work.claim, None if place.settled else work.compute(watch), watch


def _load_writers(*templates: str) -> None:
    import SimpleITK  # noqa: F401

    from pcadtool.outputs import dicom, pages, table  # noqa: F401

    dicom.load_standard()
    pages.compile_templates(*templates, "overview.html")
