"""The one slice of a case that best shows where its result and its reference differ."""

import zlib
from typing import NamedTuple

import numpy as np

from pcadtool.geometry import Array, Grid, Volume

_MAX_PX = 400
_MARGIN = 0.15  # of the width


class View(NamedTuple):
    grid: Grid
    packed: bytes  # thousands of cases are held at once, and only the worst are shown

    def layers(self) -> tuple[Array, Array, Array, Array]:
        """Return the probability from 0 to 255, and the masks of what was reported, the cancer and the gland."""
        probability, reported, cancer, gland = np.frombuffer(zlib.decompress(self.packed), np.uint8).reshape(
            -1, *self.grid.shape[1:]
        )
        return probability, reported, cancer, gland


def view_of(probability: Volume, reported: Array, cancer: Volume | None, gland: Volume | None) -> View:
    nothing = np.zeros_like(reported)
    layers = [
        (probability.array * 255).astype(np.uint8),
        reported,
        *(v.array > 0 if v else nothing for v in (cancer, gland)),
    ]
    grid = probability.grid
    if grid.shape[0] > 1:
        grid = grid.upright()
        layers = [probability.with_array(layer).resample(grid).array for layer in layers]
    missed, wrong = layers[2] & ~layers[1], layers[1] & ~layers[2]
    telling = next((mask for mask in (missed, wrong, *layers[1:]) if mask.any()), layers[0])
    index = int(telling.sum(axis=(1, 2)).argmax())
    margin = round(_MARGIN * max(grid.shape[1:])) * (grid.shape[0] > 1)
    step = -(-(max(grid.shape[1:]) + 2 * margin) // _MAX_PX)
    planes = [np.pad(layer[index], margin)[::step, ::step] for layer in layers]
    origin_mm, spacing_mm = grid.to_patient([index, -margin, -margin]), grid.spacing_mm * [1, step, step]
    return View(
        Grid((1, *planes[0].shape), origin_mm, grid.axes, spacing_mm), zlib.compress(np.array(planes, np.uint8).data)
    )
