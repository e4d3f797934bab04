"""Notice a row's images being overwritten before they have settled.

A few blocks of each image are noted when its row is first listed with it. A copy that is still growing keeps them, even
one into a file of zeros; the next patient's image does not.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

import msgspec

from pcadtool.batch.labels import label_of
from pcadtool.batch.state import State
from pcadtool.inputs.cohorts.table import IMAGE_COLUMNS

if TYPE_CHECKING:
    from pcadtool.inputs.cases import Case

Blocks = list[tuple[int, int, str]]  # each one's offset, length and token
_BLOCK_BYTES, _BLOCKS = 2048, 16  # the first block is left out, since writers complete their header last


def note(state: State, row: Mapping[str, str], case: Case, *, confirmed: bool = False) -> None:
    """Remember the images that a row has now, unless they replaced its own, or are still those of the row before."""
    label = label_of(state, row)
    for path, place, seen in _known(state, row, case):
        if label in seen:
            is_own = _continues(state, path, case, seen[label])
        else:
            is_own = not any(blocks and _continues(state, path, case, blocks) for blocks in seen.values())
        if (confirmed or is_own) and (blocks := _sample(state, path, case)):
            state.execute(
                "INSERT OR REPLACE INTO glimpses VALUES (?, ?, ?)", [place, label, msgspec.json.encode(blocks)]
            )


def is_noted(state: State, row: Mapping[str, str], case: Case) -> bool:
    return all(label_of(state, row) in seen for _, _, seen in _known(state, row, case))


def was_overwritten(state: State, row: Mapping[str, str], case: Case) -> bool:
    label = label_of(state, row)
    return not all(_continues(state, path, case, seen.get(label, [])) for path, _, seen in _known(state, row, case))


def _known(state: State, row: Mapping[str, str], case: Case) -> Iterator[tuple[str, str, dict[str, Blocks]]]:
    for column in row.keys() & IMAGE_COLUMNS:
        place = state.token(row[column])
        found = state.execute("SELECT identifiers, blocks FROM glimpses WHERE place = ?", [place])
        yield case.columns[column], place, {label: msgspec.json.decode(blocks, type=Blocks) for label, blocks in found}


def _sample(state: State, path: str, case: Case) -> Blocks:
    """A study is known by its headers, since late series may join it."""
    if case.study:
        return [(0, 0, state.token(case.study.uid, case.study.patient_id))]
    blocks = []
    with next(file for file in case.files if file.path == path).open() as stream:
        size = stream.seek(0, 2)
        for offset in range(_BLOCK_BYTES, size, max(size // _BLOCKS, _BLOCK_BYTES)):
            stream.seek(offset)
            if data := stream.read(_BLOCK_BYTES).rstrip(b"\0"):
                blocks.append((offset, len(data), state.token(data.hex())))
    return blocks


def _continues(state: State, path: str, case: Case, blocks: Blocks) -> bool:
    """One of several blocks may differ: a writer fills in its table of tiles when it has finished."""
    if case.study or not blocks:
        return not blocks or blocks == _sample(state, path, case)
    changed = 0
    with next(file for file in case.files if file.path == path).open() as stream:
        for offset, length, token in blocks:
            stream.seek(offset)
            changed += state.token(stream.read(length).hex()) != token
    return changed <= (len(blocks) > 2)
