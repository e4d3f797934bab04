"""Describe a case's tiles with the frozen encoder, as they are and as other laboratories might have made them."""

from __future__ import annotations

import zlib
from collections.abc import Callable

import numpy as np
import torch

from pcadtool.geometry import Array
from pcadtool.slides.scan import CELL_PX, CELL_UM, TILE_PX
from pcadtool.slides.tissue import coarsen, fill_lumens
from pcadtool.training.examples import Arrays
from pcadtool.training.slides.augment import random_stain, random_views

Network = Callable[[Array], Array]
_CHANGED_VIEWS = (12, 40)  # of a case, at least and at most; otherwise there is one of each tile
_GLAND_VIEWS, _GLAND_CELLS = 24, 60
_GLASS_LEVEL = 0.9


def tile_features(tiles: Array, describe: Callable[[Array], Arrays]) -> Arrays:
    """Return what `describe` says of each view, and the `tile` that it shows. Changed views come last."""
    rng, count = _generator(tiles), len(tiles)
    again = np.arange(np.clip(count, *_CHANGED_VIEWS)) % count
    turned = [
        np.rot90(tile, index)[:: 1 if index % 8 < 4 else -1] / np.float32(255) for index, tile in enumerate(tiles)
    ]
    rows = [describe(view) for view in (*turned, *_changed(rng, tiles[again]))]
    features = {name: np.array([row[name] for row in rows], np.float16) for name in rows[0]}
    return features | {"tile": np.concatenate([np.arange(count), again])}


def mean_features(view: Array, early: Network, late: Network) -> Arrays:
    """Return a view's mean `early` and `late` features. As in detection, glass beside the tissue has no say."""
    tissue = fill_lumens(coarsen(view[..., 1], CELL_PX) < _GLASS_LEVEL, CELL_UM) + np.float32(1e-3)
    features = early(view[None])
    stages = ("early", features, tissue), ("late", late(features), coarsen(tissue, 2))
    return {name: np.tensordot(weight / weight.sum(), values[0]) for name, values, weight in stages}


def gland_features(field: Array, glands: Array, early: Network) -> Arrays:
    """Return the early features of a sample of cells, and whether each lies in a gland."""
    rng, both = _generator(field), np.dstack([field, glands * np.uint8(255)])
    corners = rng.integers(np.subtract(glands.shape, TILE_PX - 1), size=(_GLAND_VIEWS, 2))
    views = _changed(rng, np.array([both[row : row + TILE_PX, column : column + TILE_PX] for row, column in corners]))
    features, inside = [], []
    for view in views:
        cells = rng.choice((TILE_PX // CELL_PX) ** 2, _GLAND_CELLS, replace=False)
        features.append(early(view[None, ..., :3])[0].reshape((TILE_PX // CELL_PX) ** 2, -1)[cells])
        inside.append(coarsen(view[..., 3], CELL_PX).ravel()[cells] > 0.5)
    return {"gland_features": np.concatenate(features, dtype=np.float16), "in_gland": np.concatenate(inside)}


def _changed(rng: np.random.Generator, tiles: Array) -> Array:
    """Return random views from 0 to 1. Channels after RGB are masks: they move along, and get no glass beside them."""
    views = random_views(rng, torch.from_numpy(tiles).permute(0, 3, 1, 2) / 255, tiles.shape[1])
    views[:, :3] = random_stain(rng, views[:, :3], edges=tiles.shape[-1] == 3)
    return views.permute(0, 2, 3, 1).numpy()


def _generator(pixels: Array) -> np.random.Generator:
    return np.random.default_rng(zlib.crc32(pixels.tobytes()))
