"""A slide's page in a browser: seeing, marking, signing and printing."""

import io

import numpy as np
import pytest
from PIL import Image

from tests.support.biopsy import CORE_PX, FOCI_PX, findings_of
from tests.support.browser import opened, printed_sheets, saved_edits
from tests.support.running import run


def picture(page):
    page.wait_for_timeout(300)  # tiles are decoded after they come into view
    return np.asarray(Image.open(io.BytesIO(page.locator("#viewer").screenshot())).convert("RGB"), int)


def point_on(page, core, along_mm):
    """Find a place on the screen from the picture itself, where the cores are bands of pink."""
    red, green, blue = np.moveaxis(picture(page), 2, 0)
    pink = (red - green > 40) & (blue - green > 20)
    rows, columns = np.flatnonzero(pink.mean(axis=1) > 0.15), np.flatnonzero(pink.mean(axis=0) > 0.05)
    band = np.split(rows, np.flatnonzero(np.diff(rows) > 20) + 1)[core - 1]
    return {"x": columns[0] + np.ptp(columns) * 1000 * along_mm / CORE_PX[0], "y": band.mean()}


def test_the_viewer_steps_through_numbered_regions_down_to_the_analysed_resolution(three_cores):
    findings = findings_of(three_cores)
    with opened(three_cores / "report.html") as page:
        with_heat = picture(page)
        page.keyboard.press("h")
        assert np.abs(picture(page) - with_heat).max(axis=2).mean() > 0.5
        bar, (start, end) = page.locator("#scale"), (point_on(page, 2, mm)["x"] for mm in (0, 1))
        bar_mm = float(bar.inner_text().split()[0]) / (1000 if "µm" in bar.inner_text() else 1)
        assert bar.bounding_box()["width"] / bar_mm == pytest.approx(end - start, rel=0.03)
        for region in findings["lesions"]:
            badge, box = page.get_by_label(f"Region {region['number']}", exact=True), page.locator("#viewer")
            x, y = (badge.bounding_box()[axis] - box.bounding_box()[axis] for axis in "xy")
            foci = [point_on(page, region["section"], np.mean(focus) / 1000) for focus in FOCI_PX[region["section"]]]
            assert min(np.hypot(focus["x"] - x, focus["y"] - y) for focus in foci) < 60
        for region in findings["lesions"]:
            page.keyboard.press("n")
            assert page.inner_text("#viewer-status").startswith(
                f"Region {region['number']}, in core {region['section']}"
            )
        for key in "o+++":
            page.keyboard.press(key)
        assert (picture(page).sum(axis=2) < 300).mean() > 0.03, "single nuclei are seen, which coarser levels blur away"
        assert bar.inner_text() == "100 µm"


def test_a_slide_with_several_cores_is_marked_signed_and_printed(three_cores, tmp_path):
    (false_alarm,) = (region["number"] for region in findings_of(three_cores)["lesions"] if region["section"] == 3)
    with opened(three_cores / "report.html") as page:
        first, second, third, fourth = page.locator("[data-section]").all()
        first.get_by_label("Diagnosis").select_option(label="Gleason 3+3")
        abandoned = saved_edits(page, tmp_path, "Roe^Kim")
        first.get_by_label("Diagnosis").select_option(label="Gleason 3+4")
        assert (page.is_visible("#unsaved"), page.is_visible("#command")) == (True, False)
        page.uncheck("#show-heat")
        clicks = [point_on(page, core, mm) for core, mm in ((1, 0.2), (2, 1.0), (1, 1.4), (1, 3.3), (1, 2.3))]
        first.get_by_text("Mark").click()
        for position in clicks:  # the second is on another core, and counts for nothing
            page.locator("#viewer").click(position=position)
        first.get_by_label("Pattern 4").fill("30")
        first.get_by_label("Cribriform").select_option(label="present")
        second.get_by_label("Cancer, mm").fill("1-9")
        assert "3.6 mm at most" in second.inner_text()
        second.get_by_label("Cancer, mm").fill("1-2")
        second.get_by_label("Diagnosis").select_option(label="benign")
        third.locator(".region select").select_option(label="drop")
        fourth.get_by_label("Diagnosis").select_option(label="ASAP")
        edits = saved_edits(page, tmp_path, "Roe^Kim")
        assert edits != abandoned
        assert page.inner_text("#command") == f"pcadtool review '{three_cores}/' --edits {edits.name}"

        # What is chosen after saving is abandoned, and must not come back onto the signed page.
        first.get_by_label("Diagnosis").select_option(label="benign")
        warnings = []
        page.on("dialog", lambda dialog: (warnings.append(dialog.type), dialog.accept()))
        page.goto("about:blank")
        assert warnings == ["beforeunload"]
        done = run("review", three_cores, "--edits", edits)
        assert done.status == 0, done.err
        page.go_back()
        assert page.inner_text("h1").startswith("Carcinoma in 1 of 4 cores, highest grade group 2")
        assert first.get_by_label("Diagnosis").input_value() == '"3+4"'
        assert (page.is_checked("#show-heat"), ">99%" in page.inner_text("#cores")) == (False, False)
        page.context.grant_permissions(["clipboard-read", "clipboard-write"])
        page.click("summary >> text=Copy")
        assert page.evaluate("navigator.clipboard.readText()") == (three_cores / "report.txt").read_text()
        (sheet,) = printed_sheets(page)
    for words in ("Patient ID PHANTOM-0 · Accession H27-118", "Page 1 of 1", "3+4=7", "Kim Roe"):
        assert words in sheet
    findings = findings_of(three_cores)
    assert [core["status"] for core in findings["sections"]] == ["positive", "negative", "negative", "equivocal"]
    core = findings["sections"][0]
    assert (core["cancer_length_mm"], core["cancer_extent_mm"]) == pytest.approx((2.2, 3.1), abs=0.21)
    assert (core["pattern_4_percent"], core["cribriform"], core["intraductal"]) == (30, "present", None)
    assert (findings["review"]["dropped"], findings["review"]["reader"]) == ([false_alarm], "Roe^Kim")
