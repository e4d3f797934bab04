"""Every slice of T2w, ADC and high b, with outlines that the page can switch off."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from PIL import Image

from pcadtool.contours import outlines
from pcadtool.geometry import Array, Grid, Volume
from pcadtool.outputs.mri.pictures import field_around, windows
from pcadtool.results.mri import SEQUENCE_NAMES
from pcadtool.results.result import MriResult, computed

PANEL_PX = 224
_MARGIN_MM = 30.0


class Mark(NamedTuple):
    """A lesion's outline as an SVG path, and where its number goes."""

    number: int
    path: str
    x: float
    y: float


class Slice(NamedTuple):
    picture: Image.Image  # the sequences, side by side
    gland: str
    marks: list[Mark]
    caption: str


class Browser(NamedTuple):
    sequences: list[str]
    slices: list[Slice]  # from the feet to the head
    lesion_slices: dict[int, int]  # by a lesion's number, the index of its target's slice
    first: int
    panel_px: int = PANEL_PX


def browser(result: MriResult) -> Browser:
    maps, whole = result.maps, result.maps.grid.upright()
    middle = whole.to_index(maps.zones.grid.centre_mm)
    centre_mm = whole.to_patient([(whole.shape[0] - 1) / 2, *middle[1:]])
    view = field_around(maps.zones.grid, centre_mm, whole.shape[0], PANEL_PX, _MARGIN_MM)
    panels = windows(computed(result.images), maps.zones, view)
    slices = []
    for index, pixels in enumerate(np.concatenate(list(panels.values()), axis=2)):
        own = round(maps.zones.grid.to_index(view.to_patient([index, 0, 0]))[0])
        drawn = 0 <= own < maps.zones.grid.shape[0]
        gland = _path(_lines(maps.zones.array[own] > 0, maps.zones.grid, view)) if drawn else ""
        marks = _marks(maps.lesion_labels, own, view) if drawn else []
        caption = f"Slice {index + 1} of {whole.shape[0]} from the feet"
        if result.source and (image := result.source.numbers_at(view.to_patient([index, 0, 0]))[1]) is not None:
            caption += f", T2w image {image}"
        slices.append(Slice(Image.fromarray(pixels), gland, marks, caption))
    places = {lesion.number: round(view.to_index(lesion.target_lps_mm)[0]) for lesion in result.lesions}
    names = [SEQUENCE_NAMES[role] for role in panels]
    return Browser(names, slices, places, next(iter(places.values()), round(middle[0])))


def _marks(labels: Volume, index: int, view: Grid) -> list[Mark]:
    marks = []
    for number in filter(None, np.unique(labels.array[index])):
        lines = _lines(labels.array[index] == number, labels.grid, view)
        points = np.vstack(lines)
        marks.append(Mark(int(number), _path(lines), round(points[:, 0].max() + 2), round(points[:, 1].min())))
    return marks


def _lines(mask: Array, grid: Grid, view: Grid) -> list[Array]:
    """Return a slice's edges as (x, y) in the view, which has the grid's axes. SVG counts from a pixel's corner."""
    corner, scale = view.to_index(grid.origin_mm)[:0:-1] + 0.5, (grid.spacing_mm / view.spacing_mm)[:0:-1]
    return [corner + line * scale for line in outlines(mask)] if mask.any() else []


def _path(lines: list[Array]) -> str:
    return "".join("M" + " ".join(f"{value:.1f}" for value in line.ravel().tolist()) for line in lines)
