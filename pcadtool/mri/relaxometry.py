"""T1 and T2 maps, by matching each voxel's signals against a table of ideal ones."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from pcadtool.geometry import Array, Volume
from pcadtool.mri.study import SpoiledImage

_CHUNK = 20_000


def best_match(signals: Array, table: Array) -> tuple[Array, Array]:
    """Fit each voxel with a multiple of one row of `table`, by least squares.

    Parameters
    ----------
    signals
        (measurement, ...).
    table
        (candidate, measurement).

    Returns
    -------
    The row and the multiple, each shaped like one measurement.
    """
    norms = np.maximum(np.linalg.norm(table, axis=1), 1e-12)
    directions, voxels = (table / norms[:, None]).T, signals.reshape(len(signals), -1).T
    rows = np.concatenate([(voxels[n : n + _CHUNK] @ directions).argmax(axis=1) for n in range(0, len(voxels), _CHUNK)])
    multiples = np.einsum("vm,vm->v", voxels, directions.T[rows]) / norms[rows]
    return rows.reshape(signals.shape[1:]), multiples.reshape(signals.shape[1:]).astype(np.float32)


def spoiled_signal(t1_ms: Array | float, repetition_ms: Array | float, flip_deg: Array | float) -> Array:
    """Return the steady-state signal of a spoiled gradient echo, for unit magnetisation."""
    decay, flip = np.exp(-repetition_ms / t1_ms), np.radians(flip_deg)
    return np.asarray(np.sin(flip) * (1 - decay) / (1 - decay * np.cos(flip)))


def fit_t1(images: Sequence[SpoiledImage]) -> Volume:
    """Return T1 in ms from images that differ in flip angle or repetition time."""
    candidates = np.geomspace(100, 6000, 400)
    table = np.stack([spoiled_signal(candidates, image.repetition_ms, image.flip_deg) for image in images], axis=1)
    return _fitted([image.volume for image in images], candidates, table)


def fit_t2(echoes: Mapping[float, Volume]) -> Volume:
    """Return T2 in ms. Of four or more echoes the first is left out, since it lacks the stimulated echo of the rest."""
    times_ms = sorted(echoes)[len(echoes) > 3 :]
    candidates = np.geomspace(10, 2000, 400)
    return _fitted([echoes[time] for time in times_ms], candidates, np.exp(-np.array(times_ms) / candidates[:, None]))


def _fitted(volumes: Sequence[Volume], candidates: Array, table: Array) -> Volume:
    grid = volumes[0].grid
    signals = np.stack([volume.resample(grid).array for volume in volumes])
    rows, _ = best_match(signals, table)
    return Volume(
        (candidates[rows] * has_signal(signals.max(axis=0)) * (signals.min(axis=0) > 0)).astype(np.float32), grid
    )


def has_signal(image: Array) -> Array:
    """Tell tissue from air, where a fit would return only noise."""
    return np.asarray(image > 0.015 * np.percentile(image, 95))  # fat can be twenty times brighter than gland
