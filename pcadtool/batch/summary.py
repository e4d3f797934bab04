"""Sum an output folder up as it is now: summary.csv, lesions.csv and index.html."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import msgspec

from pcadtool.delivery import owed
from pcadtool.errors import InputError, OutputError
from pcadtool.outputs import overview
from pcadtool.outputs.folder import locked, replace_file
from pcadtool.outputs.overview import Row
from pcadtool.pipeline.job import DONE, FAILED, Outcome
from pcadtool.results.failures import FAILURES, Failure, read_failures
from pcadtool.results.identity import Identity
from pcadtool.results.manifest import Manifest, out_of_date, read_manifest, results_in
from pcadtool.results.mri import MriFindings
from pcadtool.results.serial import FINDINGS
from pcadtool.store import stored


def update_summary(out: Path, outcomes: Sequence[Outcome] = ()) -> Path | None:
    """Record the outcomes, and return the summary. A folder that holds one case at most needs none."""
    try:
        # `combine` must hear of a patient's failed slide, even if it is the first case.
        remembered = any(o.failure and o.failure.modality == "SM" and o.failure.identity.patient_id for o in outcomes)
        if len(outcomes) < 2 and not remembered and not (out.is_dir() and any(out.iterdir())):
            return None
        out.mkdir(mode=0o750, parents=True, exist_ok=True)
        with locked(out):
            failures = _update_failures(out, outcomes)
            results = list(results_in(out))
            if len(results) + len(failures) < 2 and not overview.is_written(out):
                return None
            rows = [
                _row(folder, manifest) for folder, manifest in results if manifest.command not in ("demo", "combine")
            ]
            return overview.write(out, [*rows, *map(_failed_row, failures)])
    except OSError as error:
        raise OutputError(
            f"the summary cannot be written in {out} ({error.strerror}); free space or fix permissions"
        ) from error


def _update_failures(out: Path, outcomes: Sequence[Outcome]) -> list[Failure]:
    before = read_failures(out)
    if not outcomes:
        return before
    new = [
        o.failure or Failure(identity=Identity(case=o.case), message=o.message) for o in outcomes if o.status == FAILED
    ]
    tried = {(failure.identity.case, failure.identity.patient_id) for failure in new}
    for outcome in outcomes:
        if outcome.status != FAILED:
            manifest = read_manifest(Path(outcome.folder))
            patient_id = manifest.identity.patient_id if manifest and manifest.identity else None
            tried |= {(outcome.case, None), (outcome.case, patient_id)}
    # An input that never became a case has no name that its mended form would share, so it is not carried on.
    failures = [f for f in before if f.modality and (f.identity.case, f.identity.patient_id) not in tried] + new
    if not failures:
        (out / FAILURES).unlink(missing_ok=True)
    elif failures != before:
        replace_file(out / FAILURES, msgspec.json.encode(failures))
    return failures


def _row(folder: Path, manifest: Manifest) -> Row:
    identity, findings, problem = manifest.identity or Identity(case=folder.name), None, ""
    try:
        if FINDINGS in manifest.files:
            record = stored.read_record(folder)
            identity, findings = record.identity, record.findings
    except InputError as error:
        problem = str(error)
    if missing := [name for name in manifest.files if not (folder / name).exists()]:
        problem = f"its {missing[0]} is missing; run the case again"
    if problem:
        return Row(identity, "damaged", problem, folder.name)
    if stale := out_of_date(folder):
        return Row(identity, "out of date", stale, folder.name)
    unsent = owed(folder)
    return Row(
        identity,
        "unsent" if unsent else DONE,
        manifest.summary.conclusion + (f"; not sent: {unsent}" if unsent else ""),
        folder.name,
        manifest.summary,
        manifest.reader,
        findings.lesions if isinstance(findings, MriFindings) else (),
        next((name for name in manifest.files if name.endswith(".html")), None),
    )


def _failed_row(failure: Failure) -> Row:
    return Row(failure.identity, FAILED, failure.message)
