"""A slide's SEGs and probability map, laid out as Slim needs them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import highdicom as hd
import numpy as np

from pcadtool.geometry import Array, Grid, Volume
from pcadtool.outputs import codes
from pcadtool.outputs.dicom import Context
from pcadtool.outputs.parametric_map import PROBABILITY, map_arguments
from pcadtool.outputs.pictures import LESION_COLOUR, ZONE_COLOURS
from pcadtool.outputs.segmentation import Segment, segmentation_arguments
from pcadtool.outputs.slides import terms
from pcadtool.outputs.slides.whole_slide import level_headers
from pcadtool.results.headers import matrix_grid
from pcadtool.results.result import SlideResult, computed
from pcadtool.results.verdict.slides import is_confirmed

_MAX_LEVEL_PIXELS = 60_000_000


class SlideContext(Context):
    """Builds objects that refer to the DICOM slide: the input, or else the pyramid that we write."""

    def __init__(self, result: SlideResult) -> None:
        levels = result.levels or level_headers(result)
        super().__init__(levels[0], result.provenance, result.review)
        self.images = [self.blanked(level) for level in levels]
        self.cells = result.probability.grid

    def tiled(self, values: Array, cells_per_px: int) -> dict[str, Any]:
        """Return constructor arguments that put (row, column[, segment]) values on the nearest pyramid level."""
        wanted_mm = cells_per_px * self.cells.spacing_mm[1]
        level = min(self.images, key=lambda image: abs(np.log(matrix_grid(image).spacing_mm[1] / wanted_mm)))
        grid, arguments = matrix_grid(level), {}
        if np.prod(grid.shape) > _MAX_LEVEL_PIXELS or grid.spacing_mm[1] > 3 * wanted_mm:  # no level is near
            shape = tuple(int(n) for n in np.ceil(grid.size_mm / [1, wanted_mm, wanted_mm]))
            grid = Grid(shape, grid.origin_mm, grid.axes, np.array([1, wanted_mm, wanted_mm]))
            arguments = {"pixel_measures": hd.PixelMeasuresSequence([wanted_mm] * 2, 0.001)}
        layers = [
            Volume(layer[None], self.cells).resample(grid).array for layer in np.moveaxis(np.atleast_3d(values), 2, 0)
        ]
        pixels = np.stack(layers, axis=-1) if values.ndim == 3 else layers[0]
        return arguments | {
            "source_images": [level],
            "pixel_array": pixels,
            "tile_pixel_array": True,
            "tile_size": (256, 256),
        }


def lesions(result: SlideResult) -> bytes:
    maps, findings, origins = computed(result.maps), result.findings, {region.origin for region in result.lesions}
    origin = "MANUAL" if origins == {"drawn"} else "SEMIAUTOMATIC" if result.statements.lesions else "AUTOMATIC"
    is_cancer = origins and all(is_confirmed(region, result.statements) for region in result.lesions)
    label = (terms.CARCINOMA if is_cancer else terms.SUSPICIOUS).meaning
    segments = [
        Segment(1, label, codes.ABNORMAL_STRUCTURE, codes.LESION, LESION_COLOUR, origin=origin),
        Segment(2, "Equivocal lesion", codes.ABNORMAL_STRUCTURE, codes.LESION, terms.EQUIVOCAL_COLOUR),
    ]
    masks = [maps.cells_of(findings.lesions), *[maps.cells_of(findings.candidates)] * bool(findings.candidates)]
    return _segmentation("lesions", 1, masks, segments, SlideContext(result))


def anatomy(result: SlideResult) -> bytes:
    maps = computed(result.maps)
    segments = [
        Segment(1, "Tissue", codes.TISSUE, codes.TISSUE, ZONE_COLOURS[1]),
        Segment(2, "Glands", codes.ANATOMICAL_STRUCTURE, codes.GLAND, ZONE_COLOURS[2]),
    ]
    masks = [maps.tissue, maps.glands] if maps.glands.any() else [maps.tissue]
    return _segmentation("anatomy", 2, masks, segments, SlideContext(result))


def probability(result: SlideResult) -> bytes:
    context = SlideContext(result)
    tiled = context.tiled(computed(result.maps).probability, 2)
    return context.encode(hd.pm.ParametricMap(**tiled, **map_arguments(tiled["pixel_array"], PROBABILITY, context)))


def _segmentation(
    name: str, number: int, masks: Sequence[Array], segments: Sequence[Segment], context: SlideContext
) -> bytes:
    tiled = context.tiled(np.stack(masks, axis=-1).view(np.uint8), 1)
    dataset = hd.seg.Segmentation(
        **tiled, **segmentation_arguments(name, number, tiled["pixel_array"], segments[: len(masks)], context)
    )
    dataset.PatientOrientation = ""  # required when there is no patient coordinate system
    return context.encode(dataset)
