"""The multi-scale blob filter of Li, Sone and Doi, for dark blobs, in millimetres."""

import itertools

import numpy as np
from scipy import ndimage

from pcadtool.geometry import Array

DIAMETERS_MM = (8.0, 10.0, 12.0)


def blob_likelihood(image: Array, spacing_mm: Array, mask: Array, dimensions: int) -> Array:
    """Return the best sigma² · smallest² / largest eigenvalue of the Hessian, where all are positive.

    With two dimensions, each slice is filtered alone. The result is 0 outside `mask`.
    """
    axes = range(3 - dimensions, 3)
    best = np.zeros(np.count_nonzero(mask))
    for diameter_mm in DIAMETERS_MM:
        sigma_mm = diameter_mm / 4
        smooth = ndimage.gaussian_filter(image, [sigma_mm / spacing_mm[a] for a in axes], axes=axes, mode="nearest")
        hessian = np.empty((len(best), dimensions, dimensions), np.float32)
        # Differences of the smoothed image: sampled Gaussian derivatives are biased across thick slices.
        for (i, first), (j, second) in itertools.combinations_with_replacement(enumerate(axes), 2):
            if first == second:
                derivative = ndimage.correlate1d(smooth, [1, -2, 1], first, mode="nearest")
            else:
                derivative = np.gradient(np.gradient(smooth, axis=first), axis=second)
            hessian[:, i, j] = hessian[:, j, i] = derivative[mask] / (spacing_mm[first] * spacing_mm[second])
        possible = (np.diagonal(hessian, axis1=1, axis2=2) > 0).all(axis=1)
        values = np.linalg.eigvalsh(hessian[possible])
        response = sigma_mm**2 * np.maximum(values[:, 0], 0) ** 2 / values[:, -1]
        best[possible] = np.maximum(best[possible], response)
    likelihood = np.zeros(image.shape, np.float32)
    likelihood[mask] = best
    return likelihood
