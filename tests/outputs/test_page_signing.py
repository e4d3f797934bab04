"""Correct, score and sign on an MRI's page, and find just that in the DICOM objects."""

import contextlib
import json
import re
import shutil
import zipfile

import highdicom as hd
import numpy as np
import pydicom
import pytest

from pcadtool.demo.pelvis import Tumour
from pcadtool.demo.study import Phantom, study_datasets
from pcadtool.outputs import codes
from tests.support import exports as x
from tests.support.browser import opened
from tests.support.firefox import opened_in_firefox
from tests.support.running import assert_valid_dicom, detect, run, write_study
from tests.support.viewer import Viewer, likeness, signed_voxels

PHANTOM = Phantom(tumours=(Tumour((12.0, 10.0, -5.0)), Tumour((-13.0, 9.0, 4.0), 6.0)), pixel_mm=0.8, tilt_deg=22)
LOOP = np.array([(0.37, 0.36), (0.46, 0.33), (0.43, 0.39), (0.47, 0.44), (0.38, 0.43)])  # right of the middle, in front
PI_RADS = {1: "RID50296", 2: "RID50297", 3: "RID50298", 4: "RID50299", 5: "RID50300"}


def turned_over(datasets):
    """Store the T2w's columns from left to right, so that its slices run from the head, and number them so too."""
    for image in x.of(datasets, "t2w"):
        across, down = np.reshape(np.array(image.ImageOrientationPatient, float), (2, 3))
        last = np.array(image.ImagePositionPatient, float) + across * (image.Columns - 1) * image.PixelSpacing[1]
        image.ImagePositionPatient = last.round(6).tolist()
        image.ImageOrientationPatient = np.concatenate([-across, down]).round(9).tolist()
        image.PixelData, image.InstanceNumber = image.pixel_array[:, ::-1].tobytes(), 21 - image.InstanceNumber
    return datasets


@pytest.fixture(scope="module")
def two(tmp_path_factory):
    folder = tmp_path_factory.mktemp("two")
    study = write_study(turned_over(x.of(study_datasets(PHANTOM), "t2w", "adc", "hbv")), folder / "in")
    return detect(study, folder / "out", "--sections", "sextant").folder, sorted((study / "3").iterdir())


@contextlib.contextmanager
def reading(folder, t2w_files, tmp_path, browser="chromium"):
    folder = shutil.copytree(folder, tmp_path / "out" / folder.name)
    path = folder / "report.html"
    with opened(path) if browser == "chromium" else opened_in_firefox(path, tmp_path) as page:
        yield Viewer(page, folder, t2w_files)


def categories_in_dicom(folder):
    report = hd.sr.srread(folder / "report.dcm")
    assert report.VerificationFlag == "VERIFIED"
    return {
        int(re.search(r"\d+", group.tracking_identifier)[0]): found[0].value.value
        for group in report.content.get_volumetric_roi_measurement_groups()
        if (found := group.get_qualitative_evaluations(codes.LESION_CATEGORY))
    }


def correct_and_sign(viewer, tmp_path):
    """Brush and erase the first lesion, draw a new one on two slices, and check the signed voxels."""
    page, before = viewer.page, signed_voxels(viewer.folder)
    first = json.loads((viewer.folder / "findings.json").read_text())["lesions"][0]
    viewer.press(1, "show")
    shown = viewer.pixels()
    assert likeness(shown, viewer.expected_pixels(len(shown))) > 0.995
    target = viewer.places_of(first["target_lps_mm"])
    inwards = (0.5 - target) / np.linalg.norm(0.5 - target)
    others = set().union(*(found for number, found in before.items() if number != 1))
    expected = {1: before[1] | viewer.swept("brush", [target, target + 0.13 * inwards]) - others}
    erased = viewer.swept("erase", [np.add(target, (-0.04, 0)), np.add(target, (0.04, 0.01))])
    expected = {number: found - erased for number, found in (before | expected).items()}
    assert expected[1] - before[1]
    assert before[1] - expected[1]

    page.click("[data-action=new]")
    new = int(viewer.text("#drawing-on").split()[-1])
    loop = LOOP if target[0] > 0.5 else 1 - LOOP  # across the midline from the first lesion
    expected[new] = viewer.drawn(loop) - others
    viewer.drawn(np.add(loop, (0, 0.05)))
    page.click("[data-action=undo]")
    page.click("[data-action=up]")
    expected[new] |= viewer.drawn(loop[:4], "adc") - others
    page.click("[data-action=undo]")
    page.click("[data-action=redo]")
    viewer.score(new, t2w=3, dwi=5, zone="transition")
    viewer.score(1, t2w=4, dwi=3, dce="+", extension="equivocal")
    assert [viewer.text(f"[data-lesion='{number}'] .verdict") for number in (1, new)] == ["PI-RADS 4"] * 2
    viewer.press(1, "show")
    on_page, slice_number = viewer.outline(), viewer.slice
    assert on_page == viewer.outline("hbv")

    findings = viewer.sign(tmp_path)
    assert signed_voxels(viewer.folder) == expected
    assert categories_in_dicom(viewer.folder) == {1: PI_RADS[4], new: PI_RADS[4]}
    assert {lesion["number"]: lesion["origin"] for lesion in findings["lesions"]}[new] == "drawn"
    while viewer.slice != slice_number:
        page.click(f"[data-action={'up' if viewer.slice < slice_number else 'down'}]")
    assert viewer.outline() == on_page
    assert viewer.ask("#unsaved", "hidden")
    return new


def test_what_is_drawn_is_what_is_signed_and_a_second_reader_can_take_it_back(two, tmp_path):
    with reading(*two, tmp_path) as viewer:
        new = correct_and_sign(viewer, tmp_path)
        assert set(json.loads(viewer.save(tmp_path).read_text())) & {"lesions", "overall"} == set()
        viewer.press(1, "restore")
        viewer.press(new, "drop")
        findings = viewer.sign(tmp_path, "Roe^Kim")
        assert signed_voxels(viewer.folder) == signed_voxels(two[0])
        assert findings["review"]["statements"]["lesions"]["1"]["authors"]["scores"]["reader"] == "Doe^Jane"
        assert viewer.text(f"[data-lesion='{new}'] .verdict") == "dropped"


@pytest.mark.slow
@pytest.mark.parametrize(("browser", "patient"), [("chromium", "0012"), ("firefox", "0000")])
def test_a_real_study_is_corrected_and_signed(browser, patient, data, tmp_path):
    with zipfile.ZipFile(data / f"mri/studies/ProstateX-{patient}.zip") as archive:
        archive.extractall(tmp_path / "in")
    found, t2w_files = detect(tmp_path / "in", tmp_path / "detected"), sorted(tmp_path.glob("in/**/04-t2tsetra/*"))
    with reading(found.folder, t2w_files, tmp_path, browser) as viewer:
        correct_and_sign(viewer, tmp_path)
        assert_valid_dicom(viewer.folder, t2w_files)
        abandoned_choices_stay_away(viewer, tmp_path)
        number = found.findings["candidates"][0]["number"]
        viewer.press(number, "show")
        dashed = viewer.outline()[number]
        viewer.press(number, "keep")
        assert number in [lesion["number"] for lesion in viewer.sign(tmp_path)["lesions"]]
        viewer.press(number, "show")
        assert viewer.outline()[number] == dashed
        assert number in signed_voxels(viewer.folder)


def abandoned_choices_stay_away(viewer, tmp_path):
    """Make choices, go Back, sign something else in a shell, and go Forward."""
    page, address = viewer.page, (viewer.folder / "report.html").as_uri()
    (other := viewer.folder.parent / "other.html").write_text("<!doctype html><title>Another page</title>")
    page.goto(other.as_uri())
    page.goto(address)
    viewer.wait()
    viewer.score(1, category=1)
    viewer.press(1, "drop")
    page.select_option("[data-edit='overall.nodes']", '"present"')
    viewer.save(tmp_path)
    page.go_back()
    assert run("review", viewer.folder, "--reader", "Roe^Kim", "--category", "1=5").status == 0
    page.go_forward()
    viewer.wait()
    if "Kim" not in (viewer.text(".signed") or ""):  # the browser kept the whole old page, whose edits are stale
        assert run("review", viewer.folder, "--edits", viewer.save(tmp_path)).status == 1
        page.reload()
    assert viewer.text("[data-lesion='1'] .verdict") == "PI-RADS 5"
    assert set(json.loads(viewer.save(tmp_path).read_text())) & {"lesions", "overall"} == set()


def test_choices_are_neither_brought_back_nor_lost_nor_saved_under_one_name(two, tmp_path):
    with reading(*two, tmp_path) as viewer:
        page, asked = viewer.page, []
        page.on("dialog", lambda dialog: (asked.append(dialog.type), dialog.accept()))
        viewer.press(2, "drop")
        assert page.is_visible("#unsaved")
        assert page.is_visible("#pending")
        assert not page.is_visible("[data-copy='#report-text']"), "that text is from before the choices"
        abandoned = viewer.save(tmp_path)
        viewer.press(2, "keep")
        assert not page.is_visible("#command")
        assert viewer.save(tmp_path) != abandoned
        assert abandoned.name not in viewer.text("#command")
        viewer.press(1, "show")
        viewer.drawn(LOOP)
        assert max(viewer.outline()) > 2, "far from the chosen lesion, a loop is a new one"
        page.reload()
        assert asked == ["beforeunload"]
        abandoned_choices_stay_away(viewer, tmp_path)


def test_the_category_on_the_page_is_the_one_that_is_signed(two, tmp_path):
    comment = '</textarea></script><img src=x onerror="alert(1)"> & {{ 7 * 7 }}'
    with reading(*two, tmp_path) as viewer:
        page, verdict = viewer.page, "[data-lesion='1'] .verdict"
        # PI-RADS v2.1, tables 1 and 2, and the table for inadequate DWI
        for zone, t2w, dwi, dce, category in (
            ("peripheral", 5, 2, "+", 2),
            ("peripheral", 2, 3, "-", 3),
            ("peripheral", 2, 3, "+", 4),
            ("transition", 2, 3, "+", 2),
            ("transition", 2, 4, None, 3),
            ("transition", 3, "inadequate", "+", 4),
        ):
            viewer.score(1, zone=zone, t2w=t2w, dwi=dwi, dce=dce)
            assert viewer.text(verdict) == f"PI-RADS {category}"
        viewer.score(1, t2w=4, extension="present")
        assert "scores 5, not 4" in viewer.text("[data-lesion='1'] .reminder")
        viewer.score(1, category=5)
        viewer.score(2, dwi=2)
        page.fill("#reader", "Doe^Jane")
        page.click("#save-edits")
        assert not page.is_visible("#command"), "half a score would be lost"
        viewer.score(2, t2w=2)
        page.focus("[data-lesion='2'] [data-field=dwi]")
        page.hover("[data-image=adc] svg")
        page.keyboard.press("ArrowDown")  # meant for the slices
        page.fill("[data-edit='overall.comment']", comment)
        page.select_option("[data-edit='overall.nodes']", '"absent"')
        viewer.sign(tmp_path)
        assert categories_in_dicom(viewer.folder) == {1: PI_RADS[5], 2: PI_RADS[2]}
        assert page.input_value("[data-edit='overall.comment']") == comment
        text = (viewer.folder / "report.txt").read_text()
        assert viewer.text("#report-text") == text
        assert all(words in text for words in (comment, "lymph nodes: absent", "bone lesions: not stated"))
        assert "Jane Doe" in viewer.text(".signed")

        viewer.score(1, t2w=3, category=5)
        viewer.sign(tmp_path)
        assert categories_in_dicom(viewer.folder)[1] == PI_RADS[5], "the overruling is made again for the new scores"

        for number in (1, 2):
            viewer.press(number, "drop")
        page.select_option("[data-edit='overall.category']", "1")
        viewer.press(2, "keep")
        assert "overall" not in json.loads(viewer.save(tmp_path).read_text())
        page.keyboard.press("Control+z")
        page.select_option("[data-edit='overall.category']", "2")
        findings = viewer.sign(tmp_path)
        assert (findings["status"], findings["category"], findings["lesions"]) == ("negative", 2, [])
        assert pydicom.dcmread(viewer.folder / "report.dcm").VerificationFlag == "VERIFIED"


@pytest.mark.slow
def test_a_lesion_that_is_kept_again_leaves_the_new_one_its_voxels(two, tmp_path):
    with reading(*two, tmp_path) as viewer:
        before = signed_voxels(viewer.folder)
        target = json.loads((viewer.folder / "findings.json").read_text())["lesions"][0]["target_lps_mm"]
        viewer.press(1, "drop")
        drawn = viewer.drawn(viewer.places_of(target) + np.array([(0, 0), (-0.15, 0), (-0.15, -0.1), (0, -0.1)]))
        new = int(viewer.text("#drawing-on").split()[-1])
        viewer.press(1, "keep")
        viewer.sign(tmp_path)
        assert drawn & before[1]
        assert signed_voxels(viewer.folder) == before | {1: before[1] - drawn, new: drawn}
        viewer.press(new, "drop")
        viewer.sign(tmp_path)
        assert signed_voxels(viewer.folder)[1] == before[1] - drawn, "it is signed as the page showed it"
