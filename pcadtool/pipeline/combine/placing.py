"""Set a biopsy site against the MRI's lesions.

A core has sampled a lesion only if it was aimed at it: by a row of a plan, or by the number of a lesion that a
radiologist has signed. Any other core is set against the lesion by its planned track or, for want of one, its words.
"""

from __future__ import annotations

import itertools
from dataclasses import replace
from typing import NamedTuple

from pcadtool.results.mri import Lesion, MriFindings
from pcadtool.results.patient import AWAY, CROSSED, SAME_REGION, SAMPLED, Relation
from pcadtool.results.plan import SYSTEMATIC, TARGETED, Core
from pcadtool.results.result import Record
from pcadtool.results.schemes import HALVES, LEVELS, SIDES
from pcadtool.results.sites import SECTION_NAMES, Site, parse_site

# Less of a lesion than both of these only grazes a place.
_REAL_SHARE, _REAL_ML = 0.15, 0.5
_NEAR_MM = 5.0  # about as far as a needle strays from its plan
_Place = tuple[str, ...]  # a side, a level and a half


class Placed(NamedTuple):
    """`position` is across the gland and from its front to its back, if more than the site's words tell it."""

    site: Site
    relation: Relation | None = None
    lesions: tuple[int, ...] = ()
    note: str = ""
    position: tuple[float, float] | None = None
    planned_core: int | None = None


def place(site: Site, mri: Record[MriFindings], *, could_guide: bool) -> Placed:
    placed = Placed(site)
    if site.plan_core is not None:
        placed = _by_plan(site, mri.findings, could_guide)
    elif site.target is not None:
        placed = _by_number(site, mri, could_guide)
    site, lesions = placed.site, mri.findings.lesions
    if placed.relation or (lesions and not site.side):
        return placed
    near = tuple(lesion.number for lesion in lesions if _in_region(site, lesion))
    return placed._replace(relation=SAME_REGION if near else AWAY, lesions=near)


def _by_plan(site: Site, findings: MriFindings, could_guide: bool) -> Placed:
    row = findings.planned_core(site.plan_core or 0) if could_guide else None
    if row is None:
        return Placed(site, note=f'"{site.text}" names a planned core, but no plan that was made for it is known.')
    if _contradicts(site, row):
        planned = f"{row.label} was planned for {row.site}, {row.side} {row.level}"
        return Placed(site, note=f'"{site.text}" is not tied to the plan, which it contradicts: {planned}.')
    named = parse_site(row.site if row.kind == SYSTEMATIC else next(iter(row.sections), ""))
    planned_site = parse_site(f"{row.side} {row.level}")
    level, part = site.level or planned_site.level, site.part or named.part
    site = replace(site, side=planned_site.side, level=level, part=part, targeted=row.kind != SYSTEMATIC)
    placed, numbers = Placed(site, position=row.place, planned_core=row.number), [x.number for x in findings.lesions]
    if row.kind == TARGETED and row.lesion:
        if row.lesion in numbers:
            return placed._replace(relation=SAMPLED, lesions=(row.lesion,))
        placed = placed._replace(note=f'"{site.text}" was aimed at lesion {row.lesion}, which has since been dropped.')
    if crossed := tuple(number for number in numbers if row.lesion_distances_mm.get(number) == 0):
        return placed._replace(relation=CROSSED, lesions=crossed)
    near = tuple(lesion.number for lesion in findings.lesions if _is_near(row, site, lesion))
    return placed._replace(relation=SAME_REGION if near else AWAY, lesions=near)


def _contradicts(site: Site, row: Core) -> bool:
    """A core is long, so it may be labelled by any level or half that it passes through."""
    crossed = [SECTION_NAMES[name] for name in row.sections]
    levels = {row.level, *(section.level for section in crossed)}
    halves = {half for section in crossed for half in _halves(parse_site(section.part).part)}
    return (
        site.side not in (None, row.side)
        or (site.level not in (None, *levels) and levels <= set(LEVELS))
        or bool(halves and halves.isdisjoint(_halves(site.part)))
        or site.target not in (None, row.lesion)
    )


def _is_near(row: Core, site: Site, lesion: Lesion) -> bool:
    if row.lesion == lesion.number:
        return True
    if lesion.number not in row.lesion_distances_mm:  # it was drawn after the plan was made
        return _in_region(site, lesion)
    return row.lesion_distances_mm[lesion.number] <= _NEAR_MM and _in_region(Site("", site.side), lesion)


def _by_number(site: Site, mri: Record[MriFindings], could_guide: bool) -> Placed:
    lesion = next((lesion for lesion in mri.findings.lesions if lesion.number == site.target), None)
    if not (lesion and mri.review and could_guide):
        return Placed(site, note=f'The number in "{site.text}" is the radiologist\'s, and ties it to no lesion here.')
    if not _in_region(site, lesion):
        return Placed(site, note=f'"{site.text}" is not where lesion {lesion.number} lies, so the two are not tied.')
    volumes_ml = _volumes_at(site, lesion)
    side, level, half = max(volumes_ml, key=volumes_ml.__getitem__)
    position = (0.45 if side == "left" else -0.45, 0.3 if half == "anterior" else 0.75)
    site = replace(site, side=site.side or parse_site(lesion.side).side, level=parse_site(level).level)
    return Placed(site, SAMPLED, (lesion.number,), position=position)


def _in_region(site: Site, lesion: Lesion) -> bool:
    """Whether a real part of the lesion lies where the site's words allow."""
    volume_ml = sum(_volumes_at(site, lesion).values())
    return volume_ml > 0 and volume_ml >= min(_REAL_SHARE * sum(_extent(lesion).values()), _REAL_ML)


def _volumes_at(site: Site, lesion: Lesion) -> dict[_Place, float]:
    words = set((site.part or "").split())
    # A systematic core that is named by its level alone is taken from the back of the gland.
    is_plain = site.level and not site.targeted and words <= {"medial", "lateral", "peripheral"}
    halves = () if "vesicle" in words else ("posterior",) if is_plain else _halves(site.part)
    return {
        (side, level, half): volume_ml
        for (side, level, half), volume_ml in _extent(lesion).items()
        if site.side in (None, side) and site.level in (None, level) and half in halves
    }


def _extent(lesion: Lesion) -> dict[_Place, float]:
    """Where no extent was measured, as by release 0.3.0, the lesion fills its sections on its own side."""
    if lesion.extent_ml:
        return {tuple(name.split()): volume_ml for name, volume_ml in lesion.extent_ml.items()}
    sides = [lesion.side] if lesion.side in SIDES else SIDES
    return {
        where: lesion.volume_ml
        for section in map(SECTION_NAMES.__getitem__, lesion.sections)
        for where in itertools.product(
            [side for side in sides if section.side in (side, "middle")],
            [section.level] if section.level in LEVELS else LEVELS,
            _halves(parse_site(section.part).part),
        )
    }


def _halves(part: str | None) -> tuple[str, ...]:
    return tuple(half for half in HALVES if half in (part or "").split()) or HALVES
