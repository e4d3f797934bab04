"""A reader's outline as text: runs of voxels along the rows, "slice,row,column,length", with spaces between them."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np

from pcadtool.errors import InputError
from pcadtool.geometry import Array

_RUN = re.compile(r"(\d{1,6}),(\d{1,6}),(\d{1,6}),(\d{1,6})", re.ASCII)


def runs_of(mask: Array, corner: Sequence[int] = (0, 0, 0)) -> str:
    """Equal masks give equal text. Indices count from 0, or from `corner` for a mask that is part of a grid."""
    edges = np.argwhere(np.diff(mask.astype(bool), axis=2, prepend=False, append=False))
    runs = np.column_stack([edges[::2] + corner, edges[1::2, 2] - edges[::2, 2]])
    return " ".join(",".join(map(str, run)) for run in runs.tolist())


def mask_of(runs: str, shape: Sequence[int]) -> Array:
    mask = np.zeros(shape, bool)
    for text in runs.split():
        index, row, column, length = map(int, run.groups()) if (run := _RUN.fullmatch(text)) else (0, 0, 0, 0)
        if not (index < shape[0] and row < shape[1] and column < column + length <= shape[2]):
            raise InputError("an outline is damaged, or lies outside the images; draw and save it again")
        mask[index, row, column : column + length] = True
    return mask
