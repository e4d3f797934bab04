"""CSV files that are safe to open in a spreadsheet."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from pcadtool.outputs.folder import write_loose


def csv_bytes(columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerows(
        [[_inert(name) for name in columns], *([_inert(row.get(name)) for name in columns] for row in rows)]
    )
    return text.getvalue().encode(errors="replace")


def write_csv(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> Path:
    return write_loose(path, csv_bytes(columns, rows), csv_bytes(columns, []))


def _inert(value: object) -> object:
    """Spreadsheets run text that starts like a formula."""
    return f"'{value}" if isinstance(value, str) and value.lstrip()[:1] in ("=", "+", "-", "@") else value
