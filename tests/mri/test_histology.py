"""Sections made from real T2w slices, under known deformations and contrast changes. There is no real pair."""

import json

import numpy as np
import pytest
import SimpleITK as sitk
from PIL import Image
from scipy import ndimage

from pcadtool.errors import InputError
from pcadtool.inputs.cases import Case
from pcadtool.inputs.masks.references import read_lesions
from pcadtool.inputs.studies import load_study
from pcadtool.inputs.volumes.files import read_volume_file
from pcadtool.mri import histology
from tests.support.running import assert_valid_dicom, refusal, run


def real_slice(data, patient):
    t2w = load_study(Case("", {"study": str(data / f"mri/studies/ProstateX-{patient}.zip")}), diffusion=False)[0].t2w
    gland = read_volume_file(data / f"mri/references/ProstateX-{patient}/zones.nii.gz", labels=True).array > 0
    index = int(gland.sum(axis=(1, 2)).argmax())
    row, column = np.argwhere(gland[index]).mean(axis=0).astype(int)
    box = np.s_[index, row - 75 : row + 75, column - 75 : column + 75]
    return t2w, box, gland[box]


def mount(image, gland, seed):
    """Return a shrunken, turned, warped and restained section, its tissue, and where each of its pixels came from."""
    rng = np.random.default_rng(seed)
    angle, offsets = rng.uniform(0, 2 * np.pi), np.indices((170, 170)) - 85.0
    matrix = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]) * rng.uniform(1.05, 1.2, 2)
    warp = np.stack([ndimage.zoom(rng.uniform(-6, 6, (5, 5)), 34, order=3) for _ in range(2)])  # up to 3 mm
    source = np.tensordot(matrix, offsets, 1) + warp + 75
    values, tissue = (
        ndimage.map_coordinates(image, source, order=1),
        ndimage.map_coordinates(gland * 1.0, source, order=1) > 0.5,
    )
    shade = np.clip(values / np.percentile(image[gland], 98), 0, 1) ** rng.uniform(0.5, 2)
    return (shade if seed % 2 else 1 - shade) + rng.normal(0, 0.06, shade.shape), tissue, source


@pytest.mark.parametrize(("patient", "seed"), [("0000", 0), ("0001", 1), ("0012", 2), ("0014", 3), ("0011", 4)])
def test_known_deformations_are_recovered(patient, seed, data):
    t2w, box, gland = real_slice(data, patient)
    section, tissue, source = mount(t2w.array[box], gland, seed)
    alignment = histology.align(t2w.array[box], gland, section, tissue)
    errors_mm = np.hypot(*(np.stack([alignment.carry(axis) for axis in source]) - np.indices(gland.shape)))[gland] * 0.5
    assert np.percentile(errors_mm, 95) < 1.5


def test_another_patients_or_a_mirrored_section_is_refused(data):
    (t2w, box, gland), (other, other_box, other_gland) = real_slice(data, "0014"), real_slice(data, "0011")
    with pytest.raises(InputError, match="the match is poor"):
        histology.align(t2w.array[box], gland, *mount(other.array[other_box], other_gland, 0)[:2])
    section, tissue, _ = mount(t2w.array[box], gland, 1)
    with pytest.raises(InputError, match="turned over"):
        histology.align(t2w.array[box], gland, section[:, ::-1], tissue[:, ::-1])


def test_a_folded_match_is_refused():
    image = ndimage.gaussian_filter(np.random.default_rng(0).random((100, 100)), 2)
    gland = np.hypot(*(np.indices(image.shape) - 50)) < 40
    shifts = np.zeros((100, 100, 2))
    shifts[50, 50, 0] = 3
    field = sitk.GetImageFromArray(shifts, isVector=True)
    field.SetSpacing((0.5, 0.5))
    alignment = histology.assess(sitk.DisplacementFieldTransform(field), image, gland, image, gland)
    assert alignment.dice > 0.99
    with pytest.raises(InputError, match="folds"):
        histology.check_alignment(alignment)


def test_the_command_puts_the_outline_on_the_mri(data, tmp_path):
    t2w, box, gland = real_slice(data, "0014")
    shade, tissue, source = mount(t2w.array[box], gland, 5)
    colours = np.where(tissue[..., None], [150, 60, 150] + np.clip(shade, 0, 1)[..., None] * [85, 130, 70], 250)
    Image.fromarray(colours.astype(np.uint8)[:, ::-1]).resize((680, 680)).save(tmp_path / "section.png")
    Image.fromarray(np.hypot(source[0] - 85, source[1] - 55)[:, ::-1] < 10).save(tmp_path / "outline.png")
    study = data / "mri/studies/ProstateX-0014.zip"
    options = (
        "--section",
        tmp_path / "section.png",
        "--outline",
        tmp_path / "outline.png",
        "--slice",
        box[0] + 1,
        "--mpp",
        125,
    )
    assert "--mirror" in refusal(study, tmp_path / "out", *options, command="map-histology")
    assert run("map-histology", study, "-o", tmp_path / "out", *options, "--mirror").status == 0
    (folder,) = (tmp_path / "out").iterdir()
    centre = np.argwhere(read_lesions(folder / "histology.dcm", t2w.grid).array).mean(axis=0)
    assert np.linalg.norm((centre - [box[0], box[1].start + 85, box[2].start + 55]) * t2w.grid.spacing_mm) < 1.5
    assert json.loads((folder / "registration.json").read_text())["dice"] > 0.9
    assert Image.open(folder / "checkerboard.png").width > 600
    assert_valid_dicom(folder)
