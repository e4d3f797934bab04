"""CSV files that are safe to open in a spreadsheet, and to type into."""

from __future__ import annotations

import csv
import hashlib
import io
import itertools
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from pcadtool.atomic import replace_file, write_loose

Cells = Mapping[str, object]


def csv_bytes(columns: Sequence[str], rows: Iterable[Cells]) -> bytes:
    return _encode([[_inert(name) for name in columns], *([_inert(row.get(name)) for name in columns] for row in rows)])


def write_csv(path: Path, columns: Sequence[str], rows: Iterable[Cells]) -> Path:
    return write_loose(path, csv_bytes(columns, rows), csv_bytes(columns, []))


@dataclass(frozen=True)
class KeptTable:
    """A table that is rewritten among a user's files.

    Columns that the user adds follow their rows, which are known by the columns `key`. If anything else of the
    user's would be lost, the file as they left it is kept beside the new one.
    """

    name: str
    columns: Sequence[str]
    key: Sequence[str]

    def is_written(self, out: Path) -> bool:
        return self._path(out).exists()

    def write(self, out: Path, rows: Iterable[Cells]) -> Path:
        path, record = self._path(out), out / f".pcadtool-{self.name}.sha256"
        ours = [[_inert(row.get(name)) for name in self.columns] for row in rows]
        table, old = [list(self.columns), *ours], path.read_bytes() if path.exists() else None
        written = record.read_text() if record.exists() else ""
        if old is not None:
            table, whole = self._with_notes(ours, old, written)
            if not whole:
                write_loose(path.with_stem(f"{path.stem}-edited"), old, old)
        if (new := _encode(table)) != old:
            replace_file(path, new)
        if written != _digest(ours):
            replace_file(record, _digest(ours).encode())
        return path

    def _path(self, out: Path) -> Path:
        """Step aside from a file of this name that never was ours."""
        first = out / self.name
        for path in itertools.chain([first], (first.with_stem(f"{first.stem}-{n}") for n in itertools.count(2))):
            if not os.path.lexists(path) or (path.is_file() and {*self.columns[:3]} <= {*_read(path.read_bytes())[0]}):
                break
        return path

    def _with_notes(self, ours: list[list[str]], old: bytes, written: str) -> tuple[list[list[str]], bool]:
        """Return the table with the user's columns, and whether that is all that they changed."""
        header, *rows = _read(old)
        width = max(map(len, [header, *rows]))
        header, *rows = (row + [""] * (width - len(row)) for row in (header, *rows))
        own = [header.index(name) if name in header else None for name in self.columns]
        theirs = [index for index in range(width) if index not in own]
        before = [["" if index is None else row[index] for index in own] for row in rows]
        typed = [(self._key(cells), [row[index] for index in theirs]) for cells, row in zip(before, rows, strict=True)]
        notes = dict(noted := [(key, cells) for key, cells in typed if any(cells)])
        doubled, keys = len(notes) < len(noted), {key for key, _ in typed}
        carried = [notes.pop(self._key(cells), None) for cells in ours]
        table = [[*self.columns, *(header[index] for index in theirs)]]
        for cells, note in zip(ours, carried, strict=True):
            if self._key(cells) not in keys:  # a case that failed may have gained its folder since
                note = notes.pop(self._key(cells, without="folder"), None)
            table.append(cells + (note or [""] * len(theirs)))
        # An earlier release wrote fewer columns.
        as_written = [[row[index] for index in own if index is not None] for row in rows]
        whole = (_digest(as_written) == written or _digest(before) == _digest(ours)) and not notes and not doubled
        return table, whole and "\ufffd".encode() not in _encode(table)

    def _key(self, cells: Sequence[str], without: str = "") -> tuple[str, ...]:
        return tuple("" if name == without else cells[self.columns.index(name)] for name in self.key)


def _read(data: bytes) -> list[list[str]]:
    """Return the rows, also as a spreadsheet has saved them with semicolons."""
    text = data.decode("utf-8-sig", errors="replace")
    first = text.partition("\n")[0]
    try:
        return list(csv.reader(io.StringIO(text, newline=""), delimiter=max(",;\t", key=first.count))) or [[]]
    except csv.Error:
        return [[]]


def _encode(table: Iterable[Sequence[str]]) -> bytes:
    csv.writer(text := io.StringIO()).writerows(table)
    return text.getvalue().encode(errors="replace")


def _digest(rows: Iterable[list[str]]) -> str:
    return hashlib.sha256(_encode(sorted(rows))).hexdigest()


def _inert(value: object) -> str:
    """Spreadsheets run text that starts like a formula, and terminals obey control characters."""
    if not isinstance(value, str):
        return "" if value is None else str(value)
    text = "".join(character if character.isprintable() else "?" for character in value)
    return f"'{text}" if text.lstrip()[:1] in ("=", "+", "-", "@") else text
