"""Read a cohort CSV, also as spreadsheets save it."""

import csv
import io
import re
from pathlib import Path

from pcadtool.errors import InputError

IMAGE_COLUMNS = ("study", "t2w", "adc", "hbv", "dwi", "slide")
MASK_COLUMNS = ("lesions", "zones", "gland")
MAP_COLUMN = "probability"  # another model's, in place of our detector's
PATH_COLUMNS = (*IMAGE_COLUMNS, *MASK_COLUMNS, MAP_COLUMN)
# What R, pandas, databases and spreadsheets write into an empty cell.
MISSING = {"NA", "N/A", "n/a", "#N/A", "#NV", "<NA>", "NaN", "nan", "NaT", "NULL"}
_SPELLINGS = {
    "biopsy_site": r"biopsy[ .-]?site",
    "biopsy_date": r"biopsy[ .-]?date",
    "psa": r"psa[ _]*[(\[]?(ng[/_]ml|[uµ]g/l)[)\]]?",
    "age": r"age[ _]*[(\[]?(y|years)[)\]]?",
}
_THOUSAND_OR_DECIMAL = re.compile(r"[1-9]\d{0,2}[.,]\d{3}(?![\d.,eE])")
_IDENTIFIERS = ("case", "patient", "accession", "specimen")
_SCIENTIFIC = re.compile(r"(?i)\d([.,]\d+e\+?|e\+)\d\d?|#{3,}")  # or the hashes of a narrow column
# A spreadsheet shows 6 digits of a number that has 12 or more, and keeps 15 of any.
_KEPT_DIGITS = {12: 6, 16: 15}


def column_name(heading: str) -> str:
    """Return the name under which a row holds the column with this heading."""
    name = heading.strip().lower()
    return next((known for known, spelling in _SPELLINGS.items() if re.fullmatch(spelling, name)), name)


def read_rows(path: Path) -> list[dict[str, str]]:
    """Return a dict per case with lower-case keys, absolute paths and no empty cells."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text; save it as CSV UTF-8") from error
    except OSError as error:
        raise InputError(f"{path} cannot be read ({error.strerror}); correct the path") from error
    try:
        delimiter, ((header_line, header), *records) = _table(text, path)
    except csv.Error as error:
        raise InputError(f"{path} is not valid CSV ({error}); check its quotes and save it again") from error
    named = [name for name in header if name]
    if repeated := sorted({name for name in named if named.count(name) > 1}):
        raise InputError(f"{path}, line {header_line}: column {repeated[0]} appears twice; remove one")
    rows, problems = [], []
    lines: dict[str, int] = {}
    for line, cells in records:
        row = {name: cell for name, cell in zip(header, cells, strict=False) if name and cell}
        row = {name: cell for name, cell in row.items() if cell not in MISSING or name == "case"}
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
    problems += _ambiguous_psa(
        {line: row.get("psa", "") for (line, _), row in zip(records, rows, strict=True)}, delimiter
    )
    problems += _rounded_identifiers({line: row for (line, _), row in zip(records, rows, strict=True)})
    if problems or not rows:
        raise InputError(f"{path}: {'; '.join(problems[:5]) or 'it has no cases; add a row for each'}")
    return rows


def _rounded_identifiers(rows: dict[int, dict[str, str]]) -> list[str]:
    """Rounding gives different patients one number. Trailing zeros prove it if all long numbers have them."""
    problems = []
    for column in _IDENTIFIERS:
        cells = {line: row[column] for line, row in rows.items() if column in row}
        rounded = {line for line, cell in cells.items() if _SCIENTIFIC.fullmatch(cell)}
        for length, kept in _KEPT_DIGITS.items():
            long = {line: cell for line, cell in cells.items() if cell.isdecimal() and len(cell) >= length}
            if re.fullmatch("0{3,}", "".join(cell[kept:] for cell in set(long.values()))):
                rounded |= long.keys()
        if rounded:
            more = f" and {len(rounded) - 1} more have" if len(rounded) > 1 else " has"
            problems.append(f"line {min(rounded)}{more} a `{column}` that a spreadsheet has rounded")
    return [f"{', '.join(problems)}; format such columns as text, and enter the numbers again"] * bool(problems)


def _ambiguous_psa(cells: dict[int, str], delimiter: str) -> list[str]:
    """A PSA of 1,234 may be about one or over a thousand. The column's other numbers tell, else the separator."""
    doubtful = {line: cell for line, cell in cells.items() if _THOUSAND_OR_DECIMAL.match(cell)}
    marks = {mark for line, cell in cells.items() if line not in doubtful for mark in re.findall("[.,]", cell)[-1:]}
    marks = marks or {",": {"."}, ";": {","}}.get(delimiter, set())
    return [
        f"line {line} has a `psa` of {cell}, which may be thousands; write it with no separator, or two decimals"
        for line, cell in doubtful.items()
        if set(re.findall("[.,]", cell)) != marks
    ]


def _table(text: str, path: Path) -> tuple[str, list[tuple[int, list[str]]]]:
    """Return the separator, and (line number, cells) from the header on: the first row with a `case` cell."""
    for delimiter in ",;\t|":
        if not re.search(rf'(?im)(^|[{delimiter}])[ "]*case[ "]*[{delimiter}]|[{delimiter}][ "]*case[ "]*$', text):
            continue
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        rows = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
        rows = [(line, cells) for line, cells in rows if set(cells) - MISSING - {""}]
        for index, (line, cells) in enumerate(rows):
            if "case" in (header := list(map(column_name, cells))):
                return delimiter, [(line, header), *rows[index + 1 :]]
    raise InputError(f"{path} has no header row with a `case` column; see `man pcadtool-train` for the format")
