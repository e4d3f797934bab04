"""Lay out the diagram of the gland: the sections that the MRI's lesions reach, and a marker for each biopsy site.

Lengths are in the pixels of the idealised gland.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pcadtool.contours import outlines
from pcadtool.geometry import Array
from pcadtool.outputs.mri.diagram import WIDTH_PX, idealised_sections
from pcadtool.results.patient import SAMPLED, BiopsySite, PatientFindings
from pcadtool.results.schemes import LEVELS, SCHEMES, SIDES
from pcadtool.results.sites import SECTION_NAMES
from pcadtool.results.terms import EQUIVOCAL, NEGATIVE, NOT_ASSESSED, POSITIVE

MARKER_PX = (40, 32)
MIDLINE_PX = WIDTH_PX // 2
_TITLES = {"base": "Base", "mid": "Mid-gland", "apex": "Apex", None: "Level not stated"}
_PITCH_PX, _COLUMNS, _ROWS = (43, 35), 4, 6  # of the places for markers on each side
_FRONT_PX, _DEPTH_PX, _HALF_WIDTH_PX, _FIRST_ROW_PX = 38, 200, 150, 48
# Across from the midline, and from the front to the back, by the first of these words that a site has.
_ACROSS = {"lateral": 0.72, "medial": 0.15, "stroma": 0.15, "transition": 0.15, "central": 0.15, "": 0.43}
_DEPTH = {"vesicle": 1, "stroma": 0.08, "anterior": 0.23, "transition": 0.42, "central": 0.6, "lateral": 0.75, "": 0.9}


class Marker(NamedTuple):
    """`spot` is where the site lies. The marker stands aside from it if others are in the way."""

    x: int
    y: int
    spot: tuple[int, int]
    label: str
    site: BiopsySite

    @property
    def positives(self) -> str:
        site = self.site
        mark = {POSITIVE: "", NEGATIVE: "", EQUIVOCAL: "?", NOT_ASSESSED: "!"}[site.status]
        return mark or f"{site.cores_positive}/{site.cores_total}"

    @property
    def is_aside(self) -> bool:
        return abs(self.x - self.spot[0]) > _PITCH_PX[0] / 2 + 1 or abs(self.y - self.spot[1]) > _PITCH_PX[1] / 2 + 1


class Panel(NamedTuple):
    """`gland` and `lesions` are rings of (x, y); `captions` name the lesions on the patient's right and left."""

    title: str
    gland: list[Array]
    lesions: list[Array]
    captions: list[str]
    markers: list[Marker]

    @property
    def height(self) -> int:
        return max([_FRONT_PX + _DEPTH_PX * bool(self.gland), *(m.y + MARKER_PX[1] // 2 for m in self.markers)]) + 30


def labels(findings: PatientFindings) -> list[str]:
    """Return a short name for each site: that of its planned core or target, or else S and a number."""
    own = [
        f"P{site.planned_core}" if site.planned_core else f"T{site.target}" if site.relation == SAMPLED else ""
        for site in findings.sites
    ]
    return [name if name and own.count(name) == 1 else f"S{number}" for number, name in enumerate(own, 1)]


def panels(findings: PatientFindings) -> list[Panel]:
    """Return the three levels as seen from the feet, and one more each for the sites without a level or a side."""
    named = list(zip(labels(findings), findings.sites, strict=True))
    scheme, drawn = findings.mri.scheme if findings.mri else "sextant", []
    lesions = [lesion for lesion in findings.lesions if lesion.status == POSITIVE]
    for level, title in _TITLES.items():
        own = [(label, site) for label, site in named if site.level == level and _spot(site)]
        rings = _rings(scheme, LEVELS.index(level)) if level else {}
        reached = [(lesion.number, name) for lesion in lesions for name in lesion.sections if name in rings]
        numbers = (dict.fromkeys(n for n, name in reached if SECTION_NAMES[name].side in (s, "middle")) for s in SIDES)
        captions = [f"Lesion {', '.join(map(str, listed))}" if listed else "" for listed in numbers]
        if own or level:
            gland = [ring for section in _rings("sextant", 0).values() for ring in section]
            drawn.append(Panel(title, gland, [r for _, name in reached for r in rings[name]], captions, _markers(own)))
    if unplaced := [(label, site) for label, site in named if not _spot(site)]:
        places = _places(-1, len(unplaced)) + _places(1, len(unplaced))
        places.sort(key=lambda place: (place[1], abs(place[0] - MIDLINE_PX)))
        markers = [Marker(*place, place, *pair) for place, pair in zip(places, unplaced, strict=False)]
        drawn.append(Panel("Side not known", [], [], ["", ""], markers))
    return drawn


def _spot(site: BiopsySite) -> tuple[int, int] | None:
    if site.position:
        across, depth = site.position
    elif site.side:
        words = [*(site.part or "").split(), ""]
        across, depth = (next(share for word, share in table.items() if word in words) for table in (_ACROSS, _DEPTH))
    else:
        return None
    sign = {"right": -1, "left": 1}.get(site.side or "", math.copysign(1, across))
    return round(MIDLINE_PX + sign * max(abs(across) * _HALF_WIDTH_PX, 1)), round(_FRONT_PX + depth * _DEPTH_PX)


def _markers(named: Sequence[tuple[str, BiopsySite]]) -> list[Marker]:
    """Give each site a place of its own on its side of the midline, so that all together move the least."""
    from scipy import optimize, spatial  # slow to load, and every `detect` loads this module

    markers = []
    for sign in (-1, 1):
        own = [(spot, *pair) for pair in named if (spot := _spot(pair[1])) and (spot[0] - MIDLINE_PX) * sign > 0]
        if own:
            places = _places(sign, len(own))
            costs = spatial.distance.cdist([spot for spot, *_ in own], places, "sqeuclidean")
            chosen = optimize.linear_sum_assignment(costs)[1]
            markers += [Marker(x, y, *entry) for (x, y), entry in zip((places[n] for n in chosen), own, strict=True)]
    return markers


def _places(sign: int, count: int) -> list[tuple[int, int]]:
    """Return the places for markers on one side. Rows are added below the gland until there is room."""
    return [
        (MIDLINE_PX + sign * round((column + 0.5) * _PITCH_PX[0]), _FIRST_ROW_PX + row * _PITCH_PX[1])
        for row in range(max(_ROWS, math.ceil(count / _COLUMNS)))
        for column in range(_COLUMNS)
    ]


@functools.cache
def _rings(scheme: str, level: int) -> dict[str, list[Array]]:
    """Return the outline of each section that a level shows."""
    sections = idealised_sections(scheme, level)
    return {
        str(name): [np.rint(ring[::4]).astype(int) for ring in outlines(mask)]
        for number, name in enumerate(SCHEMES[scheme][0], 1)
        if (mask := sections == number).any()
    }
