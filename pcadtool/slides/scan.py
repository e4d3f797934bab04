"""Run a method over a slide's tissue, block by block. Time and memory follow the tissue, not the glass."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy import ndimage

from pcadtool.errors import InputError
from pcadtool.geometry import Array, Box, bounding_box
from pcadtool.results.slides import Kind
from pcadtool.slides.missing import coverage, mark_missing
from pcadtool.slides.quality import absorbs, classify
from pcadtool.slides.slide import Slide
from pcadtool.slides.tissue import stain_density

PIXEL_UM = 1.4  # what methods see
CELL_PX = 8  # what they answer for
CELL_UM = PIXEL_UM * CELL_PX
TILE_PX = 112  # the field that one judgement rests on
BLOCK_PX = 1024
UNLIKE_NOVELTY = 2.0  # from where tissue is unlike the training tissue
_SURVEY_PX = 32  # a pixel of the thumbnail
SURVEY_UM = PIXEL_UM * _SURVEY_PX
_MARGIN_PX = 64
_LEAST_PX = 128  # of what a method is given


class Judgement(NamedTuple):
    """What a method says of each cell. A method may leave the last two out.

    Parameters
    ----------
    log_odds, high_grade
        Of cancer, and of its being pattern 4 or 5.
    novelty
        How far the tissue lies from the training tissue, whose usual distance is 1; 0 where it was not judged.
    """

    log_odds: Array
    glands: Array
    high_grade: Array | None = None
    novelty: Array | None = None


class Source(NamedTuple):
    """What a method may know of the slide besides its block.

    `stain` is the slide's stain density. `close_up` reads a square of the block's cells as so many pixels a side.
    """

    stain: Array
    close_up: Callable[[Box, int], Array]


# Takes a block as (row, column, RGB), and the cells for which an answer is wanted.
Method = Callable[[Array, Array, Source], Judgement]
Part = tuple[int, int, int, int]  # row, column, rows and columns, in pixels


class Scan(NamedTuple):
    """Arrays of cells. They are allocated empty, so glass takes no memory. `darkness` is 255 minus RGB."""

    kinds: Array
    darkness: Array
    judgement: Judgement


def scan(slide: Slide, thumbnail: Array, method: Method, keep: Callable[[int, int, Array], None]) -> Scan:
    """`keep` is given the row, column and pixels of each part that is read."""
    marked = absorbs(thumbnail)
    if not marked.any():
        raise no_tissue()
    shape, stain = slide.shape_at(CELL_UM), stain_density(thumbnail)
    arrays = {"log_odds": np.zeros(shape, np.float32), "glands": np.zeros(shape, bool)}

    def read(part: Part) -> tuple[Array, dict[str, Array], Box]:
        """Return pixels and what their cells hold, with context wherever the part was cut from another."""
        row, column, rows, columns = part
        top, left, bottom, right = (
            _MARGIN_PX * (edge % BLOCK_PX == 0) for edge in (row, column, row + rows, column + columns)
        )
        height, width = max(top + rows + bottom, _LEAST_PX), max(left + columns + right, _LEAST_PX)
        raw = slide.read_raw(row - top, column - left, height, width, PIXEL_UM)
        pixels = slide.corrected(raw)
        keep(row, column, pixels[top : top + rows, left : left + columns])
        colours = np.asarray(Image.fromarray(pixels).reduce(CELL_PX))
        kinds = classify(pixels, colours)
        if slide.channels_exchanged:
            kinds[(kinds >= Kind.READABLE) & (kinds != Kind.OUT_OF_FOCUS)] = Kind.NOT_HE
        cells = {"kinds": kinds, "darkness": 255 - colours, "coverage": coverage(raw.reduce(CELL_PX))}
        return pixels, cells, _cells((top, left, rows, columns))

    parts = list(_parts(ndimage.maximum_filter(marked, 3)))
    with ThreadPoolExecutor(1) as reader:  # one part is decoded while the last is analysed
        ahead = reader.submit(read, parts[0])
        for index, part in enumerate(parts):
            pixels, cells, own = ahead.result()
            ahead = reader.submit(read, parts[index + 1]) if index + 1 < len(parts) else ahead
            wanted = np.zeros(cells["kinds"].shape, bool)
            wanted[own] = cells["kinds"][own] == Kind.READABLE
            corner = [whole.start - inner.start for whole, inner in zip(_cells(part), own, strict=True)]
            source = Source(stain, functools.partial(_close_up, slide, corner))
            judged = method(pixels, wanted, source)._asdict() if wanted.any() else {}
            for name, values in (cells | judged).items():
                if values is not None:
                    whole = arrays.setdefault(name, np.zeros(shape + values.shape[2:], values.dtype))[_cells(part)]
                    whole[:] = values[own][: whole.shape[0], : whole.shape[1]]
    mark_missing(arrays["kinds"], arrays.pop("coverage"), slide.white)
    return Scan(arrays.pop("kinds"), arrays.pop("darkness"), Judgement(**arrays))


def read_square(slide: Slide, row: int, column: int, cells: int, side_px: int) -> Array:
    """Return the square that starts at a cell, at whatever resolution gives it `side_px`."""
    px_per_cell = side_px / cells
    return slide.read(round(row * px_per_cell), round(column * px_per_cell), side_px, side_px, CELL_UM / px_per_cell)


def _close_up(slide: Slide, corner: Sequence[int], box: Box, side_px: int) -> Array:
    rows, columns = box
    return read_square(slide, corner[0] + rows.start, corner[1] + columns.start, rows.stop - rows.start, side_px)


def area_mm2(cells: Array) -> float:
    return float(np.count_nonzero(cells) * (CELL_UM / 1000) ** 2)


def no_tissue() -> InputError:
    return InputError("no H&E-stained tissue of usable size was found; check the scan, its stain and its resolution")


def _cells(part: Part) -> Box:
    row, column, rows, columns = (n // CELL_PX for n in part)
    return np.s_[row : row + rows, column : column + columns]


def _parts(wanted: Array) -> Iterator[Part]:
    """Yield the tissue's box within each block."""
    side = BLOCK_PX // _SURVEY_PX
    for row, column in np.unique(np.argwhere(wanted) // side, axis=0) * side:
        rows, columns = bounding_box(wanted[row : row + side, column : column + side])
        box = (row + rows.start, column + columns.start, rows.stop - rows.start, columns.stop - columns.start)
        yield tuple(int(n * _SURVEY_PX) for n in box)  # type: ignore[misc]
