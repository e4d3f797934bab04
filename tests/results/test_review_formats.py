"""Outlines as text, arrays as a file, and the reviews that releases have stored."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays_of

import pcadtool
from pcadtool.errors import InputError
from pcadtool.results import arrays, serial
from pcadtool.results.outlines import mask_of, runs_of
from tests.support.running import results, run

FIXTURES = Path(__file__).parents[2] / "fixtures"
QUICK = settings(max_examples=40, deadline=None, derandomize=True, database=None)
SHAPES = arrays_of.array_shapes(min_dims=3, max_dims=3, max_side=5)


@QUICK
@given(arrays_of.arrays(bool, SHAPES))
def test_an_outline_comes_back_from_its_runs(mask):
    assert np.array_equal(mask_of(runs_of(mask), mask.shape), mask)


@pytest.mark.parametrize("runs", ["0,0,0,0", "0,0,3,2", "2,0,0,1", "0,3,0,1", "-1,0,0,1", "0,0,0", "0,0,0,1,1", "a"])
def test_runs_off_the_grid_are_refused(runs):
    with pytest.raises(InputError, match="outside the images"):
        mask_of(runs, (2, 3, 4))


@QUICK
@given(arrays_of.arrays(st.sampled_from([bool, np.uint8, np.int16, np.float16, np.float32, np.int64]), SHAPES))
def test_an_array_comes_back_bit_for_bit(array):
    back = arrays.unpack(arrays.pack({"a": array.T}))["a"]
    assert (back.dtype, back.shape, back.tobytes()) == (array.dtype, array.T.shape, array.T.tobytes())


def test_a_review_that_numbered_its_lesions_anew_opens_with_the_numbers_last_signed():
    """A scored lesion 3 of three. B dropped lesion 1 and scored lesion 2. C signed what was left as it was."""
    content = json.loads((FIXTURES / "result-2-reviewed/findings.json").read_text())
    review, (one,) = content["review"], content["lesions"]
    blank = {name: review[name] for name in ("organisation", "signed_at", "dropped", "outlines", "gleason")}
    first, second = blank | {"categories": {"3": 5}}, blank | {"dropped": [1], "categories": {"2": 2}}
    review |= {"reader": "C", "categories": {}, "model_numbers": [2, 3]}
    review["earlier"] = [first | {"reader": "A"}, second | {"reader": "B"}]
    review["model"]["lesions"] = [one | {"number": n, "volume_ml": n, "category": None} for n in (1, 2, 3)]
    content["lesions"] = [one | {"number": 1, "category": 2}, one | {"number": 2, "category": 5}]
    record = serial.decode(json.dumps(content).encode())
    stated = record.statements.lesions
    assert {n: (x.category, x.kept, [by.reader for by in x.authors.values()]) for n, x in stated.items()} == {
        1: (2, None, ["B"]),
        2: (5, None, ["A"]),
        3: (None, False, ["B"]),
    }
    assert [(x.volume_ml, x.number) for x in record.review.model.lesions] == [(1, 3), (2, 1), (3, 2)]
    assert [(x.number, x.status) for x in record.findings.lesions] == [(1, "negative"), (2, "positive")]
    assert serial.decode(serial.encode(record)).review == record.review


def test_stored_edits_and_a_stored_review_need_no_input(tmp_path):
    """The signed sample is the unsigned one with the stored edits."""
    for name in ("result-3", "result-3-reviewed"):
        shutil.copytree(FIXTURES / name, tmp_path / name / "c0")
    assert run("review", tmp_path / "result-3/c0", "--edits", FIXTURES / "edits-2.json").status == 0
    assert run("review", tmp_path / "result-3-reviewed/c0", "--reader", "Roe", "--plan", "transrectal").status == 0
    for name in ("result-3", "result-3-reviewed"):
        ((_, findings),) = results(tmp_path / name)
        found = [(x["number"], x["side"], x["origin"], x["category"]) for x in findings["lesions"]]
        assert found == [(1, "left", "model", 4), (9, "right", "drawn", 2)]
        assert findings["review"]["statements"]["overall"]["authors"]["nodes"]["reader"] == "First^Reader"


def test_a_whole_story_that_release_0_4_stored_goes_on(tmp_path):
    """An MRI with two plans, a graded slide of the first plan's P1, a failed slide, a retired one, and their report."""
    shutil.unpack_archive(FIXTURES / "story-0.4.0.tar.xz", tmp_path, filter="data")
    (study,), (report,) = tmp_path.glob("out/2.25.*"), tmp_path.glob("patients/*/patient.json")
    stored, first_plan = json.loads(report.read_text()), pcadtool.load(study).findings.earlier_plans[0]
    assert run("review", study, "--reader", "Third", "--plan", "transperineal").status == 0
    assert pcadtool.load(study).findings.plan.cores[0] == first_plan.cores[0]
    assert run("combine", tmp_path / "out", "-o", tmp_path / "patients").status == 0
    again = json.loads(report.read_text())
    assert (again["mri"]["signature"]["reader"], again["replaces"]["fingerprint"]) == ("Third", stored["fingerprint"])
    assert (again["grade_group"], again["slides_missing"], again["sites"][0]["relation"]) == (2, 1, "sampled")
    for key in ("conclusion", "sites", "notes"):
        assert again[key] == stored[key]
    # The stored report omits this optional field.
    assert again["lesions"] == [lesion | {"beyond_gland_mm": None} for lesion in stored["lesions"]]
