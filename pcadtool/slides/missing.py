"""Find the tissue that a scanner or converter has lost. Lost tiles leave straight edges along the rows and columns."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from PIL import Image
from scipy import ndimage

from pcadtool.geometry import Array, bounding_box
from pcadtool.results.slides import Kind
from pcadtool.slides.slide import FILLER_LEVEL

# What the file holds for a cell. A cell that was never read is unscanned.
UNSCANNED, PURE_WHITE, SCANNED = range(3)
# A short edge can be straight by chance, so it counts only as a side of a hole in filler.
_SHORT_CUT_CELLS, _LONG_CUT_CELLS = 4, 11
_LUMEN_CELLS = 5  # the widest gap that a cut is followed across
_BEYOND_CELLS = 20  # how far tissue is taken to go on past a cut
_WIDEST_HOLE_CELLS = 200
_NOTCH_SHARE, _ENCLOSED_SHARE = 0.5, 0.85  # of a gap's rim that is tissue
_RAGGED_CELLS = 1600  # 0.2 mm²; a smaller notch in an excerpt is part of its ragged edge
_EXCERPT_SHARE = 0.3  # of the tissue's outline
_DIM_GLASS_LEVEL = 248  # beside brighter glass, pure white may be glass too
_TURNS = range(4)


def coverage(cells: Image.Image) -> Array:
    """Say what the file holds for each cell, given their uncorrected colours as RGB or RGBA."""
    values = np.asarray(cells.convert("RGBA"))
    white = np.minimum(np.minimum(values[..., 0], values[..., 1]), values[..., 2]) >= FILLER_LEVEL
    return np.select([values[..., 3] < 128, white], [UNSCANNED, PURE_WHITE], SCANNED).astype(np.uint8)


def mark_missing(kinds: Array, covered: Array, glass: tuple[int, int, int]) -> None:
    """Give the kind `MISSING` to a hole with straight edges on three sides, and to filler that cuts tissue off.

    A picture whose tissue is cut off nearly all round is an excerpt. Its edge is meant to be so; only holes count.
    """
    if not (tissue := kinds >= Kind.READABLE).any():
        return
    covered[-1] = covered[:, -1] = SCANNED  # the last cells are partly off the slide
    box = tuple(slice(max(side.start - _BEYOND_CELLS, 0), side.stop + _BEYOND_CELLS) for side in bounding_box(tissue))
    tissue, kinds, covered = tissue[box], kinds[box], covered[box]
    blank = kinds == Kind.GLASS
    filler = blank & (covered <= (PURE_WHITE if min(glass) <= _DIM_GLASS_LEVEL else UNSCANNED))
    at_filler = list(_cuts(filler, tissue, _LONG_CUT_CELLS))
    at_any = list(map(np.logical_or, _cuts(filler, tissue, _SHORT_CUT_CELLS), _cuts(blank, tissue, _LONG_CUT_CELLS)))
    sides = _sides_seen(at_any, blank, _WIDEST_HOLE_CELLS)
    if sides.max() < 3 and not any(cut.any() for cut in at_filler):
        return
    gaps = ndimage.binary_dilation(sides >= 3, iterations=_LUMEN_CELLS, mask=sides >= 2)  # a lumen may lie on one side
    if _is_excerpt(tissue, blank, covered):
        lost = _holes(gaps, tissue, _RAGGED_CELLS)
    else:
        lost = _holes(gaps, tissue, 0) | _sides_seen(at_filler, filler, _BEYOND_CELLS).astype(bool)
        lost |= _sides_seen(at_filler, filler, _WIDEST_HOLE_CELLS) >= 2
    kinds[lost] = Kind.MISSING


def _cuts(blank: Array, tissue: Array, length: int) -> Iterator[Array]:
    """Yield, for each quarter turn, the blank cells that have a straight edge of tissue above them."""
    for turn in _TURNS:
        below, above = np.rot90(blank, turn), np.rot90(tissue, turn)
        edge = np.zeros_like(below)
        edge[2:] = below[2:] & ~below[1:-1] & (above[1:-1] | above[:-2])  # the cell that the edge runs through is mixed
        rows, columns = np.divmod(np.flatnonzero(edge), edge.shape[1])
        gap = _LUMEN_CELLS if length == _LONG_CUT_CELLS else 0
        starts = np.flatnonzero((np.diff(rows, prepend=-1) != 0) | (np.diff(columns, prepend=0) > gap + 1))
        counts = np.diff(starts, append=len(rows))
        edge[rows, columns] = False
        for start, count in zip(starts[counts >= length], counts[counts >= length], strict=True):
            edge[rows[start], columns[start] : columns[start + count - 1] + 1] = True
        edge &= below
        yield np.rot90(edge, -turn)


def _sides_seen(cuts: list[Array], blank: Array, reach: int) -> Array:
    """Count, for each blank cell, in how many of the four directions a cut is in sight."""
    sides = np.zeros(blank.shape, np.uint8)
    for turn, cut in zip(_TURNS, cuts, strict=True):
        if cut.any():
            free, seen = np.rot90(blank, turn), np.rot90(np.zeros_like(blank), turn)
            rows, columns = np.nonzero(np.rot90(cut, turn))
            for _ in range(reach):
                seen[rows, columns] = True
                onward = (rows + 1 < len(free)) & free[np.minimum(rows + 1, len(free) - 1), columns]
                rows, columns = rows[onward] + 1, columns[onward]
            sides += np.rot90(seen, -turn)
    return sides


def _holes(gaps: Array, tissue: Array, least_notch_cells: int) -> Array:
    """Keep the gaps that tissue encloses, and the notches that are large enough. Other gaps lie between pieces."""
    holes = np.zeros_like(gaps)
    if not gaps.any():
        return holes
    labels, _ = ndimage.label(gaps)
    for label, inner in enumerate(ndimage.find_objects(labels), 1):
        box = tuple(slice(max(side.start - 3, 0), side.stop + 3) for side in inner)
        own = labels[box] == label
        rim = ndimage.maximum_filter(own, 5) & ~ndimage.maximum_filter(own, 3)
        share = tissue[box][rim].mean()
        if share > _ENCLOSED_SHARE or (share > _NOTCH_SHARE and np.count_nonzero(own) > least_notch_cells):
            holes[box] |= own
    return holes


def _is_excerpt(tissue: Array, blank: Array, covered: Array) -> bool:
    solid = ndimage.binary_fill_holes(tissue)
    cut = sum(np.count_nonzero(edge) for edge in _cuts(blank & (covered < SCANNED), solid, _SHORT_CUT_CELLS))
    return bool(cut > _EXCERPT_SHARE * sum(np.count_nonzero(edge) for edge in _cuts(~solid, solid, 1)))
