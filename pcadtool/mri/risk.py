"""What findings mean: how often such lesions were cancer, and the patient's risk."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy import special

from pcadtool.models.clinical import clinical_model
from pcadtool.models.loader import Model
from pcadtool.mri.methods.scores import OperatingPoint, logit
from pcadtool.results.mri import Calibration, MriFindings
from pcadtool.results.provenance import Settings

_SCORE_RANGE = (0.02, 0.9)  # beyond it, too few patients were seen to tell scores apart


def calibration_of(model: Model, score: float) -> Calibration:
    """`model` is the detector that gave the score."""
    evidence = OperatingPoint.of(model).evidence
    return Calibration(
        tallies=dict(model.card.validation.suspicion) if model.card.validation else {},
        log_likelihood_ratio=log_likelihood_ratio(score, evidence) if evidence else None,
    )


def interpret(findings: MriFindings, calibration: Calibration, settings: Settings) -> MriFindings:
    """Add the lesions' validated shares, PSA density and risk."""
    lesions = tuple(
        replace(x, validation=calibration.tallies.get(x.suspicion) if x.suspicion else None) for x in findings.lesions
    )
    findings = replace(findings, lesions=lesions)
    if settings.psa is None:
        return replace(findings, risk_note="No risk is given without a PSA.")
    if findings.gland and not findings.gland.whole:
        return replace(findings, risk_note="No risk is given, since the images do not show the whole gland's volume.")
    findings = replace(findings, psa_density=round(settings.psa / findings.gland_volume_ml, 3))
    if settings.treated:
        return replace(findings, risk_note="No risk is given after treatment, which changes both PSA and the images.")
    before = clinical_model().log_odds(settings.age, settings.psa, findings.gland_volume_ml)
    findings = replace(findings, clinical_risk=_as_risk(before))
    if findings.overruled:
        return replace(findings, risk_note="The model's score is left out of the risk, since a reader overruled it.")
    if (ratio := calibration.log_likelihood_ratio) is None:
        return replace(findings, risk_note="No risk is given, since the model's score is not calibrated for it.")
    notes = ["The risk assumes that the images and age, PSA and gland volume are independent evidence."]
    if findings.unassessed and ratio < 0:
        ratio = 0
        notes.append("The images were not allowed to lower it, since some sections were not assessed.")
    if not settings.age:
        notes.append(f"The age is not known, and was taken as {clinical_model().usual_age_years:.0f}.")
    return replace(findings, risk=_as_risk(before + ratio), risk_note=" ".join(notes))


def score_log_odds(score: float) -> float:
    return float(logit(np.clip(score, *_SCORE_RANGE)))


def log_likelihood_ratio(score: float, evidence: tuple[float, float]) -> float:
    slope, intercept = evidence
    return slope * score_log_odds(score) + intercept


def _as_risk(log_odds: float) -> float:
    return round(float(special.expit(log_odds)), 3)
