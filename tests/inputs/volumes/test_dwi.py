"""A cohort's `dwi` column gives the images that the DICOM series gives."""

import numpy as np
import pytest
import SimpleITK as sitk

from pcadtool.errors import InputError
from pcadtool.inputs.cases import Case
from pcadtool.inputs.studies import load_study
from tests.support import exports as x
from tests.support.running import call, write_study


def test_as_dcm2niix_writes_it(pristine, tmp_path):
    folder = write_study(x.of(pristine, "t2w", "dwi"), tmp_path / "in")
    assert call("dcm2niix", "-z", "y", "-f", "%s", "-o", tmp_path, folder).status == 0
    (tmp_path / "4.bval").write_text("50 400 800\n")  # it writes none for trace images
    (tmp_path / "cohort.csv").write_text("case,t2w,dwi\na,3.nii.gz,4.nii.gz\n")
    found, expected = x.load(tmp_path / "cohort.csv"), x.load(folder)
    assert found.sources["dwi"].b_values == (50, 400, 800)
    for b_value, volume in expected.dwi.items():
        np.testing.assert_allclose(found.dwi[b_value].resample(volume.grid).array, volume.array, atol=1)


def load(folder, signals, bval, *others):
    sitk.WriteImage(sitk.JoinSeries([sitk.Image([4] * 3, sitk.sitkFloat32) + n for n in signals]), folder / "d.nii")
    sitk.WriteImage(sitk.Image([4] * 3, sitk.sitkFloat32), folder / "other.nii")
    if bval is not None:
        (folder / "d.bval").write_bytes(bval)
    return load_study(Case("a", {"dwi": str(folder / "d.nii"), **dict.fromkeys(others, str(folder / "other.nii"))}))[0]


@pytest.mark.parametrize("bval", [b"1395 0 1400 1405 3000", b"\xef\xbb\xbf1.4e3\r\n0\r\n1400.0\r\n1400\r\n3000\r\n"])
def test_directions_are_averaged_and_the_high_b_is_taken_as_acquired(bval, tmp_path):
    study = load(tmp_path, [2, 100, 8, 32, 1], bval, "adc")
    assert (study.sources["hbv"].b_values, study.dwi) == ((1400,), {})
    np.testing.assert_allclose(study.hbv.array, 8, rtol=1e-5)


@pytest.mark.parametrize(
    ("bval", "others", "cause"),
    [
        (None, (), "d.bval cannot be read"),
        (b"0 800 1400", (), "3 b-values for the 2 volume"),
        (b"low high", (), "not a list of numbers"),
        (b"0 nan", (), "outside 0 to"),
        (b"0 100", (), "ADC map cannot be computed from b = 0, 100"),
        (b"0 100", ("adc",), "high-b image cannot be computed"),
    ],
)
def test_the_cause_is_named(bval, others, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        load(tmp_path, [100, 50], bval, *others)
