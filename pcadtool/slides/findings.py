"""From a slide to what the model reports: a verdict per core, cancer lengths and regions."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from pcadtool.geometry import Array
from pcadtool.methods import OUTSIDE_THRESHOLD
from pcadtool.models.loader import Model
from pcadtool.results.review import Statements
from pcadtool.results.slides import Kind, SlideFindings, SlideMaps
from pcadtool.results.terms import EQUIVOCAL, POSITIVE, Status
from pcadtool.results.verdict.slides import decided
from pcadtool.slides.cores import find_cores
from pcadtool.slides.marks import Thresholds, mark
from pcadtool.slides.measuring import measure_region, measure_section, regions_in
from pcadtool.slides.methods import method_of
from pcadtool.slides.outside import HeatMap, no_judgement, outside_marks, with_unreached
from pcadtool.slides.scan import CELL_UM, Scan, area_mm2, no_tissue, scan
from pcadtool.slides.slide import Slide
from pcadtool.slides.unread import quality_of


class Analysis(NamedTuple):
    findings: SlideFindings
    maps: SlideMaps
    darkness: Array


def examine(
    slide: Slide,
    thumbnail: Array,
    model: Model | HeatMap,
    cores: int | None = None,
    keep: Callable[[int, int, Array], None] = lambda *_: None,
    threshold: float | None = None,
) -> Analysis:
    """Analyse a slide that `colour.calibrated` returned. `keep` is given the pixels as they are read."""
    if isinstance(model, HeatMap):
        scanned, level = scan(slide, thumbnail, no_judgement, keep), threshold or OUTSIDE_THRESHOLD
        scanned = scanned._replace(kinds=with_unreached(scanned.kinds, model))
        return describe(scanned, Thresholds(level, level, level), slide, cores, model)
    thresholds = Thresholds.of(model)
    if threshold:
        thresholds = Thresholds(threshold, min(thresholds.equivocal, threshold), min(thresholds.faint, threshold))
    return describe(scan(slide, thumbnail, method_of(model), keep), thresholds, slide, cores)


def describe(
    scanned: Scan, thresholds: Thresholds, slide: Slide, cores: int | None = None, heat: HeatMap | None = None
) -> Analysis:
    kinds = scanned.kinds
    tissue = find_cores(kinds >= Kind.READABLE, scanned.darkness, CELL_UM, ink=kinds == Kind.PEN, stated=cores)
    if not tissue.cores:
        raise no_tissue()
    thresholds = thresholds.for_area(area_mm2(kinds >= Kind.READABLE))
    marks = outside_marks(kinds, tissue, heat, thresholds.positive) if heat else mark(scanned, tissue, thresholds)
    levels = tuple(core.levels for core in tissue.cores)
    marked: dict[Status, Array] = {POSITIVE: marks.cancer, EQUIVOCAL: marks.equivocal}
    found = [(status, part) for status, cells in marked.items() for part in regions_in(cells, levels)]
    found.sort(key=lambda pair: (pair[0] != POSITIVE, -marks.probability[pair[1].box][pair[1].mask].max()))
    parts = {number: part for number, (_, part) in enumerate(found, 1)}
    maps = SlideMaps(
        cell_um=CELL_UM,
        kinds=kinds,
        probability=marks.probability,
        high_grade=marks.high_grade,
        glands=marks.glands,
        sections=levels,
        detected=parts,
        regions=parts,
    )
    regions = [
        replace(measure_region(number, maps, slide.size_px, slide.pixel_um), status=status)
        for number, (status, _) in enumerate(found, 1)
    ]
    sections = tuple(measure_section(number, regions, maps) for number in range(1, len(levels) + 1))
    measured = SlideFindings(
        conclusion="",
        score=max(section.probability for section in sections),
        threshold=thresholds.positive,
        equivocal_threshold=thresholds.equivocal,
        size_px=slide.size_px,
        pixel_um=slide.pixel_um,
        counted=tissue.counted,
        count_note=tissue.note,
        lesions=(),
        sections=sections,
        quality=quality_of(scanned, tissue, slide),
    )
    return Analysis(decided(measured, regions, Statements(), cores), maps, scanned.darkness)
