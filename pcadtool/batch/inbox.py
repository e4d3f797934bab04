"""Keep the watcher's index of the inbox in step with the files, reading only those that changed."""

from __future__ import annotations

import hashlib
import json
import os
import sqlite3
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from pcadtool.batch.state import DONE, UNSENT, WAITING
from pcadtool.errors import InputError
from pcadtool.inputs.files import File, is_slide, slide_name, unpacked, walk

if TYPE_CHECKING:
    from pcadtool.inputs.cases import Case

_SLIDE = "slide"  # in place of a series
_BATCH = 2000  # files per transaction, so that a killed run keeps most of its work


def listing(inbox: Path) -> dict[str, str]:
    """Return each file's size and times. Copying can preserve the modification time, but not the change time."""
    stamps = {}
    for entry in walk(inbox):
        try:
            status = entry.stat()
        except FileNotFoundError:
            continue
        stamps[entry.path] = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
    return stamps


def refresh(state: sqlite3.Connection, inbox: Path) -> None:
    """Index new and changed files, and mark their cases as pending."""
    stamps = listing(inbox)
    digest = hashlib.sha256(os.fsencode("\0".join([*stamps, *stamps.values()]))).hexdigest()
    if state.execute("SELECT 1 FROM inbox WHERE digest = ?", [digest]).fetchone():
        return
    known = {os.fsdecode(path): stamp for path, stamp in state.execute("SELECT path, stamp FROM files")}
    with state:
        state.execute("DELETE FROM inbox")
        for path in known.keys() - stamps.keys():
            _forget(state, os.fsencode(path))
    changed = sorted(path for path, stamp in stamps.items() if known.get(path) != stamp)
    for start in range(0, len(changed), _BATCH):
        with state:
            for path in changed[start : start + _BATCH]:
                _index(state, path, stamps[path])
    with state:
        # Without files there is nothing to wait for or to retry.
        state.execute("DELETE FROM cases WHERE folder IS NULL AND name NOT IN (SELECT name FROM images)")
        state.execute("UPDATE cases SET pending = 0 WHERE pending AND name NOT IN (SELECT name FROM images)")
        state.execute("INSERT INTO inbox VALUES (?)", [digest])


def case_of(state: sqlite3.Connection, name: str) -> Case:
    from pcadtool.inputs.cases import Case
    from pcadtool.inputs.discovery import Identity, group

    rows = state.execute("SELECT * FROM images WHERE name IN (?, '')", [name]).fetchall()
    files = [File(os.fsdecode(row["path"]), row["member"]) for row in rows]
    for file, row in zip(files, rows, strict=True):
        if row["series"] == _SLIDE:
            return Case(name, {"slide": file.path})
        if row["name"] and not row["series"]:
            return Case(name, {"study": file.path})  # a zip that cannot be opened; running it says why
    identities = [Identity(row["name"], row["series"], tuple(json.loads(row["patient"]))) for row in rows]
    (study,), _ = group(zip(files, identities, strict=True))
    return Case(name, study=study)


def _forget(state: sqlite3.Connection, path: bytes) -> None:
    """Taking a file away may mend a failed case, but never undoes a finished one."""
    state.execute(
        "UPDATE cases SET pending = 1, changed_s = ? WHERE status NOT IN (?, ?) "
        "AND name IN (SELECT name FROM images WHERE path = ?)",
        [time.time(), DONE, UNSENT, path],
    )
    state.execute("DELETE FROM images WHERE path = ?", [path])
    state.execute("DELETE FROM files WHERE path = ?", [path])


def _index(state: sqlite3.Connection, path: str, stamp: str) -> None:
    key = os.fsencode(path)
    state.execute("DELETE FROM images WHERE path = ?", [key])
    images = list(_images(state, path))
    state.executemany("INSERT INTO images VALUES (?, ?, ?, ?, ?)", [(key, *image) for image in images])
    state.execute("INSERT OR REPLACE INTO files VALUES (?, ?)", [key, stamp])
    changed_s = min(int(stamp.rpartition(" ")[2]) / 1e9, time.time())  # a file server's clock may run ahead
    state.executemany(
        "INSERT INTO cases (name, status, pending, changed_s) VALUES (?, ?, 1, ?) "
        "ON CONFLICT DO UPDATE SET pending = 1, changed_s = max(changed_s, excluded.changed_s)",
        [(name, WAITING, changed_s) for name in {image[1] for image in images} - {""}],
    )


def _images(state: sqlite3.Connection, path: str) -> Iterator[tuple[str, str, str, str]]:
    """Yield member, case, series and patient."""
    from pcadtool.inputs.discovery import identify

    def hashed(text: str) -> str:
        return text and hashlib.sha256(os.fsencode(text)).hexdigest()[:12]

    # MIRAX keeps its pixels in a folder beside the file, which must settle too.
    slide = path if is_slide(path) else os.path.dirname(path) + ".mrxs"
    if slide == path or os.path.exists(slide):
        query = "SELECT 1 FROM images WHERE name = ? COLLATE NOCASE AND series = ? AND path != ?"
        name = slide_name(slide, lambda stem: state.execute(query, [stem, _SLIDE, os.fsencode(slide)]).fetchone())
        yield "", name, _SLIDE if slide == path else "part", "[]"
        return
    try:
        files = unpacked(path)
    except InputError:
        yield "", f"zip-{hashed(path)}", "", "[]"  # its own name may be the patient's
        return
    for file in files:
        identity = identify(file)
        if identity and identity.slide:
            if not identity.ours and not file.member:
                yield "", identity.series_uid, _SLIDE, "[]"
        elif identity:
            yield (
                file.member,
                identity.study_uid,
                identity.series_uid,
                json.dumps([hashed(part) for part in identity.patient]),
            )
