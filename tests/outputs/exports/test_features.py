import csv
import json
import shutil

import pytest
import SimpleITK as sitk

from pcadtool.inputs.scanner import scanner_of_volume
from pcadtool.results.provenance import Scanner
from tests.support.running import detect, run


def rows_of(folder):
    return {row["lesion"]: row for row in csv.DictReader((folder / "features.csv").read_text().splitlines())}


def test_a_review_gives_the_features_that_detect_gives_and_follows_the_reader(study, result, tmp_path):
    found = detect(study, tmp_path / "out", "--export", "features")
    (lesion,), row = found.findings["lesions"], rows_of(found.folder)["1"]
    assert all(cell for name, cell in row.items() if name != "category")
    assert sum("_texture_" in name for name in row) == 2 * 111
    assert float(row["adc_um2_s_mean"]) == pytest.approx(lesion["adc_mean_um2_s"], rel=0.02)
    assert float(row["measured_ml"]) == pytest.approx(lesion["volume_ml"], rel=0.15)
    assert float(row["t2w_relative_p50"]) < 0.9 < 1.3 < float(row["hbv_relative_p50"])
    folder = shutil.copytree(result.folder, tmp_path / "signed" / result.folder.name)
    done = run("review", folder, "--reader", "Doe", "--drop", "1", "--export", "features")
    assert done.status == 0, done.err
    assert rows_of(folder)["1"] == row | {"kind": "dropped", "status": "negative"}
    assert json.loads((folder / "findings.json").read_text())["scanner"] == found.findings["scanner"]


def test_results_can_be_grouped_by_their_scanner(result):
    options = ("--reference", result.folder / "lesions.dcm", "--group-by", "manufacturer,field_strength_t", "--json")
    assert list(json.loads(run("eval", result.folder, *options).out)["groups"]) == [
        "manufacturer=Synthetic",
        "field_strength_t=",
    ]


@pytest.mark.parametrize(
    ("stated", "nominal_t"), [("2.89362", 3), ("15000", 1.5), ("0.55", 0.55), ("nan", None), ("?", None)]
)
def test_a_converted_volume_names_its_scanner(stated, nominal_t, tmp_path):
    image = sitk.Image(2, 2, 2, sitk.sitkUInt8)
    for key, value in {"0008|0070": "SIEMENS ", "0008|1090": "Skyra", "0018|0087": stated}.items():
        image.SetMetaData(key, value)
    sitk.WriteImage(image, tmp_path / "t2w.mha")
    expected = Scanner(manufacturer="SIEMENS", scanner_model="Skyra", field_strength_t=nominal_t)
    assert scanner_of_volume(tmp_path / "t2w.mha") == expected
