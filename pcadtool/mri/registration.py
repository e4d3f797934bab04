"""Estimate the movement between two images around the gland, from the directions of their edges.

These are the normalised gradient fields of Haber and Modersitzki (2006): they ignore which side of an edge is the
brighter, so they compare any two contrasts. One FFT tries every position, so there is no local optimum to stop in.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import fft

from pcadtool.geometry import Array, Grid, Volume
from pcadtool.mri.filters import downsample, local_mean

_PIXEL_MM = 2.0
_MIN_SHIFT_MM = 1.0  # smaller estimates are interpolation noise on 2 mm diffusion pixels
_MIN_GAIN = 1.03
_DECOY_MM = 12.0


@dataclass(frozen=True)
class Match:
    shift_mm: Array  # moves the second image onto the first; zero unless that is plainly better
    agreement: float  # the correlation of the edges there
    distinctness: float  # that over the best of the plainly different positions
    mirrored_agreement: float  # the best correlation with the region's columns reversed


def register(fixed: Volume, moving: Volume, region: Volume, reach_mm: tuple[float, float, float]) -> Match:
    """Find the translation, up to `reach_mm` along the region's axes, that best aligns `moving` within `region`."""
    grid = region.grid.respaced(np.maximum(region.grid.spacing_mm, _PIXEL_MM))
    reach = np.ceil(reach_mm / grid.spacing_mm).astype(int)
    wide = Grid.around(grid.centre_mm, grid.shape + 2 * reach, grid.axes, grid.spacing_mm)
    inside = region.resample(grid).array
    template, correlate = _edges(fixed, grid) * inside, _correlator(_edges(moving, wide), int(inside.sum()))
    scores = correlate(template)
    if not scores.max() > 0:  # a flat image, or no overlap
        return Match(np.zeros(3), 0.0, 0.0, 0.0)
    best = np.array(np.unravel_index(scores.argmax(), scores.shape))
    offset_mm = (_summit(scores, best) - reach) * grid.spacing_mm @ grid.axes
    # Moving by part of a slice would blur small lesions more than it aligns them.
    step_mm = moving.grid.axes[0] * moving.grid.spacing_mm[0]
    slices = offset_mm @ step_mm / (step_mm @ step_mm)
    offset_mm += (np.trunc(slices + np.sign(slices) * 0.35) - slices) * step_mm
    keep = np.linalg.norm(offset_mm) >= _MIN_SHIFT_MM and scores.max() > _MIN_GAIN * scores[tuple(reach)]
    away_mm = np.linalg.norm((np.moveaxis(np.indices(scores.shape), 0, -1) - best) * grid.spacing_mm, axis=-1)
    decoy = scores.max(where=away_mm > _DECOY_MM, initial=1e-3)
    mirrored = correlate(template[..., ::-1].conj()).max()
    return Match(-offset_mm if keep else np.zeros(3), float(scores.max()), float(scores.max() / decoy), float(mirrored))


def _edges(image: Volume, grid: Grid) -> Array:
    """Return in-plane gradients as complex numbers, squared so that opposite ones are equal, and at most 1 long."""
    values = downsample(image, grid).array
    known = np.isfinite(values)
    down, across = np.gradient(local_mean(values, known, 0.6), axis=(1, 2))
    power = down**2 + across**2
    usual = local_mean(power, known, 3.0) + 1e-4 * power.mean() + 1e-30
    return np.asarray(known * (down + 1j * across) ** 2 / (power + usual), np.complex64)


def _correlator(field: Array, voxels: int) -> Callable[[Array], Array]:
    """Return the function that correlates a template of `voxels` at every position wholly within `field`."""
    shape = [fft.next_fast_len(n) for n in field.shape]
    spectrum, field_power = (
        fft.fftn(field, shape),
        float(np.vdot(field, field).real) / (int(np.count_nonzero(field)) + 1),
    )

    def correlate(template: Array) -> Array:
        products = fft.ifftn(spectrum * fft.fftn(template, shape).conj()).real
        scale = np.sqrt(np.vdot(template, template).real * field_power * voxels) + 1e-9
        return np.asarray(products[tuple(map(slice, np.subtract(field.shape, template.shape) + 1))] / scale)

    return correlate


def _summit(scores: Array, best: Array) -> Array:
    """Refine the index of the highest score with a parabola along each axis."""
    summit = best.astype(float)
    for axis, step in enumerate(np.eye(3, dtype=int)):
        if 0 < best[axis] < scores.shape[axis] - 1:
            before, peak, after = (scores[tuple(best + n * step)] for n in (-1, 0, 1))
            summit[axis] += (after - before) / (2 * (2 * peak - before - after) + 1e-9)
    return summit
