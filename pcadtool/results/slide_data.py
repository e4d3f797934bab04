"""The table of contents of a slide's review data. Corners are (row, column), in cells."""

from __future__ import annotations

from dataclasses import dataclass

from pcadtool.results.slides import Level

INDEX = "slide.json"
CELL_MAPS = ("kinds", "probability", "glands", "high_grade")  # they are cut to the stained part of the slide


@dataclass(frozen=True)
class StoredLevel:
    corner: tuple[int, int]
    step_mm: float
    length_mm: float
    fragments: int

    @classmethod
    def of(cls, level: Level) -> StoredLevel:
        return cls((level.box[0].start, level.box[1].start), level.step_mm, level.length_mm, level.fragments)


@dataclass(frozen=True, kw_only=True)
class SlideData:
    """`pyramid` has each resolution, in µm, with the places of its tiles. `headers` counts a DICOM slide's levels."""

    cell_um: float
    corner: tuple[int, int]
    sections: list[list[StoredLevel]]
    regions: dict[int, tuple[int, int]]
    captions: list[str]
    pyramid: list[tuple[float, list[tuple[int, int]]]]
    headers: int
