"""Another model's map of a slide."""

import csv

import numpy as np
import pytest
import tifffile
from PIL import Image

import pcadtool
from pcadtool.demo.slide import CORES_PX, SIZE_PX, slide_pixels
from pcadtool.inputs.probability.slides import read_heat_map
from pcadtool.models.loader import bundled_model
from pcadtool.slides.colour import calibrated
from pcadtool.slides.findings import examine
from pcadtool.slides.scan import CELL_UM
from tests.slides.support import slide_of
from tests.support.running import assert_valid_dicom, detect, run

PATCH_PX = 100
HOT_PX = (1000, 2000)  # along the second core, which our own model finds benign


def write_table(path, boxes, classes=("Grade3", "Grade4or5", "Benign")):
    """As WSInfer does, keep the patches whose middle is tissue."""
    rows = [",".join(["minx,miny,width,height", *(f"prob_{name}" for name in classes)])]
    for left, top, right, bottom in boxes:
        for y in range(top + 30, bottom - PATCH_PX // 2, PATCH_PX):
            for x in range(left + 30, right - PATCH_PX // 2, PATCH_PX):
                cancer = 0.8 if top == CORES_PX[1][1] and HOT_PX[0] <= x < HOT_PX[1] else 0.1
                rows.append(f"{x},{y},{PATCH_PX},{PATCH_PX},{cancer * 0.75},{cancer * 0.25},{1 - cancer}")
    path.write_text("\n".join(rows))
    return path


@pytest.fixture(scope="module")
def blank():
    return slide_of(np.full((224, 448, 3), 255, np.uint8), origin_px=(1000, 500))


def test_wsinfers_table_gives_the_regions_and_goes_through_review_eval_and_combine(slide_path, tmp_path):
    options = (
        "--probability",
        write_table(tmp_path / "map.csv", CORES_PX),
        "--patient",
        "P1",
        "--biopsy-site",
        "left mid",
    )
    folder, findings = detect(slide_path, tmp_path / "out", *options)
    assert [section["status"] for section in findings["sections"]] == ["negative", "positive"]
    (region,) = findings["lesions"]
    assert (region["probability"], findings["threshold"]) == (pytest.approx(0.8), 0.5)
    assert findings["sections"][1]["cancer_length_mm"] == pytest.approx(1.0, abs=0.06)
    values, counts = np.unique(pcadtool.load(folder).probability.array.round(2), return_counts=True)
    assert values[np.argsort(-counts)[:3]] == pytest.approx([0, 0.1, 0.8])  # the rest are edges, in its coarser pixels
    assert_valid_dicom(folder)
    (tmp_path / "cohort.csv").write_text(f"case,slide,label\n{folder.name},{slide_path},1\n")
    for words in (
        ("eval", folder.parent, "--reference", tmp_path / "cohort.csv", "-o", tmp_path / "scores"),
        ("review", folder, "--reader", "Doe^Jane", "--gleason", "2=3+4"),
        ("combine", folder.parent, "-o", tmp_path / "patients"),
    ):
        done = run(*words)
        assert done.status == 0, done.err
    (row,) = csv.DictReader((tmp_path / "scores/cases.csv").read_text(encoding="utf-8-sig").splitlines())
    assert float(row["score"]) == pytest.approx(0.8)
    assert "came from outside" in next(tmp_path.glob("patients/*/patient.html")).read_text()
    for name in ("report.html", "report.txt"):
        text = (folder / name).read_text()
        assert ("came from outside" in text, "cross-validation" in text) == (True, False)


def test_tissue_beyond_the_map_is_not_assessed(slide_path, tmp_path):
    result = pcadtool.detect(slide_path, probability=write_table(tmp_path / "map.csv", CORES_PX[1:]), threshold=0.9)
    assert [(s.status, s.faults) for s in result.sections] == [("not assessed", ("beyond the map",)), ("negative", ())]
    assert result.findings.status == "not assessed"


def test_the_threshold_works_for_our_own_model():
    slide, thumbnail = calibrated(slide_of(slide_pixels()[200:1000, 3000:4600], 1.0))
    model = bundled_model("slide-default")
    usual, strict = (examine(slide, thumbnail, model, threshold=level).findings for level in (None, 1.0))
    assert (usual.status, strict.status, strict.threshold) == ("positive", "equivocal", 1.0)


def test_another_slides_map_is_refused(slide_path):
    heat = np.zeros((SIZE_PX[1] // 16, SIZE_PX[0] // 16), np.float32)
    heat[66:80, 50:200] = 0.9  # between the cores
    with pytest.raises(pcadtool.PcadError, match="off this slide's tissue"):
        pcadtool.detect(slide_path, probability=heat)


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("a.png", np.uint8(204), 0.8),
        ("a.png", np.uint16(13107), 0.2),
        ("a.tif", np.float32(0.37), 0.37),
        ("a.png", np.uint8(3), 1),
        ("a.png", np.uint8([255, 0, 0]), 1),
        ("a.png", np.uint8([51, 51, 51]), 0.2),
    ],
)
def test_a_picture_keeps_its_values_and_its_place(name, value, expected, blank, tmp_path):
    pixels = np.zeros((10, 20, *np.shape(value)), value.dtype)
    pixels[:5, 15:] = value
    tifffile.imwrite(tmp_path / name, pixels) if name.endswith("tif") else Image.fromarray(pixels).save(tmp_path / name)
    probability, reach = read_heat_map(tmp_path / name, blank)
    wanted = np.zeros(blank.shape_at(CELL_UM))
    wanted[:14, 42:] = expected
    assert np.allclose(probability, wanted, atol=1e-6)
    assert reach.all()


def test_transparent_pixels_are_not_reached(blank, tmp_path):
    pixels = np.full((10, 20, 2), 200, np.uint8)
    pixels[:, :10, 1] = 0
    Image.fromarray(pixels).save(tmp_path / "a.png")
    probability, reach = read_heat_map(tmp_path / "a.png", blank)
    assert (reach[:, :28].any(), reach[:, 28:].all(), probability[:, :28].any()) == (False, True, False)


def test_patches_count_from_the_files_corner_and_a_spreadsheet_may_have_saved_them(blank, tmp_path):
    (tmp_path / "a.csv").write_text("\ufeffminx;miny;width;height;prob_Tumor\n1080;500;80;80;0,6\n1120;500;80;80;0,2\n")
    probability, reach = read_heat_map(tmp_path / "a.csv", blank)
    assert probability[0, [9, 12, 17, 22, 25]] == pytest.approx([0, 0.6, 0.4, 0.2, 0])
    assert reach.sum() == 10 * 15


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("minx,miny,width,height,prob_Tumor\n1000,500,80,80,nan", "NaN"),
        ("minx,miny,width,height,prob_Tumor\n1000,500,80,80,80", "outside 0 to 1"),
        ("minx,miny,width,height,prob_Tumor\n9000,500,80,80,0.5", "outside the slide"),
        ("minx,miny,width,height,prob_0,prob_1\n1000,500,80,80,0.5,0.5", "not plain which"),
        ("minx,miny,width,height,prob_Tumor\n1000,500", "not a table"),
        ("", "not a table"),
        (np.full((10, 20), np.nan, np.float32), "NaN"),
        (np.full((10, 20), 1.5, np.float32), "runs from"),
        (np.zeros((20, 20), np.uint8), "other proportions"),
        (np.arange(600).reshape(10, 20, 3).astype(np.uint8), "in colours"),
    ],
)
def test_a_wrong_map_gets_one_line(content, said, blank, tmp_path):
    path = tmp_path / ("a.csv" if isinstance(content, str) else "a.tif")
    path.write_text(content) if isinstance(content, str) else tifffile.imwrite(path, content)
    with pytest.raises(pcadtool.PcadError, match=f"^the map: .*{said}.*; "):
        read_heat_map(path, blank)
