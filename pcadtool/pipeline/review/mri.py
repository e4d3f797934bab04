"""Measure a reader's lesions on the images and the map of a stored MRI result."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pcadtool.errors import InputError
from pcadtool.geometry import Array, Volume, bounding_box
from pcadtool.inputs.masks.references import read_separate_lesions
from pcadtool.mri.findings import Analysis, measure
from pcadtool.mri.lesions import with_index
from pcadtool.mri.prepare import SEARCH_MARGIN_MM, prepare, within_mm
from pcadtool.mri.risk import interpret
from pcadtool.pipeline.mri import Reading, assemble
from pcadtool.pipeline.review.edits import Request, check_numbers
from pcadtool.results.mri import MriFindings, Origin
from pcadtool.results.result import MriResult

_NEAR_GLAND_MM = 15.0  # most of a lesion lies this near, even one that invades a seminal vesicle
_MAX_LESIONS = 50
_LOWEST_SUSPICIOUS_CATEGORY = 3


class _Outline(NamedTuple):
    mask: Array  # on the T2w's grid
    category: int | None = None


def revise(
    stored: MriResult, detected: MriResult, reading: Reading, request: Request
) -> tuple[MriResult, tuple[int | None, ...]]:
    """Return the result with the reader's lesions, and for each the number of the model's.

    The map and the zones are the stored ones, so that what is signed is what the reader saw.
    """
    study, edits = reading.study, request.edits
    grid = study.t2w.grid if study.t2w else stored.maps.grid
    zones = reading.given_zones() or stored.zones.resample(grid)
    if request.mask:
        outlines = [_Outline(mask) for mask in _read_mask(request.mask, zones, reading)]
    else:
        labels = stored.lesion_labels.resample(grid).array
        outlines = [_Outline(labels == lesion.number, lesion.category) for lesion in stored.lesions]
    whose = "the mask" if request.mask else "the result"
    check_numbers([*edits.drop, *edits.category], range(1, len(outlines) + 1), "lesion", whose)
    kept = [
        outline._replace(category=edits.category.get(number, outline.category))
        for number, outline in enumerate(outlines, 1)
        if number not in edits.drop
    ]
    labels = np.zeros(grid.shape, np.uint16)
    for number, outline in enumerate(kept, 1):
        labels[outline.mask] = number
    prepared = prepare(study, zones)
    scheme = reading.provenance.settings.sections or "pirads"
    analysis = measure(prepared, stored.maps.probability, zones, stored.threshold, scheme, Volume(labels, grid))
    model_labels = detected.lesion_labels.resample(grid).array
    origins = [_origin(outline.mask, model_labels) for outline in kept]
    analysis = _as_the_readers(analysis, kept, [origin for origin, _ in origins])
    analysis = analysis._replace(findings=_interpreted(analysis.findings, stored, reading))
    return assemble(analysis, prepared, reading), tuple(number for _, number in origins)


def _read_mask(path: Path, zones: Volume, reading: Reading) -> list[Array]:
    study, identity = reading.study, reading.identity
    try:
        lesions = read_separate_lesions(
            path,
            zones.grid,
            study_uid=identity.study_uid,
            patient_id=identity.patient_id if reading.source else None,
            other_grids=[image.grid for image in (study.adc, study.hbv, *study.dwi.values()) if image],
        )
    except InputError as error:  # a reader may name the file after the patient
        raise InputError(str(error).replace(path.name, "the mask")) from error
    if len(lesions) > _MAX_LESIONS:
        raise InputError(
            f"the mask has {len(lesions)} separate parts; remove its specks, and keep {_MAX_LESIONS} at most"
        )
    box = bounding_box(zones.array > 0, _NEAR_GLAND_MM / zones.grid.spacing_mm)
    touching, near = (within_mm(zones.array[box] > 0, zones.grid, mm) for mm in (SEARCH_MARGIN_MM, _NEAR_GLAND_MM))
    for number, lesion in enumerate(lesions, 1):
        if not lesion.array[box][touching].any() or lesion.array[box][near].sum() < lesion.array.sum() / 2:
            raise InputError(f"lesion {number} of the mask lies off the gland; check that it was drawn on this study")
    return [lesion.array for lesion in lesions]


def _interpreted(findings: MriFindings, stored: MriResult, reading: Reading) -> MriFindings:
    """Shares and risks are the scoring model's. If that is no longer at hand, the stored ones still hold."""
    model, used = reading.models["detector"], stored.provenance.models["detector"]
    now, then = reading.provenance.settings, stored.provenance.settings
    if model.digest == used.sha256:
        return interpret(findings, model, now)
    old = stored.review.model if stored.review else stored.findings
    if (now.psa, now.age, now.treated, findings.gland_volume_ml) != (
        then.psa,
        then.age,
        then.treated,
        old.gland_volume_ml,
    ):
        raise InputError(f"a new risk needs the model that scored this study, {used.name}; name it with --model")
    tallies = {lesion.suspicion: lesion.validation for lesion in old.lesions}
    return replace(
        findings,
        lesions=tuple(replace(lesion, validation=tallies.get(lesion.suspicion)) for lesion in findings.lesions),
        **{name: getattr(stored.findings, name) for name in ("psa_density", "clinical_risk", "risk", "risk_note")},
    )


def _origin(mask: Array, model_labels: Array) -> tuple[Origin, int | None]:
    shared = np.bincount(model_labels[mask])[1:]
    if not shared.any():
        return "drawn", None
    number = int(shared.argmax()) + 1
    return "model" if np.array_equal(mask, model_labels == number) else "changed", number


def _as_the_readers(analysis: Analysis, outlines: Sequence[_Outline], origins: Sequence[Origin]) -> Analysis:
    findings, maps = analysis
    lesions = tuple(
        replace(lesion, category=outline.category, origin=origin)
        for lesion, outline, origin in zip(findings.lesions, outlines, origins, strict=True)
    )
    conclusion, categories = findings.conclusion, [lesion.category for lesion in lesions if lesion.category]
    if categories:
        if len(categories) == len(lesions) and max(categories) < _LOWEST_SUSPICIOUS_CATEGORY:
            conclusion = conclusion.replace(
                "suspicious for clinically significant cancer", "judged unlikely to be cancer"
            )
        conclusion += f"; the reader's highest category is PI-RADS {max(categories)}"
    # Whatever a reader outlined is a detection, however low the model scored it.
    likelihoods = np.where(maps.lesion_labels.array > 0, np.maximum(maps.detections.array, findings.threshold), 0)
    return Analysis(
        replace(findings, conclusion=conclusion, lesions=with_index(lesions)),
        replace(maps, detections=maps.detections.with_array(likelihoods.astype(np.float32))),
    )
