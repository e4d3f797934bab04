"""Judge from a sample of the tissue whether a converter has exchanged its colour channels or given it a wrong gamma.

The sample is (field, row, column, RGB), with white glass.
"""

from __future__ import annotations

import numpy as np
from scipy import ndimage

from pcadtool.geometry import Array

_RED, _GREEN, _BLUE = range(3)
_DENSITY = -np.log((np.arange(256, dtype=np.float32) + 4) / 259)
_NUCLEUS_PX = 7
_TISSUE_SHARE = 0.25  # of the darkest tissue's density, below which a pixel is glass
_LEAST_PIXELS = 1000
_LEAST_BLUENESS = -0.03
# Of a field: the optical density of its darkest twentieth, and how far that lies above its palest twentieth.
# Four in five real slides from five laboratories lie within one of these ranges.
_USUAL_DENSITY, _USUAL_CONTRAST = (0.65, 1.1), (0.55, 0.95)
_STRONGEST_GAMMA = 3.0


def channels_exchanged(fields: Array) -> bool:
    """Both dyes absorb green most, and nuclei, which are small dark spots, absorb more red than their surroundings."""
    density = _DENSITY[fields]
    detail = density - ndimage.uniform_filter(density, (1, _NUCLEUS_PX, _NUCLEUS_PX, 1))
    grey = density.mean(axis=-1)
    tissue = grey > _TISSUE_SHARE * np.percentile(grey, 95, axis=(1, 2), keepdims=True)
    if np.count_nonzero(tissue) < _LEAST_PIXELS:
        return False
    strongest = density[tissue].mean(axis=0).argmax()
    if strongest != _GREEN:  # a film of ink does this too, but it adds no detail
        return bool(detail[tissue].std(axis=0).argmax() == strongest)
    dyed = tissue & _is_dyed(density)[:, None, None]
    return int(dyed.sum()) >= _LEAST_PIXELS and _blueness(density[dyed], detail[dyed]) < _LEAST_BLUENESS


def _blueness(density: Array, detail: Array) -> float:
    """Return how much the dark spots of (pixel, RGB) are those of haematoxylin. Exchanging red and blue negates it."""
    darkness = detail.mean(axis=1)
    spots = np.maximum(detail[darkness >= np.percentile(darkness, 95)].mean(axis=0), 1e-3) / (
        density.mean(axis=0) + 1e-3
    )
    skewness = np.mean((detail / (detail.std(axis=0) + 1e-3)) ** 3, axis=0)
    return float(np.log(spots[_RED] / spots[_BLUE]) + (skewness[_RED] - skewness[_BLUE]) / 2)


def gamma_correction(fields: Array) -> float:
    """Return the factor that brings the optical densities into the usual range, which is 1 if they lie within it.

    A wrong gamma multiplies all densities, as a thin or thick section does. Ink changes the density alone, and blur the
    contrast alone, so only what both ask for is done.
    """
    density = _DENSITY[fields]
    if not (dyed := _is_dyed(density)).any():
        return 1.0
    pale, dark = np.percentile(density[dyed].mean(axis=-1), (5, 95), axis=(1, 2))
    measured = np.maximum(np.median([dark, dark - pale], axis=1), 1e-3)
    factors = np.clip(measured, *np.transpose([_USUAL_DENSITY, _USUAL_CONTRAST])) / measured
    return round(float(np.clip(np.median([*factors, 1]), 1 / _STRONGEST_GAMMA, _STRONGEST_GAMMA)), 2)


def _is_dyed(density: Array) -> Array:
    """Mark the fields that absorb green clearly most."""
    red, green, blue = density.mean(axis=(1, 2)).T
    return np.asarray(green > 1.15 * np.maximum(red, blue))
