"""Run each case with the model of the fold that left it out, exactly as `detect` or `segment` would."""

from __future__ import annotations

import tempfile
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from pcadtool.batch.executors import Executor
from pcadtool.batch.summary import update_summary
from pcadtool.cli import options
from pcadtool.cli.cases import announce
from pcadtool.cli.terminal import progress, report
from pcadtool.errors import UsageError
from pcadtool.inputs.cases import Case
from pcadtool.methods import METHODS
from pcadtool.models.card import Card
from pcadtool.outputs.tables import write_csv
from pcadtool.pipeline.job import FAILED, Job
from pcadtool.store.manifest import result_folders
from pcadtool.store.marks import mark_out_of_date, out_of_date
from pcadtool.training.run import Fold, Training, publish


def check(cases: Sequence[Case], out: Path) -> None:
    options.check_output(out)
    seen: dict[str, Case] = {}
    for case in cases:
        if seen.setdefault(case.folder_name.casefold(), case) is not case:
            raise UsageError(f"two cohorts have a case named {case.name}; rename one, or give --no-held-out")


def write(training: Training, folds: Sequence[Fold], card: Card, out: Path) -> int:
    """Write the results and folds.csv, and return the exit status. `card` is that of the whole model."""
    detects, outcomes = METHODS[card.method].kind != "anatomy", []
    total = sum(len(fold.held_out) for fold in folds)
    with progress() as advance, tempfile.TemporaryDirectory(dir=training.cache) as scratch:
        for number, fold in enumerate(folds):
            model, folder = training.fit(fold.seen), Path(scratch, str(number)).absolute()
            about = {key: getattr(card, key) for key in ("data", "credit", "terms", "limits")}
            fitting = training.describe(fold.seen, (), ())
            publish(
                model,
                replace(model.card, name=f"{card.name} without fold {fold.name}", training=fitting, **about),
                folder,
            )
            job = Job("detect" if detects else "segment", out, models=(folder,), cohort_zones=detects)
            for outcome in Executor().run([example.case for example in fold.held_out], job, isolate=True):
                outcomes.append(outcome)
                advance("running the held-out cases", len(outcomes) / total)
                if outcome.status == FAILED:
                    announce(outcome)
    current = {Path(outcome.folder).name for outcome in outcomes}
    for folder in result_folders(out):
        if folder.name not in current and not out_of_date(folder):
            mark_out_of_date(folder, "it is of an earlier training, and the last one left its case out")
    update_summary(out)
    rows = [
        {"case": e.case.name, "patient": e.case.patient, "fold": fold.name} for fold in folds for e in fold.held_out
    ]
    write_csv(out / "folds.csv", ("case", "patient", "fold"), sorted(rows, key=lambda row: row["case"]))
    failed = sum(outcome.status == FAILED for outcome in outcomes)
    report(f"{out}: held-out results for {total - failed} of {total} cases, and folds.csv")
    return int(bool(failed))
