"""index.html, as a reader works down it."""

import shutil

from pcadtool.outputs import overview
from pcadtool.outputs.overview import Row
from pcadtool.results.identity import Identity
from pcadtool.results.provenance import Summary
from tests.support.browser import opened

UID = "1.2.840.113619.2.55.3.604688119"
HOSTILE = '<img src=x onerror="alert(1)">'


def done(case, patient_id, date, verdict, score, reader=None, folder="elsewhere"):
    identity = Identity(case=case, patient_id=patient_id, study_date=date)
    return Row(identity, "done", "its conclusion", folder, Summary(score=score), reader, (), "report.html", verdict)


def test_the_list_is_sorted_searched_and_linked_both_ways(result, tmp_path):
    shutil.copytree(result.folder, tmp_path / "a b#1")
    rows = [
        done(f"{UID}.1", "P10", "2024-03-01", "negative", 0.09, "Müller^Zoë"),
        done(f"{UID}.2", "P9", "2023-12-24", "positive", 0.8, folder="a b#1"),
        done("left apex", HOSTILE, None, "equivocal", 0.45),
        Row(Identity(case=f"{UID}.77"), "failed", "there is no axial T2w series"),
    ]
    overview.write_page(tmp_path, rows)
    failed, slide = "No patient ID (…88119.77)", f"{HOSTILE} · left apex"
    with opened(tmp_path / "index.html") as page:

        def listed():
            return [name.strip() for name in page.locator("tbody tr:visible td:first-child").all_inner_texts()]

        assert page.inner_text("h1") == "4 cases, 2 to sign, 1 in need of attention"
        assert UID not in page.inner_text("body") + page.title()
        assert listed() == [failed, "P9", slide, "P10"]
        assert page.locator("tbody td:nth-child(5)").all_inner_texts() == ["", "not signed", "not signed", "Zoë Müller"]
        for heading, order in (
            ("Patient", [slide, failed, "P9", "P10"]),
            ("Model's score", ["P10", slide, "P9", failed]),
            ("Date", ["P9", "P10", failed, slide]),
            ("Date", ["P10", "P9", failed, slide]),
        ):
            page.get_by_role("button", name=heading).click()
            assert listed() == order
        for words, found in (("zoe 2024", ["P10"]), (f"{UID}.77", [failed]), ("", ["P10", "P9", failed, slide])):
            page.fill("#search", words)
            assert listed() == found
        page.check("#hide-signed")
        page.click("text=P9")
        assert "PHANTOM-0" in page.title()
        assert result.findings["case"] not in page.title() + " ".join(page.locator("h1, h2").all_inner_texts())
        page.go_back()
        page.wait_for_selector("#hide-signed:checked")
        assert listed() == ["P9", failed, slide]
        page.go_forward()
        page.click("text=All cases")
        page.wait_for_url("**/index.html")
