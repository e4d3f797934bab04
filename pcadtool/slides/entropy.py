"""Texture measures of a window of grey levels."""

import numpy as np

from pcadtool.geometry import Array


def matching_pairs(window: Array, m: int, r: float) -> tuple[int, int]:
    """Count the pairs of m x m, and of (m + 1) x (m + 1), patterns whose pixels all differ by less than r.

    For each place in the pattern and each grey level, a row of bits marks the patterns that are
    close to that level there. ANDing a pattern's rows compares it with 64 others per machine word.
    """
    levels, ranks = np.unique(window, return_inverse=True)
    close = np.abs(np.subtract.outer(levels.astype(float), levels)) < r
    first = close.argmax(axis=1)
    after = first + close.sum(axis=1)
    rows, columns = window.shape[0] - m, window.shape[1] - m
    pattern = np.arange(rows * columns)
    word, bit = pattern // 64, np.uint64(1) << (pattern % 64).astype(np.uint64)
    matches = np.full((len(pattern), word[-1] + 1), ~np.uint64(0))
    counts = []
    for done, (down, across) in enumerate(sorted(np.ndindex(m + 1, m + 1), key=max), 1):
        rank = ranks.reshape(window.shape)[down : down + rows, across : across + columns].ravel()
        below = np.zeros((len(levels) + 1, matches.shape[1]), np.uint64)
        np.add.at(below, (rank + 1, word), bit)
        np.cumsum(below, axis=0, out=below)
        matches &= (below[after] - below[first])[rank]
        if done in (m**2, (m + 1) ** 2):
            counts.append(max(int(np.bitwise_count(matches).sum()) - len(pattern), 0) // 2)
    return counts[0], counts[1]


def sample_entropy(window: Array, m: int = 1, tolerance: float = 0.3) -> float:
    """Return the 2D sample entropy, with r = `tolerance` standard deviations.

    It is undefined without matches. A constant window then gets 0, and any other the value for one match.
    """
    if window.min() == window.max():
        return 0.0
    short, long = matching_pairs(window, m, tolerance * float(window.std()))
    return float(np.log(max(short, 1) / max(long, 1)))


def energy(window: Array) -> float:
    """Return the sum of the squared shares of the 8-bit grey levels."""
    return float(np.sum((np.bincount(window.ravel()) / window.size) ** 2))
