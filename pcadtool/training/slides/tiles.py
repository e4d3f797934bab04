"""What the slide methods share in training: tiles, gland fields, and how they are measured."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
from scipy import ndimage, special

from pcadtool.errors import InputError
from pcadtool.evaluation.measure import CaseMeasures
from pcadtool.evaluation.overlap import overlap
from pcadtool.geometry import AXIAL_AXES, Array, Grid, Volume
from pcadtool.inputs.cases import Case
from pcadtool.inputs.masks.slide_masks import read_slide_glands, read_slide_lesions
from pcadtool.inputs.slides.files import open_case
from pcadtool.models.loader import Model
from pcadtool.slides.colour import calibrated
from pcadtool.slides.findings import examine
from pcadtool.slides.methods import method_of
from pcadtool.slides.scan import CELL_PX, CELL_UM, PIXEL_UM, TILE_PX, Judgement
from pcadtool.slides.slide import FILLER_LEVEL, Slide
from pcadtool.slides.tissue import is_stained, stain_density
from pcadtool.training.examples import Arrays, Example, Facts
from pcadtool.training.slides.reviewed import reviewed_label
from pcadtool.training.trainer import Trainer

MEASURED_TILES = 16
_MAX_TILES = 64  # of each class in a slide, so that large slides do not decide everything
_TILE_CELLS = TILE_PX // CELL_PX
_SPACING_CELLS = 4
_ABSENT_CELLS = 9
_LONE_PATCH_TILES = 1.25
_FIELD_PX = 768


class SlideTrainer(Trainer):
    # Patches of one core may lie in different folds, and would then flatter the figures.
    defaults: ClassVar[Mapping[str, Any]] = {"patches": "scored"}
    choices: ClassVar[Mapping[str, Sequence[str]]] = {"patches": ("scored", "unscored")}

    @property
    def recipe(self) -> str:
        return "slide tiles"

    def prepare(self, case: Case) -> tuple[Arrays, Facts]:
        slide, label = open_case(case), case.flag("label")
        lesions, glands = case.path("lesions"), case.path("gland")
        if lesions and lesions.is_dir():
            label, lesions = reviewed_label(lesions, case, slide), None
        if label is None and not lesions and not glands:
            raise InputError("it has no reference; fill in `label`, `lesions` or `gland`")
        cells = slide.read(0, 0, *slide.shape_at(CELL_UM), CELL_UM)
        slide, thumbnail = calibrated(slide)
        arrays = {"stain": stain_density(thumbnail)}
        outlined = read_slide_lesions(lesions, slide, CELL_UM, self.lesion_segments, label) if lesions else None
        whole = np.full(cells.shape[:2], np.nan if label is None else label)
        share = _over_tiles(outlined.volume.array[0]) if outlined else whole
        rng, usable = np.random.default_rng(0), _usable_corners(cells)
        corners = [_spread(usable & kind, rng) for kind in (share == 0, share > 0.6)]
        order = rng.permutation(sum(map(len, corners)))
        tiles = [
            slide.read(row, column, TILE_PX, TILE_PX, PIXEL_UM)
            for row, column in np.concatenate(corners)[order] * CELL_PX
        ]
        arrays["tiles"] = np.array(tiles, np.uint8).reshape(-1, TILE_PX, TILE_PX, 3)
        arrays["labels"] = np.repeat([False, True], [len(part) for part in corners])[order]
        if glands:
            arrays |= _gland_field(slide, read_slide_glands(glands, slide, PIXEL_UM * 2).array[0])
        elif not tiles:
            raise InputError(f"it has no {TILE_PX * PIXEL_UM:.0f} µm square of tissue in one class; drop the case")
        counts = [len(part) for part in corners]
        return arrays, {
            "stratum": f"{bool(glands)} {counts[1] > 0} {case.columns.get('site')}",
            "tiles": counts,
            "glands": bool(glands),
            "names": list(outlined.names) if outlined else [],
            "label": None if lesions else label,
            "patch": _is_lone_patch(cells),
        }

    def problems(self, examples: Sequence[Example]) -> list[str]:
        kinds = [
            name
            for index, name in enumerate(("benign", "cancer"))
            if not any(e.facts["tiles"][index] for e in examples)
        ]
        return [f"no slide has {kind} tissue, so there is one class only; add such slides" for kind in kinds]

    def measure(self, model: Model, example: Example) -> CaseMeasures:
        """Score the slide as `detect` does, and a fixed number of its tiles, whose shape gives no label away."""
        arrays, method, case = example.arrays(), method_of(model), example.case
        measures = CaseMeasures.of(case, threshold=model.parameters["threshold"])
        if example.facts["patch"] and self.options["patches"] == "unscored":
            return measures

        def judge(pixels: Array) -> Judgement:
            return method(pixels, np.ones([n // CELL_PX for n in pixels.shape[:2]], bool), arrays["stain"])

        scores = [float(special.expit(judge(tile).log_odds.mean())) for tile in arrays["tiles"][:MEASURED_TILES]]
        measures.tiles = list(zip(arrays["labels"].tolist(), scores, strict=False))
        if scores and example.facts["label"] is not None:
            with contextlib.suppress(InputError):  # too little tissue for `detect`
                measures.score = examine(*calibrated(open_case(case)), model).findings.score
                measures.positive = example.facts["label"]
        if "field" in arrays:
            found = judge(arrays["field"]).glands.repeat(CELL_PX, 0).repeat(CELL_PX, 1)
            grid = Grid((1, *found.shape), np.zeros(3), AXIAL_AXES, np.array([1000, PIXEL_UM, PIXEL_UM]) / 1000)
            measures.overlaps["gland"] = overlap(Volume(found[None], grid), arrays["field_glands"][None])
        return measures


def _over_tiles(cells: Array) -> Any:
    """Return the mean over the tile that starts at each cell."""
    return np.round(
        ndimage.uniform_filter(cells.astype(np.float32), _TILE_CELLS, origin=-(_TILE_CELLS // 2), mode="nearest"), 3
    )


def _is_lone_patch(cells: Array) -> bool:
    """A patch that someone cut out is one tile, whatever it shows."""
    return bool(max(cells.shape[:2]) < _LONE_PATCH_TILES * _TILE_CELLS)


def _usable_corners(cells: Array) -> Array:
    """Mark the tiles that are mostly tissue and hold none of the pure white that stands for unscanned."""
    if _is_lone_patch(cells):
        usable = np.zeros(cells.shape[:2], bool)
        usable[tuple(np.maximum(np.subtract(usable.shape, _TILE_CELLS) // 2, 0))] = is_stained(cells).any()
        return usable
    white = ndimage.binary_opening(cells.min(axis=-1) >= FILLER_LEVEL, np.ones((3, 3), bool))
    # A lumen can be as white, but it is enclosed, and smaller than an absent tile.
    filler = ~ndimage.binary_fill_holes(~white) | ndimage.binary_opening(white, np.ones((_ABSENT_CELLS,) * 2, bool))
    filler = ndimage.binary_dilation(filler)  # the cells at its edge are part filler
    usable = (_over_tiles(filler) == 0) & (_over_tiles(is_stained(cells)) > 0.4)
    usable[-_TILE_CELLS:] = usable[:, -_TILE_CELLS:] = False  # the last cell may be partly off the slide
    return np.asarray(usable)


def _spread(corners: Array, rng: np.random.Generator) -> Array:
    """Draw corners, at most one from each small square."""
    drawn = rng.permutation(np.argwhere(corners))[:20_000]
    return np.asarray(drawn[np.sort(np.unique(drawn // _SPACING_CELLS, axis=0, return_index=True)[1])[:_MAX_TILES]])


def _gland_field(slide: Slide, half_size: Array) -> Arrays:
    """Return a field around the outlined glands, with its mask."""
    if not half_size.any():
        raise InputError("its gland mask is empty; outline the glands or leave the cell empty")
    size = np.minimum(np.array(half_size.shape) * 2 // 32 * 32, _FIELD_PX)
    row, column = np.clip(np.median(np.argwhere(half_size), axis=0) - size / 4, 0, half_size.shape - size // 2).astype(
        int
    )
    mask = half_size[row : row + size[0] // 2, column : column + size[1] // 2].repeat(2, 0).repeat(2, 1)
    return {"field": slide.read(2 * row, 2 * column, size[0], size[1], PIXEL_UM), "field_glands": mask > 0}
