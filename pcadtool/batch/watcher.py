"""One look at the inbox: see what has changed, run the cases that have settled, and send what is waiting."""

from __future__ import annotations

import contextlib
import fcntl
import os
import sqlite3
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from pcadtool.batch import labels, outbox
from pcadtool.batch.executors import Executor
from pcadtool.batch.inbox import Arrival, arrivals_in, listing
from pcadtool.batch.ledger import reconcile
from pcadtool.batch.state import DONE, FAILED, UNUSABLE, WAITING, State, open_state
from pcadtool.delivery import Archive
from pcadtool.errors import IncompleteStudyError, InputError, OutputError, UsageError
from pcadtool.pipeline.job import UNCHANGED, Job, Outcome
from pcadtool.results.failures import Failure
from pcadtool.results.manifest import MANIFEST, read_manifest
from pcadtool.results.provenance import Settings

if TYPE_CHECKING:
    from pcadtool.inputs.cases import Case

Event = Outcome | str
_LOCK = ".pcadtool-watch.lock"
_CASES_AT_ONCE = 64  # then results are sent, and the inbox is listed again
_OVERWRITTEN = "its files were overwritten before they could be analysed; send them again, under names of their own"


@dataclass(frozen=True)
class _Batch:
    """The cases in hand. It is on record while they run, since a kill can part a result from its entry."""

    started_ns: int  # by the clock of the output folder's file system
    names: list[str]


@dataclass(frozen=True)
class Watcher:
    inbox: Path
    job: Job
    executor: Executor
    settle_s: float
    wait_s: float
    once: bool

    def look(
        self, archive: Archive | None, retry: Sequence[str] | None, stopping: Callable[[], bool]
    ) -> Iterator[Event]:
        """Yield what is news. Each event is on record before it is yielded, so none is told twice."""
        try:
            self.job.out.mkdir(mode=0o750, parents=True, exist_ok=True)
            with open(self.job.out / _LOCK, "a") as lock:
                try:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)  # the kernel frees it when we end
                except BlockingIOError:
                    if retry is not None:  # the run that holds the lock takes them at its next look
                        with open_state(self.job.out) as state:
                            _mark_for_retry(state, retry)
                    return
                with open_state(self.job.out) as state:
                    yield from _Look(self, state, archive, stopping).events(retry)
        except OSError as error:
            raise OutputError(
                f"{self.job.out} cannot be written ({error.strerror}); free some space or fix permissions"
            ) from error


@dataclass
class _Look:
    watcher: Watcher
    state: State
    archive: Archive | None
    stopping: Callable[[], bool]
    tried: set[int] = field(default_factory=set)  # no case runs twice in one look
    offered: set[tuple[str, str]] = field(default_factory=set)  # nor is a result offered twice
    outcomes: list[Outcome] = field(default_factory=list)  # not yet in the summary
    listed_s: float = 0.0  # what has not changed for the settle time before the last listing has settled

    def events(self, retry: Sequence[str] | None) -> Iterator[Event]:
        yield from self._close_batch()
        if retry is not None:
            self._refresh()
            _mark_for_retry(self.state, retry)
        while not self.stopping():
            arrivals = self._refresh()
            due = self._due()
            yield from self._run(due[:_CASES_AT_ONCE], arrivals)
            if not due:
                yield from self._give_up_waiting()
            yield from self._deliver()
            if self.outcomes or self.state.fact("summary is stale"):
                yield from self._summarise()
            if not due:
                return

    def _due(self) -> list[sqlite3.Row]:
        query = "SELECT * FROM cases WHERE pending AND changed_s <= ? ORDER BY changed_s, id"
        settled = self.state.execute(query, [self.listed_s - self.watcher.settle_s])
        return [row for row in settled if row["id"] not in self.tried]

    def _refresh(self) -> dict[int, Arrival]:
        """Return the arrivals by their cases' ids. The inbox is sorted only if it has changed, or a case is due."""
        self.listed_s = time.time()
        stamps = listing(self.watcher.inbox)
        digest = self.state.token(*stamps, *stamps.values())
        if digest == self.state.fact("listing") and not self._due():
            return {}
        arrivals = arrivals_in(self.watcher.inbox, self.watcher.job.out, stamps)
        with self.state:
            self.state.set_fact("listing", digest)
            return reconcile(self.state, arrivals, stamps, self.listed_s)

    def _run(self, rows: Sequence[sqlite3.Row], arrivals: Mapping[int, Arrival]) -> Iterator[Event]:
        state, job = self.state, self.watcher.job
        taken: dict[str, tuple[Case, sqlite3.Row, list[int]]] = {}
        for row in rows:
            if row["name"].casefold() in taken:
                continue  # namesakes run one after the other
            self.tried.add(row["id"])
            try:
                if admitted := _admit(state, row, arrivals.get(row["id"])):
                    taken[row["name"].casefold()] = admitted[0], row, admitted[1]
                    self._reconsider_rivals(row, arrivals)
            except InputError as error:
                cause = "incomplete" if isinstance(error, IncompleteStudyError) else "input"
                outcome, arrival = Outcome(row["name"], FAILED, str(error), cause=cause), arrivals.get(row["id"])
                if arrival and "slide" in arrival.row and not labels.has_run(state, arrival.row):
                    # A patient's report must not pass over a slide that is listed but has not been analysed.
                    self.outcomes.append(replace(outcome, failure=_slide_failure(arrival.row, job, str(error))))
                yield from self._record_failure(row, outcome)
        if not (cases := [case for case, _, _ in taken.values()]):
            return
        from pcadtool.pipeline.models import check_models

        check_models(job)
        (job.out / _LOCK).touch()
        batch = _Batch((job.out / _LOCK).stat().st_mtime_ns, [case.name for case in cases])
        with state:
            state.set_fact("running", msgspec.json.encode(batch).decode())
        with contextlib.closing(self.watcher.executor.run(cases, job, isolate=True)) as outcomes:
            for outcome in outcomes:
                case, row, notes = taken[outcome.case.casefold()]
                self.outcomes.append(outcome)
                if outcome.status != FAILED:
                    yield from self._record_result(row, outcome)
                else:
                    if outcome.cause == "incomplete":
                        labels.release(state, case, notes)
                    yield from self._summarise()  # first, since `combine` must hear of it even after a kill
                    yield from self._record_failure(row, outcome)
                if self.stopping():
                    break
        yield from self._close_batch()

    def _reconsider_rivals(self, row: sqlite3.Row, arrivals: Mapping[int, Arrival]) -> None:
        """A row that was held back because of these images is spent, now that they have a row of their own."""
        paths, query = arrivals[row["id"]].stamps.keys(), "SELECT id FROM cases WHERE message = ? AND id != ?"
        with self.state:
            for (rival,) in self.state.execute(query, [labels.OTHER_IMAGES, row["id"]]).fetchall():
                if rival in arrivals and paths & arrivals[rival].stamps.keys():
                    self.state.execute("UPDATE cases SET pending = 1 WHERE id = ?", [rival])
                    self.tried.discard(rival)

    def _record_result(self, row: sqlite3.Row, outcome: Outcome) -> Iterator[Event]:
        folder = Path(outcome.folder)
        with self.state:
            _settle(self.state, row, DONE, outcome.message)
            self.state.execute("UPDATE cases SET folder = ? WHERE id = ?", [outcome.folder, row["id"]])
            manifest = read_manifest(folder)
            new = manifest and outbox.enter(self.state, outcome.case, folder, manifest, sending=bool(self.archive))
        if new or outcome.status != UNCHANGED:
            yield outcome

    def _record_failure(self, row: sqlite3.Row, outcome: Outcome) -> Iterator[Event]:
        status = WAITING if outcome.cause == "incomplete" else FAILED
        again = outcome.cause == "system"  # the study may be sound, so the next look tries again
        note = f"; {outcome.note}" if outcome.note and status == WAITING else ""  # to be told when the wait is over
        with self.state:
            _settle(self.state, row, status, outcome.message + note, pending=again)
            if row["kind"] == UNUSABLE:
                self.state.set_fact("summary is stale", "yes")
        if status == FAILED and not (again and outcome.message == row["message"]):
            yield outcome

    def _close_batch(self) -> Iterator[Event]:
        """Sum the last batch up, and enter what it published unheard of, as before a kill: the images may be gone."""
        if not (running := self.state.fact("running")):
            return
        from pcadtool.pipeline.publishing import namesakes

        batch = msgspec.json.decode(running, type=_Batch)
        for name in batch.names:
            for folder, manifest in namesakes(self.watcher.job.out, name):
                if os.stat(folder / MANIFEST).st_mtime_ns < batch.started_ns or manifest.reader:
                    continue
                case = manifest.identity.case if manifest.identity else name
                self.outcomes.append(Outcome(case, DONE, manifest.summary.conclusion, str(folder), manifest.summary))
                if not outbox.holds(self.state, folder, manifest):
                    with self.state:
                        outbox.enter(self.state, case, folder, manifest, sending=bool(self.archive))
                    yield self.outcomes[-1]
        yield from self._summarise()
        with self.state:
            self.state.set_fact("running", "")

    def _give_up_waiting(self) -> Iterator[Event]:
        query = "SELECT * FROM cases WHERE NOT pending AND status = ? AND changed_s <= ?"
        for row in self.state.execute(query, [WAITING, time.time() - self.watcher.wait_s]).fetchall():
            yield from self._record_failure(row, Outcome(row["name"], FAILED, row["message"]))

    def _deliver(self) -> Iterator[Event]:
        if not self.archive:
            return
        target = self.state.token(*self.archive.settings.receipt_keys, *sorted(self.archive.classes or ()))
        if self.state.fact("archive") != target:  # what one archive refused, the next may take
            with self.state:
                if self.state.fact("archive"):
                    outbox.hurry(self.state)
                self.state.set_fact("archive", target)
        for event in outbox.deliver(self.state, self.archive, self.stopping, self.offered, once=self.watcher.once):
            with self.state:
                self.state.set_fact("summary is stale", "yes")
            yield event

    def _summarise(self) -> Iterator[Event]:
        """A summary that cannot be written, being open in a spreadsheet perhaps, must not stop the work."""
        from pcadtool.batch.summary import update_summary

        unusable = self.state.execute("SELECT * FROM cases WHERE kind = ? AND status = ?", [UNUSABLE, FAILED])
        outcomes = [*self.outcomes, *(Outcome(row["name"], FAILED, row["message"]) for row in unusable)]
        self.outcomes, problem, told = [], "", self.state.fact("summary problem")
        try:
            update_summary(self.watcher.job.out, outcomes)
        except OutputError as error:
            problem = str(error)
        with self.state:
            self.state.set_fact("summary problem", problem)
            self.state.set_fact("summary is stale", problem)
        if problem not in ("", told):
            yield Outcome("summary", FAILED, problem)


def _admit(state: State, row: sqlite3.Row, arrival: Arrival | None) -> tuple[Case, list[int]] | None:
    """Return the case to run, under the name that it has had so far, and its new labels. A spent row has none."""
    if arrival is None:
        raise InputError(_OVERWRITTEN)
    with state:
        if not isinstance(case := arrival.case, InputError):
            notes = labels.bind(state, arrival.row, case, confirmed=row["confirmed"]) if arrival.row else []
            if notes is not None:
                return replace(case, name=row["name"]), notes
        elif arrival.stamps or not labels.has_run(state, arrival.row):  # else its images were cleared away
            raise case
        _settle(state, row, DONE, "")
    return None


def _slide_failure(row: Mapping[str, str], job: Job, message: str) -> Failure:
    from pcadtool.inputs.cases import Case
    from pcadtool.pipeline.claims import stated_identity

    identity = stated_identity(Case(row["case"], dict(row)), job)
    settings = Settings(biopsy_site=row.get("biopsy_site"))
    return Failure(identity=identity, modality="SM", message=message, settings=settings)


def _settle(state: State, row: sqlite3.Row, status: str, message: str, *, pending: bool = False) -> None:
    query = "UPDATE cases SET status = ?, message = ?, pending = ? WHERE id = ?"
    state.execute(query, [status, message.encode(errors="replace").decode(), pending, row["id"]])


def _mark_for_retry(state: State, names: Sequence[str]) -> None:
    with state:
        if not names:
            state.execute("UPDATE cases SET pending = 1, message = '' WHERE status != ?", [DONE])
            outbox.hurry(state)
        for name in names:
            query = "UPDATE cases SET pending = 1, confirmed = message IN (?, ?), message = '' WHERE name = ?"
            cases = state.execute(query, [labels.OTHER_IMAGES, labels.OTHER_ROW, name]).rowcount
            if not cases + outbox.hurry(state, name):
                raise UsageError(f"--retry {name}: the inbox holds no such case; --status lists them")
