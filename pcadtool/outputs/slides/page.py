"""A slide's page."""

from __future__ import annotations

import base64
from collections.abc import Iterator

import numpy as np

from pcadtool.contours import outlines
from pcadtool.outputs.document import plain_text
from pcadtool.outputs.pages import render
from pcadtool.outputs.pictures import LESION_COLOUR
from pcadtool.outputs.slides import pictures, terms, wording
from pcadtool.outputs.slides.document import document
from pcadtool.outputs.slides.places import anchor, ruler
from pcadtool.results.result import SlideResult, computed
from pcadtool.results.section_statements import FEATURES, PATTERN_4_PERCENT
from pcadtool.results.slides import FAULTS, TILE_PX, Kind, Part, PyramidLevel, Region, SlideMaps
from pcadtool.results.terms import POSITIVE
from pcadtool.results.verdict.slides import severity

_MAX_TILES = 3000  # of one resolution: some 250 mm² of needle cores, and 60 MB of page
_SCORES = sorted((f"{primary}+{secondary}" for primary in "345" for secondary in "345"), key=severity)


def page(result: SlideResult) -> bytes:
    maps, images, findings = computed(result.maps), computed(result.images), result.findings
    box, kinds = pictures.tissue_box(maps), np.unique(maps.kinds[maps.tissue | (maps.kinds == Kind.PEN)])
    regions = sorted(findings.regions, key=lambda region: (region.status != POSITIVE, -region.probability))
    layers = {"heat": pictures.heat_layer(maps, box), "faults": pictures.fault_layer(maps, box)}
    if maps.detected and maps.high_grade is not None:
        layers["grade"] = pictures.grade_layer(maps, box)
    colours = {POSITIVE: LESION_COLOUR, "equivocal": terms.EQUIVOCAL_COLOUR, "stretch": terms.STRETCH_COLOUR}
    scene = {
        "cellUm": maps.cell_um,
        "tilePx": TILE_PX,
        "box": [int(n) for n in (box[1].start, box[0].start, box[1].stop - box[1].start, box[0].stop - box[0].start)],
        "resolutionsUm": [level.um_per_px for level in images.pyramid],
        "colours": {name: f"rgb{colour}" for name, colour in (colours | {"aside": (120, 120, 120)}).items()},
        "regions": [_region(r, r.status, maps) for r in regions] + [_region(r, "aside", maps) for r in maps.set_aside],
        "levels": list(_levels(result)),
        "pattern4Percent": PATTERN_4_PERCENT,
    }
    return render(
        "slide.html",
        result=result,
        findings=findings,
        regions=sorted((*regions, *maps.set_aside), key=lambda region: region.number),
        scene=scene,
        tiles=[tile for index, level in enumerate(images.pyramid) for tile in _tiles(index, level, maps)],
        is_thinned=len(images.pyramid[0].tiles) > _MAX_TILES,
        layers=layers,
        overview=pictures.overview(result),
        fields=[(caption, base64.b64encode(jpeg).decode()) for caption, jpeg in images.fields],
        faults={
            FAULTS[kind]: colour
            for kind, colour in terms.FAULT_COLOURS.items()
            if kind in kinds or (kind == Kind.INK and Kind.PEN in kinds)
        },
        diagnoses={"benign": "benign", "asap": "ASAP"} | {score: f"Gleason {score}" for score in _SCORES},
        features=FEATURES,
        report_text=plain_text(document(result)),
        wording=wording,
        terms=terms,
    )


def _region(region: Region, status: str, maps: SlideMaps) -> dict[str, object]:
    part = maps.regions[region.number]
    (top, bottom), (left, right) = ((int(side.start), int(side.stop)) for side in part.box)
    return {
        "number": region.number,
        "status": status,
        "box": [left, top, right - left, bottom - top],
        "anchor": anchor(part).tolist(),
        "path": _path(part),
    }


def _path(part: Part) -> str:
    corner = np.array([part.box[1].start, part.box[0].start]) + 0.5
    return "".join("M" + " ".join(f"{n:g}" for n in (ring + corner).ravel()) + "Z" for ring in outlines(part.mask))


def _levels(result: SlideResult) -> Iterator[dict[str, object]]:
    for section, levels in zip(result.sections, computed(result.maps).sections, strict=False):
        for index, level in enumerate(levels, 1):
            yield {
                "section": section.number,
                "level": index,
                "name": section.name + f", level {index}" * (len(levels) > 1),
                "top": level.part.cells[0, ::-1].tolist(),
                "ruler": ruler(level).round(2).tolist(),
            }


def _tiles(index: int, level: PyramidLevel, maps: SlideMaps) -> Iterator[tuple[str, str]]:
    """The tiles are JPEG already, so they cost next to nothing. Of too many, the most suspicious are kept."""
    places, side = list(level.tiles), round(TILE_PX * level.um_per_px / maps.cell_um)
    if len(places) > _MAX_TILES:
        places.sort(key=lambda p: -maps.probability[p[0] * side :, p[1] * side :][:side, :side].max(initial=0))
    for row, column in places[:_MAX_TILES]:
        yield f"{index}-{row}-{column}", base64.b64encode(level.tiles[row, column]).decode()
