import itertools
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

from benchmarks.significance import significant, two_models
from pcadtool.evaluation.comparison import compare
from pcadtool.evaluation.measure import CaseMeasures
from pcadtool.evaluation.overlap import Overlap


def benign(verdicts, studies=1):
    return [
        CaseMeasures(f"{n}-{k}", str(n), {}, positive=False, verdict=verdict)
        for n, verdict in enumerate(verdicts)
        for k in range(studies)
    ]


@pytest.mark.parametrize("studies", [1, 4])
@pytest.mark.parametrize(("better", "worse", "alike"), [(1, 0, 0), (1, 0, 30), (5, 0, 200), (6, 0, 200), (9, 1, 50)])
def test_a_share_gets_mcnemars_exact_test_however_many_studies_a_patient_has(better, worse, alike, studies):
    first = benign(["negative"] * better + ["positive"] * worse + ["negative"] * alike, studies)
    second = benign(["positive"] * better + ["negative"] * worse + ["negative"] * alike, studies)
    test = compare(first, second, ["specificity"])["metrics"]["specificity"]
    assert test["p"] == pytest.approx(stats.binomtest(better, better + worse).pvalue)
    assert (test["interval"] is None) == (better + worse < 6)


def test_two_patients_prove_nothing_about_dice():
    first, second = (
        [CaseMeasures(str(n), str(n), {}, overlaps={"lesion": Overlap(dice + n / 10, None, None)}) for n in range(2)]
        for dice in (0.8, 0.1)
    )
    test = compare(first, second)["metrics"]["dice_lesion"]
    assert (test["difference"], test["p"], test["interval"]) == (pytest.approx(0.7), 0.5, None)


def test_auroc_equals_a_count_of_all_exchanges_of_ranks():
    rng, cancer = np.random.default_rng(3), np.arange(7) < 3
    scores = rng.random((2, 7)) / 2 + [cancer * 0.3, cancer * 0.0]
    sides = [[CaseMeasures(str(n), str(n), {}, "", cancer[n], s) for n, s in enumerate(own)] for own in scores]
    ranks = stats.rankdata(scores, axis=1)
    apart = [
        abs(roc_auc_score(cancer, np.where(kept, *ranks)) - roc_auc_score(cancer, np.where(kept, *ranks[::-1])))
        for kept in itertools.product([True, False], repeat=7)
    ]
    test = compare(sides[0], sides[1][::-1])["metrics"]["auroc"]
    assert test["first"] == pytest.approx(roc_auc_score(cancer, scores[0]))
    assert 0 < test["p"] == np.mean(np.array(apart) > apart[0] - 1e-9) < 1


def test_a_real_difference_is_found_whatever_the_scale_of_the_scores():
    good, poor = two_models(np.random.default_rng(0), 100, advantage=1.5)
    tests = compare(good, poor)["metrics"]
    assert all(
        tests[name]["p"] < 0.01 < tests[name]["interval"][0] for name in ("auroc", "ap", "jafroc", "dice_lesion")
    )
    shrunk = [replace(case, score=case.score / 100) for case in poor]
    assert compare(good, shrunk, ["auroc"])["metrics"]["auroc"] == tests["auroc"]
    assert {test["p"] for test in compare(good[:20], good)["metrics"].values()} == {1}


def test_a_refused_case_is_left_out_on_both_sides():
    first, second = benign(["negative", "positive"]), benign(["negative", None])
    second[1].refusal = "unreadable"
    assert compare(first, second)["metrics"]["specificity"]["first"] == 1


@pytest.mark.parametrize(("patients", "trials"), [(3, 25), (12, 40), (300, 6)])
def test_equal_models_seldom_differ(patients, trials):
    """The benchmark's 1,000 trials show the rate; these catch a test that is far too eager, as the bootstrap was."""
    outcomes = np.concatenate(list(significant(patients, trials, ("specificity", "auroc", "dice_lesion")).values()))
    assert sum(outcomes) <= (stats.binom.ppf(0.95, len(outcomes), 0.05) if patients > 5 else 0)
