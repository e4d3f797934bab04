import base64
import io
import json
import re
import shutil

import highdicom as hd
import numpy as np
import openslide
import pydicom
import pytest
from PIL import Image, ImageDraw, ImageFilter

from pcadtool.demo import slide as demo
from pcadtool.inputs.cases import read_cohort
from pcadtool.inputs.slides.files import open_case, open_slide
from pcadtool.slides.colour import calibrated
from pcadtool.store.owed import read_owed
from tests.support.running import assert_valid_dicom, detect, refusal, results, run

FOCUS_PX = (np.mean(demo.CANCER_PX), np.mean(demo.CORES_PX[0][1::2]))


@pytest.fixture(scope="module")
def found(slide_path, tmp_path_factory):
    return detect(slide_path, tmp_path_factory.mktemp("found"), "--biopsy-site", "R lateral base", "--cores", 2)


def test_cores_and_regions(found):
    first, second = found.findings["sections"]
    assert (first["length_mm"], second["length_mm"]) == pytest.approx((4.5, 3.5), abs=0.1)
    assert (first["status"], second["status"]) == ("positive", "negative")
    assert first["cancer_length_mm"] == pytest.approx(1.2, abs=0.3)
    assert found.folder.name == "cores"
    features = json.loads((found.folder / "findings.geojson").read_text())["features"]
    (tumour,) = (feature for feature in features if feature["properties"]["classification"]["name"] == "Tumor")
    ring = np.array(tumour["geometry"]["coordinates"][0][0])
    assert (ring.min(axis=0) + ring.max(axis=0)) / 2 == pytest.approx(FOCUS_PX, abs=100)
    classes = {f["properties"]["classification"]["name"]: f["properties"]["classification"]["color"] for f in features}
    assert classes["Tumor"] == [255, 64, 48]
    assert ("High grade" in classes) == bool(first["high_grade_percent"])


def test_the_page_shows_the_region_at_the_analysed_resolution(found, slide_path):
    page = (found.folder / "report.html").read_text()
    assert "Site <b>R lateral base</b>" in page
    row, column = (np.divide(FOCUS_PX, 1.4)[::-1] // 256).astype(int)
    (jpeg,) = re.findall(f'id="tile-0-{row}-{column}">(.*?)<', page)
    shown = np.asarray(Image.open(io.BytesIO(base64.b64decode(jpeg))), int)
    assert np.abs(shown - calibrated(open_slide(slide_path))[0].read(256 * row, 256 * column, 256, 256, 1.4)).mean() < 8


def groups_of(path):
    """Return each measurement group's items, by the meaning of their names."""
    groups = pydicom.dcmread(path).ContentSequence[-1].ContentSequence
    return [{i.ConceptNameCodeSequence[0].CodeMeaning: i for i in group.ContentSequence} for group in groups]


def meaning(item):
    return item.ConceptCodeSequence[0].CodeMeaning


def test_reports_state_a_suspicion_and_the_site_as_slim_needs_them(found):
    regions, sections = (groups_of(found.folder / f"{name}.dcm") for name in ("report", "biopsy"))
    assert all({"Finding", "Image Region", "Tracking Unique Identifier"} <= set(g) for g in regions + sections)
    assert meaning(regions[0]["Finding"]) == meaning(sections[0]["Clinical finding present"])
    assert meaning(regions[0]["Finding"]) == "Suspicious for carcinoma"
    assert "Clinical finding absent" in sections[1]
    assert not any(b"denocarcinoma" in path.read_bytes() for path in found.folder.glob("*.dcm"))
    assert list(map(meaning, sections[0]["Finding Site"].ContentSequence)) == ["Right", "Lateral"]
    (specimen,) = pydicom.dcmread(found.folder / "slide-0.dcm").SpecimenDescriptionSequence
    modifiers = specimen.PrimaryAnatomicStructureSequence[0].PrimaryAnatomicStructureModifierSequence
    assert [code.CodeMeaning for code in modifiers] == ["Right", "Basal", "Lateral"]


def test_a_blurred_slide_is_not_assessed_in_every_file(tmp_path):
    tissue = demo.tissue(np.random.default_rng(0), (500, 400), cancer=True).filter(ImageFilter.GaussianBlur(4))
    tissue.save(tmp_path / "a.png")
    blurred = detect(tmp_path / "a.png", tmp_path / "out", "--mpp", 1, "--biopsy-site", "<left over> é")
    assert (blurred.findings["status"], blurred.findings["sections"][0]["status"]) == ("not assessed",) * 2
    for group in groups_of(blurred.folder / "biopsy.dcm"):
        assert "Test not done" in group
        assert not {"Clinical finding absent", "Probability of cancer"} & set(group)
        assert not group["Finding Site"].get("ContentSequence")
    page = (blurred.folder / "report.html").read_text()
    assert ("out of focus; scan the slide again" in page, "<left over>" in page) == (True, False)
    assert "Not read: out of focus" in (blurred.folder / "findings.geojson").read_text()
    assert_valid_dicom(blurred.folder)


def assert_in_place(folder, slide_header, focus_px):
    """Each object, read by highdicom, puts the focus where the slide's own header puts those pixels."""
    expected = hd.spatial.ImageToReferenceTransformer.for_image(slide_header, for_total_pixel_matrix=True)(
        np.array([focus_px])
    )[0]
    for name in ("lesions", "probability"):
        image = hd.imread(folder / f"{name}.dcm")
        read = hd.seg.segread(folder / "lesions.dcm") if name == "lesions" else image
        pixels = np.atleast_3d(read.get_total_pixel_matrix())[..., 0]
        centre = np.argwhere(pixels >= 0.5).mean(axis=0)[None, ::-1] + 0.5
        assert hd.spatial.ImageToReferenceTransformer.for_image(image, for_total_pixel_matrix=True)(centre)[
            0
        ] == pytest.approx(expected, abs=0.1)
        assert image.FrameOfReferenceUID == slide_header.FrameOfReferenceUID
    report = hd.sr.srread(folder / "report.dcm")
    points = report.content.get_planar_roi_measurement_groups()[0].roi.value
    assert (points.min(axis=0) + points.max(axis=0)) / 2 == pytest.approx(expected, abs=0.1)
    assert report.content.get_subject_contexts()[0].subject_class.value == "121027"


def test_dicom_is_valid_and_in_place(found, slide_path):
    assert_valid_dicom(found.folder)
    base = pydicom.dcmread(found.folder / "slide-0.dcm")
    assert_in_place(found.folder, base, np.divide(FOCUS_PX, 1.4))
    assert base.PatientID.startswith("NOT-A-PATIENT")

    def layout(path):
        header = pydicom.dcmread(path)
        return header.TotalPixelMatrixColumns, *header.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence[
            0
        ].PixelSpacing

    assert {layout(found.folder / f"{name}.dcm") for name in ("lesions", "anatomy", "probability")} < set(
        map(layout, found.folder.glob("slide-*.dcm"))
    )
    with openslide.OpenSlide(found.folder / "slide-0.dcm") as written:
        assert (written.level_count > 3, float(written.properties["openslide.mpp-x"])) == (True, pytest.approx(1.4))
        pixels = np.asarray(written.read_region((1900, 250), 0, (400, 300)).convert("RGB"), int)
    assert np.abs(pixels - calibrated(open_slide(slide_path))[0].read(250, 1900, 300, 400, 1.4)).mean() < 6


@pytest.mark.parametrize("levels", ["slide-*.dcm", "slide-0.dcm"])
def test_results_refer_to_a_dicom_slide(levels, found, tmp_path):
    (tmp_path / "in").mkdir()
    for path in found.folder.glob(levels):
        level = pydicom.dcmread(path)
        level.Manufacturer, level.ImageOrientationSlide = "Scanner", [1, 0, 0, 0, 1, 0]
        level.save_as(tmp_path / "in" / path.name)
    again = detect(tmp_path / "in", tmp_path / "out")
    assert (again.folder.name, list(again.folder.glob("slide-*"))) == (level.SeriesInstanceUID, [])
    assert_in_place(again.folder, pydicom.dcmread(tmp_path / "in/slide-0.dcm"), np.divide(FOCUS_PX, 1.4))
    assert_valid_dicom(again.folder)


@pytest.fixture
def picture(tmp_path):
    demo.tissue(np.random.default_rng(0), (900, 700), cancer=False).save(tmp_path / "region.png")
    return tmp_path / "region.png"


def test_a_picture_needs_its_resolution_and_takes_identifiers(picture, tmp_path):
    assert "--mpp" in refusal(picture, tmp_path / "out")
    assert "--mpp" in refusal(picture, tmp_path / "out", "--mpp", 353)
    benign = detect(picture, tmp_path / "out", "--mpp", 1, "--patient", "Ø-17", "--accession", "A9", "--specimen", "S1")
    assert benign.findings["conclusion"] == "no cancer detected in 1 piece of tissue; unlike the training tissue"
    assert {(d.PatientID, d.AccessionNumber) for d in map(pydicom.dcmread, benign.folder.glob("*.dcm"))} == {
        ("Ø-17", "A9")
    }
    assert_valid_dicom(benign.folder)


def test_blank_and_damaged_slides_are_errors(slide_path, tmp_path):
    glass = Image.new("RGB", (1500, 1500), (242, 241, 243))
    for offset, ink in enumerate([(30, 140, 110), (30, 60, 190), (20, 20, 20)]):
        ImageDraw.Draw(glass).line((0, 400 * offset + 200, 1500, 400 * offset + 400), ink, 150)
    (tmp_path / "blank.tiff").write_bytes(demo.slide_file(np.asarray(glass)))
    assert "no H&E-stained tissue" in refusal(tmp_path / "blank.tiff", tmp_path / "out")
    whole = slide_path.read_bytes()
    (tmp_path / "cut.svs").write_bytes(whole[: len(whole) // 2])
    (tmp_path / "holed.tiff").write_bytes(whole[:2_000_000] + bytes(500_000) + whole[2_500_000:])
    for name in ("cut.svs", "holed.tiff"):
        assert " again" in refusal(tmp_path / name, tmp_path / "out")


def test_commands_and_methods_for_mri_refuse_a_slide(slide_path, study, tmp_path):
    assert "is for MRI" in refusal(slide_path, tmp_path / "out", command="segment")
    assert "not for slides" in refusal(slide_path, tmp_path / "out", "--method", "blob")
    assert "not for MRI" in refusal(study, tmp_path / "out", "--method", "entropy")
    assert "analysis" in run("inspect", slide_path).out


def test_eval_takes_masks_geojson_seg_and_labels(found, tmp_path):
    (left, right), (_, top, _, bottom) = demo.CANCER_PX, demo.CORES_PX[0]
    mask = np.zeros(np.array(demo.SIZE_PX[::-1]) // 4, bool)
    mask[top // 4 : bottom // 4, left // 4 : right // 4] = True
    Image.fromarray(mask).save(tmp_path / "mask.png")
    Image.fromarray(mask[::-1]).save(tmp_path / "flipped.png")
    ring = [[left, top], [right, top], [right, bottom], [left, bottom], [left, top]]
    (tmp_path / "a.geojson").write_text(
        json.dumps([{"type": "Feature", "geometry": {"type": "Polygon", "coordinates": [ring]}}])
    )
    dice = {}
    for name in ("mask.png", "flipped.png", "a.geojson", found.folder / "lesions.dcm", ""):
        (tmp_path / "c.csv").write_text(f"case,lesions,label\ncores,{name},cancer\n")
        summary = json.loads(run("eval", found.folder, "--reference", tmp_path / "c.csv", "--json").out)
        dice[str(name)[-11:]] = summary["dice_lesion"]
        assert summary["counts"]["auroc"]["cancer"] == 1
    assert dice["mask.png"] == pytest.approx(dice["a.geojson"], abs=0.02)
    assert (dice["mask.png"] > 0.8, dice["flipped.png"], dice["lesions.dcm"] > 0.95, dice[""]) == (True, 0, True, None)


def test_the_watcher_takes_slides_of_one_name(tmp_path):
    for seed, folder in enumerate("ab"):
        (tmp_path / "in" / folder).mkdir(parents=True)
        pixels = np.asarray(demo.tissue(np.random.default_rng(seed), (500, 500), cancer=not seed))
        (tmp_path / "in" / folder / "s.tiff").write_bytes(demo.slide_file(pixels))
    assert run("watch", tmp_path / "in", "-o", tmp_path / "out", "--once", "--settle", 0).status == 0
    assert [bool(result.findings["lesions"]) for result in results(tmp_path / "out")] == [True, False]


@pytest.mark.parametrize("method", ["default", "entropy"])
def test_real_aperio_slides(method, data, tmp_path, monkeypatch):
    monkeypatch.setattr(
        openslide.OpenSlide, "associated_images", property(lambda _: pytest.fail("the label was touched"))
    )
    aperio = detect(data / "slides/formats/CMU-1-Small-Region.svs", tmp_path / "a", "--method", method)
    assert 0.3 < sum(section["area_mm2"] for section in aperio.findings["sections"]) < 0.9
    assert_valid_dicom(aperio.folder)
    assert "--mpp" in refusal(data / "slides/formats/TCGA-CR-7395-01A-01-TS1.svs", tmp_path / "b")


def test_a_real_dicom_slide_opens(data, tmp_path):
    shutil.copy(data / "slides/formats/sm_image.dcm", tmp_path)
    assert "50 x 50" in run("inspect", tmp_path).out
    done = run("detect", tmp_path, "-o", tmp_path / "out")
    assert (done.status, "of usable size" in done.err) == (1, True)  # it is 25 µm wide
    assert (results(tmp_path / "out"), [slide.status for slide in read_owed(tmp_path / "out")]) == ([], ["failed"])


def test_lengths_on_a_core_assembled_from_real_tiles(data, tmp_path):
    """The model was fitted on these tiles: this checks the measuring, not accuracy."""
    rng, tiles = np.random.default_rng(0), {True: [], False: []}
    for case in read_cohort(data / "slides/zurich.csv")[::2]:
        tiles[case.flag("label")].append(open_case(case).read(0, 0, 120, 120, 1.4))
    columns = [np.vstack(rng.choice(tiles[8 <= n < 20], 4)) for n in range(32)]
    core = np.pad(np.hstack(columns), [(200, 200), (200, 200), (0, 0)], constant_values=255)
    (tmp_path / "core.tiff").write_bytes(demo.slide_file(core, 1.4))
    (section,) = detect(tmp_path / "core.tiff", tmp_path / "out").findings["sections"]
    assert section["length_mm"] == pytest.approx(32 * 0.168, abs=0.1)
    assert section["cancer_length_mm"] == pytest.approx(12 * 0.168, abs=0.5)
    assert section["involved_percent"] == pytest.approx(100 * 12 / 32, abs=6)
