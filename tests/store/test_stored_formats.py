"""What earlier releases stored must still open. The samples were generated from the phantom; never rewrite them."""

import json
import shutil
import sqlite3
from pathlib import Path

import pytest

import pcadtool
from pcadtool.batch import state
from pcadtool.inputs.volumes.files import read_volume_file
from pcadtool.models import loader
from pcadtool.pipeline.review.edits import read_edits
from pcadtool.results import serial
from pcadtool.store import stored
from tests.support.running import detect, run, snapshot

FIXTURES = Path(__file__).parents[2] / "fixtures"


@pytest.fixture
def first(cohort):
    """A cohort of the generated case that the samples were made from."""
    (path := cohort.with_name("first.csv")).write_text("\n".join(cohort.read_text().splitlines()[:2]))
    return path


@pytest.mark.parametrize("version", range(1, loader.FORMAT + 1))
def test_a_stored_model_detects(version, study, tmp_path):
    found = detect(study, tmp_path, "--model", FIXTURES / f"model-{version}").findings
    assert (found["lesions"][0]["side"], found["models"]["detector"]["method"]) == ("left", "blob")


def test_a_default_model_of_format_1_gives_the_map_that_it_always_gave(first, tmp_path):
    found = detect(first, tmp_path, "--model", FIXTURES / "model-1-default", "--cohort-zones")
    probability = read_volume_file(found.folder / "probability.nii.gz").array
    assert [probability.sum(), (probability > 0.01).sum()] == pytest.approx([254.9, 594], rel=0.002)


@pytest.mark.parametrize("version", range(1, serial.SCHEMA + 1))
def test_a_stored_result_is_scored_and_replaced(version, first, tmp_path):
    old = json.loads((shutil.copytree(FIXTURES / f"result-{version}", tmp_path / "c0") / "findings.json").read_text())
    assert json.loads(run("eval", tmp_path, "--reference", first, "--json").out)["ap"] == 1
    assert detect(first, tmp_path, "--sections", "grid").findings["replaces"]["fingerprint"] == old["fingerprint"]


def is_within(then, now):
    if isinstance(then, dict):
        return all(is_within(value, now[key]) for key, value in then.items())
    if isinstance(then, list):
        return len(then) == len(now) and all(map(is_within, then, now))
    return then == now


@pytest.mark.parametrize("folder", sorted(FIXTURES.glob("result-2*")), ids=lambda folder: folder.name)
def test_a_stored_result_opens_whole(folder):
    result = pcadtool.load(folder)
    then = json.loads((folder / "findings.json").read_text())
    if review := then["review"]:  # its edits are statements now
        categories = {str(n): stated.category for n, stated in result.statements.lesions.items()}
        scores = {str(n): stated.gleason for n, stated in result.statements.sections.items()}
        assert (review.pop("categories"), review.pop("gleason"), review.pop("outlines")) == (categories, scores, None)
        assert review.pop("model_numbers") == [x.number for x in result.review.model.lesions if not scores]
    assert is_within(then | {"schema": serial.SCHEMA}, json.loads(serial.encode(result)))
    assert result.probability.array.max() == pytest.approx(result.score, abs=0.01)
    assert stored.load_unreviewed(folder).findings == (result.review.model if result.review else result.findings)


def test_a_result_that_stored_treated_as_text_opens_as_it_was_computed():
    then = json.loads((FIXTURES / "result-2/findings.json").read_text())
    then["settings"]["treated"] = "no"
    assert serial.decode(json.dumps(then).encode()).provenance.settings.treated is True


def test_stored_reviews_are_combined_and_never_replaced(first, tmp_path):
    signed = shutil.copytree(FIXTURES / "result-2-reviewed", tmp_path / "out/c0")
    shutil.copytree(FIXTURES / "result-2-slide", tmp_path / "out/HE1")
    assert run("combine", tmp_path / "out", "-o", tmp_path / "patients").status == 0
    (report,) = (json.loads(path.read_text()) for path in tmp_path.glob("patients/*/patient.json"))
    assert (report["grade_group"], report["lesions"][0]["category"]) == (2, 4)
    before = snapshot(signed)
    assert "reviewed" in run("detect", first, "-o", tmp_path / "out").err
    assert snapshot(signed) == before


def test_stored_edits_name_their_result():
    edits = read_edits(FIXTURES / "edits-1.json")
    assert edits.revision == pcadtool.load(FIXTURES / "result-2").provenance.revision
    assert edits.lesions == {1: {"category": 4}}


@pytest.mark.parametrize("version", range(1, state.VERSION + 1))
def test_stored_watch_state_is_listed_and_continued(version, study, tmp_path):
    def listed():
        return [
            (case["status"], case["score"] is not None)
            for case in json.loads(run("watch", "-o", tmp_path, "--status", "--json").out)["cases"]
        ]

    database = sqlite3.connect(tmp_path / state.NAME)
    database.executescript((FIXTURES / f"watch-{version}.sql").read_text())
    assert sorted(listed()) == [("done", True), ("waiting", False)]
    assert run("watch", study, "-o", tmp_path, "--once", "--settle", 0).status == 0
    assert listed() == [("done", True)] * 2
    database.execute("PRAGMA user_version = 99")
    database.close()
    assert "upgrade pcadtool" in run("watch", study, "-o", tmp_path, "--once").err
