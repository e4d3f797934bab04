"""The watcher's memory: one SQLite file in the output folder. It holds no patient names."""

from __future__ import annotations

import contextlib
import datetime
import os
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pcadtool.errors import OutputError, UsageError

NAME = ".pcadtool-watch.sqlite"
VERSION = 1
WAITING, DONE, FAILED, UNSENT = "waiting", "done", "failed", "unsent"

_SCHEMA = f"""
BEGIN;
CREATE TABLE inbox (digest TEXT NOT NULL);  -- of the listing, as last indexed
CREATE TABLE files (path BLOB PRIMARY KEY, stamp TEXT NOT NULL) WITHOUT ROWID;
CREATE TABLE images (
    path BLOB NOT NULL, member TEXT NOT NULL,
    name TEXT NOT NULL,  -- the case; empty for a damaged file
    series TEXT NOT NULL, patient TEXT NOT NULL  -- hashes, for comparing
);
CREATE INDEX images_by_path ON images (path);
CREATE INDEX images_by_name ON images (name);
CREATE TABLE cases (
    name TEXT PRIMARY KEY, status TEXT NOT NULL,
    pending INTEGER NOT NULL,  -- it has not been run on its present files
    changed_s REAL NOT NULL, message TEXT NOT NULL DEFAULT '', folder TEXT, score REAL
);
PRAGMA user_version = {VERSION};
COMMIT;
"""


@contextlib.contextmanager
def open_state(out: Path) -> Iterator[sqlite3.Connection]:
    path = out / NAME
    os.close(os.open(path, os.O_CREAT | os.O_RDONLY, 0o640))
    try:
        with contextlib.closing(sqlite3.connect(path, timeout=60)) as state:
            state.row_factory = sqlite3.Row
            (version,) = state.execute("PRAGMA user_version").fetchone()
            if version > VERSION:
                raise OutputError(f"{path} has format {version}, newer than {VERSION}; upgrade pcadtool")
            if version == 0:
                state.executescript(_SCHEMA)
            yield state
    except sqlite3.Error as error:
        remedy = (
            "free some space or fix permissions"
            if isinstance(error, sqlite3.OperationalError)
            else "move it away; finished results are kept"
        )
        raise OutputError(f"{path} cannot be used ({error}); {remedy}") from error


def read_status(out: Path) -> list[dict[str, Any]]:
    if not (out / NAME).exists():
        raise UsageError(f"nothing has been watched into {out}; check -o")
    with open_state(out) as state:
        rows = state.execute("SELECT * FROM cases ORDER BY changed_s, name").fetchall()
    return [
        {
            "case": row["name"],
            "status": WAITING if row["pending"] else row["status"],
            "since": datetime.datetime.fromtimestamp(row["changed_s"]).astimezone().isoformat(timespec="seconds"),
            "message": row["message"] or "its files are settling",
            "folder": row["folder"],
            "score": row["score"],
        }
        for row in rows
    ]
