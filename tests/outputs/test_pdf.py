"""A document's PDF, as poppler reads it."""

import re

import numpy as np
import pypdfium2
import pytest
from PIL import Image

from pcadtool.outputs.document import Chapter, Document, Emphasis, Illustration, TextTable
from pcadtool.outputs.pdf.layout import pdf
from pcadtool.results.headers import item
from pcadtool.results.identity import Identity
from tests.support.running import call

IDENTITY = Identity(case="1.2.3", patient_id="P-17", accession="A-42")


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
