"""Key images and the section diagram, as radiologists view them: the patient's right on the left."""

from __future__ import annotations

import functools

import contourpy
import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

from pcadtool.geometry import Array, Grid, Volume
from pcadtool.mri.anatomy import PERIPHERAL, TRANSITION
from pcadtool.mri.findings import NEGATIVE, NOT_ASSESSED, POSITIVE, Findings
from pcadtool.mri.prepare import Prepared
from pcadtool.mri.sections import LEVELS, SCHEMES, Position

Colour = tuple[int, int, int]
LESION_COLOUR = (255, 64, 48)
ZONE_COLOURS = {PERIPHERAL: (80, 190, 255), TRANSITION: (250, 215, 90)}
STATUS_COLOURS = {POSITIVE: (235, 90, 75), NEGATIVE: (208, 230, 245), NOT_ASSESSED: (150, 150, 150)}
_PANEL_PX = 300


def outlines(mask: Array) -> list[Array]:
    """Return the closed edges of a 2D mask as (column, row) points; pixel centres are whole numbers."""
    lines = contourpy.contour_generator(z=np.pad(mask, 1).astype(float)).lines(0.5)
    return [np.asarray(line) - 1 for line in lines]


def polygons(mask: Array) -> list[list[Array]]:
    """Return each part of a 2D mask as its outer ring, then its holes, in the coordinates of `outlines`."""
    points, offsets = contourpy.contour_generator(z=np.pad(mask, 1).astype(float), fill_type="OuterOffset").filled(
        0.5, 2
    )  # type: ignore[misc]
    return [
        np.split(np.asarray(part) - 1, np.asarray(starts)[1:-1]) for part, starts in zip(points, offsets, strict=True)
    ]


def heat_overlay(rgb: Array, probability: Array, max_opacity: float = 0.7) -> Array:
    """Tint a picture from yellow to red."""
    heat = np.array([255, 230, 0]) - probability[..., None] * np.array([0, 230, 0])
    opacity = np.clip(probability[..., None] * 1.6, 0, max_opacity)
    return np.asarray(rgb * (1 - opacity) + heat * opacity)


def key_image(
    findings: Findings, prepared: Prepared, t2w: Volume | None, point_mm: Array, *, marked: bool
) -> Image.Image:
    """Show the slice through a point on T2w, ADC and high b, and the probability over the first."""
    box = findings.zones.grid
    level = round(box.to_index(point_mm)[0])
    field_mm = max(box.size_mm[1:].max() + 16, 72)
    centre_mm = box.to_patient([level, *(np.array(box.shape[1:]) - 1) / 2])
    view = Grid.around(centre_mm, (1, _PANEL_PX, _PANEL_PX), box.axes, [box.spacing_mm[0], *[field_mm / _PANEL_PX] * 2])

    def plane(volume: Volume) -> Array:
        return np.asarray(volume.with_array(volume.array.astype(np.float32, copy=False)).resample(view).array[0])

    def grey(values: Array, white: float) -> Array:
        return np.repeat(np.clip(values * (255 / max(white, 1e-9)), 0, 255)[..., None], 3, axis=2)

    panels = {}
    if t2w:
        panels["T2w"] = grey(values := plane(t2w), float(np.percentile(values, 99.5)))
    panels["ADC"] = grey(plane(prepared.volume(prepared.adc)), 2400)
    panels["High b"] = grey(
        plane(prepared.volume(prepared.hbv)), max(2.5, float(np.percentile(prepared.hbv[prepared.gland], 99.8)))
    )
    panels["Probability"] = heat_overlay(next(iter(panels.values())), plane(findings.probability))

    gland = outlines(plane(findings.zones.with_array(findings.zones.array > 0)) > 0.5)
    lesions = outlines(plane(findings.zones.with_array(findings.lesion_labels.array > 0)) > 0.5)
    picture = Image.new("RGB", (_PANEL_PX * len(panels), _PANEL_PX))
    for index, (name, pixels) in enumerate(panels.items()):
        panel = Image.fromarray(pixels.astype(np.uint8))
        draw = ImageDraw.Draw(panel)
        for lines, colour in (
            (gland, ZONE_COLOURS[PERIPHERAL]),
            ([] if name == "Probability" else lesions, LESION_COLOUR),
        ):
            for line in lines:
                draw.line(line.ravel().tolist(), colour)
        if marked and name == "Probability":
            _, row, column = view.to_index(point_mm)
            draw.line([column - 5, row, column + 5, row], "white")
            draw.line([column, row - 5, column, row + 5], "white")
        bar_px = 10 / view.spacing_mm[2]
        draw.line([_PANEL_PX - 8 - bar_px, _PANEL_PX - 8, _PANEL_PX - 8, _PANEL_PX - 8], "white", 2)
        labels = {
            name: (6, 12),
            "R": (6, _PANEL_PX / 2),
            "L": (_PANEL_PX - 14, _PANEL_PX / 2),
            "1 cm": (_PANEL_PX - 40, _PANEL_PX - 20),
        }
        for text, place in labels.items():
            draw.text(place, text, "white", font(14), "lm", stroke_width=1, stroke_fill="black")
        picture.paste(panel, (index * _PANEL_PX, 0))
    return picture


def checkerboard(t2w: Array, section_darkness: Array, cancer: Array) -> Image.Image:
    """Show the slice, the registered section, and both in alternating squares."""
    grey = np.repeat(np.clip(t2w / np.percentile(t2w, 99.5), 0, 1)[..., None] * 255, 3, axis=2)
    odd = (np.indices(t2w.shape) // 16).sum(axis=0)[..., None] % 2 == 1
    panels = np.hstack([grey, 255 - section_darkness, np.where(odd, grey, 255 - section_darkness)])
    picture = ImageOps.scale(Image.fromarray(np.clip(panels, 0, 255).astype(np.uint8)), 3)
    for line in outlines(np.tile(cancer, 3)):
        ImageDraw.Draw(picture).line((3 * line + 1).ravel().tolist(), LESION_COLOUR, 2)
    return picture


def section_diagram(findings: Findings) -> Image.Image:
    """Draw the sections on an idealised gland, divided by the same rules as the patient's."""
    height, width, radius_px = 250, 400, (100, 150)
    down, across = np.meshgrid(
        (np.arange(height) - 138) / radius_px[0], (np.arange(width) - 199.5) / radius_px[1], indexing="ij"
    )
    inside = np.abs(across) ** 2.4 + np.abs(down) ** 2.4 < 1
    peripheral = (across / 0.66) ** 2 + ((down + 0.3) / 0.78) ** 2 > 1
    peripheral &= (down > -0.4) | (np.abs(across) > 0.6)
    colours = np.array([(255, 255, 255), *(STATUS_COLOURS[section.status] for section in findings.sections)], np.uint8)
    picture = Image.new("RGB", (width * len(LEVELS), height))
    for level, title in enumerate(("Base", "Mid-gland", "Apex")):
        position = Position(np.full(inside.shape, level), across, (down + 1) / 2, peripheral)
        labels = (SCHEMES[findings.scheme][1](position) + 1) * inside
        pixels = colours[labels]
        pixels[(labels != np.roll(labels, 1, 0)) | (labels != np.roll(labels, 1, 1))] = 70
        panel = Image.fromarray(pixels)
        draw = ImageDraw.Draw(panel)
        for text, place in ((title, (200, 18)), ("R", (34, 138)), ("L", (366, 138))):
            draw.text(place, text, "black", font(18), "mm")
        for number in np.unique(labels[inside]):
            section = findings.sections[number - 1]
            row, column = np.median(np.argwhere(labels == number), axis=0)
            score = f"\n{section.probability:.0%}" if section.status == POSITIVE else ""
            draw.text((column, row), (section.name.part + score).strip(), "black", font(13), "mm", 0, "center")
        picture.paste(panel, (level * width, 0))
    return picture


@functools.cache
def font(size_px: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size_px)
