"""The planned cores on the patient's own gland: each third from the feet, and the whole from the side."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageDraw

from pcadtool.contours import outlines
from pcadtool.geometry import Array, Grid
from pcadtool.outputs.pictures import Colour, font
from pcadtool.results.mri import TRANSITION, MriMaps
from pcadtool.results.plan import (
    COLUMNS,
    HOLE_PITCH_MM,
    PERILESIONAL,
    ROWS,
    SYSTEMATIC,
    TARGETED,
    TRANSPERINEAL,
    UNASSESSED,
    Core,
    Plan,
)
from pcadtool.results.result import MriResult, computed
from pcadtool.results.schemes import LEVELS, level_of

CORE_COLOURS: dict[str, Colour] = {
    TARGETED: (190, 25, 20),
    PERILESIONAL: (205, 110, 0),
    SYSTEMATIC: (30, 90, 170),
    UNASSESSED: (95, 95, 95),
}
_GLAND, _TRANSITION, _LESION, _URETHRA = (222, 235, 246), (240, 240, 232), (250, 185, 175), (235, 205, 40)
_EDGE, _FAINT = (110, 120, 130), (165, 170, 175)
_TITLES = ("Base", "Mid-gland", "Apex")
_PANEL_PX = (550, 470)
_FINER = 2  # drawn this much larger and then reduced, for smooth edges
_VIEW_MM, _MARGIN_MM = 0.5, 7.0
_UP, _BACK, _LEFT = range(3)


def plan_diagram(result: MriResult) -> Image.Image:
    plan, maps = computed(result.findings.plan), result.maps
    view = _view(plan, maps)
    zones, lesions = maps.zones.resample(view).array, maps.positive_labels(result.findings).resample(view).array
    (filled,) = np.nonzero(zones.any(axis=(1, 2)))
    levels = level_of(np.arange(len(zones)) - filled[0], int(np.ptp(filled)) + 1)
    urethra = view.to_index(plan.urethra_lps_mm)
    px_per_mm = _FINER * min(_PANEL_PX[0] / view.size_mm[1:].max(), (_PANEL_PX[1] - 30) / view.size_mm[:2].max())
    panels = []
    for level, title in enumerate(_TITLES):
        panel, third = _Panel(view, (_LEFT, _BACK), px_per_mm, title, "RL"), levels == level
        panel.fill((zones[third] > 0).any(axis=0), _GLAND, _EDGE)
        panel.fill(2 * (zones[third] == TRANSITION).sum(axis=0) > len(filled) / 3, _TRANSITION)
        cores = [core for core in plan.cores if core.level == LEVELS[level]]
        aimed_at = np.isin(lesions, [core.lesion for core in cores if core.lesion])
        panel.lesions(lesions * (aimed_at | third[:, None, None]), _UP)
        if plan.route == TRANSPERINEAL:
            panel.template(plan.origin_lps_mm)
        panel.line(
            urethra[np.isin(np.rint(urethra[:, _UP]), np.intersect1d(filled, np.flatnonzero(third)))], _URETHRA, 14
        )
        panel.cores(cores, numbered=True)
        panels.append(panel)
    panel = _Panel(view, (_BACK, _UP), px_per_mm, "From the patient's left", "AP")
    panel.fill(zones.max(axis=2) > 0, _GLAND, _EDGE)
    panel.lesions(lesions, _LEFT)
    panel.line(urethra, _URETHRA, 8)
    panel.cores(plan.cores, numbered=False)
    picture = Image.new("RGB", (2 * _PANEL_PX[0], 2 * _PANEL_PX[1]))
    for index, done in enumerate([*panels, panel]):
        picture.paste(done.image.reduce(_FINER), (index % 2 * _PANEL_PX[0], index // 2 * _PANEL_PX[1]))
    return picture


def _view(plan: Plan, maps: MriMaps) -> Grid:
    """Return the outlines' own slices, turned to the plan's axes."""
    grid, axes = maps.zones.grid, np.array(plan.axes_lps)
    points_mm = grid.to_patient(np.argwhere((maps.zones.array > 0) | (maps.lesion_labels.array > 0))) @ axes.T
    spacing_mm = np.array([grid.spacing_mm[0], _VIEW_MM, _VIEW_MM])
    margin = np.ceil(_MARGIN_MM / spacing_mm)
    shape = np.rint(np.ptp(points_mm, axis=0) / spacing_mm + 2 * margin + 1).astype(int)
    return Grid(tuple(shape), (points_mm.min(axis=0) - margin * spacing_mm) @ axes, axes, spacing_mm)


class _Panel:
    """A projection of `view`. `shown` are the axes that run across the page and down it; the head is at the top."""

    def __init__(self, view: Grid, shown: tuple[int, int], px_per_mm: float, title: str, sides: str) -> None:
        self._view, self._shown = view, list(shown)
        self._px_per_step = px_per_mm * view.spacing_mm[self._shown] * [1, -1 if shown[1] == _UP else 1]
        self.image = Image.new("RGB", (_FINER * _PANEL_PX[0], _FINER * _PANEL_PX[1]), "white")
        self._draw = ImageDraw.Draw(self.image)
        width, height = self.image.size
        self._middle_px = np.array([width / 2, height / 2 + 8 * _FINER])
        for text, x in ((sides[0], 0.08), (title, 0.5), (sides[1], 0.92)):
            self._text((x * width, 14 * _FINER), text, 18)

    def fill(self, mask: Array, colour: Colour, edge: Colour | None = None) -> None:
        for ring in outlines(mask):
            self._draw.polygon(self._to_px(ring).ravel().tolist(), colour, edge)

    def lesions(self, labels: Array, along: int) -> None:
        """Fill each lesion as seen along an axis, and name it at the edge of the picture, clear of the cores."""
        (width, height), taken = self.image.size, set[tuple[bool, int]]()
        for number in np.unique(labels[labels > 0]):
            self.fill(mask := (labels == number).any(axis=along), _LESION, CORE_COLOURS[TARGETED])
            points = self._to_px(np.argwhere(mask)[:, ::-1])
            is_left = bool(points[:, 0].mean() > width / 2)
            edge, step = points[(points[:, 0] if is_left else -points[:, 0]).argmax()], 18 * _FINER
            free = [row for row in range(2, height // step) if (is_left, row) not in taken]
            row = min(free, key=lambda row: abs(row * step - edge[1]))
            taken.add((is_left, row))
            place = (width - 34 * _FINER if is_left else 58 * _FINER, row * step)
            self._draw.line(
                [*edge, place[0] + (-30 if is_left else 30) * _FINER, place[1]], CORE_COLOURS[TARGETED], _FINER
            )
            self._text(place, f"Lesion {number}", 14, CORE_COLOURS[TARGETED])

    def line(self, index: Array, colour: Colour, width_px: int) -> None:
        points = self._to_px(index[:, self._shown])
        self._draw.line(points.ravel().tolist(), colour, width_px * _FINER, "curve")
        for point in points:
            self._draw.circle(tuple(point), width_px * _FINER / 2, colour)

    def template(self, origin_mm: ArrayLike) -> None:
        steps = np.arange(len(COLUMNS)) - COLUMNS.index("D"), -np.arange(len(ROWS))
        first = self._to_px(self._view.to_index(origin_mm)[self._shown])
        pitch_px = self._px_per_step[0] / _VIEW_MM * HOLE_PITCH_MM
        margin_px, (width, height) = 34 * _FINER, self.image.size
        columns = {
            x: name
            for x, name in zip(first[0] + pitch_px * steps[0], COLUMNS, strict=True)
            if margin_px < x < width - margin_px
        }
        rows = {
            y: name
            for y, name in zip(first[1] + pitch_px * steps[1], ROWS, strict=True)
            if margin_px < y < height - margin_px
        }
        for x, name in columns.items():
            self._text((x, min(max(rows) + 1.5 * pitch_px, height - 12 * _FINER)), name, 14)
            for y in rows:
                self._draw.circle((x, y), 1.6 * _FINER, _FAINT)
        for y, name in rows.items():
            self._text((14 * _FINER, y), name, 14)

    def cores(self, cores: Sequence[Core], *, numbered: bool) -> None:
        for core in reversed(cores):
            self.line(self._view.to_index([core.start_lps_mm, core.end_lps_mm]), CORE_COLOURS[core.kind], 2)
        for core in reversed(cores):
            place = self._to_px(self._view.to_index(core.target_lps_mm)[self._shown])
            self._draw.circle(tuple(place), (10 if numbered else 4) * _FINER, CORE_COLOURS[core.kind], "white", _FINER)
            if numbered:
                self._text(place, str(core.number), 12, "white")

    def _to_px(self, index: Array) -> Array:
        middle = (np.array(self._view.shape)[self._shown] - 1) / 2
        return np.asarray(self._middle_px + (index - middle) * self._px_per_step)

    def _text(
        self, place: Array | tuple[float, float], text: str, size_px: int, colour: str | Colour = "black"
    ) -> None:
        self._draw.text((place[0], place[1]), text, colour, font(size_px * _FINER), "mm")
