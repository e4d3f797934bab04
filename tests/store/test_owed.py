"""A slide that is missing or misfiled never reads as "no cancer", and `retire` is the way out."""

import csv
import json
import shutil
from pathlib import Path

import pydicom
import pytest

from pcadtool.pipeline import case as pipeline
from pcadtool.store.marks import is_void, out_of_date
from tests.support import exports as x
from tests.support import stored
from tests.support.archive import Pacs
from tests.support.running import results, run, write_study
from tests.support.watching import slide, small_study, take_shortcuts

CANCER, BENIGN, OTHER = 0, 1, 3


@pytest.fixture(autouse=True)
def _shortcuts(monkeypatch, tmp_path):
    take_shortcuts(monkeypatch, signable=True)
    monkeypatch.chdir(tmp_path)
    for number in (CANCER, BENIGN, OTHER):
        Path(f"{number}.tiff").write_bytes(slide(number))


def detect(*rows, options=(), out="out"):
    """Each row is a case, its slide's number, its patient and, if it is not B1, its accession number."""
    lines = [",".join([row[0], f"{row[1]}.tiff", row[2], *(row[3:] or ["B1"])]) for row in rows]
    Path("cohort.csv").write_text("\n".join(["case,slide,patient,accession", *lines]))
    return run("detect", "cohort.csv", "-o", out, *options)


def conclusions(*given):
    run("combine", *given or ["out"], "-o", "patients")
    reports = [(path.parent, json.loads(path.read_text())) for path in Path("patients").glob("*/patient.json")]
    return {report["patient_id"]: report["conclusion"] for folder, report in reports if not out_of_date(folder)}


def summary(*columns):
    return sorted(tuple(row[name] for name in columns) for row in csv.DictReader(Path("out/summary.csv").open()))


def retire(case, *options, out="out"):
    return run("retire", case, "-o", out, *options or ("--reason", "mistyped"))


def test_a_corrected_row_moves_the_cancer_to_its_patient_and_back():
    with Pacs("http") as pacs:
        detect(("a", CANCER, "A"), ("b", BENIGN, "A"), options=("--send", pacs.target))
        assert conclusions()["A"].startswith("suspicious")
        first = pydicom.dcmread("out/a/report.dcm").SOPInstanceUID
        done = detect(("a", CANCER, "B"))
        assert (done.status, len(done.err.splitlines()), is_void(Path("out/a"))) == (0, 1, True)
        assert conclusions() == {
            "A": "incomplete: 1 slide out of date; 1 other piece negative",
            "B": "suspicious for carcinoma in 1 of 1 piece",
        }
        assert run("send", "out", "--to", pacs.target, "--withdraw").status == 0
        (note,) = [dataset for dataset in pacs.stored if dataset.Modality == "KO"]
    assert (note.PatientID, first in str(note)) == ("A", True)
    assert detect(("a", CANCER, "A")).status == 0
    assert pydicom.dcmread("out/a/report.dcm").SOPInstanceUID != first, "the archive has rejected that one"
    assert conclusions()["B"] == "incomplete: 1 slide out of date"
    assert [retire("a").status for _ in range(2)] == [0, 0]
    assert conclusions() == {"A": "suspicious for carcinoma in 1 of 2 pieces"}
    assert summary("patient_id", "status") == [("A", "done"), ("A", "unsent"), ("B", "retired")]


def test_a_signed_result_keeps_its_images_until_it_is_retired():
    detect(("a", CANCER, "A"))
    assert run("review", "cohort.csv", "-o", "out/a", "--reader", "Roe^Kim").status == 0
    refused = detect(("a", CANCER, "B"))
    assert (refused.status, "retire" in refused.err, out_of_date(Path("out/a"))) == (1, True, "")
    assert retire("a").status == 0
    assert detect(("a", CANCER, "B")).status == 0
    assert "retired" in detect(("a", CANCER, "A")).out, "an old cohort does not bring it back"
    assert list(conclusions()) == ["B"]
    assert run("review", "cohort.csv", "-o", "out/a", "--reader", "Roe^Kim").status == 1


def test_one_run_that_gives_images_to_two_patients_gives_them_to_neither():
    shutil.copy("0.tiff", "copy.tiff")
    done = detect(("a", CANCER, "A"), ("b", "copy", "B"), ("c", BENIGN, "A"))
    assert (done.status, done.err.count("two patients"), len(results(Path("out")))) == (1, 2, 1)
    assert conclusions()["A"] == "incomplete: 1 slide failed; 1 other piece negative"


def test_two_studies_of_one_run_with_the_same_pixels_are_both_refused():
    write_study(x.as_patient(small_study(), 1), Path("in/1"))
    write_study(x.edit(x.as_patient(small_study(), 1), PatientID="P2"), Path("in/2"))
    done = run("detect", "in", "-o", "out")
    assert (done.status, done.err.count("two patients")) == (1, 2)
    assert all(out_of_date(folder) for folder, _ in results(Path("out")))


def test_results_that_still_share_their_images_count_for_neither_patient():
    detect(("a", CANCER, "A"))
    shutil.copytree("out", "copy")
    detect(("a", CANCER, "B"), out="other")
    assert set(conclusions("out", "other").values()) == {"incomplete: 1 slide out of date"}
    retire("a")
    assert conclusions("copy", "out", "other") == {"B": "suspicious for carcinoma in 1 of 1 piece"}


def test_a_slide_given_twice_counts_once_but_stands_for_one_site_only():
    detect(("a", CANCER, "A"), ("again", CANCER, "A"))
    assert conclusions() == {"A": "suspicious for carcinoma in 1 of 1 piece"}
    for site in ("left apex", "right apex"):
        stored.slide(Path("sites"), site, site=site, pixels=("same",))
    assert conclusions("sites")["P1"] == "incomplete: 1 slide missing; 1 other core negative"


@pytest.mark.parametrize("pattern", ["[!.]*", "[!.]*/"])
def test_an_interrupted_run_leaves_the_biopsy_incomplete_wherever_it_is_copied(pattern, monkeypatch):
    def interrupted(case, job):
        if case.name == "d":
            raise KeyboardInterrupt
        return run_case(case, job)

    run_case, rows = pipeline.run_case, [("a", BENIGN, "A"), ("b", "cut", "A"), ("c", OTHER, "A"), ("d", CANCER, "A")]
    Path("cut.tiff").write_bytes(slide(2)[:1000])
    with monkeypatch.context() as patch:
        patch.setattr(pipeline, "run_case", interrupted)
        assert detect(*rows).status == 130
    Path("moved").mkdir()
    for path in Path("out").glob(pattern):
        if path.is_dir():
            shutil.copytree(path, "moved" / Path(path.name), ignore=shutil.ignore_patterns(".*"))
        else:
            shutil.copy(path, "moved")
    assert conclusions("moved") == {"A": "incomplete: 1 slide failed, 1 slide owed; 2 other pieces negative"}
    assert retire("d", out="moved").status == retire("b", out="moved").status == 0
    assert conclusions("moved") == {"A": "no cancer detected in 2 pieces"}
    (report,) = stored.reports(Path("patients"))
    assert "d is left out: it was retired on " in report["page"]
    assert retire("d", "--undo", out="moved").status == 0
    assert conclusions("moved")["A"].startswith("incomplete: 1 slide owed")


def test_a_retired_slide_stays_retired_until_it_comes():
    rows = [("a", BENIGN, "A"), ("b", "late", "A")]
    assert detect(*rows).status == 1
    retire("b")
    assert (detect(*rows).status, conclusions()) == (0, {"A": "no cancer detected in 1 piece"})
    Path("late.tiff").write_bytes(slide(CANCER)[:1000])
    assert (detect(*rows).status, conclusions()["A"][:10]) == (1, "incomplete")
    Path("late.tiff").write_bytes(slide(CANCER))
    assert (detect(*rows).status, conclusions()["A"][:10]) == (0, "suspicious")
    assert not [*Path("out").glob("no-result*"), *Path("out").glob("*/SLIDES-OWED*")]


def test_a_slide_of_the_next_biopsy_does_not_stand_in_for_a_failed_namesake():
    detect(("a", BENIGN, "A"), ("b", "absent", "A"))
    detect(("b", OTHER, "A", "B2"))
    assert summary("accession", "status") == [("B1", "done"), ("B1", "failed"), ("B2", "done")]


def test_combine_on_some_results_drops_no_slide():
    detect(("a", CANCER, "A"), ("b", BENIGN, "A"), ("c", OTHER, "A"))
    positive = conclusions()
    assert conclusions("out/b") == positive
    shutil.copytree("out/b", "some/b")
    assert (run("combine", "some", "-o", "patients").status, conclusions("some")) == (1, positive)
    assert retire("a", out="patients").status == 0
    assert conclusions("some") == {"A": "incomplete: 1 slide missing; 1 other piece negative"}


def test_a_corrected_accession_number_leaves_no_report_behind():
    detect(("a", CANCER, "A"))
    conclusions()
    detect(("a", CANCER, "A", "B2"))
    conclusions()
    assert {r["accession"]: is_void(r["folder"]) for r in stored.reports(Path("patients"))} == {"B1": True, "B2": False}


def test_signing_erases_no_failure_and_an_unread_slide_has_no_score():
    Path("cut.zip").write_bytes(b"PK\x03\x04")
    run("detect", "0.tiff", "cut.zip", "-o", "out")
    stored.slide(Path("out"), "blurred", stored.core("not assessed"), study_date="2020-01-02")
    assert run("review", "0.tiff", "-o", "out", "--reader", "Roe^Kim").status == 0
    rows = summary("status", "verdict", "study_date", "score")
    assert [row[:3] for row in rows] == [
        ("done", "not assessed", "2020-01-02"),
        ("done", "positive", ""),
        ("failed", "", ""),
    ]
    assert [bool(row[3]) for row in rows] == [False, True, False]


def test_the_hidden_notes_of_release_0_3_are_heeded_and_made_visible():
    out = Path("out")
    stored.slide(out, "a")
    stored.slide(out, "signed", reader="Dr Path")
    identity = {"case": "b", "patient_id": "P1", "accession": "B1"}
    (out / ".pcadtool-failures.json").write_text(
        json.dumps([{"identity": identity, "modality": "SM", "message": "cut"}])
    )
    (out / ".pcadtool-out-of-date-signed").write_text("its images changed\n")
    expected = {"P1": "incomplete: 1 slide failed, 1 slide out of date; 1 other core negative"}
    assert conclusions() == expected
    detect(("c", BENIGN, "B"))
    for path in out.glob("*/"):
        shutil.copytree(path, "moved" / Path(path.name))
    assert expected.items() <= conclusions("moved").items()
