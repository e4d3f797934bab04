"""Run a job over the cases of the command line, and say what became of each."""

from __future__ import annotations

import argparse
import contextlib
import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from pcadtool.batch.executors import Executor
from pcadtool.cli import options
from pcadtool.cli.send import send_notices, send_results
from pcadtool.cli.terminal import note, print_table, progress, report, report_error
from pcadtool.delivery import Archive
from pcadtool.errors import UsageError
from pcadtool.models.progress import reporting
from pcadtool.pipeline.job import FAILED, RETIRED, UNCHANGED, Job, Outcome
from pcadtool.results.terms import counted

if TYPE_CHECKING:
    from pcadtool.inputs.cases import Case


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
    if outcome.status == RETIRED:
        report(f"{outcome.folder or outcome.case}: {outcome.message}")
        return
    if outcome.summary is None:
        report_error(f"{outcome.case}: {outcome.message}{'; ' * bool(outcome.note)}{outcome.note}")
        return
    score = "" if outcome.summary.score is None else f" (score {outcome.summary.score:.2f})"
    report(f"{outcome.folder}: {outcome.message}{score}{', unchanged' * (outcome.status == UNCHANGED)}")
    if outcome.note:
        note(f"note: {outcome.note}")


def run_job(command: str, arguments: argparse.Namespace) -> int:
    from pcadtool.inputs.cases import find_cases
    from pcadtool.pipeline.models import check_models, imported_models
    from pcadtool.store.owed import record_unusable

    job, archive = job_of(command, arguments), archive_of(arguments)
    check_models(job)
    found = find_cases(arguments.inputs, cache=job.out)
    _check_one_case_options(job, found.cases)
    outcomes = {name: Outcome(name, FAILED, str(error)) for name, error in found.failures}
    for name, error in found.failures:
        report_error(f"{name}: {error}")
    total = len(found.cases) + len(outcomes)
    if total > 1 or (job.out.is_dir() and any(job.out.iterdir())):
        record_unusable(job.out, [(name, str(error)) for name, error in found.failures])
    is_long = total > 1 or imported_models(job)
    with progress() if is_long else contextlib.nullcontext(lambda _stage, _done: None) as advance, reporting(advance):
        for outcome in executor_of(arguments).run(found.cases, job):
            outcomes[outcome.case] = outcome
            if total > 1 and outcome.status != UNCHANGED:
                advance(f"running {counted(len(found.cases), 'case')}", len(outcomes) / total)
            if total == 1 or outcome.status == FAILED:
                announce(outcome)
            elif outcome.note:
                note(f"note: {outcome.note}")
            if getattr(arguments, "timings", False):
                note(f"{outcome.case}: " + ", ".join(f"{stage} {s:.2f} s" for stage, s in outcome.seconds.items()))
    if found.skipped_note and any(outcome.status != FAILED for outcome in outcomes.values()):
        note(f"note: {found.skipped_note}")
    if archive and command == "detect":
        ended = [(case, outcomes[case.name]) for case in found.cases]
        send_notices(archive, job.out, [(case, outcome) for case, outcome in ended if outcome.status == FAILED])
    return conclude(list(outcomes.values()), job.out, archive)


def archive_of(arguments: argparse.Namespace) -> Archive | None:
    if getattr(arguments, "send", None):
        return Archive.parse(arguments.send, arguments.send_only)
    if getattr(arguments, "send_only", None):
        raise UsageError("--send-only picks what --send delivers; give --send too")
    return None


def conclude(outcomes: Sequence[Outcome], out: Path, archive: Archive | None) -> int:
    """Send the results, sum the folder up, and return the exit status."""
    from pcadtool.batch.summary import update_summary

    succeeded = [outcome for outcome in outcomes if outcome.status != FAILED]
    failed = len(succeeded) < len(outcomes)
    if archive and not send_results(archive, [(o.case, Path(o.folder)) for o in succeeded if o.status != RETIRED]):
        failed = True
    summary = update_summary(out)
    if len(outcomes) > 1:
        rows = [
            (
                o.case,
                o.status,
                "" if o.summary is None or o.summary.score is None else f"{o.summary.score:.2f}",
                "no result" if o.status == FAILED else o.message,
            )
            for o in sorted(outcomes, key=lambda outcome: outcome.case)
        ]
        print_table(("case", "status", "score", "result"), rows)
        report(f"{len(succeeded)} of {len(outcomes)} cases succeeded; see {summary}")
    return int(failed)


def _check_one_case_options(job: Job, cases: Sequence[Case]) -> None:
    """Refuse to apply what describes one case to several."""
    slides = sum("slide" in case.columns for case in cases)
    studies = len(cases) - slides
    if job.histology and len(cases) > 1:
        raise UsageError("a section belongs to one study, but the input holds several; give that study alone")
    if job.probability is not None and len(cases) > 1:
        raise UsageError("--probability is one case's map, but there are several; use a cohort's `probability` column")
    if job.zones and len(cases) > 1:
        raise UsageError("--zones is one patient's mask, but there are several cases; use a cohort and --cohort-zones")
    for name, count in (("psa", studies), ("age", studies), ("specimen", slides), ("biopsy_site", slides)):
        if getattr(job, name) not in (None, "") and count > 1:
            raise UsageError(
                f"--{name.replace('_', '-')} describes one case, but there are {count}; use a cohort's `{name}` column"
            )
