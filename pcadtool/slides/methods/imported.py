"""Linear heads on an encoder that the user named, which sees each tile at its own resolution and judges it whole."""

from __future__ import annotations

import numpy as np

from pcadtool.geometry import Array, Box
from pcadtool.models.loader import Model
from pcadtool.slides.methods.default import NOVELTY_FEATURES
from pcadtool.slides.scan import Judgement, Method, Source
from pcadtool.slides.tiling import judge_tiles


def method(model: Model) -> Method:
    encoder, head = (model.network(name, threads=1) for name in ("encoder", "head"))
    whiten = model.network("novelty", threads=1) if model.parameters["novelty"] else None
    tile_cells, tile_px, has_grades = (model.parameters[name] for name in ("tile_cells", "tile_px", "grades"))

    def judge(_pixels: Array, wanted: Array, source: Source) -> Judgement:
        def judge_tile(box: Box, _count: int) -> Array:
            features = encoder(source.close_up(box, tile_px)[None] / np.float32(255))
            cancer, grade = head(features)[0]
            novelty = np.square(whiten(features[:, :NOVELTY_FEATURES])).mean() if whiten else 0
            return np.array([cancer, 0, grade, novelty])

        cancer, _, grade, novelty = judge_tiles(wanted, tile_cells, judge_tile)
        return Judgement(cancer, np.zeros_like(wanted), grade if has_grades else None, novelty if whiten else None)

    return judge
