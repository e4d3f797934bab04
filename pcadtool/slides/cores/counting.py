"""Decide how many cores a slide's pieces are, by their looks or by the number that the laboratory states."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pcadtool.slides.cores.fragments import SHORTEST_CORE_MM, Chain, chains, find_links
from pcadtool.slides.cores.levels import PERHAPS_SAME_CORE, SAME_CORE, likeness
from pcadtool.slides.cores.strands import Overview, Strand
from pcadtool.slides.cores.touching import LONGEST_CORE_MM, WIDEST_CORE_MM, separate

_SURE_GAP_MM = 1.5
_SURE_LENGTH_MM = 5.0  # shorter pieces side by side may be fragments of one core


@dataclass(frozen=True)
class Counting:
    """How a slide's pieces make up cores. Each core is a list of its levels."""

    cores: list[list[Chain]]
    sure: bool


def count(pieces: Sequence[Strand], overview: Overview, stated: int | None) -> Counting:
    """Return the cores as they look, or as many as are stated if they can be told apart.

    When more are stated than there are cuts, tissue is parted in two steps only: at the gaps too wide to be sure of,
    and then where a piece is wide or bent enough for two cores.
    """
    cuts, sure = _cuts(pieces, overview)
    if stated and len(cuts) < stated:
        cuts, _ = _cuts(pieces, overview, widest_gap_mm=_SURE_GAP_MM)
    if stated and len(cuts) < stated:
        cuts, _ = _cuts(pieces, overview, widest_gap_mm=_SURE_GAP_MM, eager=True)
    found = _group(cuts, overview, stated)
    return Counting(found.cores, found.sure and sure)


def _cuts(
    pieces: Sequence[Strand], overview: Overview, *, widest_gap_mm: float = np.inf, eager: bool = False
) -> tuple[list[Chain], bool]:
    """Return the slide's cuts through cores, and whether the shapes of the pieces leave no doubt."""
    separated = [separate(piece, overview, eager=eager) for piece in pieces]
    strands = [strand for parts, _ in separated for strand in parts]
    links = [link for link in find_links(strands, overview) if link.gap_mm < widest_gap_mm]
    return chains(strands, links), all(sure for _, sure in separated)


def _group(cuts: list[Chain], overview: Overview, wanted: int | None = None) -> Counting:
    """Gather levels into cores, the most alike first, while they are alike or until `wanted` cores are left."""
    patterns = [cut.pattern(overview) if _is_core_shaped(cut) else None for cut in cuts]
    alike = np.zeros((len(cuts),) * 2)
    for (a, first), (b, second) in itertools.combinations(enumerate(patterns), 2):
        if first is not None and second is not None:
            alike[a, b] = alike[b, a] = likeness(first, second, overview.pixel_mm)
    groups, best = [[index] for index in range(len(cuts))], 0.0
    cores = [[cut] for cut in cuts]
    while len(groups) > (wanted or 1):
        pairs = list(itertools.combinations(range(len(groups)), 2))
        best, a, b = max((alike[np.ix_(groups[a], groups[b])].max(), a, b) for a, b in pairs)
        if wanted is None and best < SAME_CORE:
            break
        fitting = [(a, b) for a, b in pairs if _could_be_fragments(cores[a], cores[b])]
        if best < PERHAPS_SAME_CORE and fitting:
            a, b = min(fitting, key=lambda pair: cores[pair[0]][0].distance_mm(cores[pair[1]][0]))
            cores[a] = _joined(cores[a], cores.pop(b))
        else:
            cores[a] = cores[a] + cores.pop(b)
        groups[a], best = groups[a] + groups.pop(b), 0.0
    shortest_mm = _SURE_LENGTH_MM if len(cores) > 1 else 0
    plain = all(
        _is_core_shaped(cut) and cut.widest_gap_mm < _SURE_GAP_MM and shortest_mm < cut.length_mm < LONGEST_CORE_MM + 3
        for cut in cuts
    )
    return Counting(cores, plain and best < PERHAPS_SAME_CORE)


def _is_core_shaped(cut: Chain) -> bool:
    longest = max(cut.strands, key=lambda strand: strand.length_mm)
    return cut.length_mm >= SHORTEST_CORE_MM and longest.width_mm <= WIDEST_CORE_MM


def _could_be_fragments(first: list[Chain], second: list[Chain]) -> bool:
    return sum(max(cut.length_mm for cut in core) for core in (first, second)) <= LONGEST_CORE_MM


def _joined(first: list[Chain], second: list[Chain]) -> list[Chain]:
    """Add each level of one fragment to the nearest level of the other that has none yet."""
    free, fewer = sorted((list(first), second), key=len, reverse=True)
    levels = []
    for cut in fewer:
        free.remove(nearest := min(free, key=cut.distance_mm))
        levels.append(nearest + cut)
    return levels + free
