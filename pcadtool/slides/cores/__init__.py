"""Find the needle cores on a slide.

Connected pieces are separated where cores touch (`touching`), put back in line where a core is broken or written over
(`fragments`), and gathered where they are repeated cuts through one core (`levels`, `counting`).
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import ndimage

from pcadtool.geometry import Array, Box, bounding_box
from pcadtool.results.slides import Level
from pcadtool.slides.cores.counting import count
from pcadtool.slides.cores.fragments import Chain
from pcadtool.slides.cores.spill import without_spill
from pcadtool.slides.cores.strands import Overview, Strand, nearest_of, trace
from pcadtool.slides.tissue import fill_lumens

MIN_TISSUE_MM2 = 0.015
_PIXEL_UM = 45.0  # shapes are studied at about this resolution
_LEAST_STAINED = 0.2  # of a pixel
_SHRED_MM2, _SHRED_REACH_MM = 0.1, 0.25  # a shred this small and close has frayed off its neighbour


@dataclass(frozen=True)
class Core:
    levels: tuple[Level, ...]


@dataclass(frozen=True)
class Tissue:
    """A slide's cores, from the top down. When their number is `unclear`, they are only pieces of tissue."""

    cores: tuple[Core, ...]
    counted: Literal["stated", "seen", "unclear"]
    note: str = ""

    def without_spill(self, marked: Array, cell_um: float) -> Array:
        """Return a mask of the slide's cells without what has only spilt over from a touching core."""
        parts = [(level.box, level.mask) for core in self.cores for level in core.levels]
        return without_spill(marked, parts, cell_um / 1000)


def find_cores(
    stained: Array, darkness: Array, cell_um: float, *, ink: Array | None = None, stated: int | None = None
) -> Tissue:
    """Return the cores on a slide.

    Parameters
    ----------
    stained, ink
        Masks of the cells that hold tissue and pen marks, with axes (row, column).
    darkness
        255 minus the RGB of each cell.
    stated
        The number of cores according to the laboratory.
    """
    if not stained.any():
        return Tissue((), "unclear")
    side, crop = round(_PIXEL_UM / cell_um), bounding_box(stained)
    share = _reduced(stained[crop], side)
    hidden = share if ink is None else share + _reduced(ink[crop], side)
    overview = Overview(side * cell_um / 1000, share, _reduced(darkness[crop][..., 1], side), hidden > _LEAST_STAINED)
    if not (pieces := _pieces(overview)):
        return Tissue((), "unclear")
    reading = count(pieces, overview, stated)
    cores = [
        Core(tuple(sorted((_level(cut, stained, crop, side, cell_um) for cut in cuts), key=_place)))
        for cuts in reading.cores
    ]
    found = tuple(sorted(cores, key=lambda core: _place(core.levels[0])))
    if stated is None:
        return Tissue(found, "seen" if reading.sure else "unclear")
    if len(found) == stated:
        return Tissue(found, "stated")
    return Tissue(found, "unclear", f"{stated} cores were stated, but only {len(found)} could be told apart.")


def _reduced(cells: Array, side: int) -> Array:
    for axis in (0, 1):
        cells = np.add.reduceat(cells, np.arange(0, cells.shape[axis], side), axis, np.uint16)
    return cells.astype(np.float32) / side**2


def _pieces(overview: Overview) -> list[Strand]:
    """Return each connected piece of tissue with the shreds beside it, and each cluster of shreds that is not dust."""
    pixel_mm, stained = overview.pixel_mm, overview.stained
    free, strands = np.ones(stained.shape, bool), []
    solid = stained > _LEAST_STAINED
    for box, own in _parts(solid, overview, _SHRED_MM2):
        whole = own | (fill_lumens(np.pad(own, 1), 1000 * pixel_mm)[1:-1, 1:-1] & ~solid[box] & free[box])
        free[box] &= ~whole
        strands.append(trace(np.argwhere(whole) + [part.start for part in box], pixel_mm))
    reach = round(_SHRED_REACH_MM / pixel_mm)
    shreds, near = (stained > 0) & free, ndimage.maximum_filter(~free, 2 * reach + 1)
    if len(frayed := np.argwhere(shreds & near)):
        owners = nearest_of([strand.pixels for strand in strands], frayed)
        strands = [strand.including(frayed[owners == number]) for number, strand in enumerate(strands)]
    shreds &= ~near
    for box, own in _parts(ndimage.maximum_filter(shreds, reach), overview, MIN_TISSUE_MM2, shreds):
        strands.append(trace(np.argwhere(own) + [part.start for part in box], pixel_mm))
    return strands


def _parts(joined: Array, overview: Overview, least_mm2: float, within: Array | bool = True) -> list[tuple[Box, Array]]:
    """Return the connected parts of a mask that hold enough tissue."""
    labels = ndimage.label(joined, np.ones((3, 3)))[0] * within
    areas_mm2 = np.bincount(labels.ravel(), overview.stained.ravel()) * overview.pixel_mm**2
    boxes = enumerate(ndimage.find_objects(labels), 1)
    return [(box, labels[box] == label) for label, box in boxes if areas_mm2[label] >= least_mm2]


def _level(cut: Chain, stained: Array, crop: Box, side: int, cell_um: float) -> Level:
    """Carry a cut from the overview back to the cells."""
    corner = cut.pixels.min(axis=0)
    along_mm = np.full(np.ptp(cut.pixels, axis=0) + 1, np.nan, np.float32)
    along_mm[tuple((cut.pixels - corner).T)] = cut.along_mm
    top, left = corner * side + [part.start for part in crop]
    cells = stained[top : top + side * along_mm.shape[0], left : left + side * along_mm.shape[1]]
    along_mm = along_mm.repeat(side, 0).repeat(side, 1)[: cells.shape[0], : cells.shape[1]]
    own = np.isfinite(along_mm)
    mask = fill_lumens(cells & own, cell_um) & own
    rows, columns = inner = bounding_box(mask)
    box = slice(top + rows.start, top + rows.stop), slice(left + columns.start, left + columns.stop)
    fragments = sum(hidden_mm < _SHRED_REACH_MM for hidden_mm in cut.hidden_mm)
    return Level(box, mask[inner], along_mm[mask], side * cell_um / 1000, cut.length_mm, fragments)


def _place(level: Level) -> tuple[int, int]:
    return level.box[0].start, level.box[1].start
