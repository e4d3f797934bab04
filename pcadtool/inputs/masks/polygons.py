"""Fill polygons exactly. Drawing libraries round the corners to pixels and add the edge, which enlarges small ones."""

import numpy as np

from pcadtool.geometry import Array

_MAX_GAP = 0.25  # of a line's length: about a circle of which a fifth is missing


def gap_share(line: Array) -> float:
    """Return the distance between a line's ends, as a share of its length. It is 1 for a straight line or a point."""
    length = np.linalg.norm(np.diff(line, axis=0), axis=1).sum()
    return float(np.linalg.norm(line[-1] - line[0]) / length) if length else 1.0


def is_nearly_closed(line: Array) -> bool:
    """Say whether an open line was drawn around something."""
    return len(line) > 3 and gap_share(line) <= _MAX_GAP


def inside(ring: Array, shape: tuple[int, ...], *, overlaps: bool = False) -> Array:
    """Mark the pixels whose centres lie inside a ring of (row, column) points, by counting the edges to their left.

    With `overlaps`, what the ring goes around twice is inside too, as where a pen overshoots its start.
    """
    start, end = ring, np.roll(ring, -1, axis=0)
    first, last = np.ceil(np.sort([start[:, 0], end[:, 0]], axis=0)).clip(0, shape[0]).astype(int)
    counts = last - first  # the rows that each edge crosses
    start, end = start.repeat(counts, axis=0), end.repeat(counts, axis=0)
    rows = np.arange(counts.sum()) + (last - counts.cumsum()).repeat(counts)
    columns = start[:, 1] + (rows - start[:, 0]) * (end[:, 1] - start[:, 1]) / (end[:, 0] - start[:, 0])
    crossings = np.zeros((shape[0], shape[1] + 1), np.int8)
    np.add.at(
        crossings, (rows, np.ceil(columns).clip(0, shape[1]).astype(int)), np.where(end[:, 0] > start[:, 0], 1, -1)
    )
    turns = crossings[:, :-1].cumsum(axis=1, dtype=np.int8)
    return np.asarray((turns if overlaps else turns & 1) != 0)
