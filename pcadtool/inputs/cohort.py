"""Read a cohort CSV, also as spreadsheets save it."""

import csv
import io
import re
from pathlib import Path

from pcadtool.errors import InputError

IMAGE_COLUMNS = ("study", "t2w", "adc", "hbv", "slide")
MASK_COLUMNS = ("lesions", "zones", "gland")
PATH_COLUMNS = IMAGE_COLUMNS + MASK_COLUMNS


def read_rows(path: Path) -> list[dict[str, str]]:
    """Return a dict per case with lower-case keys, absolute paths and no empty cells."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text; save it as CSV UTF-8") from error
    except OSError as error:
        raise InputError(f"{path} cannot be read ({error.strerror}); correct the path") from error
    try:
        (header_line, header), *records = _table(text, path)
    except csv.Error as error:
        raise InputError(f"{path} is not valid CSV ({error}); check its quotes and save it again") from error
    named = [name for name in header if name]
    if repeated := sorted({name for name in named if named.count(name) > 1}):
        raise InputError(f"{path}, line {header_line}: column {repeated[0]} appears twice; remove one")
    rows, problems = [], []
    lines: dict[str, int] = {}
    for line, cells in records:
        row = {name: cell for name, cell in zip(header, cells, strict=False) if name and cell}
        if any(cells[len(header) :]):
            problems.append(f"line {line} has more cells than the header; quote cells that hold the separator")
        elif any("\n" in row.get(name, "") for name in ("case", *PATH_COLUMNS)):
            problems.append(f"line {line} has a line break in a name or path; check its quotes")
        elif "case" not in row:
            problems.append(f"line {line} has no case name; give it one")
        elif (first := lines.setdefault(row["case"].casefold(), line)) != line:
            problems.append(f"line {line} repeats the case name of line {first}; make names unique")
        for name in row.keys() & PATH_COLUMNS:
            row[name] = str(path.absolute().parent / row[name].replace("\\", "/"))
        rows.append(row)
    if problems or not rows:
        raise InputError(f"{path}: {'; '.join(problems[:5]) or 'it has no cases; add a row for each'}")
    return rows


def _table(text: str, path: Path) -> list[tuple[int, list[str]]]:
    """Return (line number, cells) from the header on. The header is the first row with a `case` cell."""
    for delimiter in ",;\t|":
        if not re.search(rf'(?im)(^|[{delimiter}])[ "]*case[ "]*[{delimiter}]|[{delimiter}][ "]*case[ "]*$', text):
            continue
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        rows = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
        rows = [(line, cells) for line, cells in rows if any(cells)]
        for index, (line, cells) in enumerate(rows):
            if "case" in (header := [cell.lower() for cell in cells]):
                return [(line, header), *rows[index + 1 :]]
    raise InputError(f"{path} has no header row with a `case` column; see `man pcadtool-train` for the format")
