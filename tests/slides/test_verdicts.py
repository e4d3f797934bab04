"""From maps with known answers to sections, regions and a pathologist's corrections."""

import numpy as np
import pytest

from pcadtool.results.slides import Kind
from pcadtool.slides.findings import describe
from pcadtool.slides.marks import Thresholds
from pcadtool.slides.scan import CELL_UM, Judgement, Scan
from tests.slides.support import slide_of

SHAPE = (300, 700)
DOWN, ALONG = np.indices(SHAPE) * CELL_UM / 1000
FIRST, SECOND = ((abs(DOWN - middle) < 0.35) & (ALONG > 0.5) & (end > ALONG) for middle, end in ((0.8, 7.5), (2.5, 5)))
SLIDE = slide_of(np.zeros((*SHAPE, 3), np.uint8), CELL_UM)


def between(start_mm, end_mm, core=FIRST):
    return core & (start_mm < ALONG) & (end_mm > ALONG)


def analysed(*foci, fault=None, high_grade=None, novelty=None, faint=0.3, tissue=FIRST | SECOND, cores=2):
    """Each focus is (cells, log-odds), and a fault is (cells, kind)."""
    log_odds, kinds = np.full(SHAPE, -5, np.float32), np.uint8(Kind.READABLE) * tissue
    for cells, value in foci:
        log_odds[cells] = value
    if fault:
        kinds[fault[0]] = fault[1]
    darkness = (kinds > 0)[..., None] * np.random.default_rng(0).integers(60, 160, (*SHAPE, 3), np.uint8)
    judgement = Judgement(log_odds, np.zeros(SHAPE, bool), high_grade, novelty)
    return describe(Scan(kinds, darkness, judgement), Thresholds(0.7, 0.3, faint), SLIDE, cores=cores)


def statuses(analysis):
    return [section.status for section in analysis.findings.sections]


def test_lengths_and_grade_count_only_positive_regions():
    foci = ((between(1, 3), 4), (between(4, 5), 4), (between(6, 7), 0))
    findings, maps, _ = analysed(*foci, high_grade=np.where(ALONG > 3.5, 3.0, -3.0))
    first, second = findings.sections
    assert (first.length_mm, first.cancer_length_mm, first.cancer_extent_mm) == pytest.approx((7, 3, 4), abs=0.15)
    assert (first.high_grade_percent, second.high_grade_percent) == (pytest.approx(33, abs=2), None)
    assert [region.status for region in findings.lesions + findings.candidates] == ["positive", "positive", "equivocal"]
    assert findings.score == pytest.approx(maps.probability.max())
    assert (findings.status, findings.conclusion) == ("positive", "suspicious for carcinoma in 1 of 2 cores")


@pytest.mark.parametrize(("log_odds", "status"), [(1.2, "positive"), (0, "equivocal"), (-1.2, "negative")])
def test_the_thresholds_decide(log_odds, status):
    findings = analysed((between(2, 4), log_odds)).findings
    assert (findings.status, findings.sections[0].high_grade_percent) == (status, None)


def test_a_faint_suspicion_lengthens_only_the_positive_region_that_it_touches():
    findings = analysed((between(1, 4), -1.5), (between(2, 3), 4), (between(5, 7), -1.5), faint=0.08).findings
    assert findings.sections[0].cancer_length_mm == pytest.approx(3, abs=0.2)
    assert [region.status for region in findings.regions] == ["positive"]


def test_a_positive_region_does_not_spread_through_a_core_that_is_faintly_suspicious_all_over():
    findings = analysed((FIRST, -2), (between(2, 4), 4), faint=0.08).findings
    assert findings.sections[0].cancer_length_mm == pytest.approx(2, abs=0.2)


def test_a_faint_suspicion_is_worth_a_look_only_on_scant_tissue():
    patch = between(2, 2.25) & (abs(DOWN - 0.8) < 0.125)
    scant, ample = (analysed((FIRST, -1.5), faint=0.08, tissue=tissue, cores=1).findings for tissue in (patch, FIRST))
    assert (scant.status, scant.equivocal_threshold) == ("equivocal", 0.08)
    assert (ample.status, ample.equivocal_threshold) == ("negative", 0.3)
    assert scant.score == pytest.approx(ample.score, abs=0.01), "the amount of tissue is no part of the score"


def test_a_small_focus_is_not_averaged_away():
    assert statuses(analysed((np.hypot(DOWN - 0.8, ALONG - 3) < 0.085, 5))) == ["equivocal", "negative"]


@pytest.mark.parametrize(
    ("kind", "word"),
    [(Kind.OUT_OF_FOCUS, "out of focus"), (Kind.NOT_HE, "not H&E"), (Kind.INK, "ink"), (Kind.PEN, "ink")],
)
def test_what_cannot_be_read_is_never_negative(kind, word):
    findings = analysed((between(3, 3.3), 9), fault=(between(3, 3.3), kind)).findings
    assert (findings.conclusion, findings.regions) == (f"not assessed in 1 of 2 cores ({word})", ())
    assert (len(findings.quality.warnings), findings.quality.readable_percent) == (1, pytest.approx(97.4, abs=0.3))
    for log_odds, status in ((4, "positive"), (0, "not assessed")):
        assert statuses(analysed((between(5, 6), log_odds), fault=(between(3, 3.3), kind))) == [status, "negative"]


def test_a_thin_fold_or_a_pen_mark_beside_the_core_leaves_it_negative():
    for fault in ((between(3, 3.1), Kind.FOLD), (np.hypot(DOWN - 2.5, ALONG - 6) < 0.5, Kind.PEN)):
        findings = analysed(fault=fault).findings
        assert (findings.conclusion, findings.quality.warnings) == ("no cancer detected in 2 cores", ())


def test_a_trace_of_a_second_fault_counts_against_a_negative_without_being_named():
    kinds = np.full(SHAPE, Kind.READABLE, np.uint8)
    fold, ink = (np.flatnonzero(between(start_mm, 7))[:cells] for start_mm, cells in ((1, 1550), (2, 3000)))
    kinds.flat[fold], kinds.flat[ink[-40:]] = Kind.FOLD, Kind.INK
    without, with_ink = (
        analysed(fault=(cells, kinds[cells])) for cells in (kinds == Kind.FOLD, kinds != Kind.READABLE)
    )
    assert (statuses(without)[0], statuses(with_ink)[0]) == ("negative", "not assessed")
    assert with_ink.findings.sections[0].faults == ("fold",)


def test_unfamiliar_tissue_is_said_to_be_so():
    usual, odd = (analysed((between(2, 4), 4), novelty=np.full(SHAPE, value)).findings for value in (1.2, 3))
    assert (usual.quality.unlike_training, odd.quality.unlike_training) == (False, True)
    assert odd.conclusion == f"{usual.conclusion}; unlike the training tissue"


def test_a_model_that_returns_no_numbers_gives_no_result():
    with pytest.raises(ArithmeticError):
        analysed((between(2, 4), np.nan))


def test_one_focus_is_one_region_without_a_rim():
    """The core is suspicious all over, so the focus ends well above the equivocal threshold."""
    foci = (FIRST, -1.2), (between(1, 3), 4), (between(3, 3.25), -5), (between(3.25, 5), 4)
    findings = analysed(*foci, faint=0.08).findings
    assert [region.status for region in findings.regions] == ["positive"]
    assert findings.sections[0].cancer_length_mm == pytest.approx(4, abs=0.1)
    assert len(analysed(*foci, (between(5, 6.5), 0), faint=0.08).findings.candidates) == 1
