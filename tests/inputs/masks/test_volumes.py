import gzip
import os
import struct

import numpy as np
import pytest
import SimpleITK as sitk

from pcadtool.errors import InputError
from pcadtool.geometry import Volume
from pcadtool.inputs.volumes.files import read_volume_file, read_volumes


@pytest.mark.parametrize("suffix", [".nii", ".nii.gz", ".mha", ".nrrd"])
def test_a_truncated_volume_is_refused(suffix, tmp_path):
    path, values = tmp_path / f"v{suffix}", np.random.default_rng(0).random((8, 32, 32), np.float32)
    sitk.WriteImage(sitk.GetImageFromArray(values), path)
    assert np.array_equal(read_volume_file(path).array, values)
    path.write_bytes(path.read_bytes()[:-5000])
    with pytest.raises(InputError, match=path.name):
        read_volume_file(path)


def test_a_nifti_without_orientation_is_refused(tmp_path):
    sitk.WriteImage(sitk.Image(4, 4, 4, sitk.sitkUInt8), tmp_path / "v.nii")
    content = bytearray((tmp_path / "v.nii").read_bytes())
    content[252:256] = bytes(4)  # qform_code and sform_code
    (tmp_path / "v.nii.gz").write_bytes(gzip.compress(content))
    with pytest.raises(InputError, match="left and right are unknown"):
        read_volume_file(tmp_path / "v.nii.gz")


@pytest.mark.parametrize("name", ["v.nii", "v.nii.gz"])
@pytest.mark.parametrize("qform", [0, 1])
@pytest.mark.parametrize("skew", [2e-5, 3e-4, 1e-3, 1e-2, 0.05])
def test_an_sform_may_be_a_hair_off_square(name, qform, skew, phantom, tmp_path, capfd):
    volume = Volume(np.arange(120, dtype=np.float32).reshape(4, 5, 6), phantom.t2w_grid.crop(np.s_[0:4, 0:5, 0:6]))
    sitk.WriteImage(volume.to_image(), tmp_path / "v.nii")
    content = bytearray((tmp_path / "v.nii").read_bytes())
    struct.pack_into("<hh", content, 252, qform, 2)
    np.frombuffer(content, "<f4", 12, 280)[2] += skew * volume.grid.spacing_mm[0]
    (tmp_path / name).write_bytes(gzip.compress(content) if name.endswith("gz") else content)
    environment = dict(os.environ)
    if skew > 0.02:
        with pytest.raises(InputError, match="sheared"):
            read_volume_file(tmp_path / name)
        return
    read = read_volume_file(tmp_path / name)
    assert read.grid.matches(volume.grid)
    assert np.array_equal(read.array, volume.array)
    assert (dict(os.environ), capfd.readouterr().err) == (environment, "")


@pytest.mark.parametrize(("join", "name"), [(sitk.JoinSeries, "v.nii.gz"), (sitk.Compose, "v.nrrd")])
def test_a_4d_file_gives_its_volumes_in_order(join, name, phantom, tmp_path):
    grid, arrays = phantom.dwi_grid.crop(np.s_[0:4, 0:5, 0:6]), np.arange(360, dtype=np.int16).reshape(3, 4, 5, 6)
    sitk.WriteImage(join([Volume(array, grid).to_image() for array in arrays]), tmp_path / name)
    volumes = read_volumes(tmp_path / name)
    assert np.array_equal([volume.array for volume in volumes], arrays)
    assert volumes[2].grid.matches(grid)
    with pytest.raises(InputError, match="not a single 3D volume"):
        read_volume_file(tmp_path / name)
