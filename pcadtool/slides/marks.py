"""Turn a method's answers, cell by cell, into a smooth probability and the regions that are reported."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import ndimage, special

from pcadtool.geometry import Array
from pcadtool.models.loader import Model
from pcadtool.results.slides import Kind
from pcadtool.slides.cores import Tissue
from pcadtool.slides.scan import CELL_UM, Scan
from pcadtool.slides.tissue import fill_lumens

# A wide average damps false alarms. A narrow one, which must be surer, keeps a small focus from being averaged away.
_WIDE_UM, _NARROW_UM, _NARROW_HANDICAP = 90.0, 45.0, 3.0
_BENIGN_LOG_ODDS = -5.0
_BACKGROUND_PERCENTILE, _EDGE_OVER_BACKGROUND = 10, 2.5  # the second in log-odds
_BRIDGED_CELLS = 31  # 0.35 mm; a narrower gap does not divide a focus
_SCANT_TO_AMPLE_MM2 = (0.1, 0.5)  # of a whole slide; a needle core has several


class Thresholds(NamedTuple):
    """Probabilities. `faint` is the lowest that ever counts: beside a positive place, and on scant tissue."""

    positive: float
    equivocal: float
    faint: float

    @classmethod
    def of(cls, model: Model) -> Thresholds:
        positive = model.parameters["threshold"]
        equivocal = min(model.parameters.get("equivocal", 1), positive)
        return cls(positive, equivocal, min(model.parameters.get("faint", 1), equivocal))

    def for_area(self, tissue_mm2: float) -> Thresholds:
        """The less tissue there is, the lower its highest score by chance alone, so the sooner one is worth a look."""
        equivocal = np.interp(np.log(tissue_mm2), np.log(_SCANT_TO_AMPLE_MM2), (self.faint, self.equivocal))
        return self._replace(equivocal=float(equivocal))


class Marks(NamedTuple):
    """Arrays of cells, as `SlideMaps` describes them."""

    kinds: Array
    probability: Array
    cancer: Array
    equivocal: Array
    high_grade: Array | None
    glands: Array


def mark(scanned: Scan, tissue: Tissue, thresholds: Thresholds) -> Marks:
    """Cancer is plain only in places, so a positive region reaches on for as long as there is a faint suspicion."""
    kinds, _, judged = scanned
    probability = np.zeros(kinds.shape, np.float32)
    cancer, equivocal, high_grade, glands = (np.zeros(kinds.shape, bool) for _ in range(4))
    for level in (level for core in tissue.cores for level in core.levels):
        box = level.box
        read = level.mask & (kinds[box] <= Kind.READABLE) & fill_lumens(kinds[box] == Kind.READABLE, CELL_UM)
        log_odds = np.where(read, judged.log_odds[box], 0)
        if not np.isfinite(log_odds).all():
            raise ArithmeticError("the model returned values that are not numbers")
        wide, narrow = (_average(log_odds, read, um) for um in (_WIDE_UM, _NARROW_UM))
        values = (special.expit(np.maximum(wide, narrow - _NARROW_HANDICAP)) * read).astype(np.float32)
        sure = values >= thresholds.positive
        doubtful = values >= thresholds.equivocal
        if sure.any():
            sure = _whole_foci(sure, np.maximum(values, _up_to_the_edge(log_odds, read)), read, thresholds)
            doubtful = _without_rims(doubtful, sure)
        suspect = sure | doubtful
        probability[box][read] = values[read]
        cancer[box] |= sure
        equivocal[box] |= suspect & ~sure
        glands[box] |= judged.glands[box] & read
        if judged.high_grade is not None and suspect.any():
            high_grade[box] |= suspect & (_smooth(judged.high_grade[box] * suspect, _WIDE_UM) > 0)
    suspect, cancer = cancer | equivocal, tissue.without_spill(cancer, CELL_UM)
    equivocal &= tissue.without_spill(suspect, CELL_UM)
    spilt = suspect & ~(cancer | equivocal)  # from a touching core, whose probability this is too
    probability[spilt] = high_grade[spilt] = 0
    return Marks(kinds, probability, cancer, equivocal, None if judged.high_grade is None else high_grade, glands)


def _whole_foci(sure: Array, probability: Array, read: Array, thresholds: Thresholds) -> Array:
    """Grow the positive places through the suspicious tissue around them, and over narrow gaps in it.

    A focus ends where the odds fall to twelve times those of the core's background. That level is never below
    `faint`, and never above `positive`.
    """
    background = special.logit(np.percentile(probability[read], _BACKGROUND_PERCENTILE))
    edge = np.clip(special.expit(background + _EDGE_OVER_BACKGROUND), thresholds.faint, thresholds.positive)
    suspect = ndimage.maximum_filter(read & (probability >= edge), _BRIDGED_CELLS)
    foci = ndimage.binary_propagation(sure, np.ones((3, 3)), suspect)
    return np.asarray(ndimage.minimum_filter(foci, _BRIDGED_CELLS) & read)


def _without_rims(doubtful: Array, foci: Array) -> Array:
    """The probability fades around a focus. Only doubt that reaches farther than that is a place of its own."""
    near, rim = (ndimage.maximum_filter(foci, cells) for cells in (2 * _BRIDGED_CELLS + 1, _BRIDGED_CELLS))
    return np.asarray(ndimage.binary_propagation(doubtful & ~near, np.ones((3, 3)), doubtful & ~rim))


def _up_to_the_edge(log_odds: Array, read: Array) -> Array:
    """Return the probability by the tissue alone, which does not fall off where the tissue ends."""
    weight = np.maximum(_smooth(read.astype(np.float32), _WIDE_UM), 1e-6)
    return np.asarray(special.expit(_smooth(log_odds, _WIDE_UM) / weight))


def _average(log_odds: Array, read: Array, sigma_um: float) -> Array:
    """Corners and wisps rest on little tissue, so what they lack, against the best place, counts as benign."""
    weight = _smooth(read.astype(np.float32), sigma_um)
    fullest = max(weight.max(), 1e-6)
    return np.asarray((_smooth(log_odds, sigma_um) + (fullest - weight) * _BENIGN_LOG_ODDS) / fullest)


def _smooth(values: Array, sigma_um: float) -> Array:
    return np.asarray(ndimage.gaussian_filter(values, sigma_um / CELL_UM, mode="constant", truncate=2.5))
