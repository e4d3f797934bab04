"""Sum an output folder up as it is now: summary.csv, lesions.csv and index.html."""

from __future__ import annotations

from pathlib import Path

from pcadtool.delivery import owed
from pcadtool.errors import InputError
from pcadtool.outputs import overview
from pcadtool.outputs.overview import Row
from pcadtool.pipeline.job import DONE, RETIRED
from pcadtool.results.identity import Identity
from pcadtool.results.mri import MriFindings
from pcadtool.results.serial import FINDINGS
from pcadtool.store import stored
from pcadtool.store.manifest import Manifest, results_in
from pcadtool.store.marks import out_of_date, retirement, reveal_hidden_mark
from pcadtool.store.owed import editing

_NOT_YET = "it has not been analysed yet"


def update_summary(out: Path) -> Path | None:
    """Return the summary. A folder that holds one case at most needs none, but every report links to the page."""
    if not out.is_dir():
        return None
    with editing(out) as missing:  # for the lock, and to convert an earlier release's list
        results = list(results_in(out))
        for folder, _ in results:
            reveal_hidden_mark(folder)
        rows = [_row(folder, manifest) for folder, manifest in results if manifest.command not in ("demo", "combine")]
        rows += [Row(one.identity, one.status, one.retired or one.message or _NOT_YET) for one in missing]
        has_tables = len(results) + len(missing) > 1 or overview.is_written(out)
        if has_tables or any(row.page for row in rows) or (rows and (out / overview.PAGE).exists()):
            overview.write_page(out, rows)
        return overview.write_tables(out, rows) if has_tables else None


def _row(folder: Path, manifest: Manifest) -> Row:
    identity, record, problem = manifest.identity or Identity(case=folder.name), None, ""
    try:
        if FINDINGS in manifest.files:
            record = stored.read_record(folder)
            identity = record.identity
    except InputError as error:
        problem = str(error)
    if missing := [name for name in manifest.files if not (folder / name).exists()]:
        problem = f"its {missing[0]} is missing; run the case again"
    if retired := retirement(folder):
        return Row(identity, RETIRED, retired, folder.name)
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
        record.summary if record else manifest.summary,
        manifest.reader,
        record.findings.lesions if record and isinstance(record.findings, MriFindings) else (),
        next((name for name in manifest.files if name.endswith(".html")), None),
        record.verdict if record else None,
    )
