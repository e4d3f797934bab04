"""An MRI result's page."""

from __future__ import annotations

from PIL import Image

from pcadtool.outputs.mri import document, wording
from pcadtool.outputs.mri.diagram import section_diagram
from pcadtool.outputs.mri.page_data import page_data
from pcadtool.outputs.mri.pictures import key_image, key_points
from pcadtool.outputs.mri.plan import plan_values
from pcadtool.outputs.pages import render
from pcadtool.outputs.pictures import STATUS_COLOURS
from pcadtool.results.mri import NOT_SEARCHED, SEQUENCE_NAMES, Lesion
from pcadtool.results.result import MriResult
from pcadtool.results.terms import POSITIVE

_MAX_KEY_IMAGES = 4  # PI-RADS reports up to four lesions; the viewer shows all


def page(result: MriResult) -> bytes:
    return render(
        "mri.html",
        result=result,
        findings=result.findings,
        provenance=result.provenance,
        wording=wording,
        key_images=_key_images(result),
        study=page_data(result),
        report_text=document.text(result).decode(),
        diagram=section_diagram(result),
        colours=STATUS_COLOURS,
        sequences=SEQUENCE_NAMES,
        searched=[section for section in result.sections if section.reason != NOT_SEARCHED],
        outside=[section for section in result.sections if section.reason == NOT_SEARCHED],
        **plan_values(result),
    )


def _key_images(result: MriResult) -> dict[Lesion | None, Image.Image]:
    """Return pictures of the lesions that matter most or, under None, of the highest score."""
    if not result.lesions:
        return {None: key_image(result, key_points(result)[0])}
    points = dict(zip(result.lesions, key_points(result), strict=True))
    ranked = sorted(points, key=lambda lesion: (not lesion.index, lesion.status != POSITIVE, -(lesion.category or 0)))
    return {lesion: key_image(result, points[lesion]) for lesion in ranked[:_MAX_KEY_IMAGES]}
