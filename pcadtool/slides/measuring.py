"""Measure regions and cores, be the outlines the model's or a pathologist's."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from scipy import ndimage

from pcadtool.errors import InputError
from pcadtool.geometry import Array
from pcadtool.results.section_statements import Stretch
from pcadtool.results.slides import FAULTS, Level, Part, Region, SlideMaps, SlideSection
from pcadtool.results.terms import EQUIVOCAL, NEGATIVE, NOT_ASSESSED, POSITIVE, WORST_FIRST, Status
from pcadtool.slides.scan import area_mm2
from pcadtool.slides.unread import blocks_a_negative, unread_mm2, worth_naming

JOINED_CELLS = 7  # specks this near to each other, as beside a lumen, are one region


def regions_in(cells: Array, sections: Sequence[Sequence[Level]]) -> Iterator[Part]:
    """Divide a mask of the slide's cells into regions, each within one level."""
    for level in (level for levels in sections for level in levels):
        own = cells[level.box] & level.mask
        labels, count = ndimage.label(ndimage.maximum_filter(own, JOINED_CELLS))
        for label in range(1, count + 1):
            yield Part.of(own & (labels == label), level.box)


def section_of(part: Part, maps: SlideMaps) -> int:
    """Return the number of the section that holds most of a region."""
    counts = [sum(int(_within(level, [part]).sum()) for level in levels) for levels in maps.sections]
    if not any(counts):
        raise InputError("an outline lies off the tissue; check that it was drawn on this slide")
    return counts.index(max(counts)) + 1


def measure_region(number: int, maps: SlideMaps, size_px: tuple[int, int], pixel_um: tuple[float, float]) -> Region:
    part = maps.regions[number]
    section = section_of(part, maps)
    outer_rings = [rings[0] for rings in part.polygons_px(maps.cell_um, size_px, pixel_um)]
    return Region(
        number=number,
        probability=float(maps.probability[part.box][part.mask].max()),
        area_mm2=round(area_mm2(part.mask), 5),
        section=section,
        outline_px=tuple((x, y) for x, y in max(outer_rings, key=len).tolist()),
        high_grade_percent=_high_grade_percent(part, maps),
    )


def measure_section(
    number: int, regions: Sequence[Region], maps: SlideMaps, stretches: Sequence[Stretch] = ()
) -> SlideSection:
    """Return a core's worst level. A pathologist's stretches take the place of the regions of cancer."""
    own, levels = [region for region in regions if region.section == number], maps.sections[number - 1]
    cancer, equivocal = ([maps.regions[r.number] for r in own if r.status == s] for s in (POSITIVE, EQUIVOCAL))
    measured = [
        replace(_level(level, () if stretches else cancer, equivocal, maps), number=number, level=index)
        for index, level in enumerate(levels, 1)
    ]
    measured = [_with_stretches(one, [s for s in stretches if s.level == one.level]) for one in measured]
    worst = min(
        measured,
        key=lambda s: (WORST_FIRST.index(s.status), -(s.cancer_length_mm or s.equivocal_length_mm), -s.probability),
    )
    by_reader = [region.origin != "model" for region in own if region.status == POSITIVE]
    if stretches or any(by_reader):  # the model has graded only its own regions
        worst = replace(worst, high_grade_percent=None)
    return replace(
        worst,
        levels=len(levels),
        probability=max(one.probability for one in measured),
        measured_by="pathologist" if stretches or (by_reader and all(by_reader)) else "model",
    )


def _level(level: Level, cancers: Sequence[Part], doubts: Sequence[Part], maps: SlideMaps) -> SlideSection:
    cancer, equivocal, unread = _within(level, cancers), _within(level, doubts), unread_mm2(level, maps.kinds)
    status: Status
    if cancer.any():
        status, suspect = POSITIVE, cancer
    elif blocks_a_negative(unread, area_mm2(level.mask)):  # a doubt in what was read says nothing of the rest
        status, suspect = NOT_ASSESSED, cancer
    else:
        status, suspect = EQUIVOCAL if equivocal.any() else NEGATIVE, equivocal
    cancer_mm = level.covered_mm(cancer)
    return SlideSection(
        number=0,
        name="",
        status=status,
        probability=float(maps.probability[level.box][level.mask].max()),
        length_mm=round(level.length_mm, 3),
        cancer_length_mm=round(cancer_mm, 3),
        cancer_extent_mm=round(level.extent_mm(cancer), 3),
        involved_percent=round(100 * cancer_mm / level.length_mm, 3),
        equivocal_length_mm=round(level.covered_mm(equivocal), 3),
        area_mm2=round(area_mm2(level.mask), 3),
        high_grade_percent=_high_grade_percent(Part(level.box, suspect), maps),
        fragments=level.fragments,
        unread_mm2=round(float(sum(unread.values())), 3),
        faults=tuple(FAULTS[kind] for kind in worth_naming(unread)),
    )


def _with_stretches(level: SlideSection, stretches: Sequence[Stretch]) -> SlideSection:
    """Where stretches overlap, the length counts once."""
    if not stretches:
        return level
    spans = sorted((min(one.from_mm, level.length_mm), min(one.to_mm, level.length_mm)) for one in stretches)
    cancer_mm = reached_mm = 0.0
    for from_mm, to_mm in spans:
        cancer_mm += max(to_mm - max(from_mm, reached_mm), 0)
        reached_mm = max(reached_mm, to_mm)
    return replace(
        level,
        status=POSITIVE,
        cancer_length_mm=round(cancer_mm, 3),
        cancer_extent_mm=round(reached_mm - spans[0][0], 3),
        involved_percent=round(100 * cancer_mm / level.length_mm, 3),
    )


def _within(level: Level, parts: Sequence[Part]) -> Array:
    """Return the cells of a level that some parts cover, in its box."""
    covered = np.zeros_like(level.mask)
    for part in parts:
        cells = part.cells - [side.start for side in level.box]
        covered[tuple(cells[((cells >= 0) & (cells < covered.shape)).all(axis=1)].T)] = True
    return np.asarray(covered & level.mask)


def _high_grade_percent(part: Part, maps: SlideMaps) -> float | None:
    if maps.high_grade is None or not part.mask.any():
        return None
    return round(100 * float(maps.high_grade[part.box][part.mask].mean()), 1)
