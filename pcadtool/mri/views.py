"""Cut the images that only a reader looks at down to the gland's surroundings, and to one byte a voxel."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from pcadtool.errors import InputError
from pcadtool.geometry import Array, Box, Grid, Volume, bounding_box
from pcadtool.mri.perfusion import phases_before_contrast
from pcadtool.mri.study import Dynamic
from pcadtool.results.mri import Enhancement

_MARGIN_MM = 18.0  # takes in the seminal vesicles' roots
_MAX_BYTES = 1_000_000  # of the DCE
_MIN_PHASES, _MAX_PHASES = 4, 16
_EARLY_SHARE = 0.5  # of the gland's greatest enhancement


def plane_around(image: Volume, zones: Volume) -> Volume:
    box, gland = _around(image.grid, zones)
    part = image.crop(box)
    return part.with_array(_as_bytes(part.array, 1.2 * np.percentile(part.array[gland], 99.5)))


def enhancement_around(dynamic: Dynamic, zones: Volume) -> Enhancement:
    """Keep the mean of the phases before contrast, the first phases after it, and ever fewer of the later ones.

    The phases are not corrected for motion, so that a reader sees it.
    """
    box, gland = _around(dynamic.grid, zones)
    dynamic = replace(dynamic, grid=dynamic.grid.crop(box), signal=dynamic.signal[:, *box])
    signal, plain = dynamic.signal, max(phases_before_contrast(dynamic), 1)
    rise = signal[:, gland].mean(axis=1) - signal[:plain, gland].mean()
    early = plain + int(np.argmax(rise[plain:] >= _EARLY_SHARE * rise[plain:].max()))
    room = int(np.clip(_MAX_BYTES // gland.size, _MIN_PHASES, _MAX_PHASES)) - 2
    later = plain + np.linspace(0, 1, room) ** 2 * (len(signal) - 1 - plain)
    phases = sorted({early, *np.rint(later).astype(int).tolist()})
    kept = np.stack([signal[:plain].mean(axis=0), *signal[phases]])
    times_s = dynamic.times_s[[plain - 1, *phases]] - dynamic.times_s[plain - 1]
    return Enhancement(
        grid=dynamic.grid,
        signal=_as_bytes(kept, kept[:, gland].max()),  # nothing in the gland is clipped, so its curves are true
        times_s=tuple(times_s.round(1).tolist()),
        early=phases.index(early) + 1,
    )


def _around(grid: Grid, zones: Volume) -> tuple[Box, Array]:
    """Return the box of a grid around the gland, and the gland in that box."""
    gland = zones.crop(bounding_box(zones.array > 0)).resample(grid).array > 0
    if not gland.any():
        raise InputError("it does not cover the gland")
    box = bounding_box(gland, _MARGIN_MM / grid.spacing_mm)
    return box, gland[box]


def _as_bytes(values: Array, white: float) -> Array:
    return np.asarray(np.clip(np.rint(np.nan_to_num(values) * (255 / max(white, 1e-9))), 0, 255), np.uint8)
