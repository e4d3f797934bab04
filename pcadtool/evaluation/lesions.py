"""Match a result's candidates with the true lesions: by overlap as PI-CAI does, and by target as Vos did."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

import numpy as np
from scipy import ndimage, optimize

from pcadtool.geometry import Array, Volume
from pcadtool.mri.candidates import target_of
from pcadtool.mri.filters import CONNECTIVITY_26

MIN_IOU = 0.10
GRADES = (2, 3, 4, 5)  # ISUP; any other value of a mask is a lesion without a grade

Outcome = Literal["found", "missed", "false positive", "found again", "below threshold"]


class TrueLesion(NamedTuple):
    grade: int  # ISUP, or 1 when none is given
    hit_score: float  # of the best detection point inside it; -1 when there is none
    gland_share: float | None


class Match(NamedTuple):
    """A candidate of the result, a lesion of the reference, or both. Each true lesion is `found` or `missed` once."""

    outcome: Outcome
    reference_lesion: int | None = None  # counted from 1, as `LesionMeasures.lesions` lists them
    reference_volume_ml: float | None = None
    lesion: int | None = None  # its number in the result
    probability: float | None = None
    volume_ml: float | None = None
    iou: float | None = None
    target_mm: tuple[float, ...] = ()


class LesionMeasures(NamedTuple):
    matches: list[tuple[bool, float]]  # PI-CAI: (is a lesion, likelihood)
    lesions: list[TrueLesion]
    false_scores: list[float]  # of the targets outside every lesion
    reported_hits: list[bool]  # per true lesion, at the operating point
    reported_false: int
    listing: list[Match]


def measure_lesions(
    truth: Volume,
    detections: Volume,
    reported: Array,
    probability: Volume | None,
    gland_voxels: int,
    targets_mm: Mapping[int, Array],
) -> LesionMeasures:
    """`targets_mm` holds a point in each of the result's lesions, by its number."""
    lesions, lesion_count = ndimage.label(truth.array > 0, CONNECTIVITY_26)
    candidates, count = ndimage.label(detections.array > 0, CONNECTIVITY_26)
    marked = np.flatnonzero((lesions > 0) | (candidates > 0))
    in_lesion, in_candidate = lesions.ravel()[marked], candidates.ravel()[marked]
    shared = np.zeros((lesion_count + 1, count + 1))
    np.add.at(shared, (in_lesion, in_candidate), 1)
    likelihoods, grades = np.zeros(count + 1), np.zeros(lesion_count + 1, int)
    np.maximum.at(likelihoods, in_candidate, detections.array.ravel()[marked])
    np.maximum.at(grades, in_lesion, truth.array.ravel()[marked])

    def voxel(point_mm: Array) -> tuple[int, ...]:
        return tuple(np.rint(truth.grid.to_index(point_mm)).astype(int).clip(0, np.array(truth.grid.shape) - 1))

    numbers = {candidates[voxel(point_mm)]: number for number, point_mm in sorted(targets_mm.items(), reverse=True)}
    lesion_ml, candidate_ml = ((shared.sum(axis) * truth.grid.voxel_mm3 / 1000).tolist() for axis in (1, 0))
    ious, boxes = _ious(shared), ndimage.find_objects(candidates)
    best, hit = np.full(lesion_count + 1, -1.0), np.zeros(lesion_count + 1, bool)
    false_scores, listing = [], []
    for number in np.argsort(-likelihoods[1:], kind="stable") + 1:
        box, likelihood = boxes[number - 1], float(likelihoods[number])
        target_mm = target_of((probability or detections).crop(box), candidates[box] == number)
        aimed_at, is_reported = int(lesions[voxel(target_mm)]), reported[voxel(target_mm)]
        outcome: Outcome
        if not aimed_at:
            outcome = "false positive" if is_reported else "below threshold"
            false_scores.append(likelihood)
        elif is_reported:
            outcome = "found again" if hit[aimed_at] else "found"
        else:
            outcome = "below threshold"
        best[aimed_at] = max(best[aimed_at], likelihood)
        hit[aimed_at] |= is_reported
        match = Match(outcome, None, None, numbers.get(number), round(likelihood, 5), candidate_ml[number])
        if shared[1:, number].any():
            met = aimed_at or int(ious[:, number - 1].argmax()) + 1
            iou = round(float(ious[met - 1, number - 1]), 4)
            match = match._replace(reference_lesion=met, reference_volume_ml=lesion_ml[met], iou=iou)
        listing.append(match._replace(target_mm=tuple(target_mm.round(2).tolist())))
    listing += [Match("missed", n, lesion_ml[n]) for n in range(1, lesion_count + 1) if not hit[n]]
    true = [
        TrueLesion(int(grades[n]), float(best[n]), min(shared[n].sum() / gland_voxels, 1) if gland_voxels else None)
        for n in range(1, lesion_count + 1)
    ]
    reported_false = sum(match.outcome == "false positive" for match in listing)
    matches = match_lesions(shared, likelihoods[1:])
    return LesionMeasures(matches, true, false_scores, hit[1:].tolist(), reported_false, listing)


def _ious(shared: Array) -> Array:
    both = shared[1:, 1:]
    return np.asarray(both / (shared.sum(axis=1)[1:, None] + shared.sum(axis=0)[1:] - both))


def match_lesions(shared: Array, likelihoods: Array) -> list[tuple[bool, float]]:
    """Pair lesions with candidates by PI-CAI's rules.

    Parameters
    ----------
    shared
        Voxel counts, (1 + lesions, 1 + candidates); index 0 is the background.
    """
    iou = _ious(shared)
    enough = iou >= MIN_IOU
    pairs = zip(*optimize.linear_sum_assignment(np.where(enough, 1 + iou, 0), maximize=True), strict=True)
    found = {lesion: float(likelihoods[candidate]) for lesion, candidate in pairs if enough[lesion, candidate]}
    lesions = [(True, found.get(lesion, 0.0)) for lesion in range(len(iou))]
    return lesions + [(False, float(likelihood)) for likelihood in likelihoods[~enough.any(axis=0)]]
