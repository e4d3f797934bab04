"""What is found on a slide. Numbers are rounded here as they are reported, so all files agree."""

from __future__ import annotations

import enum
import io
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from PIL import Image

from pcadtool.contours import polygons
from pcadtool.geometry import Array, Box, Grid, bounding_box
from pcadtool.results.section_statements import Seen, Stretch
from pcadtool.results.terms import POSITIVE, WORST_FIRST, Status

TILE_PX = 256  # of the pyramid that is written
Tiles = dict[tuple[int, int], bytes]  # JPEG by row and column; blank tiles are left out
Counted = Literal["stated", "seen", "unclear"]


class Kind(enum.IntEnum):
    """What a cell of a slide holds."""

    GLASS = 0
    PEN = 1  # ink through which no tissue is seen
    READABLE = 2
    OUT_OF_FOCUS = 3
    INK = 4  # tissue under ink
    FOLD = 5
    NOT_HE = 6
    MISSING = 7  # tissue whose tiles are lost
    NOT_MAPPED = 8  # tissue that a map from outside does not reach


FAULTS = {
    Kind.OUT_OF_FOCUS: "out of focus",
    Kind.INK: "ink",
    Kind.FOLD: "fold",
    Kind.NOT_HE: "not H&E",
    Kind.MISSING: "missing tiles",
    Kind.NOT_MAPPED: "beyond the map",
}


@dataclass(frozen=True, kw_only=True)
class Region:
    """Suspected cancer or, if it is equivocal, a place to look at. It keeps its number through every review.

    Parameters
    ----------
    outline_px
        (x, y) in the first level, from the corner of the scanned area.
    origin
        Whether the outline is the model's own, or a pathologist changed or drew it.
    """

    number: int
    probability: float
    area_mm2: float
    section: int
    outline_px: tuple[tuple[float, float], ...]
    status: Status = POSITIVE
    high_grade_percent: float | None = None
    origin: Literal["model", "changed", "drawn"] = "model"


@dataclass(frozen=True, kw_only=True)
class SlideSection:
    """A biopsy core or another separate piece of tissue. Lengths run along its centre line.

    Parameters
    ----------
    probability, high_grade_percent
        The model's: its highest, and the share of the suspected cancer that looks like pattern 4 or 5.
    cancer_length_mm, cancer_extent_mm
        Without and with the benign stretches between foci. Null for a cancer that nobody has outlined or marked.
    measured_by
        Whose outlines or stretches give those lengths.
    equivocal_length_mm
        Of the places to look at. It is no part of the cancer's length.
    levels, fragments, level
        How often the core was cut, and in how many parts it lies. The figures are those of its worst `level`.
        A core that the laboratory stated, and that was not found, has no levels.
    unread_mm2, faults
        The tissue that could not be read, and why.
    gleason, grade_group
        A pathologist's, such as "3+4" and 2, or "benign" or "asap" and null. All the keys after them are theirs too.
    """

    number: int
    name: str
    status: Status
    probability: float
    length_mm: float
    cancer_length_mm: float | None
    cancer_extent_mm: float | None
    involved_percent: float | None
    area_mm2: float
    measured_by: Literal["model", "pathologist"] = "model"
    equivocal_length_mm: float = 0.0
    high_grade_percent: float | None = None
    levels: int = 1
    level: int = 1
    fragments: int = 1
    unread_mm2: float = 0.0
    faults: tuple[str, ...] = ()
    gleason: str | None = None
    grade_group: int | None = None
    stretches: tuple[Stretch, ...] | None = None
    pattern_4_percent: int | None = None
    cribriform: Seen | None = None
    intraductal: Seen | None = None
    perineural_invasion: Seen | None = None
    high_grade_pin: Seen | None = None
    comment: str | None = None


@dataclass(frozen=True, kw_only=True)
class SlideQuality:
    """How well the slide could be read.

    Parameters
    ----------
    warnings
        A sentence for each thing that a reader should know. An ordinary slide has none.
    ink_mm2
        Tissue under ink, and opaque ink that touches tissue.
    unlike_training
        Null when the model cannot tell, or nothing could be read.
    white
        The colour of the slide's glass, which was made white.
    gamma
        What the optical densities were multiplied by, because the tissue was unusually pale or dark.
    """

    warnings: tuple[str, ...]
    readable_percent: float
    out_of_focus_mm2: float
    ink_mm2: float
    fold_mm2: float
    not_he_mm2: float
    unlike_training: bool | None
    white: tuple[int, int, int]
    icc_profile_applied: bool
    missing_mm2: float = 0.0
    not_mapped_mm2: float = 0.0
    gamma: float = 1.0


@dataclass(frozen=True, kw_only=True)
class SlideFindings:
    """Pairs are (x, y).

    Parameters
    ----------
    lesions, candidates
        The regions of suspected cancer, and the equivocal ones. The model numbers them on, the most suspicious first.
    status
        That of the worst section: positive, then equivocal, not assessed and negative.
    threshold, equivocal_threshold
        The probabilities from which a section is positive, and equivocal. The second is lower on scant tissue.
    counted, count_note
        How the number of cores is known. When it is unclear, the sections are only pieces of tissue.
    """

    modality: Literal["SM"] = "SM"
    conclusion: str
    score: float
    threshold: float
    size_px: tuple[int, int]
    pixel_um: tuple[float, float]
    lesions: tuple[Region, ...]
    sections: tuple[SlideSection, ...]
    candidates: tuple[Region, ...] = ()
    status: Status | None = None
    equivocal_threshold: float | None = None
    counted: Counted = "unclear"
    count_note: str = ""
    quality: SlideQuality | None = None

    def __post_init__(self) -> None:
        if self.status is None:  # it follows from the sections; a result of schema 1 states none
            object.__setattr__(self, "status", min((one.status for one in self.sections), key=WORST_FIRST.index))

    @property
    def regions(self) -> tuple[Region, ...]:
        return self.lesions + self.candidates

    @property
    def unit(self) -> Literal["core", "piece"]:
        """Return the one word by which all files call this slide's sections."""
        return "piece" if self.counted == "unclear" and all(section.levels for section in self.sections) else "core"


class Part(NamedTuple):
    """A mask within a box, in cells."""

    box: Box
    mask: Array

    @classmethod
    def of(cls, cells: Array, within: Box = (slice(0, None), slice(0, None))) -> Part:
        """Crop a mask that is not empty, and that fills the box `within`."""
        inner = bounding_box(cells)
        box = tuple(slice(int(w.start + i.start), int(w.start + i.stop)) for w, i in zip(within, inner, strict=True))
        return cls(box, cells[inner])

    @property
    def cells(self) -> Array:
        """Return the row and column of each of its cells on the slide."""
        return np.asarray(np.argwhere(self.mask) + [side.start for side in self.box])

    def polygons_px(self, cell_um: float, size_px: tuple[int, int], pixel_um: tuple[float, float]) -> list[list[Array]]:
        """Return rings in pixels of the first level, counted from the corner of the scanned area as QuPath does."""
        corner, scale = np.array([self.box[1].start, self.box[0].start]) + 0.5, cell_um / np.array(pixel_um)
        return [
            [np.clip((ring + corner) * scale, 0, size_px).round(1) for ring in rings] for rings in polygons(self.mask)
        ]


def painted(parts: Iterable[Part | Level], shape: tuple[int, ...]) -> Array:
    cells = np.zeros(shape, bool)
    for part in parts:
        cells[part.box] |= part.mask
    return cells


@dataclass(frozen=True)
class Level:
    """One cut through a core, with all its fragments.

    `mask` fills `box`, in cells. `along_mm` says for each of its cells how far along the core it lies, in steps of
    `step_mm`. Gaps between fragments do not count towards a length; stretches under ink do.
    """

    box: Box
    mask: Array
    along_mm: Array
    step_mm: float
    length_mm: float
    fragments: int

    def covered_mm(self, cells: Array) -> float:
        """Return the length of core that some cells of the box take up.

        A stretch between them is left out, unless all of it lies under ink.
        """
        places_mm = np.unique(self.along_mm[cells[self.mask]])
        steps_mm, others = np.diff(places_mm), np.diff(np.searchsorted(np.unique(self.along_mm), places_mm)) - 1
        between = (steps_mm > 2.5 * self.step_mm) & (others > 1)
        return self.extent_mm(cells) - float((steps_mm[between] - self.step_mm).sum())

    def extent_mm(self, cells: Array) -> float:
        """Return the length of core from the first of some cells to the last."""
        along_mm = self.along_mm[cells[self.mask]]
        return min(float(np.ptp(along_mm)) + self.step_mm, self.length_mm) if len(along_mm) else 0.0

    @property
    def part(self) -> Part:
        return Part(self.box, self.mask)


@dataclass(frozen=True, kw_only=True)
class SlideMaps:
    """Arrays of square cells, `cell_um` wide. A review changes only `regions` and `set_aside`.

    Parameters
    ----------
    kinds
        Each cell's `Kind`.
    high_grade
        Where the model's regions look like pattern 4 or 5; None if it gives no grade.
    sections
        The levels of each section that was found.
    detected, regions
        Outlines by number: the model's, and those of all regions as they are now, even if they are set aside.
    set_aside
        The regions that were dropped, or that lie in a core which was signed as free of cancer.
    """

    cell_um: float
    kinds: Array
    probability: Array
    high_grade: Array | None
    glands: Array
    sections: tuple[tuple[Level, ...], ...]
    detected: Mapping[int, Part]
    regions: Mapping[int, Part]
    set_aside: tuple[Region, ...] = ()

    @property
    def tissue(self) -> Array:
        return painted((level for levels in self.sections for level in levels), self.kinds.shape)

    def cells_of(self, regions: Iterable[Region]) -> Array:
        return painted((self.regions[region.number] for region in regions), self.kinds.shape)


class PyramidLevel(NamedTuple):
    um_per_px: float
    grid: Grid
    tiles: Tiles

    @property
    def layout(self) -> tuple[int, int]:
        """Return the rows and columns of tiles."""
        return -(-self.grid.shape[1] // TILE_PX), -(-self.grid.shape[2] // TILE_PX)


class Field(NamedTuple):
    caption: str
    jpeg: bytes


@dataclass(frozen=True, kw_only=True)
class SlideImages:
    """What pictures are drawn from.

    Parameters
    ----------
    fields
        The most suspicious places, at the slide's own resolution.
    pyramid
        The analysed tissue, finest first.
    """

    fields: tuple[Field, ...]
    pyramid: tuple[PyramidLevel, ...]


def jpeg_tile(tile: Image.Image) -> bytes:
    tile.save(buffer := io.BytesIO(), "JPEG", quality=88, subsampling="4:2:2")
    return buffer.getvalue()
