import contextlib
import io

import numpy as np
import pytest
from scipy import ndimage, stats
from sklearn.metrics import roc_auc_score

from pcadtool.evaluation.lesions import TrueLesion
from pcadtool.evaluation.measure import CaseMeasures, Prediction, Truth, measure_case
from pcadtool.evaluation.metrics import summarise
from pcadtool.evaluation.overlap import overlap
from pcadtool.geometry import AXIAL_AXES, Grid, Volume
from pcadtool.inputs.cases import Case
from tests.support.masks import random_detections

GRID = Grid((8, 40, 40), np.zeros(3), AXIAL_AXES, np.array([3.0, 1, 1]))


def measured(name, detections, truth, probability=None, zones=None, scheme="sextant"):
    def volume(array):
        return None if array is None else Volume(array, GRID)

    prediction = Prediction(float(detections.max()), volume(detections), volume(detections >= 0.5), volume(probability))
    return measure_case(Case(str(name)), prediction, Truth(volume(truth.astype(np.uint8)), volume(zones)), scheme)


@pytest.mark.parametrize("seed", range(6))
def test_ap_and_auroc_equal_picai_eval(seed):
    with contextlib.redirect_stdout(io.StringIO()):
        from picai_eval import evaluate
    rng = np.random.default_rng(seed)
    pairs = [random_detections(rng, GRID.shape) for _ in range(30)]
    theirs = evaluate(*map(list, zip(*pairs, strict=True)), num_parallel_calls=1)
    ours = summarise([measured(n, *pair) for n, pair in enumerate(pairs)])
    assert 0.05 < theirs.AP < 0.95
    assert (ours["ap"], ours["auroc"], ours["picai_score"]) == pytest.approx(
        (theirs.AP, theirs.auroc, theirs.score), abs=1e-6
    )


def test_voxel_auc_equals_scikit_learn():
    rng = np.random.default_rng(0)
    truth, zones = rng.random(GRID.shape) < 0.05, rng.integers(0, 3, GRID.shape, np.uint8)
    probability = (1 / (1 + np.exp(3 - 1.5 * truth - rng.normal(size=GRID.shape)))).astype(np.float32)
    summary = summarise([measured(0, np.zeros(GRID.shape, np.float32), truth, probability, zones)])
    for name, region in (
        ("voxel_auc", zones > 0),
        ("voxel_auc_peripheral", zones == 1),
        ("voxel_auc_transition", zones == 2),
    ):
        assert summary[name] == pytest.approx(roc_auc_score(truth[region], probability[region]), abs=1e-4)


def test_sections_are_counted_by_hand():
    zones, truth, detections = (
        np.zeros(GRID.shape, np.uint8),
        np.zeros(GRID.shape, bool),
        np.zeros(GRID.shape, np.float32),
    )
    zones[1:7, 10:30, 10:30] = 1
    truth[1, 12:15, 12:15] = truth[6, 12:15, 25:28] = True  # apex right, base left
    detections[1, 12:15, 12:15] = detections[3, 20:23, 25:28] = 0.9  # apex right, mid left
    summary = summarise([measured(0, detections, truth, zones=zones)])
    assert (summary["sbe"], summary["section_sensitivity"], summary["section_specificity"]) == (4 / 6, 1 / 2, 3 / 4)
    assert summary["sbe_cancer_slices"] == 3 / 4
    assert (summary["lesion_sensitivity"], summary["false_positives_per_study"]) == (0.5, 1)


def test_a_grazed_section_is_counted_each_way():
    zones, truth = np.zeros(GRID.shape, np.uint8), np.zeros(GRID.shape, bool)
    zones[1:7, 5:35, 5:35] = 1
    truth[1:3, 10:24, 8:20] = True  # apex right
    detections = truth * np.float32(0.9)
    detections[1, 12, 20] = 0.9  # one voxel over the midline
    summary = summarise([measured(0, detections, truth, zones=zones)])
    assert (summary["section_specificity"], summary["section_specificity_strict"]) == (4 / 5, 1)
    assert (summary["sbe_cancer_slices"], summary["sbe_cancer_slices_strict"]) == (3 / 4, 1)


def test_equivocal_and_unassessed_slides_are_counted_apart():
    said = [(True, "positive")] * 3 + [(True, "negative"), (True, "equivocal"), (True, "not assessed")]
    said += [(False, "negative")] * 4 + [(False, "positive")] * 2 + [(False, "equivocal")] * 2
    cases = [
        CaseMeasures(str(n), f"p{n // 2}", {}, positive=cancer, verdict=verdict, is_slide=True)
        for n, (cancer, verdict) in enumerate(said)
    ]
    summary = summarise(cases)
    names = ["sensitivity", "specificity", "ppv", "npv", "decided"]
    assert [summary[f"slide_{name}"] for name in names] == [3 / 4, 4 / 6, 3 / 5, 4 / 5, 10 / 14]
    assert [summary[f"slide_{name}_with_equivocal"] for name in names[:2]] == [4 / 5, 4 / 8]
    assert summary["intervals"]["patient_specificity"] == pytest.approx(list(stats.binomtest(2, 3).proportion_ci()))
    assert summary["verdicts"]["slide"]["cancer"] == {"positive": 3, "equivocal": 1, "not assessed": 1, "negative": 1}
    assert summary["verdicts"]["patient"]["cancer"] == {"positive": 2, "equivocal": 1, "not assessed": 0, "negative": 0}


def test_surface_distance_is_in_millimetres():
    slab = np.zeros(GRID.shape, bool)
    slab[2] = True
    assert overlap(Volume(slab, GRID), np.roll(slab, 2, 0)) == (0, 6, 6)
    assert overlap(Volume(slab, GRID), ndimage.binary_dilation(slab)).dice == 0.5


def case(name, hits=(), false=(), patient=None):
    lesions = [TrueLesion(2 + n, score, 0.1) for n, score in enumerate(hits)]
    score = max([*hits, *false, 0])
    return CaseMeasures(name, patient or name, {}, "", bool(hits), score, [], lesions, list(false))


def test_froc_counts_false_positives_in_cancer_free_patients_only():
    cases = [
        case("a", [0.9, 0.35], false=[0.99] * 9),
        case("b", [0.1, -1]),
        case("c", false=[0.8, 0.5, 0.4]),
        case("d", false=[0.3] * 4),
    ]
    summary = summarise(cases)
    assert [summary[f"froc_{n}fp"] for n in (1, 3, 5)] == [0.25, 0.5, 0.75]
    assert (summary["froc_5fp_isup2"], summary["froc_5fp_isup3"]) == (1, 0.5)
    assert summary["froc_3fp_chance"] == pytest.approx(1 - 0.9**3)


def test_undefined_metrics_are_none():
    summary = summarise([case("a", false=[0.3]), case("b")])
    assert [summary[name] for name in ("auroc", "ap", "sbe", "froc_1fp", "dice_gland")] == [None] * 5
    assert summary["intervals"]["auroc"] is None
    assert summary["brier"] == pytest.approx(0.09 / 2)


def test_repeating_a_patients_cases_does_not_narrow_the_interval():
    rng = np.random.default_rng(0)
    scores = rng.random(30) + 0.3 * (np.arange(30) % 2)

    def auroc_interval(copies):
        cases = [
            case(f"{n}-{k}", *(([s], []) if n % 2 else ([], [s])), patient=str(n))
            for n, s in enumerate(scores)
            for k in range(copies)
        ]
        return summarise(cases)["intervals"]["auroc"]

    assert auroc_interval(5) == pytest.approx(auroc_interval(1))
    assert np.ptp(auroc_interval(1)) > 0.2


@pytest.mark.parametrize("found", [True, False])
def test_a_few_unanimous_patients_prove_little(found):
    cases = [
        CaseMeasures(str(n), f"p{n // 2}", {}, positive=n < 6, score=float((n < 6) == found), matches=[])
        for n in range(16)
    ]
    for case in cases[:6]:
        case.reported_hits = [found]
    intervals = summarise(cases)["intervals"]
    exact = stats.binomtest(3 * found, 3).proportion_ci()
    assert intervals["lesion_sensitivity"] == intervals["auroc"] == pytest.approx(list(exact))
    assert intervals["false_positives_per_study"] is None


def test_a_study_that_was_not_assessed_is_no_negative():
    nothing = Volume(np.zeros(GRID.shape, np.float32), GRID)
    cases = [
        measure_case(Case(str(partial)), Prediction(0, nothing, nothing, is_partial=partial), Truth(label=False), None)
        for partial in (True, False)
    ]
    summary = summarise(cases)
    assert (summary["counts"]["specificity"], summary["decided"]) == ({"correct": 1, "studies": 1}, 0.5)
