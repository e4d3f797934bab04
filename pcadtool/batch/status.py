"""Where the watcher's cases stand now. A reader may have signed a result since the last look, or someone retired it."""

from __future__ import annotations

import datetime
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from pcadtool.batch.state import DONE, FAILED, NAME, UNSENT, WAITING, State, open_state
from pcadtool.delivery.notices import is_notice
from pcadtool.delivery.receipts import revision_of
from pcadtool.errors import UsageError
from pcadtool.pipeline.job import RETIRED
from pcadtool.results.identity import Identity
from pcadtool.store import marks
from pcadtool.store.manifest import read_manifest
from pcadtool.store.owed import Owed, last_change_s, read_owed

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


def read_status(out: Path, find: str = "") -> list[CaseStatus]:
    """List every result, and every case that has none for its present files.

    `find` picks the cases of a patient identifier or accession number. Those are looked up in the results and in the
    list of owed cases, since the state holds none.
    """
    if not (out / NAME).exists():
        raise UsageError(f"nothing has been watched into {out}; check -o")
    with open_state(out) as state:
        owed = read_owed(out)
        results = list(_results(state))
        cases = _open_cases(state, owed, {result.folder: result.score for result in results})
        behind = {case.folder for case in cases}
        results = [result for result in results if result.status == UNSENT or result.folder not in behind]
        if find:
            names = {one.identity.case for one in owed if _is_of(one.identity, find)}
            names |= {
                name for (name,) in state.execute("SELECT name FROM cases WHERE patient = ?", [state.token(find)])
            }
            cases = [case for case in cases if case.case in names or _is_of(_identity(case), find)]
            results = [result for result in results if _is_of(_identity(result), find)]
    return sorted(cases + results, key=lambda case: (case.since_s, case.case))


def _open_cases(state: State, owed: Sequence[Owed], scores: Mapping[str | None, float | None]) -> list[CaseStatus]:
    in_force = {one.identity.case for one in owed if not one.retired}
    retired = {one.identity.case: one.retired for one in owed if one.identity.case not in in_force}
    cases = []
    for row in state.execute("SELECT * FROM cases WHERE pending OR status != ?", [DONE]).fetchall():
        # A case that failed for want of space is tried at every look, and is failed until that works.
        is_failing = (
            row["status"] == FAILED and row["message"] and row["changed_s"] < float(state.fact("failed at") or 0)
        )
        status = WAITING if row["pending"] and not is_failing else row["status"]
        message = row["message"] or "its files are settling"
        if row["name"] in retired:
            status, message = RETIRED, retired[row["name"]]
        cases.append(
            CaseStatus(row["name"], status, row["changed_s"], message, row["folder"], scores.get(row["folder"]))
        )
    # Taking a case out of the inbox does not settle what it is owed.
    listed = {case.case for case in cases}
    for one in (one for one in owed if one.identity.case not in listed):
        status = RETIRED if one.retired else FAILED if one.message else WAITING
        message = one.retired or one.message or "it was listed, but has not been analysed; run it, or retire it"
        cases.append(CaseStatus(one.identity.case, status, last_change_s(state.out), message, None))
    return cases


def _identity(case: CaseStatus) -> Identity | None:
    manifest = read_manifest(Path(case.folder)) if case.folder else None
    return manifest.identity if manifest else None


def _is_of(identity: Identity | None, text: str) -> bool:
    stated = (identity.patient_id, identity.accession) if identity else ()
    return text.strip().casefold() in {value.casefold() for value in stated if value}


def _results(state: State) -> Iterator[CaseStatus]:
    is_sending = bool(state.fact("archive"))
    for row in state.execute("SELECT * FROM results").fetchall():
        folder = Path(row["folder"])
        status, conclusion, score, reader = row["status"], row["conclusion"], row["score"], None
        if (manifest := read_manifest(folder)) and is_notice(manifest):
            if status == DONE:
                continue
            conclusion = "the notice that it was not analysed"
        elif manifest:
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
