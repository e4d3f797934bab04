"""The whole way from images to a delivered patient report."""

import json
import shutil

import pydicom
import pytest

from pcadtool.store.manifest import MANIFEST
from tests.support.archive import Pacs
from tests.support.running import assert_valid_dicom, call, run
from tests.support.stored import combined, reports


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    out = tmp_path_factory.mktemp("demo")
    done = run("demo", "-o", out)
    assert done.status == 0, done.err
    assert done.out.endswith("suspicious for carcinoma in 1 of 4 cores\n")
    return out


def referred_to(folder):
    elements = pydicom.dcmread(folder / "patient.dcm").iterall()
    return {element.value for element in elements if element.keyword == "ReferencedSOPInstanceUID"}


def report_uids(out):
    return {pydicom.dcmread(path).SOPInstanceUID for name in ("report", "biopsy") for path in out.glob(f"*/{name}.dcm")}


def test_the_demo_ends_with_its_patients_report(demo):
    (report,) = reports(demo)
    (positive,) = (site for site in report["sites"] if site["cores_positive"])
    assert (positive["text"], positive["relation"], positive["lesions"]) == ("Left mid", "in the same region", [1])
    assert report["longest_cancer_mm"] == pytest.approx(1.2, abs=0.5)
    assert_valid_dicom(report["folder"], sorted((demo / "synthetic-slide-3").glob("*.dcm")))
    assert call("dsrdump", report["folder"] / "patient.dcm").status == 0
    assert referred_to(report["folder"]) == report_uids(demo)


def test_the_demo_runs_twice(demo):
    assert run("demo", "-o", demo).out.count("unchanged") == 5


def test_the_report_can_be_sent(demo):
    (report,) = reports(demo)
    with Pacs() as archive:
        assert run("send", report["folder"], "--to", archive.target).status == 0
    assert [dataset.PatientID for dataset in archive.stored] == ["PHANTOM-0"]


def test_results_of_format_1_join_by_their_dicom_headers(demo, tmp_path):
    out = tmp_path / "out"
    for source in (demo / "synthetic-slide", *demo.glob("2.25.*")):
        folder = shutil.copytree(source, out / source.name)
        for name, older in (("findings.json", {"schema": 1, "settings": {}}), (MANIFEST, {"format": 1})):
            content = json.loads((folder / name).read_text()) | older
            for key in ("identity", "evidence", "revision", "patient_id", "accession", "study_date", "counted"):
                content.pop(key, None)
            (folder / name).write_text(json.dumps(content))
    report = combined(out)
    assert (report["patient_id"], report["accession"], report["mri"]["study_date"]) == (
        "PHANTOM-0",
        "DEMO-1",
        "2020-01-01",
    )
    assert report["conclusion"] == "suspicious for carcinoma in 1 of 2 pieces"
    assert referred_to(report["folder"]) == report_uids(out)
