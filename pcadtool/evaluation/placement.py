"""Catch a reference that does not belong to its images: its lesions lie away from the gland."""

import numpy as np

from pcadtool.errors import InputError
from pcadtool.geometry import Volume, bounding_box
from pcadtool.mri.prepare import SEARCH_MARGIN_MM, within_mm

# Cancer grows out of the gland, and a model may outline the gland too small. Both are real misses, and must be scored.
_REFUSED_BELOW_NEAR, _REFUSED_BELOW_INSIDE, _DOUBTED_BELOW_INSIDE = 0.1, 0.02, 0.5


def check_placement(lesions: Volume, gland: Volume) -> str:
    """Refuse lesions that hardly touch the gland, and return a warning if most lies outside. They share one grid."""
    cancer, inside = lesions.array > 0, gland.array > 0
    if len(cancer) == 1 or not cancer.any() or not inside.any():
        return ""
    if (share := float(np.mean(inside[cancer]))) >= _DOUBTED_BELOW_INSIDE:
        return ""
    box = bounding_box(cancer | inside)
    near = within_mm(inside[box], gland.grid, SEARCH_MARGIN_MM)[cancer[box]]
    doubt = f"{1 - share:.0%} of its reference lesions lie outside the gland; check that the mask belongs to the images"
    if share < _REFUSED_BELOW_INSIDE or near.mean() < _REFUSED_BELOW_NEAR:
        raise InputError(f"{doubt}, or give the row a `gland` that holds them")
    return doubt
