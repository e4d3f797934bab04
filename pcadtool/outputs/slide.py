"""A slide's page, findings.json and GeoJSON."""

from __future__ import annotations

from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from pcadtool.geometry import Array, Box, bounding_box
from pcadtool.outputs.pages import render
from pcadtool.outputs.pictures import LESION_COLOUR, font, heat_overlay, outlines, polygons
from pcadtool.outputs.provenance import Provenance
from pcadtool.outputs.research import SCHEMA, to_json
from pcadtool.slides.findings import SlideFindings
from pcadtool.slides.scan import CELL_UM
from pcadtool.slides.slide import Slide

_OVERVIEW_PX = (1400, 900)
_FIELDS, _FIELD_PX = 6, 512


def slide_files(
    findings: SlideFindings, slide: Slide, darkness: Array, study_uid: str, provenance: Provenance
) -> dict[str, bytes]:
    def outline_px(box: Box, mask: Array) -> list[Any]:
        """Return polygons in pixels of the first level, counted from the corner of the scanned area as QuPath does."""
        corner, scale = np.array([box[1].start, box[0].start]) + 0.5, CELL_UM / np.array(slide.pixel_um)
        return [
            [np.clip((ring + corner) * scale, 0, slide.size_px).round(1).tolist() for ring in rings]
            for rings in polygons(mask)
        ]

    sections: list[dict[str, Any]] = [
        {"number": s.number, "name": f"Section {s.number}", "status": s.status, "probability": s.probability}
        | {
            name: round(getattr(s, name), 3)
            for name in ("length_mm", "cancer_length_mm", "cancer_extent_mm", "involved_percent", "area_mm2")
        }
        for s in findings.sections
    ]
    regions: list[dict[str, Any]] = [
        {"number": n, "probability": r.probability, "area_mm2": round(r.area_mm2, 5), "section": r.section}
        for n, r in enumerate(findings.regions, 1)
    ]
    shapes = {
        kind: [outline_px(p.box, p.mask) for p in parts]
        for kind, parts in (("Tissue", findings.sections), ("Tumor", findings.regions))
    }
    features = [
        _feature(kind, f"{noun} {facts['number']}", facts, shape)
        for kind, noun, described in (("Tissue", "Section", sections), ("Tumor", "Region", regions))
        for facts, shape in zip(described, shapes[kind], strict=True)
    ]
    content = {
        "schema": SCHEMA,
        "case": provenance.case,
        "modality": "SM",
        "study_uid": study_uid,
        "conclusion": findings.conclusion,
        "score": findings.score,
        "threshold": findings.threshold,
        "size_px": slide.size_px,
        "pixel_um": slide.pixel_um,
        "lesions": [
            facts | {"outline_px": max((rings[0] for rings in shape), key=len)}
            for facts, shape in zip(regions, shapes["Tumor"], strict=True)
        ],
        "sections": sections,
    }
    page = render(
        "slide.html",
        findings=findings,
        provenance=provenance,
        overview=_overview(findings, darkness),
        fields=_fields(findings, slide),
    )
    return {
        "findings.json": to_json(content | provenance.to_json()),
        "findings.geojson": to_json({"type": "FeatureCollection", "features": features}, indent=None),
        "report.html": page,
    }


def _feature(kind: str, name: str, facts: dict[str, Any], shape: list[Any]) -> dict[str, Any]:
    numbers = {key: value for key, value in facts.items() if isinstance(value, float)}
    properties = {"objectType": "annotation", "name": name, "classification": {"name": kind}, "measurements": numbers}
    return {"type": "Feature", "geometry": {"type": "MultiPolygon", "coordinates": shape}, "properties": properties}


def _overview(findings: SlideFindings, darkness: Array) -> Image.Image:
    box = bounding_box(findings.tissue, 12)
    height, width = findings.tissue[box].shape
    scale = min(_OVERVIEW_PX[0] / width, _OVERVIEW_PX[1] / height, 8)
    size = (max(round(width * scale), 1), max(round(height * scale), 1))

    def resized(array: Array) -> Array:
        return np.asarray(Image.fromarray(array).resize(size, Image.Resampling.BILINEAR))

    heat = resized(findings.probability[box]) ** 2
    picture = Image.fromarray(heat_overlay(255 - resized(darkness[box]), heat, 0.4).astype(np.uint8))
    draw = ImageDraw.Draw(picture)
    for line in outlines(resized(findings.cancer[box] * np.uint8(255)) > 127):
        draw.line(line.ravel().tolist(), LESION_COLOUR, 2)
    for section in findings.sections:
        row, column = (
            np.argwhere(section.mask)[0] + [s.start - b.start for s, b in zip(section.box, box, strict=True)]
        ) * scale
        draw.text(
            (column, max(row - 10, 10)),
            str(section.number),
            "black",
            font(18),
            "mm",
            stroke_width=2,
            stroke_fill="white",
        )
    return picture


def _fields(findings: SlideFindings, slide: Slide) -> list[tuple[str, Image.Image]]:
    """Return the most suspicious places at the slide's own resolution, up to 20 times magnification."""
    places = [(f"Region {n}, section {r.section}", r.peak) for n, r in enumerate(findings.regions[:_FIELDS], 1)]
    highest = np.unravel_index(findings.probability.argmax(), findings.probability.shape)
    um_per_px, fields = max(*slide.pixel_um, 0.5), []
    for name, peak in places or [("The highest score", (int(highest[0]), int(highest[1])))]:
        corner = (np.array(peak) + 0.5) * CELL_UM / um_per_px - _FIELD_PX / 2
        row, column = np.clip(corner, 0, np.maximum(np.subtract(slide.shape_at(um_per_px), _FIELD_PX), 0)).astype(int)
        caption = f"{name}: {findings.probability[peak]:.0%}, {_FIELD_PX * um_per_px:.0f} µm across"
        fields.append((caption, Image.fromarray(slide.read(row, column, _FIELD_PX, _FIELD_PX, um_per_px))))
    return fields
