"""The bundled models on real images. They were fitted on most of these, so nothing here measures accuracy."""

import zipfile
from dataclasses import replace

import numpy as np
import pytest

from pcadtool.errors import InputError
from pcadtool.geometry import AXIAL_AXES, Volume
from pcadtool.inputs.cases import find_cases, read_cohort
from pcadtool.inputs.dicom.series import read_series
from pcadtool.inputs.dicom.stacks import read_planes, stack_of
from pcadtool.inputs.masks.references import read_lesions, read_zones
from pcadtool.inputs.studies import load_study
from pcadtool.inputs.volumes.files import read_volume_file
from pcadtool.models.loader import bundled_model
from pcadtool.mri.anatomy import segment
from tests.support.masks import dice
from tests.support.running import assert_valid_dicom, detect, results, run


def test_the_main_job(data, tmp_path):
    zipfile.ZipFile(data / "mri/studies/ProstateX-0000.zip").extractall(tmp_path / "study")
    found = detect(tmp_path / "study", tmp_path / "out")
    lesion = found.findings["lesions"][0]
    assert (lesion["side"], lesion["zone"]) == ("right", "peripheral")
    grid = read_volume_file(found.folder / "zones.nii.gz").grid
    truth = read_lesions(data / "mri/references/ProstateX-0000/seg.dcm", grid)
    assert truth.array[tuple(np.rint(grid.to_index(lesion["target_lps_mm"])).astype(int))]
    assert_valid_dicom(found.folder, sorted((tmp_path / "study").glob("**/04-*/*")))


def test_all_studies_run(data, tmp_path):
    assert run("detect", data / "mri/studies", "-o", tmp_path).status == 0
    assert len(results(tmp_path)) == 8
    assert all(20 < found.findings["gland_volume_ml"] < 180 for found in results(tmp_path))


@pytest.mark.parametrize(
    ("source", "numbers"),
    [
        ("dicom/toshiba-abdomen-adc", None),
        ("dicom/rtstruct-sarcoma", None),
        ("dicom/enhanced-mr-phantom", None),
        ("mri/studies/ProstateX-0000.zip", (3, 5)),  # sagittal and coronal
    ],
)
def test_no_prostate_is_seen_in_other_images(source, numbers, data):
    found = [
        s
        for case in find_cases([data / source]).cases
        for s in read_series(case.study, lambda s: not numbers or s.number in numbers)[0]
        if not s.unread_files
    ]
    assert found
    for stack in map(stack_of, found):
        # Called axial, so that the pixels alone must give it away.
        image = Volume(np.stack([planes[0] for planes in read_planes(stack)]), replace(stack.grid, axes=AXIAL_AXES))
        with pytest.raises(InputError, match=r"prostate|gland"):
            segment(image, bundled_model("anatomy").network("anatomy"))


@pytest.mark.parametrize(("rows", "columns"), [(0, 0), (130, 0), (0, 260), (200, 200)])
def test_the_gland_is_found_wherever_it_lies(rows, columns, data):
    t2w = load_study(read_cohort(data / "mri/studies.csv")[0], diffusion=False)[0].t2w
    slices, height, width = t2w.grid.shape
    grid = t2w.grid.crop((slice(0, slices), slice(-rows, height), slice(-columns, width)))
    network = bundled_model("anatomy").network("anatomy")
    found = segment(t2w.resample(grid), network).resample(t2w.grid).array > 0
    expected = read_zones(data / "mri/references/ProstateX-0000/zones.nii.gz", t2w.grid).array > 0
    assert dice(found, expected) > 0.82
