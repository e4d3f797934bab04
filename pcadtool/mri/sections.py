"""Divide the gland into biopsy sections.

Left and right are the patient's, about the gland's own midline. Base, mid-gland and apex are
thirds of its length. Everything outside the gland belongs to the nearest section.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from pcadtool.geometry import Array, Volume
from pcadtool.mri.filters import nearest_label
from pcadtool.results.mri import PERIPHERAL
from pcadtool.results.schemes import BASAL, LONG_GLAND_MM, SCHEMES, SMALL_GLAND_ML, Position, SectionName, level_of


@dataclass(frozen=True)
class SectionMap:
    """`labels` holds 1 + the index into `names`, at every voxel of the grid."""

    names: list[SectionName]
    labels: Volume
    left: Array  # true on the patient's left of the midline
    position: Position  # of the gland's own voxels


def divide(zones: Volume, scheme: str) -> SectionMap:
    """Label a grid whose slices ascend from feet to head, such as `Grid.upright` gives."""
    names, assign = SCHEMES[scheme]
    gland = zones.array > 0
    position = position_in(zones)
    names = [name for name in names if position.long or name.part != BASAL]
    index = assign(position)
    # Where the mask has no such zone, as the anterior horns at the base, take the usual place.
    rim = np.hypot(position.across, 2 * position.depth - 0.8) > 0.72
    usual = assign(replace(position, peripheral=rim))
    for _ in range(2):  # one sector's gain can empty another
        index = np.where(np.isin(usual, index), index, usual)
    coded = np.zeros(gland.shape, np.uint8)
    coded[gland] = 2 * (index + 1) + position.side
    labels, left = np.divmod(nearest_label(zones.with_array(coded)), 2)
    return SectionMap(names, zones.with_array(labels), left > 0, position)


def position_in(zones: Volume) -> Position:
    """Place the gland's voxels, in the array's order, by the patient's directions however the pixel grid is turned."""
    index = np.argwhere(zones.array > 0)
    normal = zones.grid.axes[0]
    leftward = np.array([1.0, 0, 0]) - normal * normal[0]
    points_mm = zones.grid.to_patient(index)
    left_mm, back_mm = points_mm @ leftward, points_mm @ np.cross(normal, leftward)
    slices = index[:, 0] - index[0, 0]
    count = slices[-1] + 1
    # A straight midline through the whole gland: single slices are pulled aside by nodules.
    midline_mm = np.polyval(np.polyfit(slices, left_mm, 1), slices) if count > 2 else left_mm.mean()
    left_mm = np.round(left_mm - midline_mm, 3)
    across, depth = np.empty(len(index)), np.empty(len(index))
    for members in np.split(np.arange(len(index)), np.flatnonzero(np.diff(slices)) + 1):
        left, back = left_mm[members], np.round(back_mm[members] - back_mm[members].min(), 3)
        across[members] = left / np.maximum(np.where(left < 0, -left.min(), left.max()), 1e-3)
        depth[members] = back / max(back.max(), 1e-3)
    length_mm, volume_ml = count * zones.grid.spacing_mm[0], len(index) * zones.grid.voxel_mm3 / 1000
    long = bool(length_mm > LONG_GLAND_MM + 1e-3 and volume_ml > SMALL_GLAND_ML)
    return Position(level_of(slices, count), across, depth, zones.array[zones.array > 0] == PERIPHERAL, long)
