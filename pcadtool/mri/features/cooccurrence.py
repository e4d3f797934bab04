"""Haralick statistics of the grey-level co-occurrence matrix in small windows."""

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


def cooccurrence(windows: Array) -> dict[str, Array]:
    """Return each statistic of each (window, row, column) of levels, over neighbours in four directions."""
    pairs = (
        (windows[:, :, :-1], windows[:, :, 1:]),
        (windows[:, :-1], windows[:, 1:]),
        (windows[:, :-1, :-1], windows[:, 1:, 1:]),
        (windows[:, 1:, :-1], windows[:, :-1, 1:]),
    )
    bins = np.hstack([_BIN[first, second].reshape(len(windows), -1) for first, second in pairs])
    counts = np.bincount((bins + len(_LOW) * np.arange(len(bins))[:, None]).ravel(), minlength=len(bins) * len(_LOW))
    shares = counts.reshape(len(bins), -1).astype(np.float32) / bins.shape[1]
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
    return dict(zip(STATISTICS, values, strict=True))


def _entropy(shares: Array) -> Array:
    return np.asarray(-np.einsum("ij,ij->i", shares, np.log(shares + np.float32(1e-20))))
