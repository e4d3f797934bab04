"""Prepared cases, kept on disk so that memory does not grow with the cohort."""

from __future__ import annotations

import hashlib
import json
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pcadtool import __version__
from pcadtool.atomic import replace_file
from pcadtool.errors import InputError, as_expected_errors
from pcadtool.geometry import Array, Grid
from pcadtool.inputs.cases import Case
from pcadtool.inputs.cohorts.folds import deal_folds
from pcadtool.inputs.cohorts.table import PATH_COLUMNS
from pcadtool.inputs.files.listing import walk

Arrays = dict[str, Array]
Facts = dict[str, Any]  # what folds and sampling need to know without loading the arrays
_MEMORY_BYTES = 800 * 2**20
_recent: OrderedDict[Path, Arrays] = OrderedDict()


@dataclass(frozen=True)
class Example:
    case: Case
    path: Path
    digest: str
    facts: Facts

    def arrays(self) -> Arrays:
        """Return the prepared arrays. They are shared: do not change them."""
        if self.path not in _recent:
            with np.load(self.path) as stored:
                _recent[self.path] = dict(stored)
            sizes = [sum(array.nbytes for array in arrays.values()) for arrays in _recent.values()]
            while sum(sizes) > _MEMORY_BYTES and len(sizes) > 1:
                _recent.popitem(last=False)
                sizes.pop(0)
        _recent.move_to_end(self.path)
        return _recent[self.path]


def cached_example(case: Case, prepare: Callable[[Case], tuple[Arrays, Facts]], recipe: str, cache: Path) -> Example:
    """Prepare a case, unless the cache has it from the same files and recipe."""
    key = preparation_key(case, recipe)
    path, record = cache / f"{key}.npz", cache / f"{key}.json"
    if not (record.exists() and path.exists()):
        with as_expected_errors():
            arrays, facts = prepare(case)
        np.savez(path, allow_pickle=False, **arrays)
        digest = hashlib.sha256(b"".join(arrays[name].tobytes() for name in sorted(arrays))).hexdigest()
        replace_file(record, json.dumps({"digest": digest, "facts": facts}).encode())
    return Example(case, path, **json.loads(record.read_text()))


def preparation_key(case: Case, recipe: str) -> str:
    """Return what changes with a case's row and files. Other folds need no new reading."""
    if missing := case.missing_files():
        raise InputError("; ".join(missing))
    row = {column: cell for column, cell in case.columns.items() if column != "fold"}
    return short_hash([__version__, recipe, row, _file_states(case)])


def split_by_patient(examples: Sequence[Example], folds: int, seed: int) -> list[int]:
    """Return each example's fold."""
    return deal_folds([e.case.patient for e in examples], [e.facts["stratum"] for e in examples], folds, seed)


def leave_out(examples: Sequence[Example], folds: Sequence[int]) -> Iterator[tuple[list[Example], list[Example]]]:
    """Yield, for each fold, the examples of the other folds and its own."""
    for k in sorted(set(folds)):
        yield (
            [example for example, fold in zip(examples, folds, strict=True) if fold != k],
            [example for example, fold in zip(examples, folds, strict=True) if fold == k],
        )


def pack_grid(grid: Grid) -> Array:
    return np.vstack([grid.shape, grid.origin_mm, grid.spacing_mm, grid.axes])


def unpack_grid(packed: Array) -> Grid:
    return Grid(tuple(int(n) for n in packed[0]), packed[1], packed[3:], packed[2])


def short_hash(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:24]


def _file_states(case: Case) -> list[tuple[str, int, int]]:
    paths = [path for column in PATH_COLUMNS if (path := case.path(column)) and path.exists()]
    files = [
        file for path in paths for file in ([Path(entry.path) for entry in walk(path)] if path.is_dir() else [path])
    ]
    return sorted((str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files)
