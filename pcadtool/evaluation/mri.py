"""Put an MRI result, ours or another tool's, and its reference on one grid."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import ndimage

from pcadtool.errors import InputError
from pcadtool.evaluation.lesions import GRADES
from pcadtool.evaluation.measure import CaseMeasures, Prediction, Truth, measure_case
from pcadtool.evaluation.placement import check_placement
from pcadtool.evaluation.rules import Rules
from pcadtool.evaluation.sources import Reference
from pcadtool.geometry import AXIAL_AXES, Grid, Volume, bounding_box
from pcadtool.inputs.cohorts import cells
from pcadtool.inputs.masks import references as masks
from pcadtool.inputs.masks.files import naming, read_segments
from pcadtool.inputs.masks.segment import StudyFacts
from pcadtool.inputs.volumes.files import is_volume, read_volume_file
from pcadtool.mri.candidates import find_candidates
from pcadtool.mri.filters import CONNECTIVITY_26
from pcadtool.mri.findings import Analysis
from pcadtool.results.result import MriResult, Result
from pcadtool.results.terms import NOT_ASSESSED, POSITIVE
from pcadtool.results.volumes import AnatomyResult

_OTHER_TOOLS_THRESHOLD = 0.5
_USUAL_GRID = Grid((1, 1, 1), np.zeros(3), AXIAL_AXES, np.array([3.0, 0.5, 0.5]))  # for an RTSTRUCT without images
# How far a mask may lie beyond a result that spans its study, and beyond one that may span only its own lesions.
_BEYOND_WHOLE_MM, _BEYOND_PART_MM = 10.0, 100.0
_EDITS = {"model": "untouched", "changed": "changed", "drawn": "drawn"}


def measure_study(
    reference: Reference, result: Result | Sequence[Path], review: MriResult | None, rules: Rules
) -> CaseMeasures:
    """`result` is ours, or another tool's files."""
    prediction = _ours(result, rules.threshold) if isinstance(result, Result) else _theirs(result, rules.threshold)
    grid = next(volume.grid for volume in (prediction.detections, prediction.zones) if volume)
    label = cells.flag(reference.case.columns, "label")
    pieces: list[Volume] = []
    names: tuple[str, ...] = ()
    if review:
        if review.verdict == NOT_ASSESSED:
            raise InputError("its review leaves it not assessed; give it a mask or a `label` instead")
        pieces, label = [_readers_lesions(review)], review.verdict == POSITIVE
    elif prediction.detections:
        chosen, facts = reference.case.lesion_segments(rules.lesion_segments), _facts(result)
        for path in reference.lesions:
            found, taken = masks.lesion_masks(path, grid, chosen, label, facts)
            pieces, names = pieces + found, names + taken
    if not all(piece.grid.matches(grid) for piece in pieces):
        # A SEG or a cropped map spans only part of the study; what it leaves out it has missed.
        grid = _covering(grid, pieces, _BEYOND_WHOLE_MM if isinstance(result, Result) else _BEYOND_PART_MM)
        prediction = prediction.resample(grid)
    outlined = review or reference.lesions or label is False
    truth = Truth(
        masks.merge(pieces, grid, "the reference") if outlined else None,
        None if review and reference.zones == reference.lesions else _zones(reference, grid),
        label,
        _readers_lesions(review, "model").resample(grid) if review else None,
    )
    searched = result.maps.zones.resample(grid) if isinstance(result, MriResult) else prediction.zones
    glands = [zones.array > 0 for zones in (truth.zones, searched) if zones]
    doubt = ""
    if truth.lesions and glands and not review:
        doubt = check_placement(truth.lesions, Volume(np.logical_or.reduce(glands), grid))
    measures = measure_case(reference.case, prediction, truth, rules.scheme)
    measures.names, measures.edits, measures.doubt = names, _edits(review) if review else None, doubt
    if isinstance(result, MriResult) and (scanner := result.provenance.scanner):
        measures.columns = {name: str(value) for name, value in vars(scanner).items() if value} | measures.columns
    # A column with empty cells is saved as 3.0 by pandas, and as 3,0 by some spreadsheets.
    grade = re.fullmatch(r"([2-5])([.,]0+)?", reference.case.columns.get("isup", ""))
    if grade and len(measures.lesions) == 1 and measures.lesions[0].grade not in GRADES:
        measures.lesions = [measures.lesions[0]._replace(grade=int(grade[1]))]
    return measures


def _facts(result: Result | Sequence[Path]) -> StudyFacts:
    """Our map of a DICOM study names each of its T2w images, with its position."""
    if not isinstance(result, MriResult):
        return StudyFacts()
    return StudyFacts.of(
        result.maps.zones, next(result.folder.glob("probability.dcm"), None) if result.folder else None
    )


def _zones(reference: Reference, grid: Grid) -> Volume | None:
    zones = [masks.read_zones(path, grid) for path in reference.zones]
    zones = zones or [masks.read_gland(path, grid) for path in reference.gland]
    return masks.merge(zones, grid, "the reference") if zones else None


def _readers_lesions(review: MriResult, origin: str | None = None) -> Volume:
    numbers = [lesion.number for lesion in review.findings.positive_lesions if origin in (None, lesion.origin)]
    labels = review.maps.lesion_labels
    return labels.with_array(np.isin(labels.array, numbers).view(np.uint8))


def _edits(review: MriResult) -> Counter[str]:
    return Counter(f"outlines_{_EDITS[lesion.origin]}" for lesion in review.lesions)


def _ours(result: Result, threshold: float | None) -> Prediction:
    if isinstance(result, AnatomyResult):
        return Prediction(zones=result.volumes["zones"])
    if not isinstance(result, MriResult):
        raise InputError(f"its result is of `{result.command}`; name those of `detect` or `segment`")
    prediction = Prediction.of(Analysis(result.findings, result.maps))
    if threshold is not None:
        prediction = replace(prediction, reported=_reported(result.maps.detections, threshold), threshold=threshold)
    if result.findings.zones_from != "model":
        prediction = replace(prediction, zones=None)  # zones that were given to `detect` are not its achievement
    return prediction.resample(result.maps.grid)


def _theirs(files: Sequence[Path], threshold: float | None) -> Prediction:
    threshold = _OTHER_TOOLS_THRESHOLD if threshold is None else threshold
    values, zones = (read_volume_file(files[0]), None) if is_volume(files[0]) else _their_segments(files)
    low, high = float(values.array.min()), float(values.array.max())
    if low < 0 or high > 1.0001:
        raise InputError(f"its map runs from {low:g} to {high:g}; give likelihoods from 0 to 1")
    detections, probability = values, None
    if high > 0 and not _is_detection_map(values):
        detections, probability = values.with_array(np.zeros_like(values.array)), values
        for candidate in find_candidates(values, max(threshold, 1e-6)):
            detections.array[candidate.mask] = candidate.probability
    return Prediction(high, detections, _reported(detections, threshold), probability, zones, threshold)


def _their_segments(files: Sequence[Path]) -> tuple[Volume, Volume | None]:
    """Return the likelihood of a lesion, and the zones if there are any."""
    segments = [segment for path in files for segment in read_segments(path, _USUAL_GRID)]
    if not segments:
        raise InputError("its result has no segments; write at least an empty one")
    with naming(files[0]):
        lesions, _ = masks.lesion_segments(segments)
        drawn = [segment.occupancy() for segment in segments if not segment.label.empty] or [segments[0].occupancy()]
        grid = _covering(drawn[0].grid, drawn, _BEYOND_PART_MM)
    values = np.zeros(grid.shape, np.float32)
    for segment in lesions:
        np.maximum(values, segment.occupancy().resample(grid, nearest=True).array, out=values)
    zones = masks.zones_of(segments, grid, files[0].name)
    return Volume(values, grid), zones if zones.array.any() else None


def _is_detection_map(values: Volume) -> bool:
    """Say whether each connected region holds one value."""
    part = values.array[bounding_box(values.array > 0)]
    regions, count = ndimage.label(part > 0, CONNECTIVITY_26)
    inside = regions > 0
    level = np.zeros(count + 1, part.dtype)
    level[regions[inside]] = part[inside]
    return bool(np.array_equal(level[regions[inside]], part[inside]))


def _reported(detections: Volume, threshold: float) -> Volume:
    return detections.with_array(detections.array >= max(np.float32(threshold), np.finfo(np.float32).tiny))


def _covering(grid: Grid, pieces: Sequence[Volume], beyond_mm: float) -> Grid:
    """Extend a grid by whole voxels until it holds the masks."""
    low, high = np.zeros(3), np.array(grid.shape) - 1.0
    for piece in pieces:
        if piece.array.any():
            index = np.rint(grid.to_index(piece.grid.to_patient(np.argwhere(piece.array))))
            apart_mm = np.maximum(-index, index - grid.shape + 1).clip(0) * grid.spacing_mm
            if apart_mm.max(axis=1).min() > beyond_mm:
                raise InputError("a mask lies far outside the result in patient space; check that they belong together")
            low, high = np.minimum(low, index.min(axis=0)), np.maximum(high, index.max(axis=0))
    return grid.crop(tuple(slice(int(first), int(last) + 1) for first, last in zip(low, high, strict=True)))
