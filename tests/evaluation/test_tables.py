"""Another tool's maps of boxes, so that every row can be worked out by hand."""

import csv
import json

import numpy as np
import pytest
import SimpleITK as sitk

from pcadtool.geometry import AXIAL_AXES, Grid, Volume
from tests.support.layouts import write
from tests.support.running import run

GRID = Grid((8, 60, 60), np.zeros(3), AXIAL_AXES, np.array([2.0, 1, 1]))


def boxes(*marks):
    """Each mark is (value, row, column) of 2 x 5 x 5 voxels, which is 0.1 mL."""
    values = np.zeros(GRID.shape, np.float32)
    for value, row, column in marks:
        values[3:5, row : row + 5, column : column + 5] = value
    return Volume(values, GRID)


def table(path):
    return list(csv.DictReader(path.read_text().splitlines()))


@pytest.fixture
def evaluate(tmp_path):
    gland = np.zeros(GRID.shape, np.uint8)
    gland[1:7, :40, :40] = 1
    files = {
        "gland": Volume(gland, GRID),
        "lesions": boxes((3, 5, 5), (1, 20, 5)),
        "ours/a": boxes((0.9, 5, 6), (0.6, 30, 30), (0.2, 20, 5)),
        "ours/b": boxes(),
        "theirs/a": boxes((0.4, 5, 5)),
        "theirs/b": boxes((0.7, 5, 5)),
    }
    for name, volume in files.items():
        write(tmp_path / f"{name}.nii.gz", volume)

    def command(*options, lesions="lesions.nii.gz", segments=""):
        rows = ["case,lesions,gland,label,Centre,score,lesion_segments", f"a,{lesions},gland.nii.gz,1,x,7,{segments}"]
        write(tmp_path / "c.csv", "\n".join([*rows, "b,,gland.nii.gz,0,y,7"]))
        return run("eval", tmp_path / "ours", "--reference", tmp_path / "c.csv", "-o", tmp_path / "scores", *options)

    return command


def test_each_lesion_has_a_row_with_its_match(evaluate, tmp_path):
    evaluate()
    columns = ("outcome", "probability", "volume_ml", "reference_lesion", "isup", "dice", "target_y_mm")
    assert [tuple(map(row.get, columns)) for row in table(tmp_path / "scores/lesions.csv")] == [
        ("found", "0.9", "0.1", "1", "3", "0.8", "7.0"),
        ("false positive", "0.6", "0.1", "", "", "", "32.0"),
        ("below threshold", "0.2", "0.1", "2", "", "1.0", "22.0"),
        ("missed", "", "", "2", "", "", ""),
    ]


def test_several_groups_make_one_table_and_cases_have_both_scores(evaluate, tmp_path):
    done = evaluate("--group-by", "centre,score", "--compare", tmp_path / "theirs")
    own, compared = (
        [line.split()[0] for line in block.splitlines()[2:]]
        for block in done.out.split("\n\n")
        if "centre, score" in block
    )
    assert own == compared == ["centre=x", "centre=y", "score=7"]
    assert "1.00 vs 0.00 (p 0.500)" in done.out
    rows = table(tmp_path / "scores/cases.csv")
    assert [
        (r["centre"], r["cohort_score"], round(float(r["score"]), 3), round(float(r["compared_score"]), 3))
        for r in rows
    ] == [
        ("x", "7", 0.9, 0.4),
        ("y", "7", 0, 0.7),
    ]


def test_tables_are_rewritten_with_other_columns_unless_the_user_has_changed_them(evaluate, tmp_path):
    evaluate()
    evaluate("--group-by", "centre")
    path = tmp_path / "scores/cases.csv"
    assert "centre" in table(path)[0]
    path.write_text(edited := path.read_text() + "my note")
    assert "cases-2.csv" in evaluate().err
    assert (path.read_text(), len(table(path.with_name("cases-2.csv")))) == (edited, 2)


@pytest.mark.parametrize(
    ("column", "status", "said"), [(37, 0, ""), (38, 0, "warning: a: 60%"), (50, 1, "error: a: not scored: 100%")]
)
def test_a_reference_outside_the_gland_is_not_scored_in_silence(column, status, said, evaluate, tmp_path):
    write(tmp_path / "moved.nii.gz", boxes((1, 5, column)))
    done = evaluate(lesions="moved.nii.gz")
    assert (done.status, done.err.partition(" of its reference lesions lie outside the gland")[0]) == (status, said)


def test_a_rows_lesion_segments_win_over_the_option(evaluate):
    summary = json.loads(evaluate("--json", "--lesion-segments", "1", segments="3.0").out)
    assert summary["counts"]["lesion_sensitivity"] == {"found": 1, "lesions": 1}


def test_a_metaimage_that_was_converted_from_nifti_is_read(evaluate, tmp_path):
    sitk.WriteImage(sitk.ReadImage(tmp_path / "lesions.nii.gz"), tmp_path / "lesions.mha", useCompression=True)
    assert b"vox_offset" in (tmp_path / "lesions.mha").read_bytes()
    assert evaluate(lesions="lesions.mha") == evaluate()
