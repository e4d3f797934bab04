"""Zone labels from named segments, and in the right order from bare values."""

from collections.abc import Sequence

import numpy as np

from pcadtool.geometry import Volume
from pcadtool.inputs.masks.segment import MaskSegment
from pcadtool.inputs.masks.words import Meaning
from pcadtool.results.mri import PERIPHERAL, TRANSITION

# How far the peripheral zone lies behind the transition zone, plus how much further from the gland's axis. In real
# masks this is over 5 mm for whole glands, and no lower than -1.3 mm for single slices near the apex.
_REVERSED_BELOW_MM = -3.0


def zone_masks(segments: Sequence[MaskSegment]) -> list[tuple[Volume, int]]:
    """Return masks with their labels, to be painted in order. The rest of a gland with one zone is the other."""
    meanings = {segment.label.meaning for segment in segments if not segment.label.empty}
    rest = TRANSITION if meanings & {Meaning.PERIPHERAL, Meaning.TRANSITION} == {Meaning.PERIPHERAL} else PERIPHERAL
    labels = {Meaning.GLAND: rest, Meaning.PERIPHERAL: PERIPHERAL, Meaning.TRANSITION: TRANSITION}
    return [(s.mask(), label) for meaning, label in labels.items() for s in segments if s.label.meaning is meaning]


def in_order(zones: Volume) -> Volume:
    """Exchange 1 and 2 where geometry says that 1 is the transition zone, as in Prostate158."""
    voxels = np.argwhere(zones.array)
    first = zones.array[tuple(voxels.T)] == PERIPHERAL
    if first.all() or not first.any():
        return zones
    axial_mm = zones.grid.to_patient(voxels)[:, :2]
    outwards_mm = np.linalg.norm(axial_mm - axial_mm.mean(axis=0), axis=1) + axial_mm[:, 1]
    if outwards_mm[first].mean() - outwards_mm[~first].mean() > _REVERSED_BELOW_MM:
        return zones
    return zones.with_array(np.array([0, TRANSITION, PERIPHERAL], np.uint8)[zones.array])
