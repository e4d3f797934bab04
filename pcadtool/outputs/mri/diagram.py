"""The diagram of the biopsy sections, with the patient's right on the left."""

from __future__ import annotations

import functools

import numpy as np
from PIL import Image, ImageDraw

from pcadtool.geometry import Array
from pcadtool.outputs.pictures import STATUS_COLOURS, font
from pcadtool.results.result import MriResult
from pcadtool.results.schemes import LEVELS, SCHEMES, Position
from pcadtool.results.terms import EQUIVOCAL, POSITIVE

HEIGHT_PX, WIDTH_PX = 250, 400
_CENTRE_PX, _RADIUS_PX = (138, 199.5), (100, 150)


@functools.cache
def idealised_sections(scheme: str, level: int, long: bool = True) -> Array:
    """Return the sections' numbers on one level of an idealised gland, divided by the same rules as a patient's."""
    down, across = (
        (index - centre) / radius
        for index, centre, radius in zip(np.indices((HEIGHT_PX, WIDTH_PX)), _CENTRE_PX, _RADIUS_PX, strict=True)
    )
    inside = np.abs(across) ** 2.4 + np.abs(down) ** 2.4 < 1
    peripheral = (across / 0.66) ** 2 + ((down + 0.3) / 0.78) ** 2 > 1
    peripheral &= (down > -0.4) | (np.abs(across) > 0.6)
    position = Position(np.full(inside.shape, level), across, (down + 1) / 2, peripheral, long)
    return np.asarray((SCHEMES[scheme][1](position) + 1) * inside)


def section_diagram(result: MriResult) -> Image.Image:
    findings, scheme = result.findings, result.provenance.settings.sections or "pirads"
    names, _ = SCHEMES[scheme]
    colours = np.array([(255, 255, 255), *(STATUS_COLOURS[section.status] for section in findings.sections)], np.uint8)
    picture = Image.new("RGB", (WIDTH_PX * len(LEVELS), HEIGHT_PX))
    for level, title in enumerate(("Base", "Mid-gland", "Apex")):
        labels = idealised_sections(scheme, level, long=len(findings.sections) == len(names))
        pixels = colours[labels]
        pixels[(labels != np.roll(labels, 1, 0)) | (labels != np.roll(labels, 1, 1))] = 70
        panel = Image.fromarray(pixels)
        draw = ImageDraw.Draw(panel)
        for text, place in ((title, (200, 18)), ("R", (34, 138)), ("L", (366, 138))):
            draw.text(place, text, "black", font(18), "mm")
        for number in np.unique(labels[labels > 0]):
            section = findings.sections[number - 1]
            row, column = np.median(np.argwhere(labels == number), axis=0)
            scored = section.status in (POSITIVE, EQUIVOCAL) and section.probability is not None and not result.review
            score = f"\n{section.probability:.0%}" if scored else ""
            draw.text((column, row), (names[number - 1].part + score).strip(), "black", font(13), "mm", 0, "center")
        picture.paste(panel, (level * WIDTH_PX, 0))
    return picture
