"""Look closely at a few places of a slide's tissue, to decide what holds for all of it."""

from __future__ import annotations

import numpy as np

from pcadtool.geometry import Array
from pcadtool.slides.quality import absorbs
from pcadtool.slides.scan import PIXEL_UM, SURVEY_UM
from pcadtool.slides.slide import Slide

_FIELDS, _FIELD_PX = 20, 64


def thumbnail_of(slide: Slide) -> Array:
    return slide.read(0, 0, *slide.shape_at(SURVEY_UM), SURVEY_UM)


def tissue_fields(slide: Slide, thumbnail: Array) -> Array:
    """Return (field, row, column, RGB), spread evenly over what the thumbnail shows besides glass."""
    places = np.argwhere(absorbs(thumbnail))
    places = places[np.linspace(0, len(places) - 1, min(len(places), _FIELDS)).astype(int)]
    last = np.maximum(np.subtract(slide.shape_at(PIXEL_UM), _FIELD_PX + 1), 0)
    corners = np.clip((places + 0.5) * SURVEY_UM / PIXEL_UM - _FIELD_PX / 2, 0, last).astype(int)
    fields = [slide.read(row, column, _FIELD_PX, _FIELD_PX, PIXEL_UM) for row, column in corners]
    return np.array(fields, np.uint8).reshape(-1, _FIELD_PX, _FIELD_PX, 3)


def sharpest(planes: list[Slide]) -> Slide:
    """Return the focal plane whose tissue has the most fine detail."""
    thumbnail = thumbnail_of(planes[len(planes) // 2])

    def detail(plane: Slide) -> float:
        green = tissue_fields(plane, thumbnail)[..., 1].astype(np.float32)
        return float(sum(np.abs(np.diff(green, 2, axis)).sum() for axis in (1, 2)))

    return max(planes, key=detail)
