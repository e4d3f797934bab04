"""Divide the gland into biopsy sections.

Left and right are the patient's, about the gland's own midline. Base, mid-gland and apex are
thirds of its length. Everything outside the gland belongs to the nearest section.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pcadtool.geometry import Array, Volume
from pcadtool.mri.anatomy import PERIPHERAL
from pcadtool.mri.filters import nearest_label

LEVELS = ("base", "mid", "apex")
SIDES = ("right", "left")
PIRADS_PARTS = ("AS", "TZa", "TZp", "PZa", "PZpl", "PZpm", "CZ")


@dataclass(frozen=True)
class SectionName:
    level: str  # empty for the sectors outside the gland
    side: str
    part: str = ""

    def __str__(self) -> str:
        side = {"right": "R", "left": "L", "middle": "M", "": ""}[self.side]
        return " ".join(word for word in (self.level.capitalize(), side, self.part) if word)


@dataclass(frozen=True)
class Position:
    """Where points lie in the gland.

    Parameters
    ----------
    level
        Index into LEVELS.
    across
        -1 at the slice's right edge, 0 on the midline, 1 at its left edge.
    depth
        0 at the slice's front, 1 at its back.
    """

    level: Array
    across: Array
    depth: Array
    peripheral: Array

    @property
    def side(self) -> Array:
        return np.where(self.across < 0, 0, 1)


@dataclass(frozen=True)
class SectionMap:
    """`labels` holds 1 + the index into `names`, at every voxel of the grid."""

    names: list[SectionName]
    labels: Volume
    left: Array  # true on the patient's left of the midline


def _pirads(position: Position) -> Array:
    lateral, depth = np.abs(position.across), position.depth
    part = np.select(
        [
            (depth < 0.17) & (lateral < 0.6),
            (position.level == 0) & (lateral < 0.55) & (depth > 0.62) & (~position.peripheral | (depth < 0.84)),
            ~position.peripheral,
            depth < 0.5,
        ],
        [0, 6, np.where(depth < 0.46, 1, 2), 3],
        np.where(lateral < 0.42, 5, 4),
    )
    return np.asarray(np.array([0, 14, 26])[position.level] + position.side * np.where(position.level, 6, 7) + part)


def _sextant(position: Position) -> Array:
    return np.asarray(position.level * 2 + position.side)


def _twelve_core(position: Position) -> Array:
    return np.asarray(_sextant(position) * 2 + (np.abs(position.across) >= 0.5))


def _grid(position: Position) -> Array:
    thirds = np.digitize(position.across, [-1 / 3, 1 / 3]) * 3 + np.digitize(position.depth, [1 / 3, 2 / 3])
    return np.asarray(
        position.level * 9 + np.where(position.level < 2, thirds, position.side * 2 + (position.depth >= 0.5))
    )


def _names(*choices: tuple[str, ...]) -> list[SectionName]:
    return [SectionName(*words) for words in itertools.product(*choices)]


SCHEMES: dict[str, tuple[list[SectionName], Callable[[Position], Array]]] = {
    "pirads": (
        _names(LEVELS[:1], SIDES, PIRADS_PARTS)
        + _names(LEVELS[1:], SIDES, PIRADS_PARTS[:-1])
        + _names(("",), SIDES, ("SV",))
        + _names(("",), ("",), ("US",)),
        _pirads,
    ),
    "sextant": (_names(LEVELS, SIDES), _sextant),
    "12-core": (_names(LEVELS, SIDES, ("medial", "lateral")), _twelve_core),
    "grid": (
        _names(LEVELS[:2], ("right", "middle", "left"), ("anterior", "central", "posterior"))
        + _names(LEVELS[2:], SIDES, ("anterior", "posterior")),
        _grid,
    ),
}


def divide(zones: Volume, scheme: str) -> SectionMap:
    """Label a grid whose slices ascend from feet to head, such as `Grid.upright` gives."""
    names, assign = SCHEMES[scheme]
    gland = zones.array > 0
    position = _position(zones)
    index = assign(position)
    # Where the mask has no such zone, as the anterior horns at the base, take the usual place.
    rim = np.hypot(position.across, 2 * position.depth - 0.8) > 0.72
    usual = assign(Position(position.level, position.across, position.depth, rim))
    for _ in range(2):  # one sector's gain can empty another
        index = np.where(np.isin(usual, index), index, usual)
    coded = np.zeros(gland.shape, np.uint8)
    coded[gland] = 2 * (index + 1) + position.side
    labels, left = np.divmod(nearest_label(zones.with_array(coded)), 2)
    return SectionMap(names, zones.with_array(labels), left > 0)


def _position(zones: Volume) -> Position:
    """Measure in the patient's directions within each slice, however the pixel grid is turned."""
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
    level = 2 - (3 * (slices + 0.5) / count).astype(int)
    return Position(level, across, depth, zones.array[zones.array > 0] == PERIPHERAL)
