"""From a scanned slide to what a pathologist reports: cores, cancer lengths and regions."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import ndimage, special

from pcadtool.geometry import Array, Box, bounding_box
from pcadtool.slides.scan import CELL_UM, Scan, no_tissue
from pcadtool.slides.tissue import fill_lumens

MIN_TISSUE_MM2 = 0.015
CELL_MM = CELL_UM / 1000
_SUREST = 6.0  # log-odds; surer cells would spread their verdict over their neighbours
_SMOOTHING_UM = 80.0
_JOINED_GAP_UM = 250.0  # pieces this close are one broken core
_COARSE = 4  # cells per pixel while pieces are being joined


@dataclass(frozen=True)
class Section:
    """A biopsy core or another separate piece of tissue. Lengths run along its centre line.

    `cancer_length_mm` leaves out benign stretches between foci; `cancer_extent_mm` includes them.
    """

    number: int
    length_mm: float
    area_mm2: float
    cancer_length_mm: float
    cancer_extent_mm: float
    probability: float
    box: Box
    mask: Array

    @property
    def involved_percent(self) -> float:
        return 100 * self.cancer_length_mm / self.length_mm

    @property
    def status(self) -> str:
        return "positive" if self.cancer_length_mm else "negative"


@dataclass(frozen=True)
class Region:
    section: int
    probability: float
    area_mm2: float
    peak: tuple[int, int]
    box: Box
    mask: Array


@dataclass(frozen=True)
class SlideFindings:
    """Arrays and boxes are in cells. Regions come most suspicious first."""

    threshold: float
    sections: list[Section]
    regions: list[Region]
    probability: Array
    tissue: Array
    cancer: Array
    glands: Array

    @property
    def score(self) -> float:
        return max(section.probability for section in self.sections)

    @property
    def conclusion(self) -> str:
        positive, count = sum(section.status == "positive" for section in self.sections), len(self.sections)
        pieces = f"{count} tissue section{'s' * (count > 1)}"
        return f"suspected cancer in {positive} of {pieces}" if positive else f"no cancer detected in {pieces}"


def describe(scan: Scan, threshold: float) -> SlideFindings:
    shape = scan.stained.shape
    probability = np.zeros(shape, np.float32)
    tissue, cancer, glands = (np.zeros(shape, bool) for _ in range(3))
    sections: list[Section] = []
    regions: list[Region] = []
    for box, mask in _pieces(scan.stained):
        log_odds = scan.log_odds[box]
        if not np.isfinite(log_odds[mask]).all():
            raise ArithmeticError("the model returned values that are not numbers")
        total, weight = (
            ndimage.gaussian_filter(a, _SMOOTHING_UM / CELL_UM, mode="constant")
            for a in (np.clip(log_odds, -_SUREST, _SUREST) * mask, mask * 1.0)
        )
        # A sliver of tissue says little, so it leans towards benign.
        values = (special.expit((total - 0.1 * _SUREST * (1 - weight)) / (0.1 + 0.9 * weight)) * mask).astype(
            np.float32
        )
        suspect = values >= threshold
        probability[box][mask] = values[mask]
        tissue[box] |= mask
        cancer[box] |= suspect
        glands[box] |= scan.glands[box] & mask
        number = len(sections) + 1
        along_mm = position_along_mm(mask)
        length_mm, cancer_mm = _covered_mm(along_mm), _covered_mm(along_mm[suspect[mask]])
        extent_mm = float(np.ptp(along_mm[suspect[mask]])) + CELL_MM if cancer_mm else 0.0
        sections.append(
            Section(
                number, length_mm, _area_mm2(mask), min(cancer_mm, length_mm), extent_mm, float(values.max()), box, mask
            )
        )
        labels, _ = ndimage.label(suspect, np.ones((3, 3)))
        for label, part in enumerate(ndimage.find_objects(labels), 1):
            inside = labels[part] == label
            row, column = np.unravel_index(np.where(inside, total[part], -np.inf).argmax(), inside.shape)
            place = tuple(
                slice(outer.start + inner.start, outer.start + inner.stop)
                for outer, inner in zip(box, part, strict=True)
            )
            peak = (int(place[0].start + row), int(place[1].start + column))
            regions.append(Region(number, float(values[part][inside].max()), _area_mm2(inside), peak, place, inside))
    if not sections:
        raise no_tissue()
    regions.sort(key=lambda region: -region.probability)
    return SlideFindings(threshold, sections, regions, probability, tissue, cancer, glands)


def position_along_mm(mask: Array) -> Array:
    """Return each cell's distance along a curve through the middle of the piece."""
    points = np.argwhere(mask) * CELL_MM
    points -= points.mean(axis=0)
    variances, directions = np.linalg.eigh(points.T @ points)
    across, along = (points @ directions).T
    if variances[1] < 4 * variances[0]:  # a compact piece has no centre line
        return np.asarray(along)
    slope = np.polynomial.Polynomial.fit(along, across, 3 if np.ptp(along) > 4 else 1)
    # Slide each cell onto the curve, square to it.
    tilt = slope.deriv()(along)
    foot = along + (across - slope(along)) * tilt / (1 + tilt**2)
    steps = np.linspace(foot.min(), foot.max(), 200)
    arc = np.concatenate([[0], np.cumsum(np.hypot(np.diff(steps), np.diff(slope(steps))))])
    return np.asarray(np.interp(foot, steps, arc))


def _covered_mm(along_mm: Array) -> float:
    """Return the length that the positions take up, without the gaps between them."""
    return float(np.minimum(np.diff(np.sort(along_mm)), 1.5 * CELL_MM).sum() + CELL_MM) if len(along_mm) else 0.0


def _area_mm2(mask: Array) -> float:
    return float(np.count_nonzero(mask) * CELL_MM**2)


def _pieces(stained: Array) -> list[tuple[Box, Array]]:
    """Return each separate piece of tissue, from the top of the slide down."""
    coarse = np.zeros(-(-np.array(stained.shape) // _COARSE), bool)
    coarse[tuple(np.argwhere(stained).T // _COARSE)] = True
    labels, _ = ndimage.label(ndimage.maximum_filter(coarse, round(_JOINED_GAP_UM / CELL_UM / _COARSE)))
    pieces = []
    for label, part in enumerate(ndimage.find_objects(labels), 1):
        box = tuple(
            slice(p.start * _COARSE, min(p.stop * _COARSE, n)) for p, n in zip(part, stained.shape, strict=True)
        )
        own = (
            (labels[part] == label)
            .repeat(_COARSE, 0)
            .repeat(_COARSE, 1)[: stained[box].shape[0], : stained[box].shape[1]]
        )
        mask = fill_lumens(stained[box] & own, CELL_UM)
        if _area_mm2(mask) >= MIN_TISSUE_MM2:
            inner = bounding_box(mask)
            pieces.append(
                (
                    tuple(slice(b.start + i.start, b.start + i.stop) for b, i in zip(box, inner, strict=True)),
                    mask[inner],
                )
            )
    return pieces
