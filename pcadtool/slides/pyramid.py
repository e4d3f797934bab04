"""Keep the tissue that was read as a pyramid of JPEG tiles, for the page and for slides that are not DICOM."""

from __future__ import annotations

import numpy as np
from PIL import Image

from pcadtool.geometry import Array
from pcadtool.results.slides import TILE_PX, PyramidLevel, Tiles, jpeg_tile
from pcadtool.slides.scan import BLOCK_PX, CELL_PX, PIXEL_UM
from pcadtool.slides.slide import Layout

_FINE_FACTORS = (1, 4)  # made from the blocks; coarser levels come from the cells


class Pyramid:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._levels: dict[int, Tiles] = {factor: {} for factor in _FINE_FACTORS}

    def add(self, row: int, column: int, pixels: Array) -> None:
        """Take the part of a block that was read."""
        block = Image.new("RGB", (BLOCK_PX, BLOCK_PX), "white")
        block.paste(Image.fromarray(pixels), (column % BLOCK_PX, row % BLOCK_PX))
        for factor in _FINE_FACTORS:
            per_block = BLOCK_PX // factor // TILE_PX
            first = (row // BLOCK_PX * per_block, column // BLOCK_PX * per_block)
            self._levels[factor] |= _tiles(block.reduce(factor), first)

    def levels(self, darkness: Array) -> tuple[PyramidLevel, ...]:
        """Return the levels, finest first. `darkness` is the scan's, per cell."""
        image, factor = Image.fromarray(255 - darkness), CELL_PX
        while factor <= 2 * CELL_PX or max(image.size) > TILE_PX // 2:
            self._levels[factor] = _tiles(image, (0, 0))
            image, factor = image.reduce(2), 2 * factor
        return tuple(
            PyramidLevel(PIXEL_UM * factor, self._layout.grid(PIXEL_UM * factor), tiles)
            for factor, tiles in self._levels.items()
        )


def _tiles(image: Image.Image, first: tuple[int, int]) -> Tiles:
    """Encode the tiles that are not blank."""
    tiles = {}
    for row, column in np.ndindex(-(-image.height // TILE_PX), -(-image.width // TILE_PX)):
        left, top = column * TILE_PX, row * TILE_PX
        part = image.crop((left, top, min(left + TILE_PX, image.width), min(top + TILE_PX, image.height)))
        if np.min(part.getextrema()) < 255:
            tile = Image.new("RGB", (TILE_PX, TILE_PX), "white")
            tile.paste(part)
            tiles[first[0] + row, first[1] + column] = jpeg_tile(tile)
    return tiles
