"""What the readers of the public sets share."""

from __future__ import annotations

import csv
import io
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pcadtool.errors import InputError
from pcadtool.inputs.cohorts.folds import deal_folds
from pcadtool.inputs.cohorts.table import IMAGE_COLUMNS, MASK_COLUMNS
from pcadtool.inputs.files.listing import walk

Row = dict[str, str | Path | None]  # None is a file that should be there and is not
FOLDS = 5
ANY_GRADE = "1,2,3,4,5"  # as `lesion_segments`, so that a very large cancer is not doubted for being a gland


@dataclass
class PublicSet:
    """A row for every case of the set's table, whether or not its files are there."""

    rows: list[Row]
    notes: list[str] = field(default_factory=list)

    @property
    def usable(self) -> list[Row]:
        return [row for row in self.rows if not _lacking(row, IMAGE_COLUMNS)]

    @property
    def missing(self) -> list[dict[str, str]]:
        listed = []
        for row in self.rows:
            if images := _lacking(row, IMAGE_COLUMNS):
                listed.append({"case": str(row["case"]), "missing": images, "effect": "left out"})
            elif masks := _lacking(row, MASK_COLUMNS):
                listed.append({"case": str(row["case"]), "missing": masks, "effect": "kept with its label"})
        return listed

    def deal(self) -> None:
        """Give folds that are balanced by label, centre and grade. They do not depend on how much was downloaded."""
        strata = [(row["label"], row["centre"], row["isup"]) for row in self.rows]
        folds = deal_folds([str(row["patient"]) for row in self.rows], strata, FOLDS)
        for row, fold in zip(self.rows, folds, strict=True):
            row["fold"] = str(fold)


def files_below(folder: Path) -> dict[str, Path]:
    """Find files by name, however deep the archives were unpacked."""
    return {path.name: path for path in sorted((Path(entry.path) for entry in walk(folder)), reverse=True)}


def read_table(path: Path, columns: Sequence[str]) -> list[dict[str, str]]:
    """Read a set's own table. The first of the `columns` must be filled and unique."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        reader = csv.DictReader(io.StringIO(text), delimiter=max(",;\t", key=text.partition("\n")[0].count), restval="")
        rows = [{name: cell.strip() for name, cell in row.items() if name} for row in reader]
    except OSError as error:
        raise InputError(f"{path} cannot be read ({error.strerror}); name the folder as it was downloaded") from error
    except (UnicodeDecodeError, csv.Error) as error:
        raise InputError(f"{path} is not a CSV table; download it again") from error
    if lacking := [column for column in columns if column not in (reader.fieldnames or ())]:
        raise InputError(f"{path} has no column `{lacking[0]}`; download it again")
    rows = [row for row in rows if any(row.values())]
    if len({row[columns[0]] for row in rows} - {""}) != len(rows):
        raise InputError(f"{path} has an empty or repeated `{columns[0]}`; download it again")
    return rows


def one_of(row: dict[str, str], column: str, values: Sequence[str], path: Path) -> str:
    """Return a cell that decides a label, which must never be guessed."""
    if row[column] not in values:
        raise InputError(f"{path} has {row[column]!r} under `{column}`, not {' or '.join(values)}; download it again")
    return row[column]


def _lacking(row: Row, columns: Sequence[str]) -> str:
    return ", ".join(column for column in columns if row.get(column, "") is None)
