import json
import shutil

import numpy as np
import pytest

import pcadtool
from pcadtool.geometry import AXIAL_AXES, Grid
from pcadtool.inputs.volumes.files import read_volume_file
from tests.support.layouts import small_study, write
from tests.support.masks import dice
from tests.support.running import run, snapshot

COLUMNS = ("t2w", "adc", "hbv", "zones", "lesions")


@pytest.fixture(scope="module")
def volumes(tmp_path_factory):
    """Study 0 is stored mirrored and upside down, with its ADC in mm²/s."""
    folder = tmp_path_factory.mktemp("volumes")
    for number in range(3):
        for name, volume in small_study(number).items():
            if number == 0:
                own = volume.grid
                volume = volume.resample(
                    Grid.around(own.centre_mm, own.shape, own.axes * [[-1], [1], [-1]], own.spacing_mm)
                )
                volume = volume.with_array(volume.array * np.float32(1e-6)) if name == "adc" else volume
            write(folder / f"{number}-{name}.nii.gz", volume)
    return folder


def export(volumes, out, rows, *options):
    """Each row is (case, patient, the study's number, changes to its line)."""
    lines = [f"{case},{patient},{','.join(f'{n}-{c}.nii.gz' for c in COLUMNS)}," for case, patient, n, *_ in rows]
    lines = [line.replace(*row[3:]) if row[3:] else line for line, row in zip(lines, rows, strict=True)]
    write(volumes / "c.csv", "\n".join([f"case,patient,{','.join(COLUMNS)},label", *lines]))
    return run("export-cohort", volumes / "c.csv", "-o", out, "--folds", 2, *options)


def test_images_and_labels_are_upright_on_one_grid_in_folds_by_patient(volumes, tmp_path):
    done = export(volumes, out := tmp_path / "Dataset501_A", [("a", "p", 0), ("b", "q", 1), ("c", "P", 2)])
    assert (done.status, done.out) == (0, f"{out}: 3 cases, 2 with lesions, in 2 folds\n")
    t2w, adc, hbv = (read_volume_file(out / f"imagesTr/a_000{n}.nii.gz") for n in range(3))
    labels, truth = read_volume_file(out / "labelsTr/a.nii.gz", labels=True), small_study(0)
    assert all(volume.grid.matches(truth["t2w"].grid) for volume in (t2w, adc, hbv, labels))
    assert np.allclose(t2w.grid.axes, AXIAL_AXES, atol=0.3)
    assert np.array_equal(labels.array, truth["lesions"].array)
    assert 500 < np.median(adc.array[labels.array > 0]) < 1000 < np.median(adc.array[truth["zones"].array > 0]) < 2000
    assert sorted(split["val"] for split in json.loads((out / "splits_final.json").read_text())) == [["a", "c"], ["b"]]


def test_a_bad_case_is_left_out_without_starting_again_and_nothing_stale_stays(volumes, tmp_path):
    out, good = tmp_path / "Dataset501_A", [("a", "p", 0), ("b", "q", 1)]
    assert export(volumes, out, [*good, ("c", "r", 2)]).status == 0
    before, rows = snapshot(out / "imagesTr"), [*good, ("c", "r", 2, "2-adc", "absent")]
    done = export(volumes, out, rows)
    assert (done.status, "case c: its `adc`" in done.err, (out / "dataset.json").exists()) == (1, True, False)
    rows += [("twin", "s", 1), ("unoutlined", "t", 2, "2-lesions.nii.gz,", ",1")]
    done = export(volumes, out, rows, "--skip-bad-cases")
    assert (done.status, done.err.count("warning: left out")) == (0, 3)
    assert snapshot(out / "imagesTr") == {path: state for path, state in before.items() if path.name[0] in "ab"}
    assert json.loads((out / "dataset.json").read_text())["numTraining"] == len(list(out.glob("labelsTr/*"))) == 2
    assert export(volumes, out, good, "--target", "zones").status == 0
    assert sorted(path.name for path in out.glob("imagesTr/*")) == ["a_0000.nii.gz", "b_0000.nii.gz"]
    assert np.array_equal(read_volume_file(out / "labelsTr/a.nii.gz").array, small_study(0)["zones"].array)


def test_unsorted_dicom_with_a_reviewed_result(study, healthy_study, result, tmp_path):
    folder = shutil.copytree(result.folder, tmp_path / "out" / result.folder.name)
    assert run("review", study, "-o", folder.parent, "--reader", "Doe", "--category", "1=4").status == 0
    write(tmp_path / "c.csv", f"case,study,lesions,isup,label,fold\na,{study},{folder},3,,x\nb,{healthy_study},,,0,y")
    done = run("export-cohort", tmp_path / "c.csv", "-o", out := tmp_path / "Dataset502_B")
    assert done.status == 0, done.err
    labels = read_volume_file(out / "labelsTr/a.nii.gz")
    assert dice(labels.array, pcadtool.load(folder).lesion_labels.resample(labels.grid).array) == 1
    assert not read_volume_file(out / "labelsTr/b.nii.gz").array.any()


def test_too_few_patients_for_the_folds_are_refused_before_anything_is_written(volumes, tmp_path):
    done = export(volumes, tmp_path / "Dataset501_A", [("a", "p", 0), ("b", "p", 1)])
    assert (done.status, "2 folds need as many patients" in done.err, list(tmp_path.iterdir())) == (2, True, [])


@pytest.mark.parametrize("name", ["ours", "Dataset501_Mine"])
def test_a_folder_that_nnunet_cannot_take_or_that_is_not_ours_is_refused(name, volumes, tmp_path):
    write(tmp_path / "Dataset501_Mine/dataset.json", "mine")
    before = snapshot(tmp_path)
    assert (export(volumes, tmp_path / name, [("a", "p", 0), ("b", "q", 1)]).status, snapshot(tmp_path)) == (2, before)
