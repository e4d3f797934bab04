"""From a classifier's raw scores to probabilities."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import ndimage

from pcadtool.geometry import Array
from pcadtool.mri.prepare import Prepared

NO_EVIDENCE = -11.0  # the log-odds of a voxel that a method has ruled out


def logit(probability: Array) -> Array:
    clipped = np.clip(probability, 1e-5, 1 - 1e-5)
    return np.asarray(np.log(clipped / (1 - clipped)))


def probabilities(scores: Array, prepared: Prepared, parameters: Mapping[str, Any]) -> Array:
    """Apply Platt's scaling; then, if the model does so, let neighbouring slices support or contradict each other.

    `scores` is one volume, or a stack of them with a calibration weight for each.
    """
    *weights, intercept = parameters["calibration"]
    log_odds = np.tensordot(np.array(weights, np.float32), scores.reshape(-1, *prepared.grid.shape), 1) + intercept
    probability = prepared.search / (1 + np.exp(-np.clip(log_odds, -30, 30)))
    if not parameters["neighbour_sigma_mm"]:
        return np.asarray(probability)
    sigma = parameters["neighbour_sigma_mm"] / prepared.grid.spacing_mm[0]
    total, weight = (
        ndimage.gaussian_filter1d(array.astype(np.float32), sigma, axis=0, mode="constant", radius=1)
        for array in (probability, prepared.known)
    )
    return np.asarray(prepared.search * total / np.maximum(weight, 1e-6))
