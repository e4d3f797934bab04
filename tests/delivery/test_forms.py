"""Archives that take only some kinds of object."""

import shutil

import numpy as np
import pydicom
import pytest
from PIL import Image
from pydicom import uid

import pcadtool
from pcadtool.delivery import Archive, NotSentError, owed
from pcadtool.delivery.forms.common import item
from pcadtool.delivery.forms.plain_report import plain_report
from pcadtool.delivery.forms.report_pictures import report_pictures
from pcadtool.delivery.kinds import form_uid
from tests.delivery.small import names, only, small_result, written
from tests.outputs.test_pdf import sheets
from tests.support.archive import OLD_CLASSES, Pacs, Reply
from tests.support.running import assert_valid_dicom, call, detect, run

PLAIN, ENHANCED, PICTURE = uid.ComprehensiveSRStorage, uid.EnhancedSRStorage, uid.SecondaryCaptureImageStorage


@pytest.fixture
def printed(monkeypatch):
    """The PDFs that pictures are made of."""
    seen = []

    def record(pdf, *more):
        seen.append(pdf)
        return report_pictures(pdf, *more)

    monkeypatch.setattr("pcadtool.delivery.forms.report_pictures.report_pictures", record)
    return seen


@pytest.fixture(scope="module")
def slide_folder(slide_path, tmp_path_factory):
    return detect(slide_path, tmp_path_factory.mktemp("slide"), "--patient", "P1", "--accession", "A1").folder


@pytest.fixture(scope="module")
def patient_folder(slide_folder, tmp_path_factory):
    out = tmp_path_factory.mktemp("patient")
    assert run("combine", slide_folder, "-o", out).status == 0
    (report,) = out.glob("*/patient.dcm")
    return report.parent


@pytest.fixture(params=["whole", "released", "slide_folder", "patient_folder"])
def stored(request, tmp_path):
    return shutil.copytree(request.getfixturevalue(request.param), tmp_path / "stored" / "case")


def items(content):
    for child in content.get("ContentSequence", ()):
        yield child
        yield from items(child)


def statements(report):
    """Return each text, number and code of a report, with its name."""
    values = {
        "TEXT": lambda content: content.TextValue,
        "NUM": lambda content: float(content.MeasuredValueSequence[0].NumericValue),
        "CODE": lambda content: content.ConceptCodeSequence[0].CodeMeaning,
    }
    found = [
        (c.ConceptNameCodeSequence[0].CodeMeaning, values[c.ValueType](c))
        for c in items(report)
        if c.ValueType in values
    ]
    return [statement for statement in found if statement[0] != "Geometric purpose of region"]


def reports(folder):
    datasets = [pydicom.dcmread(path, stop_before_pixels=True) for path in sorted(folder.glob("*.dcm"))]
    return [dataset for dataset in datasets if dataset.Modality == "SR"]


def assert_valid(datasets, folder):
    folder.mkdir()
    for number, dataset in enumerate(datasets):
        dataset.save_as(folder / f"{number}.dcm", enforce_file_format=True)
    assert_valid_dicom(folder)


def test_plain_reports_are_valid_and_say_what_the_report_says(stored, tmp_path):
    with Pacs(classes={PLAIN}) as plain, Pacs(classes={ENHANCED, PICTURE}) as enhanced:
        Archive.parse(plain.target).deliver(stored)
        Archive.parse(enhanced.target, ["sr"]).deliver(stored)
    forms = {dataset.SOPInstanceUID: dataset for dataset in plain.stored + enhanced.stored}
    assert len(forms) == len({dataset.SeriesInstanceUID for dataset in forms.values()}) == 2 * len(reports(stored))
    assert not forms.keys() & written(stored)
    for report in reports(stored):
        points = [c.GraphicData for c in items(report) if c.ValueType == "SCOORD3D" and c.GraphicType == "POINT"]
        in_words = [("Comment", "Point at L {:.1f}, P {:.1f}, S {:.1f} mm".format(*point)) for point in points]
        for sop_class in (PLAIN, ENHANCED):
            form = forms[form_uid(report.SOPInstanceUID, sop_class, 1)]
            assert (form.SOPClassUID, form.StudyInstanceUID) == (sop_class, report.StudyInstanceUID)
            assert "SCOORD3D" not in {content.ValueType for content in items(form)}
            assert [statement for statement in statements(form) if statement not in in_words] == statements(report)
            assert set(in_words) <= set(statements(form))
    assert_valid(forms.values(), tmp_path / "forms")


def test_pictures_are_the_sheets_of_the_printed_report(stored, tmp_path, printed):
    with Pacs(classes={PICTURE}) as pacs:
        Archive.parse(pacs.target).deliver(stored)
    assert owed(stored) == ""
    pages = [dataset for dataset in pacs.stored if dataset.SOPInstanceUID not in written(stored)]
    (pdf,), report = printed, reports(stored)[0]
    texts = sheets(pdf, tmp_path)
    assert [page.InstanceNumber for page in pages] == list(range(1, len(texts) + 1))
    assert len(pages) <= 3
    assert pcadtool.load(stored).conclusion.lower() in texts[0].lower()
    assert all(f"Patient ID: {report.PatientID}" in text for text in texts)
    assert {(page.PatientID, page.StudyInstanceUID) for page in pages} == {(report.PatientID, report.StudyInstanceUID)}
    assert any(np.ptp(page.pixel_array, axis=2).max() > 50 for page in pages), "a coloured picture"
    assert call("pdftoppm", "-l", "1", "-singlefile", tmp_path / "report.pdf", tmp_path / "first").status == 0
    ours, poppler = Image.fromarray(pages[0].pixel_array), Image.open(tmp_path / "first.ppm")
    assert np.corrcoef([np.ravel(image.resize((60, 85))) for image in (ours, poppler)])[0, 1] > 0.95
    assert_valid(pages[:1], tmp_path / "pages")


def test_a_readers_judgements_keep_their_author_in_every_form(whole, study, tmp_path):
    done = run("review", study, "-o", whole.parent, "--reader", "Doe^Jane^A^Dr^MD^PhD", "--category", "1=4")
    assert done.status == 0, done.err
    forms = [plain_report(r, sop_class, form_uid) for sop_class in (PLAIN, ENHANCED) for r in reports(whole)]
    assert_valid(reports(whole) + forms, tmp_path / "signed")
    for form in forms:
        assert form.VerificationFlag == "VERIFIED"
        assert form.VerifyingObserverSequence[0].VerifyingObserverName == "Doe^Jane^A^Dr^MD PhD"
        categories = [c for c in items(form) if c.ValueType == "CODE" and "PI-RADS" in str(c.ConceptCodeSequence[0])]
        authors = {str(c.get("PersonName") or c.get("TextValue")) for one in categories for c in items(one)}
        assert {PLAIN: "Doe^Jane^A^Dr^MD PhD", ENHANCED: "Dr Jane A Doe MD PhD"}[form.SOPClassUID] in authors


@pytest.mark.parametrize("sop_class", [PLAIN, ENHANCED])
def test_a_patients_report_refers_to_what_the_archive_has(sop_class, slide_folder, patient_folder, tmp_path):
    with Pacs(classes={sop_class}) as pacs:
        for folder in (slide_folder, patient_folder):
            Archive.parse(pacs.target).deliver(shutil.copytree(folder, tmp_path / folder.name))
    *slides, patient = pacs.stored
    in_text = [c.ReferencedSOPSequence[0] for c in items(patient) if c.ValueType == "COMPOSITE"]
    (study,) = patient.CurrentRequestedProcedureEvidenceSequence
    listed = {one.SeriesInstanceUID: one.ReferencedSOPSequence[0] for one in study.ReferencedSeriesSequence}
    held = {
        one.SeriesInstanceUID: item(ReferencedSOPClassUID=sop_class, ReferencedSOPInstanceUID=one.SOPInstanceUID)
        for one in slides
    }
    assert listed == held
    assert in_text == list(listed.values())


def test_a_form_is_the_same_whenever_it_is_made(folder):
    with Pacs(classes={PLAIN, PICTURE}) as first, Pacs("http", classes={PLAIN, PICTURE}) as second:
        for kind in ("sr", "pictures"):
            for pacs in (first, second):
                Archive.parse(pacs.target, [kind]).deliver(folder)
                (folder / ".pcadtool-sent.json").unlink()
    assert first.stored == second.stored
    assert [dataset.SOPClassUID for dataset in first.stored] == [PLAIN, PICTURE]
    assert form_uid("1.2.3", PLAIN, 1) == "2.25.297429779955190054237958041620651270771"


def test_kinds_that_are_not_taken_are_noted_once_and_are_no_failure(protocol, folder):
    small_result(folder.with_name("other"))
    with Pacs(protocol, classes=OLD_CLASSES | {uid.SegmentationStorage}) as pacs:
        first, second = (run("send", folder.parent, "--to", pacs.target) for _ in range(2))
        assert (first.status, second.status, second.err) == (0, 0, "")
        assert first.err.splitlines() == [
            "note: the archive does not take Comprehensive 3D SR Storage, so reports go as Comprehensive SR Storage",
            "note: the archive does not take Parametric Map Storage, so such objects are left out",
        ]
        assert names(pacs.stored) == sorted(["anatomy", "lesions", "report"] * 2)
        pacs.requests.clear()
        assert Archive.parse(pacs.target).deliver(folder).sent == 0
    assert not pacs.requests, "`detect` and `watch` do not ask again"
    assert owed(folder) == ""


@pytest.mark.parametrize("answer", [0x0122, 0xA800, 0xC122, Reply(415)])
def test_send_offers_a_declined_kind_again(answer, folder):
    with Pacs("dicom" if answer in (0x0122, 0xA800) else "http", answer=only("probability", answer)) as pacs:
        assert "does not take Parametric Map" in run("send", folder, "--to", pacs.target).err
        pacs.answer = lambda _: 0
        assert run("send", folder, "--to", pacs.target) == (0, f"{folder}: sent 1 object\n", "")


@pytest.mark.parametrize(
    ("classes", "kinds"),
    [({uid.SegmentationStorage}, None), (set(), None), ({PICTURE}, ["sr"]), ({PICTURE}, ["seg"]), (None, ["slide"])],
)
def test_it_is_a_failure_when_the_findings_do_not_arrive(protocol, classes, kinds, folder):
    with Pacs(protocol, classes=classes) as pacs:
        for _ in range(2):
            with pytest.raises(NotSentError) as caught:
                Archive.parse(pacs.target, kinds).deliver(folder)
            assert caught.value.lasting
    assert owed(folder)
