from dataclasses import replace

import msgspec
import pytest
from scipy import special

from pcadtool.models.card import Validation
from pcadtool.models.clinical import clinical_model
from pcadtool.models.loader import bundled_model
from pcadtool.mri.risk import calibration_of, interpret
from pcadtool.results.mri import Gland, Lesion, MriFindings, Section, Tally
from pcadtool.results.provenance import Settings
from pcadtool.training.mri.clinical import fit_clinical, read_visits

GLAND = Gland(width_mm=50, height_mm=35, length_mm=44, peripheral_ml=15, transition_ml=25)
FINDINGS = MriFindings(
    conclusion="",
    score=0.5,
    threshold=0.2,
    gland_volume_ml=40,
    gland=GLAND,
    diffusion_shift_lps_mm=(0, 0, 0),
    lesions=(),
    sections=(),
)


def model(evidence=(1.0, 0.5), **changes):
    bundled = bundled_model("default")
    card = msgspec.structs.replace(bundled.card, parameters=bundled.parameters | {"evidence": evidence}, **changes)
    return replace(bundled, card=card)


def meaning(findings=FINDINGS, **stated):
    return interpret(findings, calibration_of(model(), findings.score), Settings(**{"psa": 8, "age": 65} | stated))


def test_the_images_multiply_the_clinical_odds():
    found = meaning()
    assert (found.psa_density, found.score) == (0.2, 0.5)
    assert special.logit(found.risk) - special.logit(found.clinical_risk) == pytest.approx(0.5, abs=0.01)


def test_risk_rises_with_psa_age_and_score_and_falls_with_volume():
    higher = [meaning(psa=16), meaning(age=75), meaning(replace(FINDINGS, score=0.7))]
    assert meaning(replace(FINDINGS, gland_volume_ml=90)).risk < meaning().risk < min(found.risk for found in higher)
    assert meaning(psa=5000).risk == meaning(psa=500).risk < 1


@pytest.mark.parametrize(
    ("found", "density", "why"),
    [
        (lambda: meaning(psa=None), None, "without a PSA"),
        (lambda: meaning(treated=True), 0.2, "after treatment"),
        (lambda: meaning(replace(FINDINGS, gland=replace(GLAND, whole=False))), None, "whole gland"),
        (lambda: interpret(FINDINGS, calibration_of(model(None), 0.5), Settings(psa=8)), 0.2, "not calibrated"),
        (lambda: meaning(replace(FINDINGS, overruled=True)), 0.2, "overruled"),
    ],
)
def test_no_risk_is_given_where_it_would_mislead(found, density, why):
    assert (found().risk, found().psa_density) == (None, density)
    assert why in found().risk_note


def test_images_that_missed_part_of_the_gland_do_not_reassure():
    clear = replace(FINDINGS, score=0.05)
    blind = Section(number=1, name="Mid R", side="right", level="mid", status="not assessed", reason="an implant")
    partly = meaning(replace(clear, sections=(blind,)))
    assert meaning(clear).risk < partly.risk == partly.clinical_risk


def test_an_unknown_age_is_stated():
    assert "taken as 66" in meaning(age=None).risk_note


def test_a_lesion_gets_the_share_of_its_own_suspicion():
    tally = Tally(cancers=3, findings=4, share=0.75)
    sizes = {"probability": 0.6, "volume_ml": 1, "longest_diameter_mm": 9, "adc_mean_um2_s": 800}
    lesion = Lesion(number=1, zone="", side="", sections=(), target_lps_mm=(0, 0, 0), suspicion="high", **sizes)
    validated = model(validation=Validation(cases=9, patients=9, suspicion={"high": tally}))
    findings = replace(FINDINGS, lesions=(lesion, replace(lesion, suspicion="low")))
    found = interpret(findings, calibration_of(validated, 0.6), Settings())
    assert [lesion.validation for lesion in found.lesions] == [tally, None]


def test_the_recipe_gives_the_bundled_clinical_model(data):
    visits = read_visits(data / "mri/clinical.csv")
    fitted = fit_clinical(visits)
    odds = [[m.log_odds(v.age_years, v.psa_ng_ml, v.gland_ml) for v in visits] for m in (fitted, clinical_model())]
    assert odds[0] == pytest.approx(odds[1], abs=0.01)
    assert special.expit(odds[1]).mean() == pytest.approx(sum(v.cancer for v in visits) / len(visits), abs=0.005)
