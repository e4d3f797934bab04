import json
import shutil
from pathlib import Path

import pydicom
import pytest

from pcadtool.outputs.patient import record
from pcadtool.store.marks import OUT_OF_DATE, out_of_date
from pcadtool.store.stored import load_patient
from tests.support.running import run, snapshot
from tests.support.stored import combined, core, failure, mri, reports, slide


def combine(out):
    return run("combine", out, "-o", out.parent / "patients"), reports(out.parent / "patients")


def test_each_patient_and_accession_has_a_folder_without_a_name(out):
    slide(out, "a")
    slide(out, "b")
    slide(out, "later", accession="B2")
    slide(out, "namesake", patient_id="Doe")
    mri(out, "mri")
    mri(out, "alone", patient_id="P3")
    before = snapshot(out)
    done, found = combine(out)
    assert {(r["patient_id"], r["accession"], r["cores_total"], bool(r["mri"])) for r in found} == {
        ("P1", "B1", 2, True),
        ("P1", "B2", 1, True),
        ("Doe", "B1", 1, False),
    }
    assert (done.status, done.err) == (0, "note: no slide has the patient identifier of 1 MRI result\n")
    assert "Doe" not in done.out
    assert snapshot(out) == before


def test_a_slide_without_a_patient_identifier_joins_nobody(out):
    slide(out, "a")
    slide(out, "nameless", core("positive", 1.0), patient_id=None)
    mri(out, "mri", patient_id=None)
    done, (report,) = combine(out)
    assert (done.status, report["cores_total"], report["mri"]) == (1, 1, None)
    assert "nameless is in no report: it has no patient identifier; " in done.err
    assert "may be incomplete" in report["page"]


def test_one_identifier_of_two_issuers_is_two_patients(out):
    slide(out, "a", patient_issuer="North")
    slide(out, "b", patient_issuer="South")
    mri(out, "mri", patient_issuer="South")
    assert {r["patient_issuer"]: bool(r["mri"]) for r in combine(out)[1]} == {"North": False, "South": True}


def test_without_accession_numbers_dates_keep_biopsies_apart(out):
    for case, date in (("a", "2020-01-01"), ("b", "2020-01-01"), ("c", "2021-01-01")):
        slide(out, case, accession=None, biopsy_date=date)
    assert sorted(report["cores_total"] for report in combine(out)[1]) == [1, 2]


def test_conflicting_birth_dates_are_refused_and_the_earlier_report_is_marked(out):
    slide(out, "a", born="19500101")
    folder = combined(out)["folder"]
    mri(out, "mri", born="19611231")
    slide(out, "other", patient_id="P2")
    done, found = combine(out)
    assert (done.status, len(found)) == (1, 2)
    assert "a and mri have one patient identifier but different birth dates; " in done.err
    assert "19" not in done.err.partition(": a and")[2]
    assert out_of_date(folder)


def test_different_names_under_one_identifier_are_pointed_out(out):
    slide(out, "a", name="DOE^J")
    mri(out, "mri")
    assert combined(out)["notes"] == []
    slide(out, "b", name="Roe^John")
    assert "different family names" in combined(out)["page"]


def test_another_patients_report_is_not_replaced(out):
    slide(out, "a", born="19500101")
    page = combined(out)["page"]
    shutil.rmtree(out)
    slide(out, "b", born="19611231")
    done, (report,) = combine(out)
    assert (done.status, report["page"], out_of_date(report["folder"])) == (1, page, "")


def test_one_accession_on_two_days_is_refused(out):
    slide(out, "a", biopsy_date="2020-01-01")
    slide(out, "b", biopsy_date="2021-01-01")
    done, found = combine(out)
    assert (done.status, found) == (1, [])


@pytest.mark.parametrize(
    ("biopsy_date", "case", "chosen"),
    [
        ("2020-12-01", "2020", "the last of 3 MRIs before the biopsy"),
        ("2020-05-01", "2020", "the last of 3 MRIs before the biopsy"),
        (None, "2021", "the latest of 3 MRIs, as no biopsy date was given"),
        ("2018-01-01", "2021", "the latest of 3 MRIs, made after the biopsy"),
    ],
)
def test_the_report_says_which_mri_it_took(out, biopsy_date, case, chosen):
    for year in ("2021", "2019", "2020"):
        mri(out, year, study_date=f"{year}-05-01")
    slide(out, "a", biopsy_date=biopsy_date)
    report = combined(out)
    assert (report["mri"]["case"], report["mri"]["chosen"]) == (case, chosen)
    assert f"MRI of {case}-05-01 ({chosen})" in report["page"]


def test_an_mri_that_is_out_of_date_or_failed_is_named_and_left_out(out):
    mri(out, "older", study_date="2019-01-01")
    (mri(out, "stale") / OUT_OF_DATE).touch()
    failure(out, "lost", modality="MR")
    slide(out, "a")
    report = combined(out)
    assert report["mri"] is None
    assert report["notes"] == [
        "The MRI stale is out of date, and was left out.",
        "The MRI lost failed, and was left out.",
    ]


def test_a_slide_in_two_folders_counts_once_as_reviewed(out, tmp_path):
    slide(tmp_path / "signed", "a", reader="Dr Path")
    slide(out, "a", core("positive", 1.0))
    report = combined(out, tmp_path / "signed", out / "a")
    assert (report["cores_positive"], report["cores_total"]) == (0, 1)


def test_failures_beside_a_named_result_are_listed_for_its_biopsy_only(out):
    slide(out, "a")
    failure(out, "b")
    failure(out, "c", patient_id="P2")
    assert run("combine", out / "a", "-o", out.parent / "patients").status == 0
    assert [report["slides_missing"] for report in reports(out.parent / "patients")] == [1]


def test_a_patients_failure_without_an_accession_is_mentioned_in_his_biopsy(out):
    slide(out, "a")
    failure(out, "b", accession=None)
    assert {r["accession"]: "may be incomplete" in r["page"] for r in combine(out)[1]} == {"B1": True, None: False}


def test_a_damaged_result_is_a_failed_slide(out):
    slide(out, "a")
    (slide(out, "b") / "findings.json").write_text("{")
    done, (report,) = combine(out)
    assert (done.status, report["conclusion"]) == (1, "incomplete: 1 slide failed; 1 other core negative")


def test_a_changed_report_has_new_uids_and_names_its_predecessor(out):
    slide(out, "a")
    assert run("combine", out, "-o", out).status == 0
    (path,) = out.glob("*/patient.dcm")
    first, before = pydicom.dcmread(path), snapshot(out)
    assert "(unchanged)" in run("combine", out, "-o", out).out
    assert snapshot(out) == before
    slide(out, "b")
    assert run("combine", out, "-o", out).status == 0
    second = pydicom.dcmread(path)
    (study,) = second.PredecessorDocumentsSequence
    assert study.ReferencedSeriesSequence[0].ReferencedSOPSequence[0].ReferencedSOPInstanceUID == first.SOPInstanceUID
    assert study.StudyInstanceUID == first.StudyInstanceUID
    assert second.SOPInstanceUID != first.SOPInstanceUID


def leaves(value, path=()):
    if not isinstance(value, dict | list):
        yield path, value
        return
    for key, child in value.items() if isinstance(value, dict) else enumerate(value):
        yield from leaves(child, (*path, key))


@pytest.mark.parametrize(("schema", "relation"), [(1, "sampled"), (2, None)])
def test_a_stored_report_loads_whole(schema, relation):
    folder = Path(__file__).parents[3] / f"fixtures/patient-{schema}"
    stored, loaded = json.loads((folder / "patient.json").read_text()), json.loads(record(load_patient(folder)))
    del stored["schema"]
    assert set(leaves(stored)) <= set(leaves(loaded)), "later releases may only add keys"
    assert (loaded["cores_positive"], loaded["sites"][-1]["relation"]) == (1, relation)


def test_a_call_without_slides_is_wrong(out):
    mri(out, "mri")
    for given in (out, out / "missing"):
        done = run("combine", given, "-o", out.parent / "patients")
        assert (done.status, len(done.err.splitlines())) == (2, 1)
    assert not (out.parent / "patients").exists()
