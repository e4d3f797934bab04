"""The hand-made features of a 9 x 9 patch that Zhu compares with learned ones."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

from pcadtool.geometry import Array

SIZE = 9
_ORIENTATIONS = 9
_HAAR_FEATURES = 60


def patches(slab: Array, mask: Array) -> Array:
    """Return a row of intensities per pixel of the 2D `mask`, through all slices of `slab`."""
    padded = np.pad(slab, [(0, 0), *[(SIZE // 2,) * 2] * 2], mode="edge")
    return np.asarray(sliding_window_view(padded, (len(slab), SIZE, SIZE))[0][mask].reshape(-1, len(slab) * SIZE**2))


def haar_like(slab: Array, mask: Array) -> Array:
    """Return differences between the means of two boxes in the patch, for a fixed scatter of boxes."""
    # The legacy generator's stream is frozen, so stored models keep their features.
    rng, kernels = np.random.RandomState(0), np.zeros((_HAAR_FEATURES, len(slab), SIZE, SIZE), np.float32)
    for number, kernel in enumerate(kernels):
        for sign in (1, -1)[: 1 + (number % 3 > 0)]:
            size = rng.randint(2, 6)
            index, row, column = rng.randint(len(slab)), *rng.randint(SIZE - size + 1, size=2)
            kernel[index, row : row + size, column : column + size] += sign / size**2
    return np.asarray(patches(slab, mask) @ kernels.reshape(_HAAR_FEATURES, -1).T)


def binary_patterns(slab: Array, mask: Array) -> Array:
    """Return the patch's histogram of rotation-invariant uniform local binary patterns."""
    from skimage.feature import local_binary_pattern

    codes = np.stack([local_binary_pattern(np.uint8(plane * 255), 8, 1, "uniform") for plane in slab])
    shares = ndimage.uniform_filter((codes[..., None] == np.arange(10)).mean(axis=0), (SIZE, SIZE, 1))
    return np.asarray(shares[mask], np.float32)


def oriented_gradients(slab: Array, mask: Array) -> Array:
    """Return the histograms of gradient orientation in the patch's 3 x 3 cells, normalised together."""
    down, across = np.gradient(slab, axis=(1, 2))
    bins = (np.arctan2(down, across) % np.pi * (_ORIENTATIONS / np.pi)).astype(int) % _ORIENTATIONS
    votes = ((bins[..., None] == np.arange(_ORIENTATIONS)) * np.hypot(down, across)[..., None]).mean(axis=0)
    cells = np.pad(ndimage.uniform_filter(votes, (3, 3, 1)), [(3, 3), (3, 3), (0, 0)], mode="edge")
    rows, columns = np.nonzero(mask)
    block = np.concatenate([cells[rows + r, columns + c] for r in (0, 3, 6) for c in (0, 3, 6)], axis=1)
    return np.asarray(block / np.sqrt((block**2).sum(axis=1, keepdims=True) + 1e-10), np.float32)
