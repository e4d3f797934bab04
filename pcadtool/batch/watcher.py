"""One look at the inbox: see what has changed, run the cases that have settled, and send what is waiting."""

from __future__ import annotations

import contextlib
import os
import sqlite3
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from pcadtool.batch import events, glimpses, labels, outbox, pulse, signing
from pcadtool.batch.events import Event
from pcadtool.batch.executors import Executor
from pcadtool.batch.inbox import Arrival, arrivals_in, listing
from pcadtool.batch.ledger import reconcile
from pcadtool.batch.state import DONE, FAILED, WAITING, State, open_state
from pcadtool.delivery import Archive, notices
from pcadtool.errors import IncompleteStudyError, InputError, OutputError, PcadError, UsageError
from pcadtool.pipeline.job import HELD_BACK, RETIRED, SHARED_IMAGES, UNCHANGED, Job, Outcome
from pcadtool.store import owed
from pcadtool.store.identity import Claim
from pcadtool.store.manifest import MANIFEST, read_manifest

if TYPE_CHECKING:
    from pcadtool.inputs.cases import Case

_CASES_AT_ONCE = 64  # then results are sent, and the inbox is listed again
_OVERWRITTEN = "its files were overwritten before they could be analysed; send them again, under names of their own"
_IN_DOUBT = (SHARED_IMAGES, labels.OTHER_IMAGES, labels.OTHER_ROW, labels.OVERWRITTEN)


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
    reviews: Path | None = None

    def look(
        self, archive: Archive | None, retry: Sequence[str] | None, stopping: Callable[[], bool]
    ) -> Iterator[Event]:
        """Yield what is news. Each event is on record before it is yielded, so none is told twice."""
        out = self.job.out
        with _file_errors(out):
            out.mkdir(mode=0o750, parents=True, exist_ok=True)
            with pulse.taking_turn(out) as is_ours:
                if not is_ours:
                    if retry is not None:  # the run that holds the lock takes them at its next look
                        with open_state(out) as state:
                            _mark_for_retry(state, retry)
                    return
                try:
                    with _file_errors(out), open_state(out) as state:
                        for event in _Look(self, state, archive, stopping).events(retry):
                            pulse.beat(out)
                            yield event
                except PcadError as error:
                    pulse.end_look(out, "" if isinstance(error, UsageError) and retry else str(error))
                    raise
                pulse.end_look(out)


@contextlib.contextmanager
def _file_errors(out: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OutputError(f"{out} cannot be written ({error.strerror}); free some space or fix permissions") from error


@dataclass
class _Look:
    watcher: Watcher
    state: State
    archive: Archive | None
    stopping: Callable[[], bool]
    tried: set[int] = field(default_factory=set)  # no case runs twice in one look
    offered: set[tuple[str, str]] = field(default_factory=set)  # nor is a result offered twice
    reviews_error: PcadError | None = None
    listed_s: float = 0.0  # what has not changed for the settle time before the last listing has settled

    def events(self, retry: Sequence[str] | None) -> Iterator[Event]:
        yield from self._close_batch()
        if retry is not None:
            self._refresh()
            _mark_for_retry(self.state, retry)
        while not self.stopping():
            yield from self._sign()
            yield from outbox.follow(self.state, sending=bool(self.archive))
            arrivals = self._refresh()
            due = self._due()
            yield from self._run(due[:_CASES_AT_ONCE], arrivals)
            if not due:
                yield from self._give_up_waiting()
            yield from self._post_notices(arrivals)
            yield from self._deliver()
            if self.state.fact("summary is stale"):
                yield from self._summarise()
            if not due:
                break
        if self.reviews_error:
            raise self.reviews_error

    def _sign(self) -> Iterator[Event]:
        """Trouble with the readers' folder must not hold up the studies, so it is raised when the look is over."""
        if not self.watcher.reviews:
            return
        try:
            for news in signing.sign_saved(self.state, self.watcher.reviews, self.watcher.settle_s, self.stopping):
                if isinstance(news, Event):
                    yield news
                elif (manifest := read_manifest(news)) and manifest.identity:
                    name = manifest.identity.case
                    yield from outbox.enter_if_new(self.state, name, news, manifest, sending=bool(self.archive))
        except PcadError as error:
            self.reviews_error = error

    def _post_notices(self, arrivals: Mapping[int, Arrival]) -> Iterator[Event]:
        query = "SELECT * FROM cases WHERE notice_due AND NOT pending"
        if not self.archive or not self.state.execute(query).fetchone():
            return
        arrivals = arrivals or self._refresh(sort=True)
        retired = {one.identity.case for one in owed.read_owed(self.state.out) if one.retired}
        for row in self.state.execute(query).fetchall():
            arrival = arrivals.get(row["id"])
            if arrival and not isinstance(arrival.case, InputError) and row["name"] not in retired:
                case, failure = replace(arrival.case, name=row["name"]), Outcome(row["name"], FAILED, row["message"])
                if (folder := notices.post(self.state.out, case, failure)) and (manifest := read_manifest(folder)):
                    yield from outbox.enter_if_new(self.state, row["name"], folder, manifest, sending=True)
            with self.state:
                self.state.execute("UPDATE cases SET notice_due = 0 WHERE id = ?", [row["id"]])

    def _due(self) -> list[sqlite3.Row]:
        query = "SELECT * FROM cases WHERE pending AND changed_s <= ? ORDER BY changed_s, id"
        settled = self.state.execute(query, [self.listed_s - self.watcher.settle_s])
        return [row for row in settled if row["id"] not in self.tried]

    def _refresh(self, *, sort: bool = False) -> dict[int, Arrival]:
        """Return the arrivals by their cases' ids. The inbox is sorted only if it has changed, or a case is due."""
        self.listed_s = time.time()
        stamps = listing(self.watcher.inbox)
        digest = self.state.token(*stamps, *stamps.values())
        if digest == self.state.fact("listing") and not sort and not self._due():
            return {}
        arrivals = arrivals_in(self.watcher.inbox, self.watcher.job.out, stamps)
        with self.state:
            if digest != self.state.fact("listing"):  # the other row may have been corrected
                self.state.execute("UPDATE cases SET pending = 1 WHERE message = ?", [SHARED_IMAGES])
            self.state.set_fact("listing", digest)
            found = reconcile(self.state, arrivals, stamps, self.listed_s)
            self._note_rows(found)
            if any(not one.evidence.modality for one in owed.read_owed(self.state.out)):  # it may be gone by now
                self.state.set_fact("summary is stale", "yes")
            return found

    def _note_rows(self, arrivals: Mapping[int, Arrival]) -> None:
        """Note each row's images, and that a new row is owed: a patient's report must not pass over it meanwhile."""
        state, new = self.state, []
        pending = {id_ for (id_,) in state.execute("SELECT id FROM cases WHERE pending")}
        rows = [(labels.has_run(state, arrival.row), id_, arrival) for id_, arrival in arrivals.items() if arrival.row]
        for has_run, id_, arrival in sorted(rows, key=lambda row: not row[0]):
            if not isinstance(case := arrival.case, InputError):
                with contextlib.suppress(InputError):  # they are changing, so the next look sees them again
                    if (id_ in pending and not has_run) or not glimpses.is_noted(state, arrival.row, case):
                        glimpses.note(state, arrival.row, case)
            if id_ in pending and not has_run:
                new.append(_owed(arrival, self.watcher.job))
        if new:
            owed.record(state.out, new)
            state.set_fact("summary is stale", "yes")

    def _run(self, rows: Sequence[sqlite3.Row], arrivals: Mapping[int, Arrival]) -> Iterator[Event]:
        state, job = self.state, self.watcher.job
        taken: dict[str, tuple[Case, sqlite3.Row, list[int]]] = {}
        shared = self._sharing_images([arrivals[row["id"]] for row in rows if row["id"] in arrivals])
        for row in rows:
            if row["name"].casefold() in taken:
                continue  # namesakes run one after the other
            self.tried.add(row["id"])
            arrival = arrivals.get(row["id"])
            try:
                if arrival and arrival.row and arrival.name in shared:
                    raise InputError(SHARED_IMAGES)
                if admitted := _admit(state, row, arrival):
                    taken[row["name"].casefold()] = admitted[0], row, admitted[1]
                    self._reconsider_rivals(row, arrivals)
            except InputError as error:
                if arrival and arrival.row and not labels.has_run(state, arrival.row):
                    owed.record(job.out, [replace(_owed(arrival, job), message=str(error))])
                cause = "incomplete" if isinstance(error, IncompleteStudyError) else "input"
                yield from self._record_failure(row, Outcome(row["name"], FAILED, str(error), cause=cause))
        if not (cases := [case for case, _, _ in taken.values()]):
            return
        from pcadtool.pipeline.models import check_models

        check_models(job)
        batch = _Batch(pulse.beat(job.out), [case.name for case in cases])
        with state:
            state.set_fact("running", msgspec.json.encode(batch).decode())
        with contextlib.closing(self.watcher.executor.run(cases, job, isolate=True)) as outcomes:
            for outcome in outcomes:
                pulse.beat(job.out)
                case, row, notes = taken[outcome.case.casefold()]
                if outcome.status == RETIRED:
                    with state:
                        _settle(state, row, DONE if outcome.folder else FAILED, outcome.message)
                elif outcome.status != FAILED:
                    yield from self._record_result(row, outcome)
                else:
                    if outcome.cause == "incomplete":
                        labels.release(state, case, notes)
                    yield from self._record_failure(row, outcome)
                if self.stopping():
                    break
        yield from self._close_batch()

    def _sharing_images(self, arrivals: Sequence[Arrival]) -> list[str]:
        """Return the names of the new rows that give the same images to two patients."""
        cases = []
        for arrival in arrivals:
            if arrival.row and not isinstance(arrival.case, InputError) and not labels.has_run(self.state, arrival.row):
                with contextlib.suppress(InputError):
                    if not glimpses.was_overwritten(self.state, arrival.row, arrival.case):
                        cases.append((arrival.case, _owed(arrival, self.watcher.job).claim))
        if len(cases) < 2:
            return []
        from pcadtool.batch.accounts import sharing_images

        return sharing_images(cases)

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
        if new or outcome.status != UNCHANGED or (outcome.note and not row["message"]):  # --retry clears the message
            yield from events.of_outcome(outcome)

    def _record_failure(self, row: sqlite3.Row, outcome: Outcome) -> Iterator[Event]:
        status = WAITING if outcome.cause == "incomplete" else FAILED
        again = outcome.cause == "system"  # the study may be sound, so the next look tries again
        note = f"; {outcome.note}" if outcome.note and status == WAITING else ""  # to be told when the wait is over
        with self.state:
            _settle(self.state, row, status, outcome.message + note, pending=again)
            if again:
                self.state.set_fact("failed at", str(time.time()))
            # Where it is in doubt whose the images are, no patient's study may be told of them.
            if self.archive and status == FAILED and outcome.cause != HELD_BACK and outcome.message not in _IN_DOUBT:
                self.state.execute("UPDATE cases SET notice_due = 1 WHERE id = ?", [row["id"]])
            self.state.set_fact("summary is stale", "yes")
        is_repeat = outcome.message == row["message"] and (again or outcome.message == SHARED_IMAGES)
        if status == FAILED and not is_repeat:
            yield from events.of_outcome(outcome)

    def _close_batch(self) -> Iterator[Event]:
        """Sum the last batch up, and enter what it published unheard of, as before a kill: the images may be gone."""
        if not (running := self.state.fact("running")):
            return
        from pcadtool.store.publishing import namesakes

        batch = msgspec.json.decode(running, type=_Batch)
        for name in batch.names:
            for folder, manifest in namesakes(self.watcher.job.out, name):
                if os.stat(folder / MANIFEST).st_mtime_ns < batch.started_ns or manifest.reader:
                    continue
                case = manifest.identity.case if manifest.identity else name
                if not outbox.holds(self.state, folder, manifest):
                    owed.settle(self.state.out, list(filter(None, [Claim.of_manifest(manifest)])))
                    yield from outbox.enter_if_new(self.state, case, folder, manifest, sending=bool(self.archive))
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

        failed = self.state.execute("SELECT name, message FROM cases WHERE status = ?", [FAILED]).fetchall()
        problem, told = "", self.state.fact("summary problem")
        try:
            # What failed before it could become a case is listed for as long as it is in the inbox.
            cases = {one.identity.case for one in owed.read_owed(self.state.out) if one.evidence.modality}
            owed.record_unusable(self.state.out, [(name, message) for name, message in failed if name not in cases])
            update_summary(self.state.out)
        except OutputError as error:
            problem = str(error)
        with self.state:
            self.state.set_fact("summary problem", problem)
            self.state.set_fact("summary is stale", problem)
        if problem not in ("", told):
            yield Event("error", problem)


def _admit(state: State, row: sqlite3.Row, arrival: Arrival | None) -> tuple[Case, list[int]] | None:
    """Return the case to run, under the name that it has had so far, and its new labels. A spent row has none."""
    if arrival is None:
        raise InputError(_OVERWRITTEN)
    with state:
        if not isinstance(case := arrival.case, InputError):
            if row["confirmed"]:
                glimpses.note(state, arrival.row, case, confirmed=True)
            elif not labels.has_run(state, arrival.row) and glimpses.was_overwritten(state, arrival.row, case):
                raise InputError(labels.OVERWRITTEN)
            notes = labels.bind(state, arrival.row, case, confirmed=row["confirmed"]) if arrival.row else []
            if notes is not None:
                return replace(case, name=row["name"]), notes
        elif arrival.stamps or not labels.has_run(state, arrival.row):  # else its images were cleared away
            raise case
        _settle(state, row, DONE, "")
    return None


def _owed(arrival: Arrival, job: Job) -> owed.Owed:
    from pcadtool.inputs.cases import Case
    from pcadtool.pipeline.claims import owed_of

    return owed_of(Case(arrival.name, dict(arrival.row)) if isinstance(arrival.case, InputError) else arrival.case, job)


def _settle(state: State, row: sqlite3.Row, status: str, message: str, *, pending: bool = False) -> None:
    query = "UPDATE cases SET status = ?, message = ?, pending = ?, notice_due = 0 WHERE id = ?"
    state.execute(query, [status, message.encode(errors="replace").decode(), pending, row["id"]])


def _mark_for_retry(state: State, names: Sequence[str]) -> None:
    with state:
        if not names:
            state.execute("UPDATE cases SET pending = 1, message = '' WHERE status != ?", [DONE])
            outbox.hurry(state)
        for name in names:
            query = "UPDATE cases SET pending = 1, confirmed = message IN (?, ?, ?), message = '' WHERE name = ?"
            cases = state.execute(query, [labels.OTHER_IMAGES, labels.OTHER_ROW, labels.OVERWRITTEN, name]).rowcount
            if not cases + outbox.hurry(state, name):
                raise UsageError(f"--retry {name}: the inbox holds no such case; --status lists them")
