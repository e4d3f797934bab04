"""A pathologist signs a slide from its result alone."""

import io
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pydicom
import pytest

from pcadtool.results.arrays import unpack
from tests.support.biopsy import edits_file, findings_of, signed, tumour, write_outlines
from tests.support.running import assert_valid_dicom, detect, run, snapshot

FIXTURES = Path(__file__).parents[3] / "fixtures"


def of_cores(findings, *keys):
    return [tuple(core[key] for key in keys) for core in findings["sections"]]


def regions(findings):
    return {region["number"]: region["section"] for region in findings["lesions"]}


def test_a_whole_report_is_signed_and_each_statement_keeps_its_author(three_cores):
    assert of_cores(findings_of(three_cores), "status", "levels")[1::2] == [("negative", 1), ("not assessed", 0)]
    first = ("--gleason", "1=4+5", "--stretches", "1=0.3-1.5+1-1.8+1:3-3.3", "--pattern-4", "1=70")
    signed(three_cores, *first, "--perineural-invasion", "1=present", "--high-grade-pin", "4=present")
    after = signed(three_cores, "--gleason", "1=4+5,2=5+4,3=asap,4=benign", "--comment", "<b>Seen</b>", reader="Poe^Al")
    assert of_cores(after, "status", "cancer_length_mm", "cancer_extent_mm", "measured_by") == [
        ("positive", 1.8, 3.0, "pathologist"),
        ("positive", None, None, "model"),
        ("equivocal", 0, 0, "model"),
        ("negative", 0, 0, "model"),
    ]
    assert after["conclusion"] == (
        "carcinoma in 2 of 4 cores, highest grade group 5; atypical small acinar proliferation in 1 of 4 cores; "
        "high-grade PIN in 1"
    )
    text = (three_cores / "report.txt").read_text()
    for line in (
        "Highest Gleason score: 5+4.",
        "Core 1: carcinoma, Gleason 4+5=9, grade group 5; cancer 1.8 mm of 3.6 mm (50%), 3.0 mm with gaps, measured by "
        "the pathologist; pattern 4: 70%; perineural invasion present. Stated by Kim Roe.",
        "Core 2: carcinoma, Gleason 5+4=9, grade group 5; cancer not measured. Stated by Al Poe.",
        "Core 4: benign; high-grade PIN present. Stated by Al Poe (diagnosis); Kim Roe (high-grade PIN).",
        "Comment by Al Poe: <b>Seen</b>",
    ):
        assert line in text.splitlines()
    assert "cribriform" not in text
    assert "Not verified" not in text
    assert "<b>Seen" not in (three_cores / "report.html").read_text()
    assert "core 3 (Left mid): atypical" in after["printed"]
    assert "Seen" not in after["printed"]
    assert_valid_dicom(three_cores)


def test_outlines_take_the_numbers_of_the_regions_that_they_stand_for(three_cores, tmp_path):
    before, own = findings_of(three_cores), shutil.copy(three_cores / "findings.geojson", tmp_path / "own.geojson")
    assert signed(three_cores, "--lesions", own)["lesions"] == before["lesions"]
    (third,) = (number for number, core in regions(before).items() if core == 3)
    new = len(before["lesions"] + before["candidates"]) + 1
    drawn = write_outlines(tmp_path / "drawn.geojson", [tumour(2, 500, 3000), tumour(3, 1000, 2500)])
    after = signed(three_cores, "--lesions", drawn)
    assert regions(after) == {third: 3, new: 2}
    assert [core["cancer_length_mm"] for core in after["sections"]] == pytest.approx([0, 2.5, 1.5, 0], abs=0.1)
    assert f"is region {third}, redrawn" in after["printed"]
    restored = signed(three_cores, "--lesions", own)
    assert (restored["lesions"], restored["sections"]) == (before["lesions"], before["sections"])


@pytest.mark.parametrize(
    ("edits", "cause"),
    [
        ({"sections": {5: {"gleason": "3+3"}}}, "no core 5"),
        ({"lesions": {99: {"kept": False}}}, "no region 99"),
        ({"lesions": {1: {"category": 4}}}, "takes no category"),
        ({"sections": {1: {"gleason": "2+2"}}}, "two patterns"),
        ({"sections": {1: {"gleason": "3+4", "pattern_4_percent": 80}}}, "rules out its pattern 4"),
        ({"sections": {1: {"gleason": "benign", "perineural_invasion": "present"}}}, "rules out its perineural"),
        ({"sections": {1: {"stretches": [{"from_mm": 1, "to_mm": 9}]}}}, "3.6 mm long"),
        ({"sections": {1: {"stretches": [{"from_mm": 2, "to_mm": 1}]}}}, "end after it starts"),
        ({"sections": {4: {"stretches": [{"from_mm": 1, "to_mm": 2}]}}}, "no level 1"),
    ],
)
def test_what_cannot_be_true_is_refused_and_changes_nothing(edits, cause, three_cores):
    before = snapshot(three_cores)
    done = run("review", three_cores, "--reader", "Roe", "--edits", edits_file(three_cores, **edits))
    assert (done.status > 0, cause in done.err, snapshot(three_cores)) == (True, True, before), done.err


def test_nothing_is_cleared_or_left_without_effect_in_silence(three_cores, tmp_path):
    signed(three_cores, "--gleason", "2=benign")
    for options, cause in (
        (("--lesions", write_outlines(tmp_path / "none.geojson", [])), "--drop"),
        (("--add", write_outlines(tmp_path / "more.geojson", [tumour(2, 500, 900)])), "--gleason 2=none"),
        (("--cores", 2), "give it to `detect`"),
    ):
        done = run("review", three_cores, "--reader", "Roe", *options)
        assert (done.status > 0, cause in done.err) == (True, True), done.err


def test_a_dicom_slide_is_signed_without_its_files_and_no_name_is_kept_for_that(three_cores, tmp_path):
    (inbox := tmp_path / "in").mkdir()
    for path in three_cores.glob("slide-*.dcm"):
        level = pydicom.dcmread(path)
        level.PatientName, level.OtherPatientNames, level.PatientID = "Müller^Jörg", "Alias", "D1"
        level.Manufacturer = level.ManufacturerModelName = "Scanner"
        level.save_as(inbox / path.name)
    folder = detect(inbox, tmp_path / "dicom").folder
    sources = shutil.move(inbox, tmp_path / "archive")
    signed(folder, "--gleason", "1=3+3")
    assert_valid_dicom(folder, sorted(sources.iterdir()))
    kept = unpack((folder / "review-data.zip").read_bytes()).values()
    assert not any(word in part for part in kept if isinstance(part, bytes) for word in (b"ller^J", b"Alias"))
    with zipfile.ZipFile(folder / "detected.zip") as detected:
        for name in ("lesions.dcm", "anatomy.dcm", "probability.dcm"):
            old, new = pydicom.dcmread(io.BytesIO(detected.read(name))), pydicom.dcmread(folder / name)
            assert np.array_equal(old.pixel_array, new.pixel_array)
            assert set(old.dir()) - set(new.dir()) == {"OtherPatientNames"}
            for keyword in ("PatientName", "FrameOfReferenceUID", "ReferencedSeriesSequence", "ContainerIdentifier"):
                assert old[keyword] == new[keyword]


def test_a_signed_result_of_release_030_is_reviewed_further_under_its_last_numbers(tmp_path):
    """Region 1 of 2 was dropped, so the other became 1. The sample lacks its page and pyramid, which are large."""
    shutil.unpack_archive(FIXTURES / "renumbered-slide-2.tar.xz", tmp_path, filter="data")
    folder, slide = tmp_path / "out/old", tmp_path / "old.jpg"
    old = findings_of(folder)
    assert "give its input too" in run("review", folder, "--reader", "Poe^Al").err
    assert run("review", slide, "-o", folder, "--reader", "Poe^Al").status == 0
    slide.unlink()
    after = findings_of(folder)
    assert [(r["number"], r["outline_px"]) for r in after["lesions"]] == [(1, old["lesions"][0]["outline_px"])]
    assert after["sections"][0]["cancer_length_mm"] == pytest.approx(old["sections"][0]["cancer_length_mm"], abs=0.1)
    assert after["review"]["statements"]["sections"]["1"]["authors"]["gleason"]["reader"] == "Roe^Kim"
    assert len(signed(folder, "--keep", after["review"]["dropped"][0])["lesions"]) == 2
    assert_valid_dicom(folder)


def test_a_stored_result_of_format_3_is_signed_again_as_it_is(tmp_path):
    """This sample lacks its page, its pyramid and the model's own result."""
    shutil.unpack_archive(FIXTURES / "signed-slide-3.tar.xz", tmp_path, filter="data")
    before, after = findings_of(tmp_path / "out/old"), signed(tmp_path / "out/old", reader="Poe^Al")
    assert of_cores(after, "gleason", "cancer_length_mm") == [("3+4", 0.4), ("benign", 0)]
    assert (after["lesions"], after["review"]["statements"]) == (before["lesions"], before["review"]["statements"])


def test_dropping_the_only_region_of_a_real_slide_leaves_no_cancer(data, tmp_path):
    folder, before = detect(data / "slides/panda/f9ebb550f242.tiff", tmp_path / "out")
    after = signed(folder, "--drop", ",".join(map(str, regions(before))))
    assert (before["status"], after["lesions"]) == ("positive", [])
    assert of_cores(after, "cancer_length_mm", "involved_percent") == [(0, 0)]


def test_a_wrong_site_can_be_taken_back(three_cores):
    assert "Left mid" in (three_cores / "report.txt").read_text()
    signed(three_cores, "--without", "biopsy-site")
    assert findings_of(three_cores)["settings"]["biopsy_site"] is None
    assert "left" not in (three_cores / "report.txt").read_text().lower()
