"""Choose and read the places that a report shows close up."""

import numpy as np
from PIL import Image

from pcadtool.geometry import Array
from pcadtool.results.slides import Field, Part, SlideFindings, SlideMaps, jpeg_tile
from pcadtool.slides.scan import CELL_UM
from pcadtool.slides.slide import Slide

_FIELDS, _FIELD_PX = 6, 512


def suspicious_fields(findings: SlideFindings, maps: SlideMaps, slide: Slide) -> tuple[Field, ...]:
    """Return the most suspicious places at the slide's own resolution, up to 20 times magnification."""
    places = [
        (f"Region {region.number}", _peak(maps.probability, maps.regions[region.number]))
        for region in findings.regions[:_FIELDS]
    ]
    if not places:
        section = max(findings.sections, key=lambda section: section.probability)
        level = maps.sections[section.number - 1][section.level - 1].part
        places = [("The highest score" if findings.score else "Tissue", _peak(maps.probability, level))]
    um_per_px, fields = max(*slide.pixel_um, 0.5), []
    for name, peak in places:
        corner = (peak + 0.5) * CELL_UM / um_per_px - _FIELD_PX / 2
        row, column = np.clip(corner, 0, np.maximum(np.subtract(slide.shape_at(um_per_px), _FIELD_PX), 0)).astype(int)
        caption = f"{name}, {_FIELD_PX * um_per_px:.0f} µm across"
        pixels = slide.read(row, column, _FIELD_PX, _FIELD_PX, um_per_px)
        fields.append(Field(caption, jpeg_tile(Image.fromarray(pixels))))
    return tuple(fields)


def _peak(probability: Array, part: Part) -> Array:
    """Return the cell with the highest probability; of equals, the middle one."""
    values = np.where(part.mask, probability[part.box], -1)
    highest = np.argwhere(values == values.max())
    return np.asarray(highest[len(highest) // 2] + [side.start for side in part.box])
