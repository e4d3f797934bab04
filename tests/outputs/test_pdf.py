"""A document's PDF, as poppler reads it."""

import re
import shutil

import numpy as np
import pydicom
import pypdfium2
import pytest
from PIL import Image

from pcadtool.outputs.document import Chapter, Document, Emphasis, Illustration, TextTable
from pcadtool.outputs.pdf.layout import pdf
from pcadtool.results.headers import item
from pcadtool.results.identity import Identity
from tests.support.running import assert_valid_dicom, call, detect, run

IDENTITY = Identity(case="1.2.3", study_uid="1.2.3", patient_id="P-17", accession="A-42")


def printed(*blocks, name="Müller^Zoë"):
    document = Document(title="Report", identity=IDENTITY, chapters=[Chapter("Findings", blocks)], notice="Research.")
    return pdf(document, item(PatientName=name, PatientBirthDate="19500102"))


def sheets(data, folder):
    (folder / "report.pdf").write_bytes(data)
    done = call("pdftotext", "-layout", folder / "report.pdf", "-")
    assert (done.status, done.err) == (0, "")
    return [" ".join(sheet.split()) for sheet in done.out.split("\f")[:-1]]


def test_every_sheet_has_the_patient_the_headings_and_its_number(tmp_path):
    rows = [[f"P{number}", "left apex"] for number in range(100)]
    pages = sheets(printed(Emphasis("Two lesions."), TextTable(["Core", "Site"], rows)), tmp_path)
    assert len(pages) > 1
    for number, page in enumerate(pages, 1):
        assert page.startswith("Patient: Zoë Müller · Patient ID: P-17 · Accession: A-42")
        assert "Core Site P" in page
        assert f"Research. Page {number} of {len(pages)}" in page
    assert re.findall(r"(P\d+) left apex", " ".join(pages)) == [row[0] for row in rows]
    assert "Born 1950-01-02" in pages[0]


def test_a_users_text_stays_text_however_long(tmp_path):
    odd = "{nb} **bold** <b>(x)</b> \\ \ue000\ue000\x00end"
    text = " ".join(sheets(printed(odd, TextTable(["Core", "Comment"], [["P1", "word " * 2000]])), tmp_path))
    assert "{nb} **bold** <b>(x)</b> \\ end" in text
    assert text.count("word") == 2000


def test_a_picture_is_neither_mirrored_nor_stretched():
    picture = Image.new("RGB", (600, 200), "blue")
    picture.paste("red", (0, 0, 100, 100))
    (page,) = pypdfium2.PdfDocument(printed(Illustration(lambda: picture)))
    pixels = np.asarray(page.render().to_pil())
    red, blue = (np.argwhere((pixels == colour).all(axis=2)) for colour in ((255, 0, 0), (0, 0, 255)))
    assert red.min(axis=0) == pytest.approx(blue.min(axis=0), abs=1)
    assert np.ptp(blue, axis=0)[1] / np.ptp(blue, axis=0)[0] == pytest.approx(3, rel=0.03)


@pytest.mark.parametrize(
    ("name", "shown"), [("Иванов^Пётр", "Пётр Иванов"), ("山田^太郎", "山田 太郎"), ("כהן", "כהן")]
)
def test_names_in_other_scripts_are_printed(name, shown, tmp_path):
    if "山" in name and not call("fc-list", ":charset=5c71").out:
        pytest.skip("no Chinese or Japanese font is installed")
    (page,) = sheets(printed("Text.", name=name), tmp_path)
    assert shown in page
    assert "□" not in page


def test_a_character_that_no_font_has_is_owned_up_to(tmp_path, monkeypatch):
    monkeypatch.setattr("matplotlib.font_manager.findSystemFonts", list)
    (page,) = sheets(printed("Text.", name="Yamada^Tarou=山田^太郎"), tmp_path)
    assert "Patient: Tarou Yamada (□□ □□) · Patient ID: P-17" in page
    assert "□ stands for a character that no installed font has" in page


def assert_printed(folder, scratch):
    """Return the sheets, which must say all that report.txt does, and be the same file in DICOM."""
    data = (folder / "report.pdf").read_bytes()
    assert call("dcm2pdf", folder / "report-pdf.dcm", scratch / "unpacked.pdf").status == 0
    assert (scratch / "unpacked.pdf").read_bytes().rstrip() == data.rstrip()
    assert_valid_dicom(folder)
    pages = sheets(data, scratch)
    printed_text = "".join(pages).replace(" ", "").replace(":", "").lower()
    for line in (folder / "report.txt").read_text().splitlines():
        if not line.startswith("- "):  # a table's row is laid out otherwise
            assert line.replace(" ", "").replace(":", "").lower() in printed_text
    assert len(call("pdfimages", "-list", folder / "report.pdf").out.splitlines()) > 2, "its heading, and a picture"
    return pages


def test_an_mri_is_printed_as_it_was_signed(result, pristine, tmp_path):
    folder = shutil.copytree(result.folder, tmp_path / "out" / result.folder.name)
    done = run("review", folder, "--reader", "Łuk^Zoë", "--category", "1=4", "--export", "pdf")
    assert done.status == 0, done.err
    pages = assert_printed(folder, tmp_path)
    assert "Signed by Zoë Łuk" in " ".join(pages)
    assert all(pristine[0].PatientName.family_name in page and pristine[0].AccessionNumber in page for page in pages)
    assert pydicom.dcmread(folder / "report-pdf.dcm").VerificationFlag == "VERIFIED"


@pytest.mark.slow
def test_a_slide_and_its_biopsy_are_printed_on_request(slide_path, tmp_path):
    slide = detect(slide_path, tmp_path / "out", "--patient", "P1", "--accession", "A1", "--export", "pdf,stl").folder
    assert all(f"Accession: A1 · Case: {slide.name}" in page for page in assert_printed(slide, tmp_path))
    assert run("review", slide, "--reader", "Doe", "--export", "stl").status == 2
    command = ("combine", slide, "-o", tmp_path / "patients")
    assert run(*command).status == 0
    assert not list(tmp_path.glob("patients/*/report.pdf"))
    assert run(*command, "--export", "pdf").status == 0
    (biopsy,) = tmp_path.glob("patients/biopsy-*")
    assert all("Accession: A1" in page for page in assert_printed(biopsy, tmp_path))
