"""Haralick statistics of the grey-level co-occurrence matrix in a window around every pixel."""

import numpy as np

from pcadtool.geometry import Array

LEVELS = 16
STATISTICS = (
    *("contrast", "dissimilarity", "homogeneity", "asm", "entropy", "correlation"),
    *("mean", "variance", "sum_variance", "sum_entropy", "difference_variance", "difference_entropy"),
)
# A symmetric matrix needs only its upper triangle: one bin per unordered pair of levels.
_LOW, _HIGH = np.triu_indices(LEVELS)
_BIN = np.zeros((LEVELS, LEVELS), np.intp)
_BIN[_LOW, _HIGH] = _BIN[_HIGH, _LOW] = np.arange(len(_LOW))
_GAP, _SUM = _HIGH - _LOW, _HIGH + _LOW
_MOMENTS = np.array([_GAP**2, _GAP, 1 / (1 + _GAP**2), _SUM - LEVELS, (_SUM - LEVELS) ** 2, _GAP > 0], np.float32)
_MARGINALS = np.vstack([np.arange(2 * LEVELS - 1)[:, None] == _SUM, np.arange(LEVELS)[:, None] == _GAP]).astype(
    np.float32
)


def quantise(image: Array) -> Array:
    return np.asarray(np.clip(image * LEVELS, 0, LEVELS - 1), np.uint8)


def cooccurrence(levels: Array, window: int) -> dict[str, Array]:
    """Return each statistic of a 2D image of levels, over neighbours in four directions.

    All windows' matrices are built at once, as box sums of one indicator image per bin.
    """
    padded = np.pad(levels, window // 2, mode="reflect")
    rows, columns = levels.shape
    pairs = (
        ((window, window - 1), [(padded[:, :-1], padded[:, 1:])]),
        ((window - 1, window), [(padded[:-1], padded[1:])]),
        ((window - 1, window - 1), [(padded[:-1, :-1], padded[1:, 1:]), (padded[1:, :-1], padded[:-1, 1:])]),
    )
    counts, total = np.zeros((rows, columns, len(_LOW)), np.uint8), 0
    for (height, width), directions in pairs:
        marks = np.zeros((*directions[0][0].shape, len(_LOW)), np.uint8)
        offsets = np.arange(0, marks.size, len(_LOW))
        for first, second in directions:
            marks.ravel()[offsets + _BIN[first, second].ravel()] += 1
        down = marks[:rows].copy()
        for step in range(1, height):
            down += marks[step : step + rows]
        for step in range(width):
            counts += down[:, step : step + columns]
        total += height * width * len(directions)
    shares = counts.reshape(rows * columns, -1) * np.float32(1 / total)
    contrast, gap, homogeneity, level_sum, squared_sum, off_diagonal = _MOMENTS @ shares.T
    marginals = shares @ _MARGINALS.T
    sum_variance = np.maximum(squared_sum - level_sum**2, 0)
    variance = (sum_variance + contrast) / 4
    values = (
        contrast,
        gap,
        homogeneity,
        shares**2 @ np.where(_GAP > 0, 0.5, 1).astype(np.float32),  # an off-diagonal bin is two cells
        _entropy(shares) + np.log(2) * off_diagonal,
        np.where(variance > 1e-4, 1 - contrast / np.maximum(2 * variance, 1e-4), 1),
        (level_sum + LEVELS) / 2,
        variance,
        sum_variance,
        _entropy(marginals[:, : 2 * LEVELS - 1]),
        contrast - gap**2,
        _entropy(marginals[:, 2 * LEVELS - 1 :]),
    )
    return {name: value.reshape(rows, columns) for name, value in zip(STATISTICS, values, strict=True)}


def _entropy(shares: Array) -> Array:
    return np.asarray(-np.einsum("ij,ij->i", shares, np.log(shares + np.float32(1e-20))))
