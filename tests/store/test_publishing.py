"""Whose folder it is, and whether it is current."""

import csv
import json
import os
import shutil
from pathlib import Path

import pydicom
import pytest

import pcadtool
from pcadtool.demo.slide import slide_file, slide_pixels
from pcadtool.outputs.tables import KeptTable
from pcadtool.pipeline import staleness
from pcadtool.store.marks import out_of_date
from pcadtool.store.owed import read_owed
from tests.support import exports as x
from tests.support.running import detect, results, run, snapshot, write_study

FIXTURES = Path(__file__).parents[2] / "fixtures"


@pytest.fixture(scope="module")
def slides(tmp_path_factory):
    """Two small slides of one name and size."""
    pixels, folder = slide_pixels(), tmp_path_factory.mktemp("slides")
    for name, part in zip("AB", (pixels[250:762, 3000:4024], pixels[250:762, 600:1624]), strict=True):
        (folder / name).mkdir()
        (folder / name / "HE1.tiff").write_bytes(slide_file(part))
    return folder / "A/HE1.tiff", folder / "B/HE1.tiff"


def ours(folder):
    return {path: state for path, state in snapshot(folder).items() if not path.name.startswith(".")}


@pytest.mark.parametrize("patients", [("A", "B"), ("A", "A"), ("", "")])
def test_another_slide_of_the_same_name_is_set_aside(patients, slides, tmp_path):
    first = detect(slides[0], tmp_path, "--patient", patients[0])
    before = ours(first.folder)
    done = run("detect", slides[1], "-o", tmp_path, "--patient", patients[1])
    assert (done.status, len(done.err.splitlines())) == (0, 1)
    _, second = sorted(results(tmp_path), key=lambda result: len(result.folder.name))
    assert second.folder.name.startswith("HE1-")
    assert second.findings["replaces"] is None
    assert "PredecessorDocumentsSequence" not in pydicom.dcmread(second.folder / "report.dcm")
    assert ours(first.folder) == before
    again = run("detect", slides[1], "-o", tmp_path, "--patient", patients[1], "--mpp", 0.6)
    assert (again.status, again.err, len(results(tmp_path))) == (0, "", 2)
    assert pcadtool.load(second.folder).provenance.replaces.fingerprint == second.findings["fingerprint"]


def test_a_study_uid_shared_by_two_patients(result, datasets, tmp_path):
    earlier = shutil.copytree(result.folder, tmp_path / "out" / result.folder.name)
    before = ours(earlier)
    datasets = x.edit(x.as_patient(datasets, 1), PatientID="OTHER", StudyInstanceUID=datasets[0].StudyInstanceUID)
    assert run("detect", write_study(datasets, tmp_path / "in"), "-o", tmp_path / "out").status == 0
    assert {found.findings["patient_id"] for found in results(tmp_path / "out")} == {"PHANTOM-0", "OTHER"}
    assert ours(earlier) == before


@pytest.mark.parametrize(("patient", "replaced"), [("A", True), ("B", False), ("", False)])
def test_a_folder_of_format_1_is_protected(patient, replaced, slides, tmp_path):
    shutil.copytree(FIXTURES / "result-1-slide", tmp_path / "HE1")
    assert run("detect", slides[0], "-o", tmp_path, "--patient", patient).status == 0
    assert [found.findings["schema"] for found in results(tmp_path)].count(1) == (not replaced)


def test_a_setting_changed_and_changed_back_gives_the_newest_uids(slides, tmp_path):
    reports = [
        pydicom.dcmread(detect(slides[0], tmp_path, "--patient", "A", "--mpp", mpp).folder / "report.dcm")
        for mpp in (0.5, 0.6, 0.5)
    ]
    assert len({report.SOPInstanceUID for report in reports}) == 3
    (study,) = reports[2].PredecessorDocumentsSequence
    assert study.StudyInstanceUID == reports[1].StudyInstanceUID
    assert (
        study.ReferencedSeriesSequence[0].ReferencedSOPSequence[0].ReferencedSOPInstanceUID == reports[1].SOPInstanceUID
    )


def test_a_failed_rerun_on_changed_images_outdates_the_result(datasets, tmp_path):
    study, out = write_study(x.edit(datasets, StudyTime="152244.765000"), tmp_path / "in"), tmp_path / "out"
    folder = pcadtool.detect(study).write(out)
    assert run("detect", study, "-o", out, "--t2w", 99).status == 1
    assert not out_of_date(folder), "the images are the same"
    others = x.of(datasets, "t2w")
    for dataset in others:
        dataset.PatientID = "OTHER"
    assert run("detect", write_study(others, tmp_path / "other"), "-o", out).status == 1
    assert not out_of_date(folder), "that was another patient's failure"
    lost = sorted((study / "3").iterdir())[10].rename(tmp_path / "lost")
    assert "marked as out of date" in run("detect", study, "-o", out).err
    assert "out of date" in pcadtool.load(folder).out_of_date
    rows = {row["folder"]: row for row in csv.DictReader((out / "summary.csv").open())}
    assert (rows[folder.name]["status"], rows[folder.name]["score"]) == ("out of date", "")
    lost.rename(study / "3/found.dcm")
    assert ", unchanged" in run("detect", study, "-o", out).out
    assert not out_of_date(folder)


def test_unchanged_files_are_not_read_again_but_a_disguised_change_is(slides, tmp_path, monkeypatch):
    monkeypatch.setattr(staleness, "_COARSEST_CLOCK_NS", 0)
    path = Path(shutil.copy(slides[0], tmp_path))
    size = max(slide.stat().st_size for slide in slides)
    os.truncate(path, size)
    detect(path, tmp_path / "out")
    with monkeypatch.context() as patch:
        patch.setattr("pcadtool.pipeline.case.read_for_detection", lambda *_: pytest.fail("it was read"))
        assert ", unchanged" in run("detect", path, "-o", tmp_path / "out").out
    before = path.stat()
    path.write_bytes(slides[1].read_bytes().ljust(size, b"\0"))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert ", unchanged" not in run("detect", path, "-o", tmp_path / "out").out


def test_the_summary_follows_the_folder_and_keeps_notes(slides, tmp_path):
    def rows():
        return {row["case"]: row for row in csv.DictReader((out / "summary.csv").open())}

    out, cohort = tmp_path / "out", tmp_path / "cohort.csv"
    cohort.write_text(f"case,patient,slide\na,=1+1,{slides[0]}\nb\x1b,B,absent.tiff\n")
    assert run("detect", cohort, "-o", out, "--jobs", 1).status == 1
    assert [(row["status"], row["patient_id"]) for row in rows().values()] == [("done", "'=1+1"), ("failed", "B")]
    header, first, second = (out / "summary.csv").read_text().splitlines()
    (out / "summary.csv").write_text(f"{header},note\n{first},seen\n{second},ask the lab\n")
    cohort.write_text(f"case,patient,slide\nb\x1b,B,{slides[1]}\n")
    assert run("detect", cohort, "-o", out).status == 0
    assert [(case, row["status"], row["note"]) for case, row in rows().items()] == [
        ("a", "done", "seen"),
        ("b?", "done", "ask the lab"),
    ]
    assert not list(out.glob("summary-*"))
    edited = (out / "summary.csv").read_text().replace("done", "checked", 1)
    (out / "summary.csv").write_text(edited)
    run("detect", cohort, "-o", out)
    assert (out / "summary-edited.csv").read_text() == edited
    assert rows()["a"]["status"] == "done"
    assert 'href="./a/report.html"' in (out / "index.html").read_text()
    assert json.loads((out / "a/findings.json").read_text())["patient_id"] == "=1+1"


def test_notes_stay_with_their_own_rows(tmp_path):
    def write(*rows):
        cells = [dict(zip(table.columns, row, strict=True)) for row in rows]
        return list(csv.reader(table.write(tmp_path, cells).open()))[1:]

    def note(*texts):
        lines = (tmp_path / "t.csv").read_text().splitlines()
        (tmp_path / "t.csv").write_text(
            "".join(f"{a};{b}\n" for a, b in zip(lines, texts, strict=True)).replace(",", ";")
        )

    table = KeptTable("t.csv", ("case", "patient_id", "folder"), key=("case", "patient_id", "folder"))
    first, failed, mended = ["HE1", "", "HE1"], ["HE1", "", ""], ["HE1", "", "HE1-2"]
    write(first, failed)
    note("note", "", "ask the lab")
    assert write(first, mended) == [[*first, ""], [*mended, "ask the lab"]]
    assert write(first, mended, failed)[1:] == [[*mended, "ask the lab"], [*failed, ""]]
    assert not (tmp_path / "t-edited.csv").exists()
    assert write(first) == [[*first, ""]]
    assert "ask the lab" in (tmp_path / "t-edited.csv").read_text()


def test_a_table_that_gains_columns_was_not_edited(tmp_path):
    KeptTable("t.csv", ("case", "status", "score"), key=("case",)).write(tmp_path, [{"case": "a", "status": "done"}])
    (tmp_path / "t.csv").write_text("case,status,score,note\na,done,,seen\n")
    wider = KeptTable("t.csv", ("case", "status", "score", "verdict"), key=("case",))
    path = wider.write(tmp_path, [{"case": "a", "status": "unsent", "verdict": "positive"}])
    assert (path.read_text().splitlines()[1], list(tmp_path.glob("t-*"))) == ("a,unsent,,positive,seen", [])


def test_a_dicom_slide_says_whose_it_is_when_it_fails_and_moves_when_that_is_corrected(slides, tmp_path):
    def scan(patient):
        for level in levels:
            level.Manufacturer, level.PatientID = "Scanner", patient
        return write_study(levels, tmp_path / patient)

    converted = detect(slides[0], tmp_path / "converted", "--patient", "A", "--accession", "B1").folder
    levels, out = [pydicom.dcmread(path) for path in converted.glob("slide-*.dcm")], tmp_path / "out"
    first = detect(scan("A"), out).folder
    assert (run("detect", scan("B"), "-o", out).status, "another patient" in out_of_date(first)) == (0, True)
    for path in scan("C").rglob("*.dcm"):
        os.truncate(path, path.stat().st_size - 2000)
    assert run("detect", tmp_path / "C", "-o", out).status == 1
    assert [(one.identity.patient_id, one.identity.accession) for one in read_owed(out)] == [("C", "B1")]
