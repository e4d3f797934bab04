"""A slide's pictures: the layers of the viewer, and the overview that is printed."""

from __future__ import annotations

import io
import math

import numpy as np
from PIL import Image, ImageDraw

from pcadtool.contours import outlines
from pcadtool.geometry import Array, Box, bounding_box
from pcadtool.outputs.pictures import LESION_COLOUR, Colour, font
from pcadtool.outputs.slides import terms
from pcadtool.outputs.slides.places import anchor, ruler
from pcadtool.results.result import SlideResult, computed
from pcadtool.results.slides import TILE_PX, Kind, SlideMaps
from pcadtool.results.terms import POSITIVE

_OVERVIEW_PX = (1400, 800)
_MAX_PX_PER_CELL = 8
_MARGIN_CELLS = 30
_BORDER_PX, _BADGE_PX = 44, 16
_HEAT_STEPS, _HEAT_OPACITY, _GRADE_OPACITY = 32, 0.4, 0.45
_HATCH_CELLS = 8


def tissue_box(maps: SlideMaps) -> Box:
    return bounding_box(maps.tissue, _MARGIN_CELLS)


def heat_layer(maps: SlideMaps, box: Box) -> Image.Image:
    """From yellow to red, and clear where the probability is low."""
    heat = np.arange(_HEAT_STEPS + 1) / _HEAT_STEPS
    palette = [((255, round(230 * (1 - value)), 0), min(1.6 * value, _HEAT_OPACITY)) for value in heat]
    return _layer(np.rint(maps.probability[box] ** 2 * _HEAT_STEPS), palette)


def grade_layer(maps: SlideMaps, box: Box) -> Image.Image:
    inside = np.zeros(maps.kinds.shape, np.uint8)
    for own_box, mask in maps.detected.values():
        inside[own_box][mask] = 1 + computed(maps.high_grade)[own_box][mask]
    colours = (terms.LOW_GRADE_COLOUR, terms.HIGH_GRADE_COLOUR)
    return _layer(inside[box], [((0, 0, 0), 0), *((colour, _GRADE_OPACITY) for colour in colours)])


def fault_layer(maps: SlideMaps, box: Box) -> Image.Image:
    """Hatch what could not be read."""
    kinds = np.where(maps.kinds[box] == Kind.PEN, np.uint8(Kind.INK), maps.kinds[box] * maps.tissue[box])
    stripes = np.add.outer(*(np.arange(n, dtype=np.uint16) for n in kinds.shape)) % _HATCH_CELLS < 2
    return _layer(kinds * stripes, [(terms.FAULT_COLOURS.get(k, (0, 0, 0)), k in terms.FAULT_COLOURS) for k in Kind])


def overview(result: SlideResult) -> Image.Image:
    """Return all the tissue, with numbered regions and a scale. Once it is signed, the heat map is left out."""
    maps, box = computed(result.maps), tissue_box(computed(result.maps))
    corner, cells = np.array([box[1].start, box[0].start]), np.array(maps.kinds[box].shape[::-1])
    scale = min(*np.divide(_OVERVIEW_PX, cells), _MAX_PX_PER_CELL)
    size = tuple(np.maximum(np.rint(cells * scale), 1).astype(int).tolist())
    tissue = _tissue(result, box, scale).resize(size, Image.Resampling.BILINEAR, reducing_gap=2)
    for layer in [fault_layer(maps, box)] if result.review else [heat_layer(maps, box), fault_layer(maps, box)]:
        tint = layer.resize(size, Image.Resampling.NEAREST).convert("RGBA")
        tissue.paste(tint, mask=tint)
    picture = Image.new("RGB", (size[0] + 2 * _BORDER_PX, size[1] + 2 * _BORDER_PX), "white")
    picture.paste(tissue, (_BORDER_PX, _BORDER_PX))
    draw = ImageDraw.Draw(picture)

    def placed(points: Array) -> list[float]:
        return list(((points[..., :2] - corner) * scale + _BORDER_PX).ravel().tolist())

    for section, levels in zip(result.sections, maps.sections, strict=False):
        for index, line in enumerate(map(ruler, levels), 1):
            for stretch in (one for one in section.stretches or () if one.level == index):
                along = np.linspace(stretch.from_mm, stretch.to_mm, 50)
                points = np.column_stack([np.interp(along, line[:, 2], line[:, axis]) for axis in (0, 1)])
                draw.line(placed(points), terms.STRETCH_COLOUR, 6, "curve")
            x, y = placed(levels[index - 1].part.cells[0, ::-1])
            name = section.name + f", level {index}" * (len(levels) > 1)
            x = min(x, picture.width - draw.textlength(name, font(20)))
            draw.text((x, y - 6), name, "black", font(20), "ls", stroke_width=3, stroke_fill="white")
    colours = {
        r.number: LESION_COLOUR if r.status == POSITIVE else terms.EQUIVOCAL_COLOUR for r in result.findings.regions
    }
    for number, colour in reversed(colours.items()):
        own_box, mask = maps.regions[number]
        for ring in outlines(mask):
            draw.line(placed(ring + np.array([own_box[1].start, own_box[0].start]) + 0.5), colour, 2)
    taken: list[tuple[float, float]] = []
    for number in colours:
        x, y = placed(anchor(maps.regions[number]))
        badge = (x + 24, y - 24)
        while any(math.dist(badge, other) < 2 * _BADGE_PX for other in taken):
            badge = (badge[0], badge[1] + _BADGE_PX)
        taken.append(badge)
        draw.line([x, y, *badge], "black", 2)
    for badge, (number, colour) in zip(taken, colours.items(), strict=True):
        draw.circle(badge, _BADGE_PX, "white", colour, 3)
        draw.text(badge, str(number), "black", font(20), "mm")
    _scale_bar(draw, picture, scale * 1000 / maps.cell_um)
    return picture


def _layer(indices: Array, palette: list[tuple[Colour, float]]) -> Image.Image:
    picture = Image.fromarray(indices.astype(np.uint8))
    picture.putpalette([value for colour, opacity in palette for value in (*colour, round(255 * opacity))], "RGBA")
    return picture


def _tissue(result: SlideResult, box: Box, px_per_cell: float) -> Image.Image:
    """Return a box of cells from the coarsest level of the pyramid that is fine enough."""
    cell_um, pyramid = computed(result.maps).cell_um, computed(result.images).pyramid
    level = next((level for level in pyramid[::-1] if level.um_per_px <= 1.5 * cell_um / px_per_cell), pyramid[0])
    (top, bottom), (left, right) = ((round(n * cell_um / level.um_per_px) for n in (s.start, s.stop)) for s in box)
    picture = Image.new("RGB", (max(right - left, 1), max(bottom - top, 1)), "white")
    for (row, column), jpeg in level.tiles.items():
        picture.paste(Image.open(io.BytesIO(jpeg)), (column * TILE_PX - left, row * TILE_PX - top))
    return picture


def _scale_bar(draw: ImageDraw.ImageDraw, picture: Image.Image, px_per_mm: float) -> None:
    length_mm, y = 10 ** math.floor(math.log10(max(picture.size) / 3 / px_per_mm)), picture.height - 14
    draw.line([10, y, 10 + length_mm * px_per_mm, y], "black", 4)
    draw.text((18 + length_mm * px_per_mm, y), f"{length_mm:g} mm", "black", font(18), "lm")
