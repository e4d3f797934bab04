"""Place the verdicts' thresholds by the scores of slides that the model was not fitted on."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from pcadtool.slides.marks import Thresholds

LEAST_SLIDES = 20  # of each class; with fewer, one slide is more than the share that may be wrong
_BENIGN_POSITIVE, _CANCER_NEGATIVE = 0.05, 0.05
_FAINT_LOG_ODDS = 1.34  # below equivocal
_CANDIDATES = np.arange(5, 96) / 100
_HIGHEST_FOR_CANCER = 0.5  # however plain the cohort's cancers are, a smaller one scores lower


class Scored(NamedTuple):
    cancer: bool
    score: float
    tissue_mm2: float
    laboratory: str | None


def with_faint(positive: float, equivocal: float) -> Thresholds:
    return Thresholds(positive, equivocal, round(float(special.expit(special.logit(equivocal) - _FAINT_LOG_ODDS)), 2))


def fitted_thresholds(slides: Sequence[Scored]) -> Thresholds:
    """Call 5% of the benign slides positive and 5% of the cancers negative, with every laboratory weighing the same.

    Where the two limits cross, the scores between them are equivocal.
    """
    sizes = Counter((slide.cancer, slide.laboratory) for slide in slides)
    benign, cancers = ([slide for slide in slides if slide.cancer == cancer] for cancer in (False, True))

    def share(among: list[Scored], wrong: list[bool]) -> float:
        return float(np.average(wrong, weights=[1 / sizes[slide.cancer, slide.laboratory] for slide in among])) - 1e-9

    def missed(equivocal: float) -> list[bool]:
        return [s.score < with_faint(1, equivocal).for_area(s.tissue_mm2).equivocal for s in cancers]

    specific = [t for t in _CANDIDATES if share(benign, [s.score >= t for s in benign]) <= _BENIGN_POSITIVE]
    sensitive = [t for t in _CANDIDATES if share(cancers, missed(t)) <= _CANCER_NEGATIVE]
    limits = min(specific, default=_CANDIDATES[-1]), min(max(sensitive, default=_CANDIDATES[0]), _HIGHEST_FOR_CANCER)
    return with_faint(float(max(limits)), float(min(limits)))
