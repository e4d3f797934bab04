"""Lay square tiles over the tissue, with as little glass and overlap as is easily had."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from scipy import ndimage

from pcadtool.geometry import Array, Box
from pcadtool.threads import core_count

SURELY_BENIGN = -5.0  # log-odds
_REACH_CELLS = 3  # how far beyond a tile its answer holds
_SLACK_CELLS = 2  # of a row of tiles may stay uncovered, which often saves a whole tile
_LEAST_CELLS = 12  # of tissue in a tile; less is a speck


def judge_tiles(wanted: Array, side: int, judge: Callable[[Box, int], Array]) -> Array:
    """Return the four fields of a `Judgement` as (field, row, column), averaged where tiles overlap.

    `judge` takes a tile and the number of tiles, and returns the fields in its last axis, per cell or per tile.
    """
    rows, columns = wanted.shape
    wanted = np.pad(wanted, [(0, max(side - n, 0)) for n in wanted.shape])
    boxes = list(lay_tiles(wanted, side))
    total, count = np.zeros((*wanted.shape, 4), np.float32), np.zeros(wanted.shape, np.float32)
    with ThreadPoolExecutor(core_count()) as workers:
        for box, answer in zip(boxes, workers.map(lambda box: judge(box, len(boxes)), boxes), strict=True):
            total[box] += answer
            count[box] += 1
    distance, nearest = ndimage.distance_transform_edt(count == 0, return_indices=True)
    answers = (total / np.maximum(count, 1)[..., None])[tuple(nearest)]
    answers[(distance > _REACH_CELLS) | (not boxes)] = SURELY_BENIGN, 0, 0, 0  # lumens and specks
    return np.asarray(np.moveaxis(answers[:rows, :columns], -1, 0))


def lay_tiles(wanted: Array, side: int) -> Iterator[Box]:
    """Yield boxes of `side` cells that lie within the mask's array and cover its true cells."""
    labels, _ = ndimage.label(ndimage.maximum_filter(wanted, side // 2))
    for label in range(1, labels.max() + 1):
        piece = wanted & (labels == label)
        for rows in _cover(piece.any(axis=1), side):
            for columns in _cover(piece[rows].any(axis=0), side):
                if np.count_nonzero(piece[rows, columns]) >= _LEAST_CELLS:
                    yield rows, columns


def _cover(line: Array, side: int) -> Iterator[slice]:
    """Spread tiles evenly over each stretch of true cells."""
    places = np.flatnonzero(line)
    for stretch in np.split(places, np.flatnonzero(np.diff(places) > side) + 1) if len(places) else ():
        first, last = stretch[0], stretch[-1] + 1 - side
        count = math.ceil((last + side - first - _SLACK_CELLS) / side)
        for start in np.linspace(first, last, count) if count > 1 else [(first + last) / 2]:
            start = min(max(int(start), 0), len(line) - side)
            yield slice(start, start + side)
