"""Compare a slide's result with its reference: the slide's verdict, each core's, and the outlines."""

from __future__ import annotations

import tempfile
import zipfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import ndimage

from pcadtool.errors import InputError
from pcadtool.evaluation.measure import CaseMeasures, Prediction, Truth, measure_case
from pcadtool.evaluation.rules import Rules
from pcadtool.evaluation.sources import Reference
from pcadtool.evaluation.verdicts import worst
from pcadtool.geometry import Array, Volume
from pcadtool.inputs.cohorts import cells
from pcadtool.inputs.masks.geojson import Shape, paint
from pcadtool.inputs.masks.references import merge
from pcadtool.inputs.masks.slide_masks import is_geojson, read_slide_lesions, read_slide_shapes
from pcadtool.mri.filters import CONNECTIVITY_26
from pcadtool.results.result import SlideResult
from pcadtool.results.review import DETECTED
from pcadtool.results.slides import SlideSection
from pcadtool.results.terms import NEGATIVE, NOT_ASSESSED, POSITIVE, Status
from pcadtool.slides.scan import CELL_UM
from pcadtool.slides.slide import Layout
from pcadtool.store import stored

_MIN_CANCER_MM2 = 0.002  # in a core, about one gland; less is the edge of a neighbour's outline
_CLASSES = (("Tumor",), ("Tumor", "Equivocal"))  # in findings.geojson: the reported regions, and all candidates
_TRUTHS: dict[Status, bool] = {POSITIVE: True, NEGATIVE: False}


def measure_slide(reference: Reference, result: SlideResult, review: SlideResult | None, rules: Rules) -> CaseMeasures:
    label, shapes = cells.flag(reference.case.columns, "label"), _shapes(result)
    prediction = _prediction(result, shapes, rules.threshold)
    if reference.lesions and not review:
        measures, truths = _against_outlines(reference, result, prediction, _cores(result, shapes), label, rules)
    else:
        if review:
            label, truths = _TRUTHS.get(review.verdict), _readers_cores(result, review)
        else:
            truths = _by_label(result, label)
        measures = measure_case(reference.case, prediction, Truth(zones=_tissue(prediction), label=label), None)
        measures.edits = _edits(review) if review else None
    statuses = [_status(section, rules.threshold) for section in result.sections]
    measures.is_slide, measures.verdict = True, result.verdict if rules.threshold is None else worst(statuses)
    measures.cores = [(truth, status) for truth, status in zip(truths, statuses, strict=True) if truth is not None]
    return measures


def _prediction(result: SlideResult, shapes: Sequence[Shape], threshold: float | None) -> Prediction:
    probability = result.probability.resample(_layout(result).grid(CELL_UM), nearest=True)
    if threshold is None:
        size = probability.grid.shape[1:]
        reported, suspected = (paint([s for s in shapes if s.name in kinds], size)[None] for kinds in _CLASSES)
    else:
        reported = suspected = probability.array >= max(threshold, 1e-6)
    regions, count = ndimage.label(suspected, CONNECTIVITY_26)
    peaks = np.append(0, ndimage.maximum(probability.array, regions, range(1, count + 1))).astype(np.float32)
    return Prediction(
        result.score,
        probability.with_array(peaks[regions]),
        probability.with_array(reported),
        probability,
        threshold=result.findings.threshold if threshold is None else threshold,
    )


def _tissue(prediction: Prediction) -> Volume:
    assert prediction.probability
    return prediction.probability.with_array((prediction.probability.array > 0).view(np.uint8))


def _status(section: SlideSection, threshold: float | None) -> Status:
    if threshold is None or section.status == NOT_ASSESSED:
        return section.status
    return POSITIVE if section.probability >= threshold else NEGATIVE


def _by_label(result: SlideResult, label: bool | None) -> list[bool | None]:
    """A slide's label does not say which of several cores hold its cancer."""
    return [None if label and len(result.sections) > 1 else label] * len(result.sections)


def _against_outlines(
    reference: Reference, result: SlideResult, prediction: Prediction, cores: Array, label: bool | None, rules: Rules
) -> tuple[CaseMeasures, list[bool | None]]:
    layout, chosen = _layout(result), reference.case.lesion_segments(rules.lesion_segments)
    # A drawn outline may be loose. A picture is left as it is, lest tissue that we missed drop out of the truth.
    masks = [
        read_slide_lesions(path, layout, CELL_UM, chosen, label, tissue=cores > 0 if is_geojson(path) else None)
        for path in reference.lesions
    ]
    cancer = merge([mask.volume for mask in masks], layout.grid(CELL_UM), "the reference")
    measures = measure_case(reference.case, prediction, Truth(cancer, _tissue(prediction), label), None)
    measures.names = tuple(name for mask in masks for name in mask.names)
    if not cancer.array.any():
        return measures, _by_label(result, bool(label))
    in_core = np.bincount(cores[cancer.array[0] > 0], minlength=len(result.sections) + 1)[1:]
    enough = min(_MIN_CANCER_MM2 / (CELL_UM / 1000) ** 2, max(in_core.max(initial=0), 1))
    return measures, (in_core >= enough).tolist()


def _readers_cores(result: SlideResult, review: SlideResult) -> list[bool | None]:
    """Give each core the reader's verdict on the core that it overlaps most: another run may number them otherwise."""
    if (result.findings.size_px, result.findings.pixel_um) != (review.findings.size_px, review.findings.pixel_um):
        raise InputError("its review is of another slide; check the names")
    ours, theirs = (_cores(one, _shapes(one)) for one in (result, review))
    truths: list[bool | None] = []
    for number in range(1, len(result.sections) + 1):
        shared = np.bincount(theirs[ours == number], minlength=len(review.sections) + 1)[1:]
        truths.append(_TRUTHS.get(review.sections[shared.argmax()].status) if shared.any() else None)
    return truths


def _edits(review: SlideResult) -> Counter[str]:
    assert review.review
    before = {section.number: section.status for section in review.review.model.sections}
    return Counter(
        "cores_untouched" if before.get(section.number) == section.status and not section.gleason else "cores_judged"
        for section in review.sections
    )


def _shapes(result: SlideResult) -> list[Shape]:
    """Return the cores and regions as `detect` outlined them, even if a reader has changed them since."""
    assert result.folder
    path = result.folder / "findings.geojson"
    if result.review or not stored.read_record(result.folder).review:
        return read_slide_shapes(path, _layout(result), CELL_UM)
    with zipfile.ZipFile(result.folder / DETECTED) as archive, tempfile.TemporaryDirectory() as scratch:
        return read_slide_shapes(Path(archive.extract(path.name, scratch)), _layout(result), CELL_UM)


def _cores(result: SlideResult, shapes: Sequence[Shape]) -> Array:
    """Return 1 + each cell's index into the sections."""
    cores = np.zeros(_layout(result).shape_at(CELL_UM), np.uint16)
    numbers = {section.name: number for number, section in enumerate(result.sections, 1)}
    for shape in shapes:
        if shape.title in numbers and shape.pixels is not None:
            cores[shape.box][shape.pixels] = numbers[shape.title]
    return cores


def _layout(result: SlideResult) -> Layout:
    """The map's corner is the slide's, so the slide's own pixels can be placed from it."""
    findings, grid = result.findings, result.probability.grid
    first_level = replace(grid, spacing_mm=np.array([1000, *findings.pixel_um[::-1]]) / 1000)
    corner_mm = grid.to_patient([0, -0.5, -0.5]) - first_level.to_patient([0, -0.5, -0.5])
    return Layout(
        findings.size_px, findings.pixel_um, replace(first_level, origin_mm=first_level.origin_mm + corner_mm)
    )
