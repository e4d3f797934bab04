"""Calibrate a detector and choose its threshold, on patients that its classifiers have not seen."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from scipy import ndimage, optimize, special

from pcadtool.errors import InputError
from pcadtool.geometry import Array
from pcadtool.mri.filters import CONNECTIVITY_26
from pcadtool.mri.findings import describe
from pcadtool.mri.methods.scores import OperatingPoint, probabilities
from pcadtool.mri.prepare import Prepared
from pcadtool.mri.risk import score_log_odds
from pcadtool.training.examples import Example
from pcadtool.training.mri.cases import measure_example, share_within, unpack

Scorer = Callable[[Prepared], Array]
Limits = Sequence[tuple[float, float]]
LOWEST_THRESHOLD, HIGHEST_THRESHOLD = 0.01, 0.5
MIN_EVIDENCE_PATIENTS = 10  # with cancer, and without
_LEAST_SHARE, _THICK_SLICE_MM = 0.75, 4.5
_MAX_EVIDENCE_SLOPE = 2.0
_MAX_CALIBRATION_VOXELS = 2_000_000


class Aim(NamedTuple):
    """The share of the lesions to find, unless that gives more false positives per whole study than allowed."""

    sensitivity: float
    false_positives: float


class Support(NamedTuple):
    """How a method's map is weighed by its neighbouring slices; see OperatingPoint."""

    full: float = 1 / 3
    unsupported_share: float = 0.5


def fit_operating_point(
    held_out: Sequence[tuple[Example, Scorer]], aim: Aim, weight_limits: Limits, support: Support
) -> OperatingPoint:
    rng = np.random.default_rng(0)
    share = share_within(_MAX_CALIBRATION_VOXELS, [example for example, _ in held_out])
    voxels, scored = [], []
    for example, scorer in held_out:
        prepared, lesions = unpack(example)
        scores = scorer(prepared).reshape(-1, *lesions.shape)
        chosen = prepared.search & (rng.random(lesions.shape) < share)
        voxels.append(np.vstack([scores[:, chosen], lesions[chosen] > 0]).T)
        scored.append((example, scores[:, prepared.search].astype(np.float16)))
    table = np.concatenate(voxels)
    point = OperatingPoint(
        calibration=tuple(fit_logistic(table[:, :-1], table[:, -1], weight_limits)),
        threshold=HIGHEST_THRESHOLD,
        full_support=support.full,
        unsupported_share=support.unsupported_share,
        least_share=_LEAST_SHARE,
        thick_slice_mm=_THICK_SLICE_MM,
        confined=True,
    )
    peaks: list[float] = []
    false_by_study: list[list[float]] = []
    patients: dict[str, tuple[bool, float]] = {}
    for example, searched in scored:
        prepared, lesions = unpack(example)
        scores = np.zeros((len(searched), *lesions.shape), np.float32)
        scores[:, prepared.search] = searched
        probability = probabilities(scores, prepared, point)
        cancer, score = patients.get(patient := example.case.patient.casefold(), (False, 0.0))
        patients[patient] = (cancer or example.facts["positive"], max(score, float(probability.max())))
        counts_false = example.facts["whole"]
        if not (counts_false or example.facts["positive"]):
            continue
        try:
            analysis = describe(prepared, probability, prepared.volume(prepared.zones), point.threshold, "sextant")
        except InputError:  # a study that is refused is not one that is missed
            continue
        regions, count = ndimage.label(lesions, CONNECTIVITY_26)
        detections = analysis.maps.on_t2w(analysis.maps.detections).array
        peaks += [float(detections[regions == number].max()) for number in range(1, count + 1)]
        if counts_false:
            false_by_study.append(measure_example(example, analysis, None).false_scores)
    threshold = choose_threshold(peaks, false_by_study, aim)
    return replace(point, threshold=threshold, evidence=fit_evidence(list(patients.values())))


def choose_threshold(peaks: Sequence[float], false_by_study: Sequence[Sequence[float]], aim: Aim) -> float:
    """Take the probability that each true lesion was given, and those of each whole study's false candidates."""
    wanted = math.ceil(round(min(aim.sensitivity, 1) * len(peaks), 6))
    thousandths = math.floor(1000 * sorted(peaks, reverse=True)[wanted - 1]) if wanted else 0
    false = sorted((score for study in false_by_study for score in study), reverse=True)
    if len(false) > (allowed := int(aim.false_positives * len(false_by_study))):
        thousandths = max(thousandths, math.floor(1000 * false[allowed]) + 1)
    return min(max(thousandths / 1000, LOWEST_THRESHOLD), HIGHEST_THRESHOLD)


def fit_evidence(patients: Sequence[tuple[bool, float]]) -> tuple[float, float] | None:
    """Take (has cancer, score). The cohort's prevalence is divided out, since the clinical model brings its own."""
    cancer = np.array([has_cancer for has_cancer, _ in patients])
    if min(cancer.sum(), (~cancer).sum()) < MIN_EVIDENCE_PATIENTS:
        return None
    rows = np.array([[score_log_odds(score)] for _, score in patients])
    slope, intercept = fit_logistic(rows, cancer.astype(float), [(0, _MAX_EVIDENCE_SLOPE)])
    return slope, intercept - float(special.logit(cancer.mean()))


def fit_logistic(rows: Array, labels: Array, limits: Limits) -> list[float]:
    """Return weights within `limits`, then the intercept. scikit-learn's regression takes no limits."""
    if labels.all() or not labels.any():  # the best fit would be a model that gives one answer everywhere
        raise InputError("the held-out patients gave one class only, so nothing can be calibrated; add more cases")
    rows = np.column_stack([rows, np.ones(len(rows))])

    def cost(weights: Array) -> tuple[float, Array]:
        log_odds, penalty = rows @ weights, 0.01 * np.append(weights[:-1], 0)
        loss = np.logaddexp(0, log_odds).sum() - labels @ log_odds + penalty @ weights / 2
        return float(loss), rows.T @ (special.expit(log_odds) - labels) + penalty

    best = optimize.minimize(cost, np.zeros(rows.shape[1]), jac=True, bounds=[*limits, (None, None)], method="L-BFGS-B")
    return [float(weight) for weight in best.x]
