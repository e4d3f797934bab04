"""What is found on a slide. Numbers are rounded here as they are reported, so all files agree."""

from __future__ import annotations

import enum
import io
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from PIL import Image

from pcadtool.contours import polygons
from pcadtool.geometry import Array, Box, Grid
from pcadtool.results.terms import NEGATIVE, POSITIVE, Status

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


FAULTS = {
    Kind.OUT_OF_FOCUS: "out of focus",
    Kind.INK: "ink",
    Kind.FOLD: "fold",
    Kind.NOT_HE: "not H&E",
    Kind.MISSING: "missing tiles",
}


@dataclass(frozen=True, kw_only=True)
class Region:
    """Suspected cancer. `outline_px` is (x, y) in the first level, from the corner of the scanned area."""

    number: int
    probability: float
    area_mm2: float
    section: int
    outline_px: tuple[tuple[float, float], ...]
    status: Status = POSITIVE
    high_grade_percent: float | None = None


@dataclass(frozen=True, kw_only=True)
class SlideSection:
    """A biopsy core or another separate piece of tissue. Lengths run along its centre line.

    Parameters
    ----------
    cancer_length_mm, cancer_extent_mm
        Without and with the benign stretches between foci.
    high_grade_percent
        The share of the suspected cancer that looks like pattern 4 or 5.
    levels, fragments
        How often the core was cut, and in how many parts it lies. The figures are those of its worst level.
    unread_mm2, faults
        The tissue that could not be read, and why.
    gleason, grade_group
        A pathologist's, such as "3+4" and 2, or "benign" and null. The model gives neither.
    """

    number: int
    name: str
    status: Status
    probability: float
    length_mm: float
    cancer_length_mm: float
    cancer_extent_mm: float
    involved_percent: float
    area_mm2: float
    high_grade_percent: float | None = None
    levels: int = 1
    fragments: int = 1
    unread_mm2: float = 0.0
    faults: tuple[str, ...] = ()
    gleason: str | None = None
    grade_group: int | None = None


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
    gamma: float = 1.0


@dataclass(frozen=True, kw_only=True)
class SlideFindings:
    """Regions come most suspicious first. Pairs are (x, y).

    Parameters
    ----------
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
    status: Status | None = None
    equivocal_threshold: float | None = None
    counted: Counted = "unclear"
    count_note: str = ""
    quality: SlideQuality | None = None

    def __post_init__(self) -> None:
        if self.status is None:  # a result of schema 1 states none
            object.__setattr__(self, "status", POSITIVE if self.lesions else NEGATIVE)


class Part(NamedTuple):
    """A mask within a box, in cells."""

    box: Box
    mask: Array

    def polygons_px(self, cell_um: float, size_px: tuple[int, int], pixel_um: tuple[float, float]) -> list[list[Array]]:
        """Return rings in pixels of the first level, counted from the corner of the scanned area as QuPath does."""
        corner, scale = np.array([self.box[1].start, self.box[0].start]) + 0.5, cell_um / np.array(pixel_um)
        return [
            [np.clip((ring + corner) * scale, 0, size_px).round(1) for ring in rings] for rings in polygons(self.mask)
        ]


@dataclass(frozen=True, kw_only=True)
class SlideMaps:
    """Arrays of square cells, `cell_um` wide. The parts are in the order of the findings' sections and lesions.

    Parameters
    ----------
    kinds
        Each cell's `Kind`.
    cancer, equivocal
        The regions of each status.
    high_grade
        Where in them it looks like pattern 4 or 5; None if there is no grade.
    sections
        The levels of each, beginning with the one that is reported.
    """

    cell_um: float
    kinds: Array
    probability: Array
    tissue: Array
    cancer: Array
    equivocal: Array
    high_grade: Array | None
    glands: Array
    sections: tuple[tuple[Part, ...], ...]
    regions: tuple[Part, ...]


class Level(NamedTuple):
    grid: Grid
    tiles: Tiles

    @property
    def layout(self) -> tuple[int, int]:
        """Return the rows and columns of tiles."""
        return -(-self.grid.shape[1] // TILE_PX), -(-self.grid.shape[2] // TILE_PX)


class Field(NamedTuple):
    caption: str
    pixels: Array


@dataclass(frozen=True, kw_only=True)
class SlideImages:
    """What pictures are drawn from.

    Parameters
    ----------
    darkness
        255 minus RGB, per cell.
    fields
        The most suspicious places, at the slide's own resolution.
    pyramid
        The analysed tissue, finest first.
    """

    darkness: Array
    fields: tuple[Field, ...]
    pyramid: tuple[Level, ...]


def jpeg_tile(tile: Image.Image) -> bytes:
    tile.save(buffer := io.BytesIO(), "JPEG", quality=88, subsampling="4:2:2")
    return buffer.getvalue()
