"""Put the fragments of a broken or overwritten core back in line."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage, spatial

from pcadtool.geometry import Array
from pcadtool.slides.cores.levels import SAME_CORE, likeness, pattern
from pcadtool.slides.cores.strands import Overview, Strand, normal, unit
from pcadtool.slides.cores.touching import LONGEST_CORE_MM

SHORTEST_CORE_MM = 2.5  # anything shorter is taken for a fragment of its neighbour
_WIDEST_GAP_MM = 3.0
_WIDEST_COVER_MM = 5.0  # of ink, or of another core
_SHARPEST_BREAK_DEG = 80.0
_SIDEWAYS_MM = 0.6  # the step between two ends that touch; it may grow by half of their distance
_CRUMB_MM = 1.0


@dataclass(frozen=True)
class Link:
    """Two ends that face each other. End `2 * n` is the start of strand n, and `2 * n + 1` its finish."""

    cost: float
    ends: tuple[int, int]
    gap_mm: float
    hidden_mm: float


@dataclass(frozen=True, eq=False)
class Chain:
    """Strands in order. `hidden_mm` is, for each, the length of core that ink or another core covers before it."""

    strands: tuple[Strand, ...]
    hidden_mm: tuple[float, ...]
    widest_gap_mm: float = 0.0

    @property
    def length_mm(self) -> float:
        return sum(strand.length_mm for strand in self.strands) + sum(self.hidden_mm)

    @cached_property
    def pixels(self) -> Array:
        return np.vstack([strand.pixels for strand in self.strands])

    @property
    def along_mm(self) -> Array:
        ends_mm = np.cumsum(np.add(self.hidden_mm, [strand.length_mm for strand in self.strands]))
        return np.concatenate([s.along_mm + end - s.length_mm for s, end in zip(self.strands, ends_mm, strict=True)])

    def pattern(self, overview: Overview) -> Array:
        return np.vstack(
            [
                np.pad(pattern(strand, overview), [(round(hidden_mm / strand.pixel_mm), 0), (0, 0)])
                for strand, hidden_mm in zip(self.strands, self.hidden_mm, strict=True)
            ]
        )

    def distance_mm(self, other: Chain) -> float:
        lines = [np.vstack([strand.line for strand in chain.strands]) for chain in (self, other)]
        return float(spatial.distance.cdist(*lines).min() * self.strands[0].pixel_mm)

    def __add__(self, other: Chain) -> Chain:
        widest_mm = max(self.widest_gap_mm, other.widest_gap_mm)
        return Chain(self.strands + other.strands, self.hidden_mm + other.hidden_mm, widest_mm)


def find_links(strands: Sequence[Strand], overview: Overview) -> list[Link]:
    """Return the breaks between strands, the surest first. Each end has one at most, and they form no ring."""
    tips = np.vstack([strand.line[[0, -1]] for strand in strands])
    # A piece that is hardly longer than it is wide points nowhere.
    outward = np.vstack([s.headings[[0, -1]] * [[-1], [1]] * (s.length_mm > 2 * s.widths_mm.max()) for s in strands])
    pairs = spatial.KDTree(tips).query_pairs(_WIDEST_COVER_MM / overview.pixel_mm)
    cover = np.where(overview.hidden, len(strands), -1)  # the number of the strand that lies there; ink has the next
    for number, strand in enumerate(strands):
        cover[tuple(strand.pixels.T)] = np.where(overview.hidden[tuple(strand.pixels.T)], number, -1)
    candidates = [
        _link((a, b), tips[[a, b]], outward[[a, b]], cover, overview.pixel_mm)
        for a, b in sorted(pairs)
        if a // 2 != b // 2
    ]
    links: list[Link] = []
    taken: set[int] = set()
    group, lengths_mm = np.arange(len(strands)), np.array([strand.length_mm for strand in strands])
    for link in sorted(filter(None, candidates), key=lambda link: link.cost):
        first, second = (end // 2 for end in link.ends)
        joined = np.isin(group, group[[first, second]])
        # The wider the gap, the shorter the whole must be to pass for one core.
        too_long = lengths_mm[joined].sum() > LONGEST_CORE_MM + 3 * (1 - link.gap_mm)
        if taken & set(link.ends) or group[first] == group[second] or too_long:
            continue
        if lengths_mm[[first, second]].min() > SHORTEST_CORE_MM:
            patterns = pattern(strands[first], overview), pattern(strands[second], overview)
            if likeness(*patterns, overview.pixel_mm) >= SAME_CORE:  # levels are often laid end to end
                continue
        links.append(link)
        taken.update(link.ends)
        group[joined] = group[first]
    return links


def _link(ends: tuple[int, int], tips: Array, outward: Array, cover: Array, pixel_mm: float) -> Link | None:
    step_mm = (tips[1] - tips[0]) * pixel_mm
    distance_mm = float(np.linalg.norm(step_mm))
    course = unit(outward[0] - outward[1] if outward.any() else step_mm)
    forward_mm, sideways_mm = step_mm @ course, abs(step_mm @ normal(course))
    turn = np.arccos(np.clip(-outward[0] @ outward[1], -1, 1)) if outward.any(axis=1).all() else 0.0
    if turn > np.radians(_SHARPEST_BREAK_DEG) or sideways_mm > _SIDEWAYS_MM + forward_mm / 2:
        return None
    between = np.linspace(tips[0], tips[1], 50)
    over = ndimage.map_coordinates(cover, between.T, order=0)
    # The two strands' own tissue is no gap, but it is in their lengths already.
    covered_mm, hidden_mm = (
        float(max(cells.mean() * forward_mm - pixel_mm, 0))
        for cells in (over >= 0, ~np.isin(over, (-1, ends[0] // 2, ends[1] // 2)))
    )
    gap_mm = distance_mm - covered_mm
    return Link(gap_mm + 2 * sideways_mm + turn, ends, gap_mm, hidden_mm) if gap_mm <= _WIDEST_GAP_MM else None


def chains(strands: Sequence[Strand], links: Sequence[Link]) -> list[Chain]:
    """Return the linked strands in order, with each stray fragment added to its neighbour."""
    onward = {link.ends[side]: (link.ends[1 - side], link) for link in links for side in (0, 1)}
    found: list[Chain] = []
    last_ends = set()
    for end in range(2 * len(strands)):
        if end in onward or end in last_ends:
            continue
        chain, link = Chain((), ()), Link(0, (end, end), 0, 0)
        while True:
            strand = strands[end // 2]
            chain += Chain((strand.reversed() if end % 2 else strand,), (link.hidden_mm,), link.gap_mm)
            if end ^ 1 not in onward:
                break
            end, link = onward[end ^ 1]
        last_ends.add(end ^ 1)
        found.append(chain)
    for chain in sorted(found, key=lambda chain: chain.length_mm):
        if chain in found and chain.length_mm < SHORTEST_CORE_MM and len(found) > 1:
            nearest = min((other for other in found if other is not chain), key=chain.distance_mm)
            crumb = chain.length_mm < _CRUMB_MM and nearest.length_mm >= SHORTEST_CORE_MM
            if crumb or chain.distance_mm(nearest) < _WIDEST_GAP_MM:
                found[found.index(nearest)] = nearest + chain
                found.remove(chain)
    return found
