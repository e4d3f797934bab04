"""The default slide detector: linear heads on a frozen ConvNeXt, whose second half sees only what the first suspects.

Tiles go through the networks one at a time, so that the 8-bit scales depend on no other tile.
"""

from __future__ import annotations

import numpy as np

from pcadtool.geometry import Array, Box
from pcadtool.models.loader import Model
from pcadtool.slides.scan import CELL_PX, TILE_PX, UNLIKE_NOVELTY, Judgement, Method, Source
from pcadtool.slides.tiling import SURELY_BENIGN, judge_tiles

NOVELTY_FEATURES = 192  # novelty is judged from the first features of a tile
_SIDE = TILE_PX // CELL_PX
# Log-odds. The screen errs by 0.8 on familiar tissue and by more elsewhere, and nothing counts below about -2.5.
_LIKELY_BENIGN = -3.5
_FEW_TILES = 12  # take no time, and on scant tissue the faintest suspicion counts


def method(model: Model) -> Method:
    early, screen, late, head = (model.network(name, threads=1) for name in ("early", "screen", "late", "head"))
    has_glands, has_grades, has_novelty = (model.parameters[name] for name in ("glands", "grades", "novelty"))
    whiten = model.network("novelty", threads=1) if has_novelty else None

    def judge_tile(pixels: Array, wanted: Array, few: bool) -> Array:
        """Return (row, column, the fields of a `Judgement`)."""
        features, answer = early(pixels[None] / np.float32(255)), np.zeros((_SIDE, _SIDE, 4), np.float32)
        rows = features.reshape(_SIDE**2, -1)
        answer[..., :2] = screen(rows).reshape(_SIDE, _SIDE, 2)
        answer[..., 0] = suspicion = answer[wanted, 0].mean()
        novelty = np.square(whiten(rows[wanted.ravel(), :NOVELTY_FEATURES].mean(0)[None])).mean() if whiten else 0
        answer[..., 3] = novelty
        if suspicion > (SURELY_BENIGN if few or novelty > UNLIKE_NOVELTY else _LIKELY_BENIGN):
            closer = head(late(features).reshape(_SIDE**2 // 4, -1)).reshape(_SIDE // 2, _SIDE // 2, 2)
            answer[..., ::2] = closer.repeat(2, 0).repeat(2, 1)
        return answer

    def judge(pixels: Array, wanted: Array, _source: Source) -> Judgement:
        def judge_box(box: Box, count: int) -> Array:
            tile = pixels[tuple(slice(s.start * CELL_PX, s.stop * CELL_PX) for s in box)]
            return judge_tile(tile, wanted[box], few=count <= _FEW_TILES)

        cancer, glands, grade, novelty = judge_tiles(wanted, _SIDE, judge_box)
        return Judgement(cancer, (glands > 0) & has_glands, grade if has_grades else None, novelty if whiten else None)

    return judge
