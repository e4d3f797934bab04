"""Take from an MRI's input what its stored result lacks for a review."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy import special

from pcadtool.geometry import Volume
from pcadtool.inputs.cases import Case
from pcadtool.mri.findings import basis_of
from pcadtool.mri.lesions import kinetic_maps
from pcadtool.mri.risk import calibration_of
from pcadtool.pipeline import mri
from pcadtool.pipeline.job import Job
from pcadtool.pipeline.views import images_of, read_views
from pcadtool.results.mri import Calibration, MriFindings
from pcadtool.results.outlines import runs_of
from pcadtool.results.plan_history import relinked_plans
from pcadtool.results.result import MriResult, computed
from pcadtool.results.review import Review
from pcadtool.results.statements import Signature
from pcadtool.store import stored as stored_results


def from_input(stored: MriResult, case: Case, job: Job) -> MriResult:
    """Add the perfusion maps or, to a result of release 0.3.0, all that later results store."""
    reading = mri.read(case, job, stored=stored.provenance)
    grid = reading.study.t2w.grid if reading.study.t2w else stored.maps.grid
    zones = stored.zones.resample(grid)
    prepared, notes = mri.prepare_study(reading, zones)
    if basis := stored.maps.basis:
        return replace(
            stored,
            findings=replace(stored.findings, notes=(*stored.findings.notes, *notes)),
            maps=replace(stored.maps, basis=replace(basis, kinetics=kinetic_maps(prepared))),
        )
    views = read_views(reading.study, reading.files, zones)
    folder, model = computed(stored.folder), stored.model_findings
    detected = stored_results.load_unreviewed(folder)
    assert isinstance(detected, MriResult)
    # On opening, the model's lesions got the numbers that they were last signed under.
    numbers = np.array([0, *(lesion.number for lesion in model.lesions)], np.uint16)
    outlines = detected.maps.lesion_labels.with_array(numbers[detected.maps.lesion_labels.array])
    earlier = [record.findings for record in stored_results.read_earlier_records(folder)]
    plans = relinked_plans([x for x in earlier if isinstance(x, MriFindings)], stored.maps.lesion_labels)
    detector = reading.models["detector"]
    is_at_hand = detector.digest == stored.provenance.models["detector"].sha256
    return replace(
        stored,
        findings=replace(stored.findings, earlier_plans=tuple(plans), notes=(*notes, *views.notes)),
        review=stored.review and _with_outlines(stored.review, stored, outlines),
        maps=replace(stored.maps, grid=grid, basis=basis_of(prepared, stored.maps.probability, outlines)),
        images=images_of(reading.study, prepared, views),
        source=reading.source,
        calibration=calibration_of(detector, model.score) if is_at_hand else _as_stated(stored.findings, model),
    )


def _with_outlines(review: Review[MriFindings], stored: MriResult, models: Volume) -> Review[MriFindings]:
    """State the signed outlines that are not the model's, in the name of the last reader who gave a mask."""
    whole, lesions = stored.maps.grid.upright(), dict(review.statements.lesions)
    signed, own = (labels.resample(whole).array for labels in (stored.maps.lesion_labels, models))
    last = max(review.signatures[::-1], key=lambda each: any("mask" in change for change in each.changes))
    author = Signature(reader=last.reader, organisation=last.organisation, signed_at=last.signed_at)
    for number in (lesion.number for lesion in stored.lesions):
        if not np.array_equal(signed == number, own == number):
            stated = review.statements.lesion(number)
            lesions[number] = replace(
                stated, outline=runs_of(signed == number), authors=stated.authors | {"outline": author}
            )
    return replace(review, statements=replace(review.statements, lesions=lesions))


def _as_stated(findings: MriFindings, model: MriFindings) -> Calibration:
    """Without the model that scored the study, its findings still show what its validation said."""
    risks = (findings.risk, findings.clinical_risk)
    return Calibration(
        tallies={x.suspicion: x.validation for x in model.lesions if x.suspicion and x.validation},
        log_likelihood_ratio=float(np.subtract(*special.logit(risks))) if all(risks) else None,
    )
