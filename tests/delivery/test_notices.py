"""What an archive is told of a case that failed."""

import shutil

import pydicom
import pytest
from pydicom import uid

from pcadtool.delivery import Archive, notices
from pcadtool.delivery.kinds import FORMS
from pcadtool.inputs.cases import find_cases
from pcadtool.pipeline.job import FAILED, HELD_BACK, SHARED_IMAGES, Outcome
from pcadtool.store.marks import mark_current, mark_out_of_date
from tests.delivery.test_forms import assert_valid, items, slide_folder  # noqa: F401
from tests.support import exports as x
from tests.support.archive import Pacs
from tests.support.running import call, detect, run, write_study

FAILURE = Outcome("", FAILED, "there is no ADC map in /data/Doe/mri; export it", cause="input")


def post(study, out, failure=FAILURE):
    (case,) = find_cases([study]).cases
    return notices.post(out, case, failure)


def predecessor(report):
    (study,) = report.PredecessorDocumentsSequence
    return study.ReferencedSeriesSequence[0].ReferencedSOPSequence[0].ReferencedSOPInstanceUID


def test_a_failed_study_gets_one_notice_that_cannot_pass_for_a_negative(datasets, tmp_path):
    t2w = x.of(datasets, "t2w")
    command = ("detect", write_study(t2w, tmp_path / "in"), "-o", tmp_path / "out", "--send")
    with Pacs() as pacs:
        first, second = (run(*command, pacs.target) for _ in range(2))
    assert (first.status, second.status) == (1, 1)
    assert "the archive was told" in first.err
    (notice,) = pacs.offered
    for keyword in ("PatientID", "PatientName", "StudyInstanceUID", "AccessionNumber"):
        assert notice[keyword].value == t2w[0][keyword].value
    assert "NOT ANALYSED" in notice.SeriesDescription
    assert (notice.CompletionFlag, notice.VerificationFlag) == ("PARTIAL", "UNVERIFIED")
    assert "NUM" not in {content.ValueType for content in items(notice)}
    assert_valid([notice], tmp_path / "notice")
    text = call("dsrdump", "+Pl", "+Pc", tmp_path / "notice/0.dcm").out
    assert f"The reason: {first.err.splitlines()[0].split(': ', 2)[2].partition('; ')[0]}." in text
    assert "Test not done" in text
    assert not any(word in text.lower() for word in ("absent", "negative", "no cancer", "no lesion", "detected"))


@pytest.mark.parametrize("form", FORMS)
def test_a_notice_goes_in_any_form_also_after_an_outage(form, study, tmp_path):
    folder = post(study, tmp_path)
    assert b"Doe" not in (folder / "notice.dcm").read_bytes().partition(b"The reason")[2]
    with Pacs(classes={form}) as pacs:
        assert run("send", tmp_path, "--to", pacs.target, "--send-only", "seg").status == 0
        assert run("send", tmp_path, "--to", pacs.target).status == 0
    assert [(one.SOPClassUID, "NOT ANALYSED" in one.SeriesDescription) for one in pacs.stored] == [(form, True)]


def test_a_later_result_supersedes_the_notice_each_time(study, result, tmp_path):
    with Pacs() as pacs, Pacs() as other:
        archive = Archive.parse(pacs.target, ["sr"])
        archive.deliver(post(study, tmp_path))
        folder = shutil.copytree(result.folder, tmp_path / result.folder.name)
        assert post(study, tmp_path) is None, "a result is in force"
        assert archive.deliver(folder).superseded.keys() == {pacs.stored[0].SOPInstanceUID}
        # A rerun fails for the same reason as at first, and then the same result is in force again.
        mark_out_of_date(folder, "a later run failed")
        archive.deliver(post(study, tmp_path))
        mark_current(folder)
        assert [archive.deliver(folder).sent for _ in range(2)] == [1, 0]
        chain = [one for one in pacs.stored if "notice" in one.SeriesDescription]
        assert ["NOT ANALYSED" in one.SeriesDescription for one in chain] == [True, False, True, False]
        assert [predecessor(one) for one in chain[1:]] == [one.SOPInstanceUID for one in chain[:-1]]
        assert_valid(chain[-1:], tmp_path / ".lifted")

        assert run("send", tmp_path, "--to", pacs.target, "--send-only", "sr", "--withdraw").status == 0
        (note,) = (one for one in pacs.stored if one.SOPClassUID == uid.KeyObjectSelectionDocumentStorage)
        rejected = {c.ReferencedSOPSequence[0].ReferencedSOPInstanceUID for c in note.ContentSequence[1:]}
        assert rejected == {one.SOPInstanceUID for one in chain[:-1]}
        assert Archive.parse(other.target, ["sr"]).deliver(folder).sent == 2, "it never had a notice"


def test_a_notice_that_is_still_unsent_when_the_result_comes_is_dropped(study, result, tmp_path):
    notice = post(study, tmp_path)
    shutil.copytree(result.folder, tmp_path / result.folder.name)
    with Pacs() as pacs:
        assert Archive.parse(pacs.target).deliver(notice).sent == 0


def test_another_patients_result_under_the_same_uid_supersedes_nothing(datasets, result, tmp_path):
    for dataset in datasets:
        dataset.PatientID = "OTHER"
    folder = shutil.copytree(result.folder, tmp_path / "out" / result.folder.name)
    notice = post(write_study(datasets[:2], tmp_path / "in"), tmp_path / "out")
    with Pacs() as pacs:
        for one in (notice, folder):
            assert not Archive.parse(pacs.target, ["sr"]).deliver(one).superseded
    (told,) = (one for one in pacs.stored if one.PatientID == "OTHER")
    assert "NOT ANALYSED" in told.SeriesDescription


@pytest.mark.parametrize(
    ("keyword", "value", "images"),
    [
        ("PatientName", "Other^Man", 1),
        ("PatientBirthDate", "19000101", 1),
        ("PatientID", "", 4),
        ("PatientID", "ANON", 4),
    ],
)
def test_there_is_no_notice_unless_the_patient_is_certain(keyword, value, images, datasets, tmp_path):
    for dataset in datasets[:images]:
        setattr(dataset, keyword, value)
    assert post(write_study(datasets[:4], tmp_path / "in"), tmp_path / "out") is None


def test_there_is_none_for_images_that_two_patients_claim_or_that_are_not_dicom(study, slide_path, tmp_path):
    assert post(study, tmp_path, Outcome("", FAILED, "in another's result", cause=HELD_BACK)) is None
    assert post(study, tmp_path, Outcome("", FAILED, SHARED_IMAGES, cause="input")) is None
    assert post(slide_path, tmp_path) is None
    assert not any(tmp_path.iterdir())


@pytest.mark.slow
def test_a_dicom_slide_gets_a_notice_until_that_slide_is_analysed(slide_folder, tmp_path):  # noqa: F811
    (tmp_path / "in").mkdir()
    for path in slide_folder.glob("slide-*.dcm"):
        level = pydicom.dcmread(path)
        level.Manufacturer = "A scanner"
        level.save_as(tmp_path / "in" / path.name)
    notice = post(tmp_path / "in", tmp_path / "out")
    with Pacs() as pacs:
        archive = Archive.parse(pacs.target, ["sr"])
        archive.deliver(notice)
        (told,) = pacs.stored
        assert (told.PatientID, told.StudyInstanceUID) == ("P1", level.StudyInstanceUID)
        assert any(level.SeriesInstanceUID in content.get("TextValue", "") for content in items(told))
        delivery = archive.deliver(detect(tmp_path / "in", tmp_path / "out").folder)
    assert delivery.superseded.keys() == {told.SOPInstanceUID}
