"""A reader corrects and signs."""

import csv
import json
import re
import shutil
import zipfile
from dataclasses import replace
from pathlib import Path

import highdicom as hd
import jsonschema
import numpy as np
import pydicom
import pytest
from scipy.spatial import distance

import pcadtool
from pcadtool.demo.pelvis import Tumour
from pcadtool.demo.study import Phantom, study_datasets
from pcadtool.inputs.volumes.files import read_volume_file
from pcadtool.outputs import codes
from pcadtool.outputs.nifti import nifti
from pcadtool.results.serial import json_schema
from pcadtool.store import stored
from tests.support import exports as x
from tests.support import readback
from tests.support.browser import opened, saved_edits
from tests.support.running import assert_valid_dicom, call, detect, results, run, snapshot, write_study

PHANTOM = Phantom(tumours=(Tumour((12.0, 10.0, -5.0)), Tumour((-13.0, 9.0, 4.0), 6.0)), pixel_mm=0.8)
READER = "Müller^Zoë"


@pytest.fixture(scope="module")
def two(tmp_path_factory):
    """A study with two lesions, and the folder of its results."""
    folder, datasets = tmp_path_factory.mktemp("two"), x.of(study_datasets(PHANTOM), "t2w", "adc", "hbv")
    for dataset in datasets:
        dataset.InstitutionName = "General Hospital"
    found = detect(
        write_study(datasets, folder / "in"), folder / "out", "--sections", "sextant", "--psa", 8, "--age", 66
    )
    assert len(found.findings["lesions"]) == 2
    return folder / "in", found


@pytest.fixture
def out(two, tmp_path):
    shutil.copytree(two[1].folder.parent, tmp_path / "out")
    return tmp_path / "out"


@pytest.fixture
def review(two, out):
    def call_review(*options):
        done = run("review", out / two[1].folder.name, "--reader", READER, *options)
        assert done.status == 0, done.err
        (found,) = results(out)
        return found

    return call_review


def ball(grid, centre_mm, radius_mm):
    points_mm = grid.to_patient(np.moveaxis(np.indices(grid.shape), 0, -1))
    return np.linalg.norm(points_mm - PHANTOM.to_patient(centre_mm), axis=-1) < radius_mm


def test_options_can_be_taken_back(two, review):
    before = review()
    names = sorted(path.name for path in before.folder.iterdir() if path.suffix != ".zip")
    assert review("--treated", "--export", "rtstruct,pdf", "--secondary-capture").findings["risk"] is None
    after = review("--without", "treated", "--without", "export", "--without", "secondary-capture")
    assert (after.findings["settings"], after.findings["risk"]) == (
        before.findings["settings"],
        two[1].findings["risk"],
    )
    assert sorted(path.name for path in after.folder.iterdir() if path.suffix != ".zip") == names
    assert "ng/mL" in (after.folder / "report.txt").read_text()
    last = review("--without", "psa", "--without", "age")
    assert (last.findings["settings"]["psa"], last.findings["settings"]["age"]) == (None, None)
    assert "ng/mL" not in (last.folder / "report.txt").read_text()
    assert review("--without", "psa").findings == last.findings


def test_edits_from_the_page_are_applied_and_signed(two, out, tmp_path):
    study, before = two
    with opened(before.folder / "report.html") as page:
        page.click("[data-lesion='1'] .drop")
        page.select_option("[data-lesion='2'] [data-field=category]", "4")
        edits = saved_edits(page, tmp_path, READER)
    done = run("review", out / before.folder.name, "--edits", edits, "--plan", "transrectal", "--export", "stl")
    assert done.status == 0, done.err
    ((folder, findings),) = results(out)
    (lesion,), (dropped, kept) = findings["lesions"], before.findings["lesions"]
    assert lesion == kept | {"category": 4, "index": True}
    assert {s["name"] for s in findings["sections"] if s["status"] == "positive"} == set(kept["sections"])
    assert not set(dropped["sections"]) & set(kept["sections"])
    assert (findings["settings"]["psa"], findings["risk"]) == (8, None)
    assert findings["review"]["model"]["lesions"] == before.findings["lesions"]
    assert sorted(path.name for path in folder.glob("lesion-*.stl")) == ["lesion-2.stl"]
    jsonschema.validate(findings, json_schema())
    assert_valid_dicom(folder, sorted((study / "3").iterdir()))
    for name in ("report.dcm", "biopsy.dcm"):
        report = pydicom.dcmread(folder / name)
        (observer,) = report.VerifyingObserverSequence
        assert (report.VerificationFlag, observer.VerifyingObserverName) == ("VERIFIED", READER)
        assert observer.VerifyingOrganization == "General Hospital"
        replaced = report.PredecessorDocumentsSequence[0].ReferencedSeriesSequence[0].ReferencedSOPSequence[0]
        assert replaced.ReferencedSOPInstanceUID == pydicom.dcmread(before.folder / name).SOPInstanceUID
        dump = call("dsrdump", "+Pl", folder / name)
        assert (dump.status, "Not verified" in dump.out, "dropped the model's lesion 1" in dump.out) == (0, False, True)
    (group,) = hd.sr.srread(folder / "report.dcm").content.get_volumetric_roi_measurement_groups()
    (category,) = group.get_qualitative_evaluations(codes.LESION_CATEGORY)
    assert category.value.value == "RID50299"
    assert call("tid1500reader", "--inputDICOM", folder / "report.dcm", "--outputMetadata", tmp_path / "x").status == 0
    again = run("review", study, "-o", out, "--reader", READER, "--edits", edits)
    assert (again.status, "another result or patient" in again.err) == (1, True)


def test_a_mask_is_kept_voxel_for_voxel_and_a_second_review_keeps_the_first(two, out, review, tmp_path):
    model = pcadtool.load(two[1].folder).lesion_labels
    drawn, changed = ball(model.grid, (0, -12, 0), 9), ball(model.grid, (-13, 9, 4), 4)
    mask = 9 * drawn + 3 * (model.array == 1) + 5 * changed
    (tmp_path / "mask.nii.gz").write_bytes(nifti(model.with_array(mask.astype(np.uint8))))
    new = len(two[1].findings["candidates"]) + 3
    first = review("--lesions", tmp_path / "mask.nii.gz", "--category", f"{new}=3,2=2", "--organisation", "Clinic 山")
    loaded = pcadtool.load(first.folder)
    assert [(lesion.number, lesion.origin, lesion.category) for lesion in loaded.lesions] == [
        (1, "model", None),
        (2, "changed", 2),
        (new, "drawn", 3),
    ]
    assert np.array_equal(loaded.lesion_labels.array, new * drawn + (model.array == 1) + 2 * changed)
    assert np.linalg.norm(loaded.lesions[2].target_lps_mm - PHANTOM.to_patient((0, -12, 0))) < 2.5
    assert all(lesion.sections for lesion in loaded.lesions)
    segments = pydicom.dcmread(first.folder / "lesions.dcm").SegmentSequence
    assert [segment.SegmentAlgorithmType for segment in segments] == ["AUTOMATIC", "SEMIAUTOMATIC", "MANUAL"]
    assert (
        pydicom.dcmread(first.folder / "report.dcm").VerifyingObserverSequence[0].VerifyingOrganization == "Clinic 山"
    )
    assert_valid_dicom(first.folder)
    signed = (first.folder / "report.dcm").read_bytes()
    second = review("--drop", 1)
    assert [(x["origin"], x["category"]) for x in second.findings["lesions"]] == [("changed", 2), ("drawn", 3)]
    assert [earlier["organisation"] for earlier in second.findings["review"]["earlier"]] == ["Clinic 山"]
    assert zipfile.ZipFile(second.folder / "review-1.zip").read("report.dcm") == signed
    assert np.array_equal(stored.load_unreviewed(second.folder).lesion_labels.array, model.array)


@pytest.mark.parametrize("order", [{}, {"mirror_columns": True, "transpose": True, "mirror_rows": True}])
def test_what_was_drawn_and_scored_is_signed_without_the_input(order, tmp_path):
    """The stack is tilted, and the second order of its pixels reverses that of its slices."""
    phantom = replace(PHANTOM, pixel_mm=1.25)
    datasets = x.reorient(x.of(study_datasets(phantom), "t2w", "adc", "hbv"), **order)
    folder, before = detect(write_study(datasets, tmp_path / "in"), tmp_path / "out")
    shutil.rmtree(tmp_path / "in")
    runs, new = [(9, 52, 54, 5), (9, 53, 54, 2), (11, 50, 56, 1)], len(before["candidates"]) + 3
    drawn = {"outline": " ".join(",".join(map(str, run)) for run in runs), "scores": {"t2w": 3, "dwi": 5}}
    edits = {name: before[name] for name in ("revision", "patient_id")} | {"format": 2, "reader": READER}
    edits |= {"lesions": {new: drawn | {"zone": "transition"}}, "overall": {"nodes": "absent", "indication": "PSA 9"}}
    (tmp_path / "edits.json").write_text(json.dumps(edits))
    assert run("review", folder, "--edits", tmp_path / "edits.json", "--export", "overlay,images").status == 0
    expected_mm = phantom.t2w_grid.to_patient([(s, r, c + step) for s, r, c, n in runs for step in range(n)])
    found_mm = readback.segments(folder / "lesions.dcm")[f"Lesion {new}"]
    assert (len(found_mm), distance.cdist(expected_mm, found_mm).min(axis=1).max() < 0.01) == (8, True)
    assert run("review", folder, "--reader", "Roe^Kim", "--extension", f"{new}=equivocal").status == 0
    report = readback.groups(folder / "report.dcm")
    assert {
        ("PI-RADS Lesion Assessment Category", "PI-RADS 4 - High (lesion)", READER),
        ("PI-RADS T2WI Lesion Assessment", "PI-RADS 3 - T2WI TZ Intermediate", READER),
        ("Extraprostatic extension", "Equivocal", "Roe^Kim"),
    } <= {fact for fact in report[f"Lesion {new}"] if fact[2]}
    assert [fact for fact in report["Prostate"] if fact[2]] == [("Lymphadenopathy", "Absent", READER)]
    text = (folder / "report.txt").read_text()
    for words in ("PSA 9 (by Zoë Müller", "nodes: absent (by Zoë Müller", "bone lesions: not stated", "by Kim Roe"):
        assert words in text
    assert pydicom.dcmread(folder / "overlay-1.dcm").PatientName == "Phantom^Synthetic"
    assert b"Phantom" not in (folder / "review-data.zip").read_bytes()
    assert_valid_dicom(folder)


def test_a_readers_outline_takes_its_voxels_from_the_models_until_it_is_dropped(two, review, tmp_path):
    model = pcadtool.load(two[1].folder).lesion_labels
    beside = ball(model.grid, (12, 0, -5), 6)
    rest = np.where(beside, 0, model.array)
    assert 0 < np.sum(model.array[beside] == 1) < beside.sum() / 4
    for name, array in (("beside", beside), ("rest", rest)):
        (tmp_path / f"{name}.nii.gz").write_bytes(nifti(model.with_array(array.astype(np.uint8))))
    folder, findings = review("--add", tmp_path / "beside.nii.gz")
    new = findings["lesions"][-1]["number"]
    assert np.array_equal(pcadtool.load(folder).lesion_labels.array, rest + new * beside)
    assert review("--drop", new).findings["lesions"] == two[1].findings["lesions"]
    review("--keep", new)
    assert np.array_equal(pcadtool.load(review("--lesions", tmp_path / "rest.nii.gz").folder).lesion_labels.array, rest)


def test_a_corrected_gland_is_not_cleared_where_the_model_never_looked(two, review, tmp_path):
    zones = pcadtool.load(two[1].folder).zones
    wider = np.where((zones.array == 0) & ball(zones.grid, (-31, 0, 6), 17), 1, zones.array).astype(np.uint8)
    for name, array in (("wider", wider), ("own", zones.array)):
        (tmp_path / f"{name}.nii.gz").write_bytes(nifti(zones.with_array(array)))
    findings = review("--drop", "1,2", "--zones", tmp_path / "wider.nii.gz").findings
    assert findings["status"] == "not assessed"
    assert {section["side"] for section in findings["sections"] if "searched" in section["reason"]} == {"right"}
    assert review("--keep", "1,2", "--zones", tmp_path / "own.nii.gz").findings["lesions"] == two[1].findings["lesions"]


def test_a_review_of_the_last_release_goes_on_when_given_its_input(cohort, tmp_path):
    folder = shutil.copytree(Path(__file__).parents[3] / "fixtures/result-2-reviewed", tmp_path / "c0")
    before = readback.record(folder / "findings.json")
    assert "give its input too" in run("review", folder, "--reader", READER).err
    assert run("review", cohort, "-o", folder, "--reader", READER, "--drop", 1).status == 0
    assert run("review", folder, "--reader", READER, "--keep", 1, "--export", "stl").status == 0
    after = readback.record(folder / "findings.json")
    measures = ("number", "side", "category", "volume_ml", "sections", "target_lps_mm", "origin")
    assert [[x[name] for name in measures] for x in after["lesions"]] == [
        [x[name] for name in measures] for x in before["lesions"]
    ]
    assert after["review"]["statements"]["lesions"]["1"]["authors"]["category"]["reader"] == "First^Reader"
    assert after["plan"]["cores"][0]["target_lps_mm"] == before["plan"]["cores"][0]["target_lps_mm"]


def test_detect_never_replaces_a_signed_result(two, out, review, tmp_path):
    folder, findings = review("--drop", "1,2")
    assert findings["conclusion"] == "no clinically significant cancer detected"
    assert not pydicom.dcmread(folder / "lesions.dcm").pixel_array.any()
    before = snapshot(folder)
    assert "left as it is" in run("detect", two[0], "-o", out, "--sections", "grid").err
    assert run("segment", two[0], "-o", out).status == 1
    datasets = [pydicom.dcmread(path) for path in two[0].rglob("*.dcm")]
    x.repaint(x.of(datasets, "adc")[:1], lambda pixels: pixels + 1)
    changed = write_study(datasets, tmp_path / "changed")
    assert "other images" in run("review", changed, "-o", out, "--reader", READER).err
    assert "another review" in run("detect", changed, "-o", out).err
    assert run("review", changed, "-o", out, "--reader", "Roe").status == 0
    after = snapshot(folder)
    assert (bool(after.pop(folder / "OUT-OF-DATE.txt")), after) == (True, before)
    rows = csv.DictReader((out / "summary.csv").open())
    assert [(row["status"], row["reader"]) for row in rows] == [("out of date", ""), ("done", "Roe")]


def test_a_cohorts_case_is_reviewed_alone_and_mirrored_images_are_new(cohort, tmp_path):
    header, first, second = cohort.read_text().splitlines()[:3]
    for path in cohort.parent.glob("0-*"):
        shutil.copy(path, tmp_path)
    (one := tmp_path / "one.csv").write_text(f"{header}\n{first}")
    (both := tmp_path / "both.csv").write_text(f"{header}\n{first}\n{second}")
    folder = detect(one, tmp_path / "out").folder
    assert run("review", both, "-o", folder, "--reader", READER).status == 0
    (psa := tmp_path / "psa.csv").write_text(f"{header},psa\n{first},7")
    assert "disagree" in run("review", psa, "-o", folder, "--reader", READER, "--psa", 9).err
    assert "left as it is" in run("detect", one, "-o", tmp_path / "out").err
    for role in ("t2w", "adc", "hbv"):
        volume, mirror = read_volume_file(tmp_path / f"0-{role}.nii.gz"), np.array([-1, 1, 1])
        grid = replace(volume.grid, origin_mm=volume.grid.origin_mm * mirror, axes=volume.grid.axes * mirror)
        (tmp_path / f"0-{role}.nii.gz").write_bytes(nifti(replace(volume, grid=grid)))
    assert "other images" in run("review", one, "-o", folder, "--reader", READER).err
    assert "another review" in run("detect", one, "-o", tmp_path / "out").err
    assert "since it was signed" in pcadtool.load(folder).out_of_date


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--drop", "30"], "no lesion 30"),
        (["--drop", "0"], "no lesion 0"),
        (["--drop", "one"], "not of the form"),
        (["--category", "1=6"], "category of 1 to 5"),
        (["--category", "1=4,1=5"], "two values"),
        (["--category", "1=4", "--drop", "1"], "choose one"),
        (["--gleason", "1=3+4"], "is for slides"),
        (["--reader", " "], "--reader is empty"),
        (["--reader", "A\\B"], "cannot hold"),
        (["--method", "blob"], "another model"),
        (["--edits", "off.nii.gz"], "not a file of edits"),
        (["--lesions", "off.nii.gz"], "off the gland"),
        (["--lesions", "moved.nii.gz"], "this study"),
        (["--lesions", "empty.nii.gz"], "clear the study with --drop"),
        (["--scores", "1=4/6"], "scores of 1 to 5"),
        (["--study-category", "2"], "the study has lesions"),
        (["--comment", "a\x1b[2J"], "plain text"),
        (["--biopsy-site", "left"], "not for MRI"),
        (["--psa", "4", "--without", "psa"], "choose one"),
        (["--patient", "other"], "cannot change"),
    ],
)
def test_bad_input_leaves_the_result_untouched(options, cause, two, out, tmp_path, monkeypatch):
    if options[0] in ("--lesions", "--edits"):
        labels = pcadtool.load(two[1].folder).lesion_labels
        (tmp_path / "off.nii.gz").write_bytes(nifti(labels.with_array(ball(labels.grid, (60, 0, 0), 6))))
        (tmp_path / "empty.nii.gz").write_bytes(nifti(labels.with_array(0 * labels.array)))
        (tmp_path / "moved.nii.gz").write_bytes(nifti(labels.shifted(np.array([3.3, 1.1, 1.4]))))
    monkeypatch.chdir(tmp_path)
    before = snapshot(out)
    done = run("review", out / two[1].folder.name, "--reader", READER, *options)
    (line,) = done.err.splitlines()
    assert done.status
    assert re.match(f"error: .*{cause}", line)
    assert snapshot(out) == before


def test_a_pathologist_overrules_and_grades(slide_path, tmp_path):
    before = detect(slide_path, tmp_path, "--patient", "A", "--accession", "7").findings
    assert [section["status"] for section in before["sections"]] == ["positive", "negative"]
    for edit, expected in (
        ("2=4+3", [("positive", None, None), ("positive", "4+3", 3)]),
        ("1=Benign", [("negative", "benign", None), ("positive", "4+3", 3)]),
    ):
        done = run("review", slide_path, "-o", tmp_path, "--reader", "Roe^Kim", "--gleason", edit)
        assert done.status == 0, done.err
        ((folder, findings),) = results(tmp_path)
        assert [(s["status"], s["gleason"], s["grade_group"]) for s in findings["sections"]] == expected
    assert (findings["patient_id"], findings["review"]["model"]["sections"]) == ("A", before["sections"])
    assert findings["review"]["organisation"] == "unspecified"
    assert pydicom.dcmread(folder / "biopsy.dcm").VerificationFlag == "VERIFIED"
    assert_valid_dicom(folder)
    assert json.loads((folder / "findings.geojson").read_text())["features"]
