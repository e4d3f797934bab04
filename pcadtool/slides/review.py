"""Measure a slide again from the model's maps and what pathologists have stated. Nothing else goes in."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import spatial

from pcadtool.results.outlines import mask_of
from pcadtool.results.review import Statements
from pcadtool.results.slides import Part, Region, SlideFindings, SlideMaps
from pcadtool.results.terms import POSITIVE
from pcadtool.results.verdict.slides import decided, region_status
from pcadtool.slides.measuring import JOINED_CELLS, measure_region, measure_section


def reviewed(
    model: SlideFindings, maps: SlideMaps, statements: Statements, stated_cores: int | None
) -> tuple[SlideFindings, SlideMaps]:
    """What the statements leave alone keeps the figures that the reader saw, whichever release measures the rest."""
    drawn = {
        number: Part.of(mask_of(stated.outline, (1, *maps.kinds.shape))[0])
        for number, stated in statements.lesions.items()
        if stated.outline
    }
    maps = replace(maps, regions={**maps.detected, **drawn})
    known = {region.number: region for region in model.regions}
    for number in drawn:
        region = measure_region(number, maps, model.size_px, model.pixel_um)
        known[number] = replace(region, high_grade_percent=None, origin="changed" if number in known else "drawn")
    regions, set_aside = [], []
    for _, region in sorted(known.items()):
        rim_of = list(_bordered(region, model, maps)) if statements.dropped else []
        if status := region_status(region, statements, rim_of):
            regions.append(replace(region, status=status))
        else:
            set_aside.append(region)
    changed = {region.section for region in {*regions} ^ {*model.regions}}
    sections = []
    for section in model.sections:
        stated = statements.section(section.number)
        stretches = () if stated.excludes_cancer else stated.stretches or ()
        if section.number in changed or stretches:
            section = measure_section(section.number, regions, maps, stretches)
        sections.append(section)
    findings = decided(replace(model, sections=tuple(sections)), regions, statements, stated_cores)
    return findings, replace(maps, set_aside=tuple(set_aside))


def _bordered(region: Region, model: SlideFindings, maps: SlideMaps) -> Iterator[int]:
    """Yield the numbers of the model's regions of cancer whose rim an equivocal one is."""
    if region.status == POSITIVE:
        return
    rim = spatial.KDTree(maps.detected[region.number].cells)
    for lesion in model.lesions:
        if lesion.section == region.section:
            distances, _ = rim.query(maps.detected[lesion.number].cells, distance_upper_bound=JOINED_CELLS)
            if np.isfinite(distances).any():
                yield lesion.number
