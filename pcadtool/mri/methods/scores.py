"""From a classifier's raw scores to probabilities."""

from __future__ import annotations

import msgspec
import numpy as np
from scipy import ndimage

from pcadtool.geometry import Array
from pcadtool.models.loader import Model
from pcadtool.mri.prepare import Prepared

NO_EVIDENCE = -11.0  # the log-odds of a voxel that a method has ruled out
_GLAND_AREAS_MM2, _USUAL_AREA_MM2 = (700, 2600), 1400


class OperatingPoint(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The parameters that every MRI detector has.

    Parameters
    ----------
    calibration
        Platt's scaling: a weight for each volume of scores, then the intercept. An imported model has none.
    full_support, unsupported_share
        The share of a probability that a neighbouring slice must reach to support it, and what is left of it if
        neither does.
    least_share
        No probability is lowered below this share of itself, so a plain focus in one slice is still reported.
    thick_slice_mm
        Diffusion slices this far apart can hold a whole small cancer, so nothing in them is lowered.
    confined
        Whether the published map is confined to the outlines.
    evidence
        Slope and intercept that turn the log-odds of a case's score into a log likelihood ratio.
    neighbour_sigma_mm, gland_size_weight
        Only formats 1 and 2 averaged over slices and weighed the gland's size.
    """

    calibration: tuple[float, ...] = ()
    threshold: float
    full_support: float = 1 / 3
    unsupported_share: float = 1.0
    least_share: float = 0.0
    thick_slice_mm: float | None = None
    confined: bool = False
    evidence: tuple[float, float] | None = None
    neighbour_sigma_mm: float = 0.0
    gland_size_weight: float = 0.0

    @classmethod
    def of(cls, model: Model) -> OperatingPoint:
        return model.settings(cls)


def logit(probability: Array) -> Array:
    clipped = np.clip(probability, 1e-5, 1 - 1e-5)
    return np.asarray(np.log(clipped / (1 - clipped)))


def probabilities(scores: Array, prepared: Prepared, point: OperatingPoint) -> Array:
    """`scores` is one volume, or a stack of them."""
    *weights, intercept = point.calibration
    log_odds = np.tensordot(np.array(weights, np.float32), scores.reshape(-1, *prepared.grid.shape), 1) + intercept
    if point.gland_size_weight:
        log_odds += point.gland_size_weight * _gland_size(prepared.gland)
    probability = prepared.search / (1 + np.exp(-np.clip(log_odds, -30, 30)))
    if point.neighbour_sigma_mm:
        return _averaged(probability, prepared, point.neighbour_sigma_mm)
    diffusion = prepared.images.get("adc")
    if diffusion and point.thick_slice_mm and diffusion.grid.spacing_mm[0] >= point.thick_slice_mm:
        return np.asarray(probability)
    return _supported(probability, prepared.known, point)


def _supported(probability: Array, known: Array, point: OperatingPoint) -> Array:
    """Lower what shows in one slice only.

    A lesion that goes on into a neighbouring slice keeps the value that it has in its own, so a threshold that was
    fitted on single slices means the same in a whole study. A slice that was not imaged contradicts nothing.
    """
    padded = np.pad(np.where(known, probability, 1), [(1, 1), (0, 0), (0, 0)], constant_values=1)
    support = np.minimum(np.maximum(padded[:-2], padded[2:]) / point.full_support, probability)
    lowered = support + point.unsupported_share * (probability - support)
    return np.asarray(np.maximum(lowered, point.least_share * probability))


def _averaged(probability: Array, prepared: Prepared, sigma_mm: float) -> Array:
    sigma = sigma_mm / prepared.grid.spacing_mm[0]
    total, weight = (
        ndimage.gaussian_filter1d(array.astype(np.float32), sigma, axis=0, mode="constant", radius=1)
        for array in (probability, prepared.known)
    )
    return np.asarray(prepared.search * total / np.maximum(weight, 1e-6))


def _gland_size(gland: Array) -> float:
    """Return the log of the cross-section through an average voxel."""
    areas_mm2 = gland.sum(axis=(1, 2))
    return float(np.log(np.clip(np.average(areas_mm2, weights=areas_mm2), *_GLAND_AREAS_MM2) / _USUAL_AREA_MM2))
