"""Run a job over the cases of the command line, and say what became of each."""

from __future__ import annotations

import argparse
import contextlib
import dataclasses
from pathlib import Path

from pcadtool.batch.executors import Executor
from pcadtool.cli import options
from pcadtool.cli.terminal import note, print_table, progress, report, report_error
from pcadtool.errors import OutputError, UsageError
from pcadtool.inputs.files import is_zip
from pcadtool.pipeline.job import FAILED, UNCHANGED, Job, Outcome
from pcadtool.threads import beside


def job_of(command: str, arguments: argparse.Namespace) -> Job:
    options.check_output(arguments.out)
    given = {field.name: getattr(arguments, field.name, None) for field in dataclasses.fields(Job)}
    given |= {"command": command, "series": options.series_overrides(arguments)}
    given["models"] = tuple(path.absolute() for path in getattr(arguments, "model", []))
    # A cluster's workers have working folders of their own.
    return Job(**{name: v.absolute() if isinstance(v, Path) else v for name, v in given.items() if v is not None})  # type: ignore[arg-type]


def executor_of(arguments: argparse.Namespace) -> Executor:
    return Executor(arguments.jobs, arguments.scheduler, arguments.timeout)


def announce(outcome: Outcome) -> None:
    if outcome.status == FAILED:
        report_error(f"{outcome.case}: {outcome.message}")
    else:
        score = f" (score {outcome.summary['score']:.2f})" if "score" in outcome.summary else ""
        report(f"{outcome.folder}: {outcome.message}{score}{', unchanged' * (outcome.status == UNCHANGED)}")


def run_job(command: str, arguments: argparse.Namespace) -> int:
    from pcadtool.batch.delivery import Archive
    from pcadtool.inputs.cases import find_cases

    job = job_of(command, arguments)
    archive = Archive.parse(arguments.send) if getattr(arguments, "send", None) else None
    with beside(lambda: find_cases(arguments.inputs)) as collect:
        from pcadtool.pipeline.models import check_models

        check_models(job)
        if command == "detect" and any(path.is_dir() or is_zip(path.name) for path in arguments.inputs):
            from pcadtool.pipeline.mri import warm_up

            warm_up()
        found = collect()
    if job.zones and len(found.cases) > 1:
        raise UsageError("--zones is one patient's mask, but there are several cases; use a cohort and --cohort-zones")
    if job.histology and len(found.cases) > 1:
        raise UsageError("a section belongs to one study, but the input holds several; give that study alone")
    if job.specimen and len(found.cases) > 1:
        raise UsageError("--specimen names one slide, but there are several cases; use a cohort's `specimen` column")
    if found.damaged_files:
        note(f"warning: {found.damaged_files} damaged DICOM file(s) belong to no known series and were left out")
    outcomes = [Outcome(name, FAILED, str(error)) for name, error in found.failures]
    for outcome in outcomes:
        announce(outcome)
    total = len(found.cases) + len(outcomes)
    with progress() if total > 1 else contextlib.nullcontext(lambda _stage, _done: None) as advance:
        for outcome in executor_of(arguments).run(found.cases, job):
            outcomes.append(outcome)
            advance(f"running {len(found.cases)} cases", len(outcomes) / total)
            if total == 1 or outcome.status == FAILED:
                announce(outcome)
            if getattr(arguments, "timings", False):
                note(f"{outcome.case}: " + ", ".join(f"{stage} {s:.2f} s" for stage, s in outcome.seconds.items()))
    if total > 1:
        _summarise(sorted(outcomes, key=lambda outcome: outcome.case), job.out)
    failed = any(outcome.status == FAILED for outcome in outcomes)
    for outcome in outcomes:
        if archive and outcome.status != FAILED:
            try:
                archive.deliver(Path(outcome.folder))
            except OutputError as error:
                report_error(f"{outcome.case}: not sent: {error}")
                failed = True
    return int(failed)


def _summarise(outcomes: list[Outcome], out: Path) -> None:
    from pcadtool.batch.summary import write_summary

    rows = [
        (
            o.case,
            o.status,
            f"{o.summary['score']:.2f}" if "score" in o.summary else "",
            "no result" if o.status == FAILED else o.message,
        )
        for o in outcomes
    ]
    print_table(("case", "status", "score", "result"), rows)
    failures = sum(outcome.status == FAILED for outcome in outcomes)
    report(f"{len(outcomes) - failures} of {len(outcomes)} cases succeeded; see {write_summary(outcomes, out)}")
