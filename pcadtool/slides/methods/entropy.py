"""Ali et al. 2020: segment the glands, then judge their sample entropy and energy."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from PIL import Image
from scipy import ndimage

from pcadtool.geometry import Array
from pcadtool.models.loader import Model
from pcadtool.slides import glands as stages
from pcadtool.slides.entropy import energy, sample_entropy
from pcadtool.slides.scan import CELL_PX, Judgement, Method, Source
from pcadtool.slides.tissue import coarsen, is_stained

WINDOW_PX = 32  # 45 µm
Function = Callable[[Array], Array]


def method(model: Model) -> Method:
    def analyse(pixels: Array, _wanted: Array, source: Source) -> Judgement:
        glands = segment(pixels, source.stain, model.parameters, model.network("lumen"))
        table = texture(pixels, glands)
        log_odds = model.network("cancer")(table.reshape(-1, 2)).reshape(table.shape[:2])
        cells = coarsen(glands, CELL_PX // stages.GRAIN_PX) >= 0.5
        per_cell = log_odds.repeat(WINDOW_PX // CELL_PX, 0).repeat(WINDOW_PX // CELL_PX, 1)
        missing = [(0, n) for n in np.subtract(cells.shape, per_cell.shape)]
        return Judgement(np.pad(per_cell, missing, mode="edge"), cells)

    return analyse


def grey_of(pixels: Array) -> Array:
    return np.asarray(Image.fromarray(pixels).convert("L"))


def segment(pixels: Array, stain: Array, parameters: Mapping[str, Any], lumen_votes: Function) -> Array:
    """Return the gland mask, in grains."""
    colours = stages.prepared_density(pixels, stain)
    if parameters["glands"] == "gaussian":
        return stages.gaussian_glands(colours, *parameters["growth"])
    shares = stages.class_shares(stages.mean_shift(colours), np.array(parameters["colours"], np.float32))
    return stages.whole_glands(find_lumen(pixels, shares, lumen_votes), shares, *parameters["growth"])


def find_lumen(pixels: Array, shares: Array, lumen_votes: Function) -> Array:
    """Of the clear grains, keep those with the texture of lumen."""
    lumen = np.asarray(shares[stages.LUMEN] >= 0.5)
    if lumen.any():
        lumen[lumen.copy()] = lumen_votes(stages.packet_features(grey_of(pixels))[lumen])[:, 0] > 0
    return lumen


def texture(pixels: Array, glands: Array) -> Array:
    """Return (row, column, 2): sample entropy and log energy, averaged over 3 x 3 windows, glands counting most."""
    grey, stained = grey_of(pixels), coarsen(is_stained(pixels), WINDOW_PX)
    weight = (stained > 0.25) * (0.1 + coarsen(glands, WINDOW_PX // stages.GRAIN_PX))
    values = np.zeros((*weight.shape, 2))
    for row, column in np.argwhere(weight):
        window = grey[row * WINDOW_PX : (row + 1) * WINDOW_PX, column * WINDOW_PX : (column + 1) * WINDOW_PX]
        values[row, column] = sample_entropy(window), np.log(energy(window))
    total, share = (
        ndimage.uniform_filter(a, (3, 3, 1), mode="constant")
        for a in (values * weight[..., None], weight[..., None] * 1.0)
    )
    return np.asarray(total / np.maximum(share, 1e-6), np.float32)
