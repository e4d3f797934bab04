import itertools

import numpy as np
import pytest
import SimpleITK as sitk
from scipy.spatial.transform import Rotation

from pcadtool.geometry import AXIAL_AXES, Grid, Volume, bounding_box
from pcadtool.inputs.volumes.files import read_volume_file
from pcadtool.mri.filters import downsample
from pcadtool.outputs.nifti import nifti


def random_grid(rng):
    axes = Rotation.random(rng=rng).as_matrix() * rng.choice([-1, 1], (3, 1))
    return Grid(tuple(rng.integers(3, 9, 3).tolist()), rng.normal(0, 100, 3), axes, rng.uniform(0.3, 4, 3))


@pytest.mark.parametrize("seed", range(25))
def test_coordinates_agree_with_itk(seed):
    rng = np.random.default_rng(seed)
    grid, index = random_grid(rng), rng.uniform(-5, 15, 3)
    image = Volume(np.zeros(grid.shape, np.float32), grid).to_image()
    assert grid.to_patient(index) == pytest.approx(image.TransformContinuousIndexToPhysicalPoint(index[::-1].tolist()))
    assert grid.to_index(grid.to_patient(index)) == pytest.approx(index)
    assert Grid.of(image).matches(grid)


@pytest.mark.parametrize("seed", range(25))
def test_the_same_voxels_cut_otherwise_keep_their_exact_values(seed):
    rng = np.random.default_rng(seed)
    grid, first = random_grid(rng), rng.integers(-9, 9, 3)
    volume, box = Volume(rng.random(grid.shape), grid), tuple(map(slice, first, first + rng.integers(1, 15, 3)))
    expected = np.pad(volume.array, 30, constant_values=-1)[tuple(slice(s.start + 30, s.stop + 30) for s in box)]
    assert np.array_equal(volume.resample(grid.crop(box), -1).array, expected)


@pytest.mark.parametrize("seed", range(25))
def test_upright_keeps_every_voxel_in_its_place(seed):
    rng = np.random.default_rng(seed)
    grid = random_grid(rng)
    volume = Volume(rng.permutation(np.prod(grid.shape)).reshape(grid.shape).astype(np.int32), grid)
    upright = volume.resample(grid.upright())
    assert np.all(np.diag(upright.grid.axes @ AXIAL_AXES.T) > 0)
    assert np.array_equal(upright.resample(grid).array, volume.array)
    places = [v.grid.to_patient(np.argwhere(v.array == 5)[0]) for v in (volume, upright)]
    assert places[0] == pytest.approx(places[1])


@pytest.mark.parametrize("seed", range(25))
def test_resampling_equals_itk_on_the_whole_grid(seed):
    rng = np.random.default_rng(seed)
    grid, other = random_grid(rng), random_grid(rng)
    volume = Volume(rng.random(grid.shape, np.float32), grid)
    target = Grid.around(grid.centre_mm + rng.normal(0, 8, 3), (20, 20, 20), other.axes, other.spacing_mm)
    expected = sitk.Resample(volume.to_image(), Volume(np.zeros(target.shape), target).to_image(), defaultPixelValue=-1)
    np.testing.assert_allclose(volume.resample(target, -1).array, sitk.GetArrayFromImage(expected), atol=1e-5)


def test_every_storage_order_has_the_same_upright_grid():
    grid = Grid.around(
        [1, 2, 3], (4, 5, 6), AXIAL_AXES @ Rotation.from_euler("x", 20, degrees=True).as_matrix(), [3, 1, 0.5]
    )
    for order, signs in itertools.product(itertools.permutations(range(3)), itertools.product((-1, 1), repeat=3)):
        order = list(order)
        stored = Grid.around(
            grid.centre_mm, np.array(grid.shape)[order], grid.axes[order] * np.c_[list(signs)], grid.spacing_mm[order]
        )
        assert stored.upright().matches(grid)


def test_intensities_are_interpolated_and_labels_are_not():
    grid = Grid((1, 1, 2), np.zeros(3), AXIAL_AXES, np.ones(3))
    between = Grid((1, 1, 1), np.array([0.25, 0, 0]), AXIAL_AXES, np.ones(3))
    assert Volume(np.array([[[0.0, 8.0]]]), grid).resample(between).array.item() == 2
    assert Volume(np.array([[[0, 8]]], np.uint8), grid).resample(between).array.item() == 0


def test_bounding_box_stays_inside():
    mask = np.zeros((5, 9, 9), bool)
    mask[0, 4, 7] = True
    assert bounding_box(mask, [1, 1.2, 3]) == (slice(0, 2), slice(2, 7), slice(4, 9))


def test_rounded_direction_cosines_are_written_in_place_without_a_word(tmp_path, capfd):
    axes = Rotation.from_euler("xyz", [13, 7, 3], degrees=True).as_matrix().round(3)
    volume = Volume(np.ones((3, 40, 40), np.uint8), Grid((3, 40, 40), np.zeros(3), axes, np.ones(3)))
    (path := tmp_path / "rounded.nii.gz").write_bytes(nifti(volume))
    assert read_volume_file(path).grid.matches(volume.grid, tolerance_mm=0.05)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("pixel_mm", [0.1, 0.14, 0.3, 0.5])
def test_downsampling_keeps_a_ramp_in_place_however_fine_the_image(pixel_mm):
    fine = Grid.around(
        [3, -7, 11], (3, round(40 / pixel_mm), round(43 / pixel_mm)), AXIAL_AXES, [3, pixel_mm, pixel_mm]
    )
    coarse = Grid.around([4, -6, 11], (3, 10, 10), AXIAL_AXES, [3, 2, 2])

    def ramp(grid):
        return (grid.to_patient(np.moveaxis(np.indices(grid.shape), 0, -1)) @ [1, 2, 0]).astype(np.float32)

    np.testing.assert_allclose(downsample(Volume(ramp(fine), fine), coarse).array, ramp(coarse), atol=0.01)
