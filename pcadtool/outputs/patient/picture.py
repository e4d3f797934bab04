"""The diagram of the gland as a picture, for the PDF. The page draws the same panels as SVG."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageDraw

from pcadtool.outputs.mri.diagram import WIDTH_PX
from pcadtool.outputs.patient.diagram import MARKER_PX, MIDLINE_PX, Panel, panels
from pcadtool.outputs.pictures import STATUS_COLOURS, font
from pcadtool.results.patient import SAMPLED, PatientFindings

LESION_FILL, LESION_EDGE = "#b9a3e3", "#5b3d99"
_SCALE, _PANELS_ACROSS = 2, 3


def diagram_picture(findings: PatientFindings) -> Image.Image:
    drawn = panels(findings)
    width, height = WIDTH_PX * _SCALE, max(panel.height for panel in drawn) * _SCALE
    picture = Image.new("RGB", (width * _PANELS_ACROSS, height * -(-len(drawn) // _PANELS_ACROSS)), "white")
    for index, panel in enumerate(drawn):
        picture.paste(_panel(panel), (index % _PANELS_ACROSS * width, index // _PANELS_ACROSS * height))
    return picture


def _panel(panel: Panel) -> Image.Image:
    picture = Image.new("RGB", (WIDTH_PX * _SCALE, panel.height * _SCALE), "white")
    draw = ImageDraw.Draw(picture)

    def write(text: str, x: int, y: int, size_px: int = 17, colour: str = "black") -> None:
        draw.text((x * _SCALE, y * _SCALE), text, colour, font(size_px * _SCALE), "ms")

    for rings, fill, edge in ((panel.gland, "#f6f7f9", "#7b8794"), (panel.lesions, LESION_FILL, LESION_EDGE)):
        for ring in rings:
            draw.polygon(_scaled(ring), fill, edge, _SCALE)
    write(panel.title, MIDLINE_PX, 22)
    for side, x, caption in zip("RL", (-1, 1), panel.captions, strict=True) if panel.gland else ():
        write(side, MIDLINE_PX + 182 * x, 144)
        write(caption, MIDLINE_PX + 100 * x, panel.height - 8, colour=LESION_EDGE)
    for marker in (marker for marker in panel.markers if marker.is_aside):
        draw.line(_scaled([marker[:2], marker.spot]), "black", _SCALE)
    for marker in panel.markers:
        corners = _scaled(np.array(marker[:2]) + np.outer([-0.5, 0.5], MARKER_PX))
        radius = 0 if marker.site.relation == SAMPLED else 10 * _SCALE
        draw.rounded_rectangle(corners, radius, STATUS_COLOURS[marker.site.status], "black", _SCALE)
        write(marker.label, marker.x, marker.y - 2, 14)
        write(marker.positives, marker.x, marker.y + 12, 14)
    return picture


def _scaled(points: ArrayLike) -> list[float]:
    return list((np.ravel(points) * _SCALE).tolist())
