"""The MRI page in a browser, and that page, JSON and DICOM say the same."""

import html
import json
import re
from dataclasses import replace

import highdicom as hd
import numpy as np
import pytest

import pcadtool
from pcadtool.geometry import Volume
from pcadtool.outputs import codes
from pcadtool.outputs.mri.page import page as page_of
from pcadtool.outputs.mri.page_images import images_data
from pcadtool.store import stored
from tests.support import exports as x
from tests.support import scans
from tests.support.browser import opened, printed_sheets
from tests.support.running import call, detect, write_study
from tests.support.viewer import Viewer, likeness, sampled


@pytest.fixture
def viewer(result, study):
    with opened(result.folder / "report.html") as page:
        yield Viewer(page, result.folder, sorted((study / "3").iterdir()))


def test_the_panels_show_the_series_own_pixels_and_measure_them(viewer, result, pristine):
    page, (lesion,) = viewer.page, result.findings["lesions"]
    shift_mm, target = result.findings["diffusion_shift_lps_mm"], viewer.places_of(lesion["target_lps_mm"])
    assert viewer.image.InstanceNumber == lesion["image_number"]
    for role in ("t2w", "adc", "hbv"):
        shown = viewer.pixels(role)
        expected = viewer.expected_pixels(len(shown), x.of(pristine, role), shift_mm if role != "t2w" else 0)
        assert likeness(shown, expected) > 0.99
    for role in ("t2w", "sagittal"):  # it lies on the patient's left, and at the back
        outline, panel = (page.locator(f"[data-image={role}] {part}").bounding_box() for part in (".listed", "canvas"))
        assert outline["x"] + outline["width"] / 2 > panel["x"] + panel["width"] / 2
        assert list(viewer.outline(role)) == [1]

    (place,) = viewer.drag("move", [target])
    adc = sampled(x.of(pristine, "adc"), viewer.points_of([place]) - shift_mm, order=0)
    assert viewer.text("#adc") == f"{adc[0]:.0f} µm²/s"
    length_mm = np.linalg.norm(np.subtract(*viewer.points_of(viewer.drag("ruler", [(0.3, 0.3), (0.6, 0.7)]))))
    assert viewer.text("[data-image=adc] text.ruler") == f"{length_mm:.1f} mm"
    page.keyboard.press("+")
    viewer.drag("ruler", [(0.3, 0.3), (0.6, 0.7)])
    assert viewer.text("[data-image=t2w] text.ruler") == f"{length_mm / 1.4:.1f} mm"
    page.keyboard.press("0")
    before = viewer.pixels()
    viewer.drag("window", [(0.5, 0.5), (0.5, 0.7)])
    assert viewer.pixels().mean() < 0.7 * before.mean()
    page.keyboard.press("o")
    assert not viewer.outline()
    assert page.is_hidden("#unsaved")


def test_keys_wheel_and_fingers_go_through_the_slices_and_the_page_still_scrolls(viewer):
    page, first = viewer.page, viewer.slice
    (left, middle, right), _ = viewer.on_screen([(0.3, 0.5), (0.5, 0.5), (0.7, 0.5)])

    def wheel(turns):
        for _ in range(turns):
            page.mouse.wheel(0, 100)
            page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")

    page.mouse.move(*left)
    page.mouse.move(*middle)
    wheel(2)
    assert (viewer.slice, page.evaluate("scrollY")) == (first - 2, 0)
    page.keyboard.press("ArrowUp")
    assert viewer.slice == first - 1
    wheel(first + 3)
    page.wait_for_function("() => scrollY > 0")
    assert viewer.slice == 1
    page.mouse.wheel(0, -5000)
    page.wait_for_function("() => scrollY == 0")
    assert viewer.slice == 1, "the images do not catch a page that is being scrolled"
    page.keyboard.press("n")
    assert viewer.slice == first

    screen = page.context.new_cdp_session(page)
    screen.send("Emulation.setTouchEmulationEnabled", {"enabled": True})

    def touch(*ways):
        for step, kind in enumerate(["touchStart", *["touchMove"] * 6]):
            places = [np.add(start, np.subtract(end, start) * step / 6).tolist() for start, end in ways]
            points = [{"x": at[0], "y": at[1], "id": finger} for finger, at in enumerate(places)]
            screen.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
        screen.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
        viewer.wait()

    def centimetre_px():
        return page.locator("[data-image=t2w] path.scale").evaluate("bar => bar.getBBox().width")

    touch((left, right))
    assert viewer.slice in (first + 4, first + 5)
    before = centimetre_px()
    touch(
        (np.subtract(middle, (30, 0)), np.subtract(middle, (60, 0))), (np.add(middle, (30, 0)), np.add(middle, (60, 0)))
    )
    assert centimetre_px() == pytest.approx(2 * before, rel=0.02)
    page.keyboard.press("b")
    touch((middle, np.add(middle, (0, -80))))
    assert (list(viewer.outline()), page.evaluate("scrollY")) == ([2], 0)
    page.keyboard.press("v")
    touch((middle, np.add(middle, (0, -120))))
    page.wait_for_function("() => scrollY > 0")


def test_a_lesions_enhancement_stands_beside_that_of_its_zone(phantom, datasets, tmp_path):
    found = detect(
        write_study([*datasets, *scans.dce(phantom)], tmp_path / "in"), tmp_path / "out", "--plan", "transrectal"
    )
    with opened(found.folder / "report.html") as page:
        viewer = Viewer(page, found.folder, sorted((tmp_path / "in/3").iterdir()))
        shown = viewer.pixels("dce")
        column, row = (viewer.places_of(found.findings["lesions"][0]["target_lps_mm"]) * len(shown)).astype(int)
        assert shown[row, column] > 1.3 * shown[row, -column]
        assert list(viewer.outline("dce")) == [1]
        lesion, normal = (
            np.array(viewer.ask(f"#curves polyline.{kind}", "getAttribute('points')").split(","), float)[1::2]
            for kind in ("lesion", "normal")
        )
        assert lesion[0] == normal[0]
        assert lesion[0] - lesion.min() > 1.2 * (normal[0] - normal.min())

        sheets = printed_sheets(page)
        for number, sheet in enumerate(sheets, 1):
            assert all(words in sheet for words in ("Patient ID PHANTOM-0", f"Page {number} of {len(sheets)}"))
            assert ("Passes through" in sheet) == bool(re.search(r"^ *P\d+ +(targeted|systematic)", sheet, re.M))
        assert "Passes through" in sheets[-1]
        assert "Save edits" not in "".join(sheets)


def test_a_report_prints_on_two_sheets_and_fits_a_tablet(viewer):
    for paper in ("A4", "Letter"):
        assert len(re.findall(rb"/Type /Page\b", viewer.page.pdf(format=paper))) <= 2
    viewer.page.set_viewport_size({"width": 768, "height": 1024})
    assert viewer.page.evaluate("document.documentElement.scrollWidth") <= 768


def test_bright_fat_beside_a_coil_does_not_darken_the_gland(result):
    loaded = stored.with_images(stored.load_detection(result.folder))
    t2w = loaded.images.t2w
    bright = t2w.with_array(np.where(loaded.zones.array > 0, t2w.array, 8 * t2w.array))
    white = images_data(replace(loaded, images=replace(loaded.images, t2w=bright)))["t2w"]["white"]
    assert 0.25 < np.median(t2w.array[loaded.zones.array > 0]) / white < 0.75


def test_very_fine_images_are_made_coarser_until_the_page_is_under_8_mb(result):
    loaded = stored.with_images(stored.load_detection(result.folder))
    grid = loaded.maps.zones.grid.respaced([0.6, 0.2, 0.2])
    noise = Volume(np.random.default_rng(0).random(grid.shape, np.float32) * 500, grid)
    page = page_of(replace(loaded, images=replace(loaded.images, t2w=noise)))
    images = json.loads(re.search(rb'id="study">(.*?)</script>', page)[1])["images"]
    assert len(page) < 8_000_000 < noise.array.size * 4 / 3
    assert 0.2 < images["t2w"]["grid"]["spacing"][1] < 0.35
    assert images["adc"]["grid"]["spacing"] == pytest.approx([3.5, 2, 2])


@pytest.mark.parametrize("case", ["result", "healthy_result"])
def test_page_json_and_dicom_agree(case, request):
    folder, _ = request.getfixturevalue(case)
    loaded, page = pcadtool.load(folder), html.unescape((folder / "report.html").read_text())
    dumps = [call("dsrdump", "+Pl", folder / name).out for name in ("report.dcm", "biopsy.dcm")]
    for sentence in (loaded.conclusion[1:], *loaded.findings.caveats, loaded.findings.risk_note):
        assert all(sentence in text for text in (page, *dumps))
    searched = {s.name: s.status for s in loaded.sections if s.level}
    assert dict(re.findall(r"<td>([^<]+)<td>(positive|equivocal|negative|not assessed)", page)) == searched
    content = hd.sr.srread(folder / "biopsy.dcm").content
    points = {g.tracking_identifier: tuple(g.roi.value[0]) for g in content.get_planar_roi_measurement_groups()}
    segments = hd.seg.segread(folder / "sections.dcm")
    numbers = [
        frame.SegmentIdentificationSequence[0].ReferencedSegmentNumber
        for frame in segments.PerFrameFunctionalGroupsSequence
    ]
    volumes_ml = np.bincount(numbers, segments.pixel_array.sum(axis=(1, 2))) * loaded.maps.grid.voxel_mm3 / 1000
    sections = {section.name: section for section in loaded.sections}
    for group in content.get_volumetric_roi_measurement_groups():
        section, number = sections[group.tracking_identifier], group.referenced_segment.referenced_segment_numbers[0]
        assert segments.get_segment_description(number).segment_label == f"{section.name}: {section.status}"
        assert group.get_measurements(codes.VOLUME)[0].value == pytest.approx(volumes_ml[number], abs=0.001)
        assert points[section.name] == pytest.approx(section.target_lps_mm, abs=0.01)
