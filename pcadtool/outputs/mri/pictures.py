"""Key images, as radiologists view them: the patient's right on the left."""

from __future__ import annotations

import numpy as np
from PIL import Image, ImageDraw

from pcadtool.contours import outlines
from pcadtool.geometry import Array, Grid, Volume
from pcadtool.outputs.pictures import LESION_COLOUR, ZONE_COLOURS, Colour, font, heat_overlay
from pcadtool.results.mri import PERIPHERAL, SEQUENCE_NAMES, Lesion, MriImages
from pcadtool.results.result import MriResult
from pcadtool.results.terms import POSITIVE

UNLIKELY_COLOUR = (120, 220, 140)  # a lesion that a reader calls PI-RADS 1 or 2
_MAP = "model's probability"
_T2W_HEADROOM = 1.1
_ADC_WHITE_UM2_S = 2400
_LEAST_HIGH_B_WHITE = 2.5  # times the gland's median, so that a gland without a bright spot is not stretched into one
_PANEL_PX = 300
_MARGIN_MM, _SMALLEST_FIELD_MM = 16.0, 72.0


def lesion_colour(lesion: Lesion) -> Colour:
    return LESION_COLOUR if lesion.status == POSITIVE else UNLIKELY_COLOUR


def key_points(result: MriResult) -> list[Array]:
    """Return each lesion's target or, without any, the place of the highest score."""
    probability = result.maps.probability
    highest = np.unravel_index(probability.array.argmax(), probability.grid.shape)
    fallback_mm = probability.grid.to_patient(highest) if probability.array.any() else probability.grid.centre_mm
    return [np.array(lesion.target_lps_mm) for lesion in result.lesions] or [fallback_mm]


def key_images(result: MriResult) -> list[Image.Image]:
    return [key_image(result, point_mm) for point_mm in key_points(result)]


def field_around(gland: Grid, centre_mm: Array, slices: int, side_px: int, margin_mm: float) -> Grid:
    """Return square pictures of some slices, wide enough for the gland's box and a margin."""
    pixel_mm = max(gland.size_mm[1:].max() + margin_mm, _SMALLEST_FIELD_MM) / side_px
    return Grid.around(centre_mm, (slices, side_px, side_px), gland.axes, [gland.spacing_mm[0], pixel_mm, pixel_mm])


def white_levels(images: MriImages, zones: Volume) -> dict[str, float]:
    """Return, by role, the value to show as white. The gland sets it: fat beside a coil can be many times brighter."""

    def in_gland(image: Volume) -> Array:
        near = image.crop(image.grid.box_around(zones.grid))
        return np.asarray(near.resample(zones.grid, nearest=True).array[zones.array > 0])

    hbv = in_gland(images.hbv)
    white = {
        "adc": _ADC_WHITE_UM2_S,
        "hbv": max(_LEAST_HIGH_B_WHITE * np.median(hbv[hbv > 0]), np.percentile(hbv, 99.8)),
    }
    if images.t2w:
        white["t2w"] = _T2W_HEADROOM * np.percentile(in_gland(images.t2w), 99.5)
    return {role: max(float(level), 1e-9) for role, level in white.items()}


def windows(images: MriImages, zones: Volume, view: Grid) -> dict[str, Array]:
    """Return each sequence as grey levels on the view, by its role."""
    values = {role: image.resample(view).array for role in SEQUENCE_NAMES if (image := getattr(images, role))}
    white = white_levels(images, zones)
    return {role: np.clip(v * (255 / white[role]), 0, 255).astype(np.uint8) for role, v in values.items()}


def key_image(result: MriResult, point_mm: Array) -> Image.Image:
    """Show the slice through a point on T2w, ADC and high b, and the model's probability over the first."""
    maps, box = result.maps, result.maps.zones.grid
    centre_mm = box.to_patient([round(box.to_index(point_mm)[0]), *(np.array(box.shape[1:]) - 1) / 2])
    view = field_around(box, centre_mm, 1, _PANEL_PX, _MARGIN_MM)

    def plane(array: Array) -> Array:
        return np.asarray(Volume(array.astype(np.float32, copy=False), box).resample(view).array[0])

    grey = windows(result.images, maps.zones, view) if result.images else {}
    panels = {SEQUENCE_NAMES[role]: np.repeat(levels[0, ..., None], 3, axis=2) for role, levels in grey.items()}
    background = next(iter(panels.values()), np.zeros((_PANEL_PX, _PANEL_PX, 3)))  # a loaded result has no images
    panels[_MAP] = heat_overlay(background, maps.probability.resample(view).array[0])
    gland = outlines(plane(maps.zones.array > 0) > 0.5)
    lesions = {lesion: outlines(plane(maps.lesion_labels.array == lesion.number) > 0.5) for lesion in result.lesions}
    picture = Image.new("RGB", (_PANEL_PX * len(panels), _PANEL_PX))
    for index, (name, pixels) in enumerate(panels.items()):
        panel = Image.fromarray(pixels.astype(np.uint8))
        draw = ImageDraw.Draw(panel)
        for line in gland:
            draw.line(line.ravel().tolist(), ZONE_COLOURS[PERIPHERAL])
        for lesion, lines in lesions.items():
            if lines and name != _MAP:
                _draw_lesion(draw, lesion, lines)
        if result.lesions and name == _MAP:
            _, row, column = view.to_index(point_mm)
            draw.line([column - 5, row, column + 5, row], "white")
            draw.line([column, row - 5, column, row + 5], "white")
        _annotate(draw, name, 10 / view.spacing_mm[2])
        picture.paste(panel, (index * _PANEL_PX, 0))
    return picture


def _draw_lesion(draw: ImageDraw.ImageDraw, lesion: Lesion, lines: list[Array]) -> None:
    """The number stands on the side away from the midline, where it hides least of the gland."""
    for line in lines:
        draw.line(line.ravel().tolist(), lesion_colour(lesion))
    points = np.vstack(lines)
    outwards = 1 if points[:, 0].mean() > _PANEL_PX / 2 else -1
    x, y = points[(outwards * points[:, 0]).argmax()]
    place = (x + 10 * outwards, y)
    draw.text(place, str(lesion.number), lesion_colour(lesion), font(16), "mm", stroke_width=2, stroke_fill="black")


def _annotate(draw: ImageDraw.ImageDraw, name: str, centimetre_px: float) -> None:
    draw.line([_PANEL_PX - 8 - centimetre_px, _PANEL_PX - 8, _PANEL_PX - 8, _PANEL_PX - 8], "white", 2)
    labels = {
        name[0].upper() + name[1:]: (6, 12),
        "R": (6, _PANEL_PX / 2),
        "L": (_PANEL_PX - 14, _PANEL_PX / 2),
        "1 cm": (_PANEL_PX - 40, _PANEL_PX - 20),
    }
    lettering = font(14)
    for text, place in labels.items():
        draw.text(place, text, "white", lettering, "lm", stroke_width=1, stroke_fill="black")
