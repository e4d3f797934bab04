"""Mark a slide by another model's heat map, as it is."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from pcadtool.errors import InputError
from pcadtool.geometry import Array
from pcadtool.results.slides import Kind
from pcadtool.slides.cores import Tissue
from pcadtool.slides.marks import Marks
from pcadtool.slides.scan import CELL_UM, Judgement

_RIM_UM = 50.0  # square patches leave slivers at a core's edge, too thin to hide a focus
_JUDGED = 1e-6  # in a published map, 0 means glass or tissue that was not judged
_MIN_ON_TISSUE = 0.1


class HeatMap(NamedTuple):
    """Arrays of cells. `reach` is where the map says anything."""

    probability: Array
    reach: Array


def no_judgement(_pixels: Array, wanted: Array, _slide: object) -> Judgement:
    """The method with which a slide is scanned for its tissue and its faults alone."""
    return Judgement(np.zeros(wanted.shape, np.float32), np.zeros(wanted.shape, bool))


def with_unreached(kinds: Array, heat: HeatMap) -> Array:
    near = ndimage.maximum_filter(heat.reach, 2 * int(_RIM_UM / CELL_UM) + 1)
    return np.where((kinds == Kind.READABLE) & ~near, kinds.dtype.type(Kind.NOT_MAPPED), kinds)


def outside_marks(kinds: Array, tissue: Tissue, heat: HeatMap, threshold: float) -> Marks:
    """The regions are the map's own, as far as they lie on a core. Nothing is smoothed, grown or equivocal."""
    cores, nothing = np.zeros(kinds.shape, bool), np.zeros(kinds.shape, bool)
    for level in (level for core in tissue.cores for level in core.levels):
        cores[level.box] |= level.mask
    marked, on_tissue = heat.probability >= threshold, cores | (kinds >= Kind.READABLE)
    telling = marked if marked.any() else heat.reach
    # A map that spans the glass, or marks all of it, has no more of itself on the tissue than the slide has.
    if not heat.reach[cores].any() or on_tissue[telling].mean() < min(_MIN_ON_TISSUE, on_tissue.mean() / 2):
        raise InputError("the map lies off this slide's tissue; give the one that was made from this slide")
    published = np.where(cores & heat.reach, np.maximum(heat.probability, _JUDGED), 0).astype(np.float32)
    return Marks(kinds, published, marked & cores, nothing, None, nothing)
