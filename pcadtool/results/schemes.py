"""The biopsy schemes: their sections' names, and which section a place in the gland belongs to."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from pcadtool.geometry import Array

LEVELS = ("base", "mid", "apex")
SIDES = ("right", "left")
HALVES = ("anterior", "posterior")
PIRADS_PARTS = ("AS", "TZa", "TZp", "PZa", "PZpl", "PZpm", "CZ")
SEVERAL = "several"  # the level of a Ginsburg sector, which runs along the gland
BASAL = "basal"
LONG_GLAND_MM = 40.0  # in a longer one, cores taken at the apex do not reach the base
SMALL_GLAND_ML = 30.0  # up to this, 24 cores sample it densely enough, however long it is


@dataclass(frozen=True)
class SectionName:
    level: str  # empty for the sectors outside the gland
    side: str
    part: str = ""

    def __str__(self) -> str:
        side = {"right": "R", "left": "L", "middle": "M", "": ""}[self.side]
        level = "" if self.level == SEVERAL or self.part == BASAL else self.level.capitalize()
        return " ".join(word for word in (level, side, self.part) if word)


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
    long
        Whether the gland is long and large enough for Ginsburg's basal sectors.
    """

    level: Array
    across: Array
    depth: Array
    peripheral: Array
    long: bool = True

    @property
    def side(self) -> Array:
        return np.where(self.across < 0, 0, 1)


def level_of(slices: ArrayLike, count: int) -> Array:
    """Return the index into LEVELS of slices counted from the apex, in a gland of `count` slices."""
    return np.asarray(np.clip(2 - (3 * (np.asarray(slices) + 0.5) / count).astype(int), 0, 2))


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


def _ginsburg(position: Position) -> Array:
    """Kuru et al., BJU Int 2013;112:568. The sectors are widened to fill the gland."""
    sector = position.side * 3 + np.digitize(position.depth, [0.35, 0.67])
    return np.asarray(np.where(position.long & (position.level == 0), 6 + position.side, sector))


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
    "ginsburg": (
        _names((SEVERAL,), SIDES, ("anterior", "mid", "posterior")) + _names(LEVELS[:1], SIDES, (BASAL,)),
        _ginsburg,
    ),
}
