"""What the slide methods share in training: tiles, gland fields, and how they are measured."""

from __future__ import annotations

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
from pcadtool.results.slides import SlideFindings
from pcadtool.slides.colour import calibrated
from pcadtool.slides.findings import examine
from pcadtool.slides.methods import method_of
from pcadtool.slides.scan import CELL_PX, CELL_UM, PIXEL_UM, TILE_PX, Judgement, Source, read_square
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
    tile_cells, tile_px = _TILE_CELLS, TILE_PX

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
        segments, side = case.lesion_segments(self.lesion_segments), self.tile_cells
        outlined = read_slide_lesions(lesions, slide, CELL_UM, segments, label) if lesions else None
        if outlined and label and not outlined.volume.array.any():
            outlined = None  # the cancer was not outlined, so no tile is known to be benign
        whole = np.full(cells.shape[:2], np.nan if label is None else label)
        share = _over_tiles(outlined.volume.array[0], side) if outlined else whole
        rng, usable = np.random.default_rng(0), usable_corners(cells, side)
        corners = [_spread(usable & kind, rng) for kind in (share == 0, share > 0.6)]
        order = rng.permutation(sum(map(len, corners)))
        tiles = [read_square(slide, row, column, side, self.tile_px) for row, column in np.concatenate(corners)[order]]
        arrays["tiles"] = np.array(tiles, np.uint8).reshape(-1, self.tile_px, self.tile_px, 3)
        arrays["labels"] = np.repeat([False, True], [len(part) for part in corners])[order]
        if glands:
            arrays |= _gland_field(slide, read_slide_glands(glands, slide, PIXEL_UM * 2).array[0])
        elif not tiles:
            raise InputError(f"it has no {side * CELL_UM:.0f} µm square of tissue in one class; drop the case")
        counts = [len(part) for part in corners]
        return arrays, {
            "stratum": f"{bool(glands)} {counts[1] > 0} {laboratory(case)}",
            "tiles": counts,
            "glands": bool(glands),
            "names": list(outlined.names) if outlined else [],
            "label": bool(outlined.volume.array.any()) if outlined else label,
            "patch": _is_lone_patch(cells, side),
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

        def judge(pixels: Array, cells: Sequence[int]) -> Judgement:
            return method(pixels, np.ones(cells, bool), Source(arrays["stain"], lambda *_: pixels))

        judged = [judge(tile, (self.tile_cells,) * 2) for tile in arrays["tiles"][:MEASURED_TILES]]
        scores = [float(special.expit(judgement.log_odds.mean())) for judgement in judged]
        measures.tiles = list(zip(arrays["labels"].tolist(), scores, strict=False))
        if scores and example.facts["label"] is not None and (findings := detected(case, model)):
            measures.score, measures.positive = findings.score, example.facts["label"]
        if "field" in arrays:
            found = judge(arrays["field"], [n // CELL_PX for n in arrays["field"].shape[:2]]).glands
            found = found.repeat(CELL_PX, 0).repeat(CELL_PX, 1)
            grid = Grid((1, *found.shape), np.zeros(3), AXIAL_AXES, np.array([1000, PIXEL_UM, PIXEL_UM]) / 1000)
            measures.overlaps["gland"] = overlap(Volume(found[None], grid), arrays["field_glands"][None])
        return measures


def laboratory(case: Case) -> str | None:
    return case.columns.get("centre") or case.columns.get("site")


def detected(case: Case, model: Model) -> SlideFindings | None:
    """Return what `detect` finds, or None if it would refuse the slide for want of tissue."""
    try:
        return examine(*calibrated(open_case(case)), model).findings
    except InputError:
        return None


def _over_tiles(cells: Array, side: int) -> Any:
    """Return the mean over the tile that starts at each cell."""
    return np.round(ndimage.uniform_filter(cells.astype(np.float32), side, origin=-(side // 2), mode="nearest"), 3)


def _is_lone_patch(cells: Array, side: int) -> bool:
    """A patch that someone cut out is one tile, whatever it shows."""
    return bool(max(cells.shape[:2]) < _LONE_PATCH_TILES * max(side, _TILE_CELLS))


def usable_corners(cells: Array, side: int) -> Array:
    """Mark the tiles that are mostly tissue and hold none of the pure white that stands for unscanned."""
    if _is_lone_patch(cells, side):
        usable = np.zeros(cells.shape[:2], bool)
        usable[tuple(np.maximum(np.subtract(usable.shape, side) // 2, 0))] = is_stained(cells).any()
        return usable
    white = ndimage.binary_opening(cells.min(axis=-1) >= FILLER_LEVEL, np.ones((3, 3), bool))
    # A lumen can be as white, but it is enclosed, and smaller than an absent tile.
    filler = ~ndimage.binary_fill_holes(~white) | ndimage.binary_opening(white, np.ones((_ABSENT_CELLS,) * 2, bool))
    filler = ndimage.binary_dilation(filler)  # the cells at its edge are part filler
    usable = (_over_tiles(filler, side) == 0) & (_over_tiles(is_stained(cells), side) > 0.4)
    usable[-side:] = usable[:, -side:] = False  # the last cell may be partly off the slide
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
