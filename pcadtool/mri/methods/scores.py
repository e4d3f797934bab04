"""From a classifier's raw scores to probabilities."""

import numpy as np
from scipy import ndimage

from pcadtool.geometry import Array
from pcadtool.models.loader import Model
from pcadtool.mri.prepare import Prepared

_NEIGHBOUR_SIGMA_MM = 2.5


def logit(probability: Array) -> Array:
    clipped = np.clip(probability, 1e-5, 1 - 1e-5)
    return np.asarray(np.log(clipped / (1 - clipped)))


def calibrated(scores: Array, prepared: Prepared, slope: float, intercept: float) -> Array:
    """Apply Platt's scaling, then let neighbouring slices support or contradict each other."""
    probability = prepared.search / (1 + np.exp(-np.clip(slope * scores + intercept, -30, 30)))
    sigma = _NEIGHBOUR_SIGMA_MM / prepared.grid.spacing_mm[0]
    total, weight = (
        ndimage.gaussian_filter1d(array.astype(np.float32), sigma, axis=0, mode="constant", radius=1)
        for array in (probability, prepared.known)
    )
    return np.asarray(prepared.search * total / np.maximum(weight, 1e-6))


def probabilities(scores: Array, prepared: Prepared, model: Model) -> Array:
    return calibrated(scores, prepared, *model.parameters["calibration"])
