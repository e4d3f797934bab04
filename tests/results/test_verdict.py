"""The rules of PI-RADS v2.1, and the verdict that follows from what readers state."""

import itertools
from dataclasses import replace

import pytest

from pcadtool.results.mri import Lesion
from pcadtool.results.pirads import Scores
from pcadtool.results.review import Statements
from pcadtool.results.statements import AboutCase, AboutLesion
from pcadtool.results.verdict.mri import decide

# The guideline's tables: a row for each T2w score, with a digit for each DWI score.
TABLES = {
    ("peripheral", "-"): ["12345"] * 5,
    ("peripheral", "+"): ["12445"] * 5,
    ("transition", "-"): ["11111", "22233", "33334", "44444", "55555"],
    ("transition", "+"): ["11111", "22233", "33334", "44444", "55555"],
}


def lesion(number, probability=0.5, volume_ml=1.0, diameter_mm=10.0):
    place = {"zone": "peripheral", "side": "left", "sections": (), "target_lps_mm": (0, 0, 0), "adc_mean_um2_s": 800}
    return Lesion(number=number, probability=probability, volume_ml=volume_ml, longest_diameter_mm=diameter_mm, **place)


def verdict(overall=None, **stated):
    """The model reports lesions 1 and 2, the larger being the less probable, and has candidate 3."""
    lesions = {int(name[1:]): AboutLesion(**values) for name, values in stated.items()}
    measured = [lesion(1, 0.7), lesion(2, 0.4, volume_ml=2), lesion(3, 0.1)]
    return decide(measured, {1, 2}, Statements(overall=AboutCase(**overall or {}), lesions=lesions), lambda _: ())


@pytest.mark.parametrize(("zone", "dce"), TABLES)
def test_the_category_follows_the_guidelines_tables(zone, dce):
    for t2w, dwi in itertools.product(range(1, 6), repeat=2):
        assert Scores(t2w=t2w, dwi=dwi, dce=dce).category(zone) == int(TABLES[zone, dce][t2w - 1][dwi - 1])
    without_dwi = [Scores(t2w=t2w, dwi=None, dce=dce).category(zone) for t2w in range(1, 6)]
    assert without_dwi == [1, 2, 4 if dce == "+" else 3, 4, 5]
    assert Scores(t2w=3, dwi=3).category(zone) == 3


@pytest.mark.parametrize(
    ("dwi", "category", "diameter_mm", "extension", "reminds"),
    [
        (4, 4, 14.9, None, False),
        (4, 4, 15.0, None, True),
        (4, 4, 9.0, "present", True),
        (4, 5, 20.0, None, False),
        (5, 5, 9.0, "equivocal", True),
        (5, 5, 9.0, "present", False),
        (3, 4, 20.0, None, False),  # enhancement made it a 4, and size does not raise that
    ],
)
def test_a_score_that_the_size_speaks_against_gets_a_reminder(dwi, category, diameter_mm, extension, reminds):
    stated = {"scores": Scores(t2w=4, dwi=dwi, dce="+"), "category": category, "extension": extension}
    assert bool(replace(lesion(1, diameter_mm=diameter_mm), **stated).size_reminder) == reminds


@pytest.mark.parametrize(
    ("stated", "index"),
    [
        ({}, 1),
        ({"n1": {"category": 4}, "n2": {"category": 4}}, 2),
        ({"n1": {"category": 4, "extension": "present"}, "n2": {"category": 4}}, 1),
        ({"n1": {"category": 4, "extension": "present"}, "n2": {"category": 5}}, 2),
        ({"n1": {"category": 2}}, 2),
        ({"n3": {"kept": True, "category": 3}}, 3),
    ],
)
def test_the_index_lesion_goes_by_category_then_extension_then_size(stated, index):
    assert [x.number for x in verdict(**stated).lesions if x.index] == [index]


def test_low_categories_stay_listed_and_make_nothing_positive():
    found = verdict(n1={"scores": Scores(t2w=5, dwi=2)}, n2={"kept": False, "category": 5})
    assert (found.status, found.category, found.overruled) == ("negative", 2, True)
    assert [[x.number for x in group] for group in (found.lesions, found.dropped, found.candidates)] == [[1], [2], [3]]
    assert verdict(n1={"scores": Scores(t2w=5, dwi=2), "zone": "transition"}).category == 5


def test_an_unscored_lesion_leaves_the_study_without_a_low_category():
    found = verdict(n1={"category": 2})
    assert (found.status, found.category, "PI-RADS" in found.conclusion) == ("positive", None, False)


@pytest.mark.parametrize(
    ("overall", "status"),
    [({"category": 2}, "negative"), ({"category": 3}, "positive"), ({"bones": "present"}, "positive")],
)
def test_a_study_without_lesions_goes_by_what_else_is_stated(overall, status):
    found = verdict(overall, n1={"kept": False}, n2={"kept": False})
    assert (found.status, found.conclusion.startswith("no ")) == (status, status == "negative")
