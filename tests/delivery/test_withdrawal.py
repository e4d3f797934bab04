"""Superseded objects, and the receipts that remember them."""

import hashlib
import json

import pydicom
import pytest
from pydicom import uid

from pcadtool.delivery import Archive, NotSentError, owed
from pcadtool.delivery.forms.common import item
from pcadtool.delivery.receipts import RECEIPTS
from tests.delivery.small import CLASSES, only, small_result, written
from tests.support.archive import DROP, OLD_CLASSES, Pacs
from tests.support.running import assert_valid_dicom, call, detect, run

NOTE = uid.KeyObjectSelectionDocumentStorage


def notes(pacs):
    return [dataset for dataset in pacs.stored if dataset.SOPClassUID == NOTE]


def rejected(note):
    """Return the study, series, class and UID of each object that a note rejects."""
    found = {
        (study.StudyInstanceUID, series.SeriesInstanceUID, one.ReferencedSOPClassUID, one.ReferencedSOPInstanceUID)
        for study in note.CurrentRequestedProcedureEvidenceSequence
        for series in study.ReferencedSeriesSequence
        for one in series.ReferencedSOPSequence
    }
    listed = {content.ReferencedSOPSequence[0].ReferencedSOPInstanceUID for content in note.ContentSequence[1:]}
    assert listed == {place[-1] for place in found}
    return found


def places(datasets):
    return {(d.StudyInstanceUID, d.SeriesInstanceUID, d.SOPClassUID, d.SOPInstanceUID) for d in datasets}


def test_every_earlier_result_is_listed_and_withdrawn_once_in_the_form_that_was_sent(protocol, folder):
    with Pacs(protocol, classes=OLD_CLASSES | {uid.SegmentationStorage, NOTE}) as pacs:
        for revision in ("first", "second"):
            run("send", small_result(folder, revision), "--to", pacs.target)
        earlier = list(pacs.stored)
        small_result(folder, "never sent")
        assert "changed since it was last sent" in owed(small_result(folder, "last"))
        for words in (["--check"], []):
            listed = run("send", folder, "--to", pacs.target, *words).out
            assert "6 superseded objects; --withdraw" in listed
            assert all(f"  {dataset.SOPInstanceUID}  {dataset.SeriesDescription}.dcm" in listed for dataset in earlier)
        assert not notes(pacs)
        assert "sent a rejection note for 6 objects" in run("send", folder, "--to", pacs.target, "--withdraw").out
        assert run("send", folder, "--to", pacs.target, "--withdraw") == (0, f"{folder}: already sent\n", "")
    (note,) = notes(pacs)
    assert rejected(note) == places(earlier)
    assert (note.ConceptNameCodeSequence[0].CodeValue, note.PatientName) == ("113037", "Name^OfP1")


def test_what_is_still_referred_to_or_not_replaced_stays(folder):
    def reference(name):
        return [item(ReferencedSOPInstanceUID=pydicom.dcmread(folder / f"{name}.dcm").SOPInstanceUID)]

    with Pacs("http") as pacs:
        run("send", folder, "--to", pacs.target)
        earlier = [dataset for dataset in pacs.stored if dataset.SeriesDescription in ("report", "lesions")]
        links = {
            "PertinentOtherEvidenceSequence": reference("anatomy"),
            "PredecessorDocumentsSequence": reference("report"),
        }
        small_result(folder, "second", **links)
        assert run("send", folder, "--to", pacs.target, "--withdraw", "--send-only", "sr,seg").status == 0
    assert [rejected(note) for note in notes(pacs)] == [places(earlier)]


def test_nothing_is_withdrawn_before_its_replacement_has_arrived(folder):
    with Pacs("http") as pacs:
        run("send", folder, "--to", pacs.target)
        pacs.answer = only("report", 0xA700)
        assert run("send", small_result(folder, "second"), "--to", pacs.target, "--withdraw").status == 1
        with pytest.raises(NotSentError, match="send that first"):
            Archive.parse(pacs.target).withdraw(folder)
    assert not notes(pacs)


def test_a_note_goes_into_the_study_of_the_patient_that_was_wrong(folder):
    with Pacs("http") as pacs:
        run("send", folder, "--to", pacs.target)
        earlier = list(pacs.stored)
        run("send", small_result(folder, "second", patient="P2"), "--to", pacs.target, "--withdraw")
    (note,) = notes(pacs)
    assert (note.PatientID, note.PatientName, note.StudyInstanceUID) == ("P1", "", earlier[0].StudyInstanceUID)
    assert rejected(note) == places(earlier)
    assert "Name" not in (folder / RECEIPTS).read_text()


def test_an_object_whose_answer_was_lost_gets_a_note_of_its_own(folder):
    answers = {"lesions": DROP, "anatomy": 0xA700}
    with Pacs("http", answer=lambda dataset: answers.get(dataset.SeriesDescription, 0)) as pacs:
        run("send", folder, "--to", pacs.target)
        lost = places(dataset for dataset in pacs.offered if dataset.SeriesDescription == "lesions")
        earlier = places(pacs.stored)
        pacs.answer = lambda dataset: 0xA772 if dataset.SOPClassUID == NOTE and rejected(dataset) == lost else 0
        assert run("send", small_result(folder, "second"), "--to", pacs.target, "--withdraw").status == 0
    assert [rejected(dataset) for dataset in pacs.offered if dataset.SOPClassUID == NOTE] == [earlier, lost]


def test_a_note_that_is_not_taken_is_a_failure_and_is_still_owed(protocol, folder):
    with Pacs(protocol, classes=set(CLASSES.values())) as pacs:
        run("send", folder, "--to", pacs.target)
        done = run("send", small_result(folder, "second"), "--to", pacs.target, "--withdraw")
        assert done.status == 1
        assert "not withdrawn: the archive does not take Key Object Selection" in done.err
        assert len(Archive.parse(pacs.target).superseded(folder)) == 4


def as_if_sent_to(folder, target):
    key = hashlib.sha256(b"dicom://PACS@127.0.0.1:44287").hexdigest()[:16]
    receipts = (folder / RECEIPTS).read_text()
    assert key in receipts
    (folder / RECEIPTS).write_text(receipts.replace(key, hashlib.sha256(target.encode()).hexdigest()[:16]))


def test_receipts_of_format_1_are_honoured_and_kept_for_other_archives(released):
    with Pacs() as first, Pacs("http") as second:
        as_if_sent_to(released, first.target)
        assert owed(released) == ""
        assert Archive.parse(second.target).deliver(released).sent == 6
        assert Archive.parse(first.target).deliver(released).sent == 0
        assert Archive.parse(f"{second.target}/studies/").deliver(released).sent == 0
    assert not first.requests


def test_what_release_0_2_0_sent_can_be_withdrawn(released, study, tmp_path):
    earlier = places(pydicom.dcmread(path, stop_before_pixels=True) for path in released.glob("*.dcm"))
    with Pacs(pixels=False) as pacs:
        as_if_sent_to(released, pacs.target)
        assert detect(study, released.parent).folder == released
        assert run("send", released, "--to", pacs.target, "--withdraw").status == 0
    (note,) = notes(pacs)
    assert rejected(note) == earlier
    assert pacs.uids == written(released) | {note.SOPInstanceUID}
    note.save_as(tmp_path / "note.dcm")
    assert_valid_dicom(tmp_path, [released / "report.dcm"])
    assert call("dsrdump", tmp_path / "note.dcm").status == 0


def test_an_object_of_which_only_the_uid_is_known_is_listed_but_not_guessed_at(folder):
    with Pacs("http") as pacs:
        (folder / RECEIPTS).write_text(json.dumps({hashlib.sha256(pacs.target.encode()).hexdigest()[:16]: ["1.2.3"]}))
        done = run("send", folder, "--to", pacs.target, "--withdraw")
    assert (done.status, notes(pacs)) == (1, [])
    assert "  1.2.3\n" in done.out
    assert "administrator" in done.err
