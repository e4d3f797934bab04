"""The series that only a reader looks at."""

import numpy as np
import pytest

from pcadtool.demo.study import Phantom, study_datasets
from pcadtool.store import stored
from tests.support import exports as x
from tests.support import scans
from tests.support.running import detect, write_study

PHANTOM = Phantom(pixel_mm=1.25)


@pytest.fixture
def datasets():
    return x.without(study_datasets(PHANTOM), "dwi")


def test_a_result_keeps_the_other_planes_and_the_enhancement_in_place(datasets, tmp_path):
    detect(write_study(datasets, tmp_path / "in"), tmp_path / "out")
    folder, findings = detect(write_study(scans.dce(PHANTOM), tmp_path / "in"), tmp_path / "out")  # it comes late
    images, target_mm = (
        stored.with_images(stored.load_detection(folder)).images,
        findings["lesions"][0]["target_lps_mm"],
    )
    across_mm = PHANTOM.to_patient((-12, 10, -5))

    def at(grid, array, point_mm):
        return array[..., *np.rint(grid.to_index(point_mm)).astype(int)].astype(int)

    sagittal, dce = images.planes["sagittal"], images.enhancement
    assert (list(images.planes), findings["notes"]) == (["sagittal"], [])
    assert at(sagittal.grid, sagittal.array, target_mm) < 0.7 * at(sagittal.grid, sagittal.array, across_mm)
    tumour, normal = (at(dce.grid, dce.signal, point_mm) for point_mm in (target_mm, across_mm))
    assert tumour[dce.early] - tumour[0] > 1.3 * (normal[dce.early] - normal[0]) > 0
    assert 0 == dce.times_s[0] < dce.times_s[dce.early] < 60 < dce.times_s[-1]


@pytest.mark.parametrize("fault", ["a slice is missing", "no contrast arrives"])
def test_a_fault_in_them_is_noted_and_fails_nothing(fault, datasets, tmp_path):
    dce = scans.dce(PHANTOM)
    if fault == "a slice is missing":
        del dce[len(dce) // 2 + 3]
    else:
        x.repaint(dce, lambda pixels: np.full_like(pixels, 100))
    x.edit([dataset for dataset in datasets if dataset.SeriesNumber == 2], FrameOfReferenceUID="1.2.3")
    folder, findings = detect(write_study([*datasets, *dce], tmp_path / "in"), tmp_path / "out", "--kinetics")
    assert [(lesion["side"], lesion["kinetics"]) for lesion in findings["lesions"]] == [("left", None)]
    notes = ["Perfusion is not measured", "The sagittal T2w is not shown", "The DCE is not shown"]
    assert [note.partition(":")[0] for note in findings["notes"]] == notes
    assert all(note in (folder / "report.txt").read_text() for note in findings["notes"])
