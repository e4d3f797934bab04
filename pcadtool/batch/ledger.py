"""Keep the watcher's cases in step with what the inbox holds."""

from __future__ import annotations

import re
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

import msgspec

from pcadtool.batch.inbox import Arrival, changed_s
from pcadtool.batch.state import DONE, IMAGES, ROW, UNUSABLE, WAITING, State
from pcadtool.errors import InputError

Files = dict[str, str]  # each path's token, with the file's stamp


def reconcile(
    state: State, arrivals: Sequence[Arrival], listing: Mapping[str, str], listed_s: float
) -> dict[int, Arrival]:
    """Mark as pending what is new or has changed, and return the arrivals by their cases' ids."""
    records = {row["id"]: row for row in state.execute("SELECT * FROM cases")}
    before = {id_: msgspec.json.decode(row["files"], type=Files) for id_, row in records.items()}
    now = [_files(state, arrival) for arrival in arrivals]
    patients = [_patient(state, arrival) for arrival in arrivals]
    ids = _match(arrivals, now, patients, records, before)
    gone = [records[id_] for id_ in records.keys() - set(ids.values())]
    # Taking a cohort away must not make its slides look new.
    described = {file for row in gone if row["kind"] == ROW and _finished(row) for file in before[row["id"]].items()}
    for index, (arrival, files) in enumerate(zip(arrivals, now, strict=True)):
        if index in ids:
            _update(state, records[ids[index]], before[ids[index]], arrival, files, listed_s)
        else:
            ids[index] = _add(state, arrival, files, listed_s, done=bool(files) and files.items() <= described)
        # While a second patient's files overwrite them, the case stays with the patient whose result is pending.
        row = records.get(ids[index])
        if row is None or (row["patient"] != patients[index] and (patients[index] or _finished(row))):
            state.execute("UPDATE cases SET patient = ? WHERE id = ?", [patients[index], ids[index]])
    if gone:
        stamps = {state.token(path): stamp for path, stamp in listing.items()}
        present = defaultdict(list)
        for arrival, patient in zip(arrivals, patients, strict=True):
            for name in arrival.covers:
                present[_without_hash(name)].append(patient)
        for row in gone:
            lives_on = any(not _is_owed_to_another(row, patient) for patient in present[_without_hash(row["name"])])
            _forget(state, row, [] if lives_on else _overwritten(before[row["id"]], stamps))
    # A file server's clock may run ahead of ours.
    state.execute("UPDATE cases SET changed_s = :now WHERE changed_s > :now", {"now": listed_s})
    return {id_: arrivals[index] for index, id_ in ids.items()}


def _without_hash(name: str) -> str:
    """Drop the hash that keeps namesakes apart: which of them gets one changes as they come and go."""
    return re.sub(r"-[0-9a-f]{8}$", "", name)


def _patient(state: State, arrival: Arrival) -> str:
    """Return a token for a study whose files all name one patient."""
    study = None if isinstance(arrival.case, InputError) else arrival.case.study
    named = {identity.patient_id for identity in study.identities} - {""} if study else set()
    return state.token(*named, *filter(None, [study.patient_issuer])) if study and len(named) == 1 else ""


def _is_owed_to_another(row: sqlite3.Row, patient: str) -> bool:
    """A careless anonymiser gives the next patient's study the same UID, and so the same name."""
    return bool(row["kind"] == IMAGES and not _finished(row) and patient and row["patient"] not in ("", patient))


def _files(state: State, arrival: Arrival) -> Files:
    files = {state.token(path): stamp for path, stamp in arrival.stamps.items()}
    # A row's cells count as one more file, whose change shows in its token alone.
    return files | ({state.token(*arrival.row, *arrival.row.values()): ""} if arrival.row else {})


def _match(
    arrivals: Sequence[Arrival],
    now: Sequence[Files],
    patients: Sequence[str],
    records: Mapping[int, sqlite3.Row],
    before: Mapping[int, Files],
) -> dict[int, int]:
    """Pair each arrival with the namesake that shares most paths with it, or else just its name."""

    def group_of(kind: str, name: str) -> tuple[str, str]:
        return kind, {IMAGES: _without_hash(name), ROW: name, UNUSABLE: ""}[kind]

    owners = defaultdict(list)
    for id_, row in records.items():
        group = group_of(row["kind"], row["name"])
        for clue in (*before[id_], row["name"]):
            owners[group, clue].append(id_)
    shared: Counter[tuple[int, int]] = Counter()
    for index, arrival in enumerate(arrivals):
        group = group_of(arrival.kind, arrival.name)
        for clue, weight in (*((place, 2) for place in now[index]), (arrival.name, 1)):
            for id_ in owners.get((group, clue), ()):
                shared[index, id_] += weight
    ids: dict[int, int] = {}
    free = set(records)
    for (index, id_), _ in shared.most_common():
        if index not in ids and id_ in free and not _is_owed_to_another(records[id_], patients[index]):
            ids[index] = id_
            free.remove(id_)
    return ids


def _add(state: State, arrival: Arrival, files: Files, listed_s: float, *, done: bool) -> int:
    since_s = max([arrival.saved_s, *map(changed_s, files.values())]) or listed_s
    values = [arrival.name, arrival.kind, DONE if done else WAITING, not done, since_s, msgspec.json.encode(files)]
    query = "INSERT INTO cases (name, kind, status, pending, changed_s, files) VALUES (?, ?, ?, ?, ?, ?)"
    return state.execute(query, values).lastrowid or 0


def _update(state: State, row: sqlite3.Row, before: Files, arrival: Arrival, files: Files, listed_s: float) -> None:
    if files == before:
        return
    name = arrival.name if arrival.kind == UNUSABLE else row["name"]
    state.execute("UPDATE cases SET name = ?, files = ? WHERE id = ?", [name, msgspec.json.encode(files), row["id"]])
    if _overwritten(before, files) or not before.keys() & files.keys():  # they may be another patient's now
        state.execute("UPDATE cases SET folder = NULL WHERE id = ?", [row["id"]])
    if new := [changed_s(stamp) if stamp else arrival.saved_s for _, stamp in files.items() - before.items()]:
        _reopen(state, row, max(new))
    elif not _finished(row):  # taking a file away may mend a failed case, but never undoes a finished one
        _reopen(state, row, listed_s)


def _forget(state: State, row: sqlite3.Row, overwritten: Sequence[str]) -> None:
    """A case that was taken away is dropped. One that was overwritten before it had a result stays, to be told."""
    if (
        not overwritten
        or row["kind"] == UNUSABLE
        or (_finished(row) if row["kind"] == IMAGES else row["status"] == DONE)
    ):
        state.execute("DELETE FROM cases WHERE id = ?", [row["id"]])
    elif row["pending"] or row["status"] == WAITING:
        _reopen(state, row, min(map(changed_s, overwritten)))


def _reopen(state: State, row: sqlite3.Row, since_s: float) -> None:
    query = "UPDATE cases SET pending = 1, confirmed = 0, changed_s = max(changed_s, ?) WHERE id = ?"
    state.execute(query, [since_s, row["id"]])


def _overwritten(before: Files, now: Files) -> list[str]:
    """Return the new stamps of the paths that hold other files now."""
    return [now[place] for place, stamp in before.items() if now.get(place, stamp) != stamp]


def _finished(row: sqlite3.Row) -> bool:
    return bool(row["status"] == DONE and not row["pending"])
