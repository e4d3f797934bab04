"""The watcher's memory: one SQLite file in the output folder. It holds no names, birth dates or input paths."""

from __future__ import annotations

import contextlib
import hashlib
import os
import secrets
import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import msgspec

from pcadtool.atomic import replace_file
from pcadtool.errors import OutputError

NAME = ".pcadtool-watch.sqlite"
KEY_NAME = ".pcadtool-watch.key"
VERSION = 3
WAITING, DONE, FAILED, UNSENT = "waiting", "done", "failed", "unsent"
IMAGES, ROW, UNUSABLE = "images", "row", "unusable"  # a study or slide; a cohort's row; what might have been either

_KEY_BYTES = 32
_TABLES = (
    """CREATE TABLE IF NOT EXISTS facts (name TEXT PRIMARY KEY, value TEXT NOT NULL)""",
    """CREATE TABLE IF NOT EXISTS cases (  -- what is in the inbox now
    id INTEGER PRIMARY KEY, name TEXT NOT NULL, kind TEXT NOT NULL, status TEXT NOT NULL,
    pending INTEGER NOT NULL,  -- it has not been run on its present files
    changed_s REAL NOT NULL, message TEXT NOT NULL DEFAULT '',
    folder TEXT,  -- of its last result, unless its files were overwritten since
    confirmed INTEGER NOT NULL DEFAULT 0,  -- by --retry, of a row that was held back
    patient TEXT NOT NULL DEFAULT '',  -- a token of a study's Patient ID, if that is known
    files BLOB NOT NULL,  -- JSON: each path's token, with the file's size and times
    notice_due INTEGER NOT NULL DEFAULT 0  -- the archive has yet to be told that it failed
)""",
    "CREATE INDEX IF NOT EXISTS cases_by_status ON cases (pending, status, changed_s)",
    """CREATE TABLE IF NOT EXISTS results (  -- what has been published, whatever became of its images
    folder TEXT PRIMARY KEY, name TEXT NOT NULL, status TEXT NOT NULL, since_s REAL NOT NULL,
    conclusion TEXT NOT NULL, score REAL, revision TEXT NOT NULL DEFAULT '',
    problem TEXT NOT NULL DEFAULT '', failing_since_s REAL, tried_s REAL NOT NULL DEFAULT 0,
    delay_s REAL NOT NULL DEFAULT 0  -- from the last try at sending to the next
)""",
    """CREATE TABLE IF NOT EXISTS labels (  -- tokens of the images that a path has held, and of their identifiers
    id INTEGER PRIMARY KEY, place TEXT NOT NULL, images TEXT NOT NULL, identifiers TEXT NOT NULL
)""",
    "CREATE INDEX IF NOT EXISTS labels_by_place ON labels (place)",
    """CREATE TABLE IF NOT EXISTS glimpses (  -- tokens of a few blocks of the image that a row was first listed with
    place TEXT NOT NULL, identifiers TEXT NOT NULL, blocks BLOB NOT NULL, PRIMARY KEY (place, identifiers)
)""",
    """CREATE TABLE IF NOT EXISTS reviews (  -- tokens of each saved file of edits and its content; why it is not signed
    file TEXT PRIMARY KEY, content TEXT NOT NULL, problem TEXT NOT NULL
)""",
)


class State(sqlite3.Connection):
    out: Path
    _key = b""

    def token(self, *texts: str) -> str:
        """Stand in for a path or an identifier. The key lies outside the state, so guessing reverses nothing."""
        self._key = self._key or _read_key(self.out / KEY_NAME)
        return hashlib.blake2b(os.fsencode("\0".join(texts)), key=self._key, digest_size=8).hexdigest()

    def fact(self, name: str) -> str:
        row = self.execute("SELECT value FROM facts WHERE name = ?", [name]).fetchone()
        return str(row["value"]) if row else ""

    def set_fact(self, name: str, value: str) -> None:
        self.execute("INSERT OR REPLACE INTO facts VALUES (?, ?)", [name, value])


@contextlib.contextmanager
def open_state(out: Path) -> Iterator[State]:
    path = out / NAME
    os.close(os.open(path, os.O_CREAT | os.O_RDONLY, 0o640))
    try:
        with contextlib.closing(sqlite3.connect(path, timeout=60, factory=State)) as state:
            state.out, state.row_factory = out, sqlite3.Row
            (version,) = state.execute("PRAGMA user_version").fetchone()
            if version > VERSION:
                raise OutputError(f"{path} has format {version}, newer than {VERSION}; upgrade pcadtool")
            if version < VERSION:
                _upgrade(state)
            yield state
    except sqlite3.Error as error:
        remedy = (
            "free some space or fix permissions"
            if isinstance(error, sqlite3.OperationalError)
            else "move it away; finished results are kept"
        )
        raise OutputError(f"{path} cannot be used ({error}); {remedy}") from error


def _read_key(path: Path) -> bytes:
    if not path.exists() or path.stat().st_size != _KEY_BYTES:
        replace_file(path, secrets.token_bytes(_KEY_BYTES))
    return path.read_bytes()


def _upgrade(state: State) -> None:
    """The version is raised last, so that a run that is killed on the way leaves the rest to the next."""
    with state:
        state.execute("BEGIN IMMEDIATE")
        tables = {row["name"] for row in state.execute("SELECT name FROM sqlite_master")}
        if "images" in tables:
            state.execute("ALTER TABLE cases RENAME TO cases_1")
        for statement in _TABLES:
            state.execute(statement)
        if "images" in tables:
            _take_over_format_1(state)
        if "notice_due" not in {column["name"] for column in state.execute("PRAGMA table_info(cases)")}:
            state.execute("ALTER TABLE cases ADD COLUMN notice_due INTEGER NOT NULL DEFAULT 0")
    state.execute("VACUUM")  # dropped rows stay in the file until it is rewritten
    state.execute(f"PRAGMA user_version = {VERSION}")


def _take_over_format_1(state: State) -> None:
    """Keep the cases and their files' stamps, and drop the paths and the hashes of names and birth dates."""
    files: dict[str, dict[str, str]] = defaultdict(dict)
    kinds = {}
    for name, series, path, stamp in state.execute(
        "SELECT name, series, path, stamp FROM images JOIN files USING (path)"
    ):
        files[name][state.token(os.fsdecode(path))] = stamp
        kinds[name] = IMAGES if series else UNUSABLE
    for old in state.execute("SELECT * FROM cases_1").fetchall():
        unsent, finished = old["status"] == UNSENT, old["status"] in (DONE, UNSENT)
        problem = old["message"] if old["message"].startswith("not sent: ") else ""
        values = dict(old) | {
            "kind": kinds.get(old["name"], IMAGES),
            "status": DONE if finished else old["status"],
            "files": msgspec.json.encode(files[old["name"]]),
            "delivery": UNSENT if unsent else DONE,
            "conclusion": old["message"] if finished and not problem else "an earlier result",
            "problem": problem,
        }
        state.execute(
            "INSERT INTO cases (name, kind, status, pending, changed_s, message, folder, files) "
            "VALUES (:name, :kind, :status, :pending, :changed_s, :message, :folder, :files)",
            values,
        )
        if old["folder"]:
            state.execute(
                "INSERT OR REPLACE INTO results (folder, name, status, since_s, conclusion, score, problem) "
                "VALUES (:folder, :name, :delivery, :changed_s, :conclusion, :score, :problem)",
                values,
            )
    for table in ("inbox", "files", "images", "cases_1"):
        state.execute(f"DROP TABLE {table}")
