"""Remember each published result until an archive has it, whatever becomes of its images."""

from __future__ import annotations

import os
import sqlite3
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from pcadtool.batch.events import Event
from pcadtool.batch.state import DONE, UNSENT, State
from pcadtool.delivery import Archive, NotSentError, UnreachableError
from pcadtool.delivery.notices import is_notice
from pcadtool.delivery.receipts import revision_of
from pcadtool.store.manifest import Manifest, read_manifest
from pcadtool.store.marks import is_void, out_of_date

DELAY_SHARE = 0.5  # of the time for which a result has been failing
MAX_DELAY_S = 900.0
LASTING_DELAY_S = 86_400.0
CRON_INTERVAL_S = 60.0  # a single look that someone asks for is not put off by less


def enter(state: State, name: str, folder: Path, manifest: Manifest, *, sending: bool) -> bool:
    """Put a result on record, to be sent at once. Return whether it is new to the watcher."""
    known = state.execute("SELECT * FROM results WHERE folder = ?", [str(folder)]).fetchone()
    same = holds(state, folder, manifest) or (known and not known["revision"] and not manifest.reader)  # format 1
    status = UNSENT if sending or (known and known["status"] == UNSENT) else DONE
    summary = manifest.summary
    state.execute(
        "INSERT OR REPLACE INTO results (folder, name, status, since_s, conclusion, score, revision, problem) "
        "VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
        [
            *(str(folder), name, status, known["since_s"] if same else time.time()),
            *(summary.conclusion, summary.score, revision_of(manifest), known["problem"] if same else ""),
        ],
    )
    return not same


def follow(state: State, *, sending: bool) -> Iterator[Event]:
    """Enter the results that another command has replaced, as `review` does, and yield them."""
    stamps = (
        f"{entry.name} {entry.inode()} {entry.stat().st_mtime_ns}" for entry in os.scandir(state.out) if entry.is_dir()
    )
    if (digest := state.token(*sorted(stamps))) == state.fact("folders"):
        return
    for row in state.execute("SELECT * FROM results").fetchall():
        folder = Path(row["folder"])
        manifest = read_manifest(folder)
        if manifest and not is_notice(manifest) and (row["revision"] or manifest.reader):  # format 1 noted no revision
            yield from enter_if_new(state, row["name"], folder, manifest, sending=sending)
    with state:
        state.set_fact("folders", digest)


def enter_if_new(state: State, name: str, folder: Path, manifest: Manifest, *, sending: bool) -> Iterator[Event]:
    if holds(state, folder, manifest):
        return
    with state:
        enter(state, name, folder, manifest, sending=sending)
        state.set_fact("summary is stale", "yes")
    if manifest.reader:
        yield Event("signature", manifest.summary.conclusion, name, str(folder))
    elif is_notice(manifest):
        yield Event("notice", "the archive will be told that it was not analysed", name)
    else:
        yield Event("result", manifest.summary.conclusion, name, str(folder), manifest.summary.score)


def refused_for_good(state: State) -> set[str]:
    query = "SELECT folder FROM results WHERE status = ? AND delay_s >= ?"
    return {row["folder"] for row in state.execute(query, [UNSENT, LASTING_DELAY_S])}


def holds(state: State, folder: Path, manifest: Manifest) -> bool:
    query = "SELECT 1 FROM results WHERE folder = ? AND revision = ?"
    return bool(state.execute(query, [str(folder), revision_of(manifest)]).fetchone())


def deliver(
    state: State, archive: Archive, stopping: Callable[[], bool], offered: set[tuple[str, str]], *, once: bool
) -> Iterator[Event]:
    """Send what is due, oldest first, and add it to `offered`. Yield what was sent, and each trouble when it is new."""
    query = "SELECT * FROM results WHERE status = ? AND (tried_s + delay_s <= ? OR delay_s < ?) ORDER BY since_s"
    for row in state.execute(query, [UNSENT, time.time(), CRON_INTERVAL_S * once]).fetchall():
        if stopping():
            return
        if (row["folder"], row["revision"]) in offered or is_void(Path(row["folder"])):
            continue
        offered.add((row["folder"], row["revision"]))
        try:
            delivery = archive.deliver(Path(row["folder"]), stopping=stopping)
        except NotSentError as error:
            yield from _new_notes(state, error.notes)
            if not stopping() and (problem := _put_off(state, row, error, once)) != row["problem"]:
                yield Event("unsent", problem, row["name"])
        else:
            yield from _new_notes(state, delivery.notes)
            with state:
                state.execute("UPDATE results SET status = ?, problem = '' WHERE folder = ?", [DONE, row["folder"]])
            if delivery.sent or row["problem"]:
                yield Event("delivery", "sent", row["name"], row["folder"])


def hurry(state: State, name: str | None = None) -> int:
    """End the delays of a case's unsent results, or of all. Return their number."""
    query = """UPDATE results SET delay_s = 0, failing_since_s = NULL, problem = ''
        WHERE status = ? AND name = coalesce(?, name)"""
    return state.execute(query, [UNSENT, name]).rowcount


def _put_off(state: State, row: sqlite3.Row, error: NotSentError, once: bool) -> str:
    now_s, problem = time.time(), f"not sent: {error}"
    since_s = now_s if error.sent else row["failing_since_s"] or now_s
    if out_of_date(Path(row["folder"])) or (once and isinstance(error, UnreachableError) and not error.retry_after_s):
        delay_s = 0.0  # finding out again costs no upload
    elif error.lasting:
        delay_s = LASTING_DELAY_S
    else:
        delay_s = max(min((now_s - since_s) * DELAY_SHARE, MAX_DELAY_S), error.retry_after_s)
    with state:
        state.execute(
            "UPDATE results SET problem = ?, failing_since_s = ?, tried_s = ?, delay_s = ? WHERE folder = ?",
            [problem, since_s, now_s, delay_s, row["folder"]],
        )
    return problem


def _new_notes(state: State, notes: tuple[str, ...]) -> Iterator[Event]:
    for note in notes:
        if not state.fact(note):
            with state:
                state.set_fact(note, "told")
            yield Event("note", note)
