"""Keep a cohort row from lending its identifiers to the next patient's images.

Scanners and people reuse file names, and a row and its images never arrive at the same instant. So where a path has
been used before, a row runs only when both its identifiers and the images are new, or neither is.
"""

from __future__ import annotations

import contextlib
import hashlib
import sys
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING

from pcadtool.batch.state import State
from pcadtool.errors import IncompleteStudyError
from pcadtool.inputs.cohorts.table import IMAGE_COLUMNS, MAP_COLUMN
from pcadtool.inputs.files.listing import ChangedInputError, File

if TYPE_CHECKING:
    from pcadtool.inputs.cases import Case

_CHUNK_BYTES = 2**20
_IDENTIFIERS = ("case", "patient", "accession", "specimen")
_CONFIRM = "or, if the row is right, confirm it with --retry and the case's name"
OTHER_IMAGES = f"its images were replaced after this row was used; write a row for the new ones, {_CONFIRM}"
OVERWRITTEN = f"its images were overwritten before they had settled; put them back, {_CONFIRM}"
OTHER_ROW = f"its images were already run under other identifiers; copy the new images, {_CONFIRM}"


def bind(state: State, row: Mapping[str, str], case: Case, *, confirmed: bool) -> list[int] | None:
    """Note that the row describes its present images, and return the new notes' ids.

    Return None for a spent row, whose path has passed to another row. Refuse one that may be half of a change.
    """
    identifiers = _identifiers(state, row)
    new = []
    wrong: list[int] = []
    for column in row.keys() & {*IMAGE_COLUMNS, MAP_COLUMN}:
        place = state.token(row[column])
        notes = state.execute("SELECT * FROM labels WHERE place = ?", [place]).fetchall()
        of_row = {note["id"] for note in notes if set(note["identifiers"].split()) <= identifiers}
        sizes = {int(note["images"].split()[0]) for note in notes if note["id"] in of_row}
        *beginnings, images = _contents(state, column, case, sizes)
        of_images = {note["id"] for note in notes if note["images"] in (images, *beginnings)}
        if not confirmed and not of_row & of_images:
            if of_row and of_images:
                return None
            if of_row or of_images:
                raise IncompleteStudyError(OTHER_IMAGES if of_row else OTHER_ROW)
        label = label_of(state, row)
        if not any((note["images"], note["identifiers"]) == (images, label) for note in notes):
            new.append((place, images, label))
            wrong += of_images
    _delete(state, wrong)
    query = "INSERT INTO labels (place, images, identifiers) VALUES (?, ?, ?)"
    return [state.execute(query, values).lastrowid or 0 for values in new]


def has_run(state: State, row: Mapping[str, str]) -> bool:
    query, label = "SELECT 1 FROM labels WHERE place = ? AND identifiers = ?", label_of(state, row)
    return any(state.execute(query, [state.token(row[name]), label]).fetchone() for name in row.keys() & IMAGE_COLUMNS)


def release(state: State, case: Case, ids: Sequence[int]) -> None:
    """Take back the notes on images that were cut short, so that the row waits for the whole ones.

    Images that changed during the run may be the next patient's, so their notes stay.
    """
    with contextlib.suppress(ChangedInputError), state:
        case.check_unchanged()
        _delete(state, ids)


def _delete(state: State, ids: Sequence[int]) -> None:
    state.executemany("DELETE FROM labels WHERE id = ?", [[id_] for id_ in ids])


def label_of(state: State, row: Mapping[str, str]) -> str:
    return " ".join(sorted(_identifiers(state, row)))


def _identifiers(state: State, row: Mapping[str, str]) -> set[str]:
    return {state.token(name, row[name]) for name in _IDENTIFIERS if name in row}


def _contents(state: State, column: str, case: Case, sizes: Collection[int]) -> list[str]:
    """Return a token of a column's file, after those of its first `sizes` bytes, which a slow copy left earlier.

    A study is known by its headers, since late series may join it.
    """
    if case.study and column != MAP_COLUMN:
        return [f"0 {state.token(case.study.uid, case.study.patient_id)}"]
    path, tokens, digest = case.columns[column], [], hashlib.sha256()
    with (next((file for file in case.files if file.path == path), None) or File.at(path)).open() as stream:
        for size in (*sorted(sizes), sys.maxsize):
            while chunk := stream.read(min(size - stream.tell(), _CHUNK_BYTES)):
                digest.update(chunk)
            tokens.append(f"{stream.tell()} {state.token(digest.hexdigest())}")
    return tokens
