"""Make up for the review data that a slide's result of release 0.3.0 lacks, from its outlines and its slide.

No model runs, so the regions and figures stay those that were seen and signed.
"""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from pcadtool.geometry import Array, Volume
from pcadtool.inputs.cases import Case
from pcadtool.inputs.masks.files import read_segments
from pcadtool.inputs.masks.geojson import paint
from pcadtool.inputs.masks.slide_masks import read_slide_shapes
from pcadtool.inputs.slides.files import dicom_levels, open_case
from pcadtool.results.outlines import runs_of
from pcadtool.results.result import SlideResult, computed
from pcadtool.results.review import Review
from pcadtool.results.slides import Kind, Level, Part, SlideFindings, SlideImages, SlideMaps, painted
from pcadtool.results.statements import AboutLesion, Signature
from pcadtool.results.terms import POSITIVE
from pcadtool.slides.colour import calibrated
from pcadtool.slides.cores import find_cores
from pcadtool.slides.fields import suspicious_fields
from pcadtool.slides.pyramid import Pyramid
from pcadtool.slides.review import reviewed
from pcadtool.slides.scan import CELL_UM, Judgement, Scan, scan
from pcadtool.slides.slide import Layout
from pcadtool.store.stored import unreviewed_folder

_HIGH_GRADE = "like pattern 4 or 5"


def from_input(stored: SlideResult, case: Case) -> SlideResult:
    folder, model = computed(stored.folder), stored.model_findings
    slide, thumbnail = calibrated(open_case(case, model.pixel_um[0] if len(set(model.pixel_um)) == 1 else None))
    pyramid, grid = Pyramid(slide), slide.grid(CELL_UM)
    scanned = scan(slide, thumbnail, lambda _, wanted, *__: Judgement(np.zeros(wanted.shape), wanted), pyramid.add)
    with unreviewed_folder(folder) as unreviewed:
        outlines = _outlines(unreviewed, slide)
    detected = {region.number: outlines[f"Region {region.number}"] for region in model.regions}
    review = stored.review and _with_regions(stored, detected, _outlines(folder, slide), grid.shape)
    if review:
        renumbered = zip(review.model.regions, model.regions, strict=True)
        model, detected = review.model, {new.number: detected[old.number] for new, old in renumbered}
    shape, is_graded = scanned.kinds.shape, any(region.high_grade_percent is not None for region in model.regions)
    glands = [s.mask().resample(grid).array[0] for s in read_segments(folder / "anatomy.dcm", grid)[1:]]
    maps = SlideMaps(
        cell_um=CELL_UM,
        kinds=scanned.kinds,
        probability=stored.probability.resample(grid, nearest=True).array[0].astype(np.float32),
        high_grade=painted((p for name, p in outlines.items() if _HIGH_GRADE in name), shape) if is_graded else None,
        glands=glands[0] > 0 if glands else np.zeros(shape, bool),
        sections=tuple(_levels(outlines[section.name], scanned) for section in model.sections),
        detected=detected,
        regions=detected,
    )
    images = SlideImages(fields=suspicious_fields(model, maps, slide), pyramid=pyramid.levels(scanned.darkness))
    return replace(
        stored,
        review=review,
        probability=Volume(maps.probability[None], grid),
        maps=reviewed(model, maps, review.statements, None)[1] if review else maps,
        images=images,
        levels=tuple(dicom_levels(computed(case.scanned().path("slide")))),
    )


def _outlines(folder: Path, layout: Layout) -> dict[str, Part]:
    """Return each feature of a result's GeoJSON, by its name."""
    shapes, size = read_slide_shapes(folder / "findings.geojson", layout, CELL_UM), layout.shape_at(CELL_UM)
    return {name: Part.of(paint(list(own), size)) for name, own in itertools.groupby(shapes, lambda shape: shape.title)}


def _levels(section: Part, scanned: Scan) -> tuple[Level, ...]:
    stained: Array = painted([section], scanned.kinds.shape)
    tissue = find_cores(stained, scanned.darkness, CELL_UM, ink=scanned.kinds == Kind.PEN, stated=1)
    return tuple(level for core in tissue.cores for level in core.levels)


def _with_regions(
    stored: SlideResult, detected: Mapping[int, Part], signed: Mapping[str, Part], shape: tuple[int, ...]
) -> Review[SlideFindings]:
    """State what became of the model's regions. They take the numbers that they were signed under, or the next free."""
    review, free = computed(stored.review), itertools.count(len(stored.findings.regions) + 1)
    last = max(review.signatures[::-1], key=lambda one: any("Gleason" not in change for change in one.changes))
    author = Signature(reader=last.reader, organisation=last.organisation, signed_at=last.signed_at)
    outlines = {region: signed[f"Region {region.number}"] for region in stored.findings.regions}
    stated: dict[int, AboutLesion] = {}
    regions = []
    for region in review.model.regions:
        own = detected[region.number].cells
        same = next((other for other, part in outlines.items() if np.array_equal(part.cells, own)), None)
        regions.append(replace(region, number=(number := same.number if same else next(free))))
        if same and outlines.pop(same) and same.status != region.status:
            stated[number] = AboutLesion(kept=True, authors={"kept": author})
        elif not same and not review.statements.section(region.section).excludes_cancer:
            stated[number] = AboutLesion(kept=False, authors={"kept": author})
    for region, part in outlines.items():
        runs = runs_of(painted([part], shape[1:])[None])
        stated[region.number] = AboutLesion(
            kept=region.status == POSITIVE, outline=runs, authors=dict.fromkeys(("kept", "outline"), author)
        )
    count = len(review.model.lesions)
    model = replace(review.model, lesions=tuple(regions[:count]), candidates=tuple(regions[count:]))
    return replace(review, model=model, statements=replace(review.statements, lesions=dict(sorted(stated.items()))))
