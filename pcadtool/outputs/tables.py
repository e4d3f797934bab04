"""CSV files that are safe to open in a spreadsheet."""

import csv
import io
import itertools
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from pcadtool.outputs.folder import write_private


def csv_bytes(columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerows(
        [[_inert(name) for name in columns], *([_inert(row.get(name)) for name in columns] for row in rows)]
    )
    return text.getvalue().encode(errors="replace")


def write_csv(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> Path:
    """Replace a table with these very columns; step aside from any other file. Return the path used."""
    header = csv_bytes(columns, [])
    names = (path if number == 1 else path.with_stem(f"{path.stem}-{number}") for number in itertools.count(1))
    path = next(p for p in names if not os.path.lexists(p) or (p.is_file() and p.read_bytes().startswith(header)))
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        write_private(partial, csv_bytes(columns, rows))
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    return path


def _inert(value: object) -> object:
    """Spreadsheets run text that starts like a formula."""
    return f"'{value}" if isinstance(value, str) and value.lstrip()[:1] in ("=", "+", "-", "@") else value
