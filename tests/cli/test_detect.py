import csv
import os
import re
import socket
import subprocess

import numpy as np
import pytest

import pcadtool
from pcadtool.demo.study import images
from pcadtool.geometry import Volume
from pcadtool.inputs.volumes.files import read_volume_file
from pcadtool.outputs.nifti import nifti
from pcadtool.results import arrays
from tests.support.running import COMMAND, assert_valid_dicom, detect, heavy_imports, refusal, results, run, snapshot

VOLUME_FILES = {"findings.json", "report.html", "zones.nii.gz", "probability.nii.gz", "detections.nii.gz"}
VOLUME_FILES |= {"report.txt", "review-data.zip"}
DICOM_FILES = {f"{name}.dcm" for name in ("lesions", "anatomy", "sections", "probability", "report", "biopsy")}


def visible(folder):
    return {path.name for path in folder.iterdir() if not path.name.startswith(".")}


def test_the_phantoms_lesion_is_described(result, phantom):
    (lesion,) = result.findings["lesions"]
    assert (lesion["side"], lesion["zone"]) == ("left", "peripheral")
    assert np.linalg.norm(lesion["target_lps_mm"] - phantom.to_patient(phantom.tumours[0].centre_mm)) < 2.5
    assert 13 <= lesion["longest_diameter_mm"] < 19
    assert 1 < lesion["volume_ml"] < 2.2
    assert result.findings["score"] == lesion["probability"]
    assert {s["name"] for s in result.findings["sections"] if s["status"] == "positive"} == set(lesion["sections"])
    assert all(" L " in name for name in lesion["sections"])
    assert result.folder.name == phantom.uid("study")


def test_files_are_complete_private_and_self_contained(healthy_result):
    assert visible(healthy_result.folder) == VOLUME_FILES | DICOM_FILES
    assert not any(path.stat().st_mode & 0o007 for path in [healthy_result.folder, *healthy_result.folder.iterdir()])
    links = re.findall(r'(?:src|href)="([^":]*)', (healthy_result.folder / "report.html").read_text())
    assert set(links) == {"data", "../index.html"}
    assert (healthy_result.folder.parent / "index.html").exists()


def test_detect_uses_no_network(study, slide_path, tmp_path, monkeypatch):
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("the network was used"))
    for source in (study, slide_path):
        assert run("detect", source, "-o", tmp_path).status == 0


def test_detect_imports_no_trainer(study, tmp_path):
    assert heavy_imports(["detect", study, "-o", tmp_path], {"torch", "sklearn", "numpy"}) == {"numpy"}


def test_a_rerun_skips_repairs_or_replaces(study, tmp_path):
    first = detect(study, tmp_path)
    before = snapshot(tmp_path)
    assert ", unchanged" in run("detect", study, "-o", tmp_path).out
    assert snapshot(tmp_path) == before
    (first.folder / "report.html").unlink()
    assert detect(study, tmp_path).findings == first.findings
    assert (first.folder / "report.html").exists()
    second = detect(study, tmp_path, "--sections", "sextant").findings
    assert len(second["sections"]) == 6
    assert second["replaces"]["fingerprint"] == first.findings["fingerprint"]


@pytest.fixture
def volumes(phantom, tmp_path):
    tissue = phantom.tissue(phantom.t2w_grid)
    masks = {"zones": tissue.zones, "gland": (tissue.zones > 0) * np.uint8(255)}
    for name, volume in (images(phantom) | {k: Volume(v, phantom.t2w_grid) for k, v in masks.items()}).items():
        (tmp_path / f"{name}.nii.gz").write_bytes(nifti(volume))
    return tmp_path


def test_volumes_give_the_same_findings_and_labels_are_not_read(volumes, result):
    (volumes / "c.csv").write_text("case,t2w,adc,hbv,zones,lesions\nv,t2w.nii.gz,adc.nii.gz,hbv.nii.gz,absent,absent\n")
    found = detect(volumes / "c.csv", volumes / "out")
    assert visible(found.folder) == VOLUME_FILES
    assert found.findings["score"] == pytest.approx(result.findings["score"], abs=0.005)
    assert found.findings["lesions"][0]["sections"] == result.findings["lesions"][0]["sections"]


@pytest.mark.parametrize("mask", ["zones", "gland"])
def test_a_given_mask_replaces_the_network(mask, study, volumes):
    found = detect(study, volumes / "out", "--zones", volumes / f"{mask}.nii.gz")
    used, given = (read_volume_file(folder / "zones.nii.gz").array for folder in (found.folder, volumes))
    assert np.array_equal(used > 0, given > 0)
    assert np.mean(used[given > 0] == given[given > 0]) > (0.999 if mask == "zones" else 0.75)
    assert found.findings["zones_from"] == "given mask"
    assert "from a given mask" in (found.folder / "report.html").read_text()


def test_a_cohort_without_t2w_needs_its_zones(volumes):
    (volumes / "c.csv").write_text("case,adc,hbv,zones\nv,adc.nii.gz,hbv.nii.gz,zones.nii.gz\n")
    assert "no T2w" in refusal(volumes / "c.csv", volumes / "out")
    assert len(detect(volumes / "c.csv", volumes / "out", "--cohort-zones").findings["lesions"]) == 1


def test_segment_needs_only_t2w(study, volumes, result):
    for source, files in ((study / "3", {"anatomy.dcm", "zones.nii.gz"}), (volumes / "t2w.nii.gz", {"zones.nii.gz"})):
        out = volumes / f"out-{len(files)}"
        assert run("segment", source, "-o", out).status == 0
        (folder,) = out.iterdir()
        assert visible(folder) == files
        zones, expected = (read_volume_file(path / "zones.nii.gz").array for path in (folder, result.folder))
        assert np.mean(zones != expected) < 1e-4


def test_a_batch_ends_with_a_summary(cohort, tmp_path):
    header, *rows = cohort.read_text().splitlines()[:3]
    (path := cohort.with_name("three.csv")).write_text("\n".join([header, *rows, "=bad,p,a,absent.nii,,,,"]))
    done = run("detect", path, "-o", tmp_path, "--jobs", 2)
    assert done.status == 1
    assert "2 of 3 cases succeeded" in done.out
    summary = {
        row["case"]: (row["status"], row["lesions"]) for row in csv.DictReader((tmp_path / "summary.csv").open())
    }
    assert summary == {"c0": ("done", "1"), "c1": ("done", "0"), "'=bad": ("failed", "")}
    assert len(results(tmp_path)) == 2


@pytest.mark.parametrize(
    "words",
    [
        [],
        ["detect"],
        ["detect", ".", "-o", __file__],
        ["detect", ".", "-o", "x", "--jobs", "0"],
        ["detect", ".", "-o", "x", "--send", "ftp://x"],
    ],
)
def test_a_wrong_call_exits_2_with_one_line(words):
    done = run(*words)
    assert (done.status, done.out, len(done.err.splitlines())) == (2, "", 1)


def test_two_cores_give_the_result_of_one(study, result, tmp_path):
    environment = {name: value for name, value in os.environ.items() if name != "OMP_NUM_THREADS"}
    subprocess.run([*COMMAND, "detect", study, "-o", tmp_path, "--secondary-capture"], env=environment, check=True)
    (found,) = results(tmp_path)
    assert found.findings["fingerprint"] == result.findings["fingerprint"]
    assert found.findings["score"] == pytest.approx(result.findings["score"], abs=1e-4)
    assert visible(found.folder) == visible(result.folder)
    assert_valid_dicom(found.folder)


def test_a_dce_that_is_read_on_the_second_core_is_shown(data, tmp_path):
    environment = {name: value for name, value in os.environ.items() if name != "OMP_NUM_THREADS"}
    study = data / "mri/studies/ProstateX-0000.zip"
    subprocess.run([*COMMAND, "detect", study, "-o", tmp_path], env=environment, check=True)
    forked = arrays.unpack((results(tmp_path)[0].folder / "review-data.zip").read_bytes())
    plain = pcadtool.detect(study).images
    assert np.array_equal(forked["phases/1"].array, plain.enhancement.signal[1])
    assert np.array_equal(forked["planes/sagittal"].array, plain.planes["sagittal"].array)
