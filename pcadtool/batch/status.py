"""Where the watcher's cases stand now. A reader may have signed a result since the last look, or someone retired it."""

from __future__ import annotations

import datetime
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from pcadtool.batch.state import DONE, NAME, UNSENT, WAITING, State, open_state
from pcadtool.delivery.receipts import revision_of
from pcadtool.errors import UsageError
from pcadtool.pipeline.job import RETIRED
from pcadtool.store import marks
from pcadtool.store.manifest import read_manifest
from pcadtool.store.owed import read_owed

OUT_OF_DATE = "out of date"


@dataclass(frozen=True)
class CaseStatus:
    case: str
    status: str
    since_s: float
    message: str
    folder: str | None
    score: float | None = None
    reader: str | None = None

    def as_json(self) -> dict[str, object]:
        since = datetime.datetime.fromtimestamp(self.since_s).astimezone().isoformat(timespec="seconds")
        return {name: value for name, value in vars(self).items() if name != "since_s"} | {"since": since}


def read_status(out: Path) -> list[CaseStatus]:
    """List every result, and every case that has none for its present files."""
    if not (out / NAME).exists():
        raise UsageError(f"nothing has been watched into {out}; check -o")
    with open_state(out) as state:
        results = {result.folder: result for result in _results(state)}
        cases = list(_open_cases(state, results))
    behind = {case.folder for case in cases}
    listed = [result for result in results.values() if result.status == UNSENT or result.folder not in behind]
    return sorted(cases + listed, key=lambda case: (case.since_s, case.case))


def _open_cases(state: State, results: dict[str | None, CaseStatus]) -> Iterator[CaseStatus]:
    owed = read_owed(state.out)
    in_force = {one.identity.case for one in owed if not one.retired}
    retired = {one.identity.case: one.retired for one in owed if one.identity.case not in in_force}
    for row in state.execute("SELECT * FROM cases WHERE pending OR status != ?", [DONE]).fetchall():
        status, message = WAITING if row["pending"] else row["status"], row["message"] or "its files are settling"
        if row["name"] in retired:
            status, message = RETIRED, retired[row["name"]]
        score = results[row["folder"]].score if row["folder"] in results else None
        yield CaseStatus(row["name"], status, row["changed_s"], message, row["folder"], score)


def _results(state: State) -> Iterator[CaseStatus]:
    is_sending = bool(state.fact("archive"))
    for row in state.execute("SELECT * FROM results").fetchall():
        folder = Path(row["folder"])
        status, conclusion, score, reader = row["status"], row["conclusion"], row["score"], None
        if manifest := read_manifest(folder):
            conclusion, score, reader = manifest.summary.conclusion, manifest.summary.score, manifest.reader
            if is_sending and row["revision"] not in ("", revision_of(manifest)):
                status = UNSENT
        result = CaseStatus(
            row["name"], status, row["since_s"], row["problem"] or conclusion, row["folder"], score, reader
        )
        if (why := marks.out_of_date(folder)) and (status == DONE or marks.is_void(folder)):
            result = replace(
                result, status=RETIRED if marks.retirement(folder) else OUT_OF_DATE, message=why, score=None
            )
        yield result
