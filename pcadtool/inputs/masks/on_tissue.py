"""An outline on a slide means the tissue inside it, however loosely it was drawn."""

from __future__ import annotations

import numpy as np
from scipy import ndimage

from pcadtool.errors import InputError
from pcadtool.geometry import Array

_LOOSEST_UM = 1000.0
_MIN_SHARE_ON_TISSUE = 0.15  # of a loose outline that cuts through a core
_WHOLE_SHARE = 0.9


def tissue_inside(outlined: Array, tissue: Array, um_per_px: float) -> tuple[Array, int]:
    """Return the outlined tissue and the number of outlines that hold none. Refuse the outlines of another slide."""
    outlines, _ = ndimage.label(outlined)
    pieces, _ = ndimage.label(tissue, np.ones((3, 3)))
    piece_px = np.bincount(pieces.ravel())
    fitting_px = empty = 0
    for number, box in enumerate(ndimage.find_objects(outlines), 1):
        outline = outlines[box] == number
        held = outline & tissue[box]
        empty += not held.any()
        if held.any() and (_lies_on(outline, held, um_per_px) or _surrounds(pieces[box][held], piece_px)):
            fitting_px += int(outline.sum())
    if fitting_px < outlined.sum() / 2:
        raise InputError("the outlines lie mostly off the tissue; check that they were drawn on this slide")
    return outlined & tissue, empty


def _lies_on(outline: Array, held: Array, um_per_px: float) -> bool:
    share = held.sum() / outline.sum()
    if not _MIN_SHARE_ON_TISSUE <= share < 0.5:
        return bool(share >= 0.5)
    return bool(np.quantile(ndimage.distance_transform_edt(~held)[outline], _WHOLE_SHARE) * um_per_px <= _LOOSEST_UM)


def _surrounds(held_pieces: Array, piece_px: Array) -> bool:
    """Say whether most of the outlined tissue is whole pieces, and these are more than dust."""
    held_px = np.bincount(held_pieces, minlength=len(piece_px))
    whole = (held_px >= _WHOLE_SHARE * piece_px) & (piece_px >= piece_px[1:].max() / 100)
    return bool(held_px[whole].sum() > len(held_pieces) / 2)
