"""A twelve-slide biopsy with a signed MRI, in a browser and on paper."""

import csv
import itertools
import re

import pytest

from tests.support.biopsy import write_slide
from tests.support.browser import opened, printed_sheets
from tests.support.running import assert_valid_dicom, detect, run

SYSTEMATIC = ["Right base", "Right mid", "Right apex", "Left base", "Left mid", "Left apex", "R anterior", "jar 12"]
GRADES = {"P1": "3+4", "P3": "4+3", "Target 1": "3+3", "Right apex": "3+3", "Left base": "asap"}


@pytest.mark.slow
def test_a_twelve_slide_biopsy_shows_every_core(study, tmp_path):
    out, sites = tmp_path / "out", ["P1", "P2", "P3", "Target 1", *SYSTEMATIC]
    mri = detect(study, out, "--plan", "transperineal").folder
    assert run("review", mri, "--reader", "Doe^Jane", "--category", "1=4").status == 0
    with (tmp_path / "biopsy.csv").open("w") as stream:
        table = csv.writer(stream)
        table.writerow(["case", "slide", "patient", "accession", "biopsy_site", "cores"])
        for number, site in enumerate(sites):
            foci = [(300, 900)] * ("+" in GRADES.get(site, ""))
            path = write_slide(tmp_path / f"{number}.tiff", {1: foci}, 1200, seed=number)
            table.writerow([f"A{number}", path.name, "PHANTOM-0", "H27-118", site, 1])
    assert run("detect", tmp_path / "biopsy.csv", "-o", out).status == 0
    for number, site in enumerate(sites):
        done = run("review", out / f"A{number}", "--reader", "Roe^Kim", "--gleason", f"1={GRADES.get(site, 'benign')}")
        assert done.status == 0, done.err
    assert run("combine", out, "-o", tmp_path / "patients").status == 0
    (path,) = tmp_path.glob("patients/*/patient.html")
    assert_valid_dicom(path.parent)

    with opened(path) as page:
        assert page.inner_text("h1").startswith(
            "Cancer confirmed by a pathologist in 4 of 12 cores, highest grade group 3"
        )
        assert "verified" not in page.inner_text("body")
        assert "Sampled by P1, P2, P3, Target 1: cancer confirmed by a pathologist in 3 of 4" in page.inner_text("body")
        rows = [row.locator("td").all_inner_texts() for row in page.locator("#sites tbody tr").all()]
        labels = {name.splitlines()[0]: label for label, name, *_ in rows}
        markers = {m.locator("text").first.text_content(): m for m in page.locator(".marker").all()}
        assert (sorted(labels), sorted(markers)) == (sorted(sites), sorted(labels.values()))
        positive = {label for label, marker in markers.items() if marker.locator("text").last.text_content() == "1/1"}
        assert positive == {labels[site] for site, grade in GRADES.items() if "+" in grade}
        boxes = [marker.locator("rect").bounding_box() for marker in markers.values()]
        for a, b in itertools.combinations(boxes, 2):
            assert abs(a["x"] - b["x"]) >= a["width"] - 2 or abs(a["y"] - b["y"]) >= a["height"] - 2
        links = [(path.parent / link.get_attribute("href")).resolve() for link in page.locator("a").all()]
        assert set(links) == set(out.resolve().glob("*/report.html"))
        sheets = printed_sheets(page)
    assert len(sheets) == 2
    for number, sheet in enumerate(sheets, 1):
        assert "Patient ID PHANTOM-0 · Accession H27-118" in sheet
        assert f"Page {number} of 2" in sheet
        assert "Slide A" not in sheet or re.search(r"Label +Site .*Finding", sheet)
    assert all(re.search(rf"\b{label}\b", sheets[0]) for label in markers)
