"""From maps with known answers and a pathologist's statements to the verdict."""

from dataclasses import replace

import pytest

from pcadtool.results.review import Statements
from pcadtool.results.section_statements import AboutSection, Stretch
from pcadtool.results.slides import Kind, Part, Region
from pcadtool.results.statements import AboutLesion
from pcadtool.results.verdict.slides import grade_group
from pcadtool.slides.review import reviewed
from tests.slides.test_verdicts import SECOND, analysed, between

DROPPED, KEPT = AboutLesion(kept=False), AboutLesion(kept=True)


@pytest.fixture(scope="module")
def model():
    return analysed((between(1, 3), 5), (between(5, 6), 3), (between(1, 2, SECOND), 0))


def verdict(analysis, regions=None, **cores):
    sections = {int(name[-1]): stated for name, stated in cores.items()}
    return reviewed(analysis.findings, analysis.maps, Statements(lesions=regions or {}, sections=sections), 2)[0]


def test_no_statement_changes_no_finding(model):
    assert verdict(model) == model.findings


def test_a_place_to_look_at_is_no_cancer_until_it_is_kept(model):
    doubtful, (candidate,) = model.findings.sections[1], model.findings.candidates
    assert (doubtful.cancer_length_mm, doubtful.equivocal_length_mm) == (0, pytest.approx(0.85, abs=0.15))
    graded = verdict(model, core2=AboutSection(gleason="4+3"))
    assert (graded.sections[1].status, graded.sections[1].involved_percent) == ("positive", None)
    assert graded.conclusion.startswith("carcinoma in 1 of 2 cores, highest grade group 3; suspicious for")
    kept = verdict(model, {candidate.number: KEPT})
    assert (kept.candidates, kept.sections[1].cancer_length_mm) == ((), doubtful.equivocal_length_mm)


def test_the_other_regions_keep_their_numbers(model):
    findings = verdict(model, {1: DROPPED})
    assert findings.regions == model.findings.regions[1:]
    assert findings.sections[0].cancer_length_mm == pytest.approx(1, abs=0.15)


def test_a_rim_goes_with_its_region(model):
    rim = Region(number=9, status="equivocal", probability=0.4, area_mm2=0.1, section=1, outline_px=())
    parts = {**model.maps.detected, 9: Part.of(between(3, 3.5) & ~model.maps.cells_of(model.findings.regions))}
    rimmed = model._replace(
        findings=replace(model.findings, candidates=(rim,)), maps=replace(model.maps, detected=parts, regions=parts)
    )
    assert verdict(rimmed, {2: DROPPED}).candidates == (rim,)
    assert verdict(rimmed, {1: DROPPED, 2: DROPPED}).sections[0].status == "negative"


def test_a_drop_cannot_clear_what_was_not_read():
    blurred = analysed((between(5, 6), 4), fault=(between(3, 3.3), Kind.OUT_OF_FOCUS))
    assert verdict(blurred, {1: DROPPED}).status == "not assessed"
    assert verdict(blurred, core1=AboutSection(gleason="benign")).status == "negative"


def test_what_a_diagnosis_rules_out_is_not_reported(model):
    stated = AboutSection(stretches=(Stretch(from_mm=1, to_mm=6),), pattern_4_percent=30, cribriform="present")
    shown = {
        gleason: verdict(model, core1=replace(stated, gleason=gleason)).sections[0]
        for gleason in ("benign", "3+3", "3+4")
    }
    assert [(s.cancer_length_mm, s.pattern_4_percent, s.cribriform) for s in shown.values()] == [
        (0, None, None),
        (5, None, None),
        (5, 30, "present"),
    ]


def test_stretches_on_any_level_take_the_place_of_the_regions(model):
    (long,), (short,) = model.maps.sections
    one_core = model._replace(
        findings=replace(model.findings, sections=model.findings.sections[:1], candidates=()),
        maps=replace(model.maps, sections=((long, short),)),
    )
    stretches = (Stretch(from_mm=0, to_mm=1), Stretch(from_mm=1, to_mm=3.25, level=2))
    core = verdict(one_core, core1=AboutSection(stretches=stretches)).sections[0]
    assert (core.level, core.cancer_length_mm, core.involved_percent) == (2, 2.25, pytest.approx(50, abs=1))


def test_a_sign_of_cancer_without_a_grade_is_never_negative():
    findings = verdict(analysed(), core2=AboutSection(intraductal="present"))
    assert findings.conclusion == "suspicious for carcinoma in 1 of 2 cores"


def test_grade_groups():
    assert [grade_group(f"{a}+{b}") for a in "345" for b in "345"] == [1, 2, 4, 3, 4, 5, 4, 5, 5]
