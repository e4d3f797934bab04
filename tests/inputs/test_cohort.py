import gzip

import numpy as np
import pytest
import SimpleITK as sitk

from pcadtool.errors import InputError
from pcadtool.inputs.cohort import read_rows
from pcadtool.inputs.volumes import read_volume_file

FORMS = {
    "plain": "case,patient,t2w\n007,p 1,a/t2.nii\n",
    "semicolons and a byte-order mark": "\ufeffcase;patient;t2w\r\n007;p 1;a/t2.nii\r\n",
    "tabs": "case\tpatient\tt2w\n007\tp 1\ta/t2.nii",
    "capitals and spaces": ' Case , PATIENT, T2w \n 007 , "p 1", a/t2.nii \n',
    "blank rows and columns": "\n,,,\ncase,patient,t2w,\n,,,\n007,p 1,a/t2.nii,\n\n",
    "a title": "Our cohort, 2024\nsep=;\ncase;patient;t2w\n007;p 1;a/t2.nii\n",
    "backslashes": "case,patient,t2w\n007,p 1,a\\t2.nii\n",
    "case last": "t2w;patient;case\na/t2.nii;p 1;007\n",
}


@pytest.mark.parametrize("form", FORMS)
def test_as_spreadsheets_save_it(form, tmp_path):
    (tmp_path / "c.csv").write_bytes(FORMS[form].encode())
    assert read_rows(tmp_path / "c.csv") == [{"case": "007", "patient": "p 1", "t2w": str(tmp_path / "a/t2.nii")}]


def test_a_case_may_start_with_any_character(tmp_path):
    (tmp_path / "c.csv").write_text("case,t2w\n#1,a\n=2,b\n")
    assert [row["case"] for row in read_rows(tmp_path / "c.csv")] == ["#1", "=2"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"name,t2w\na,b\n", "no header row with a `case` column"),
        (b"case,t2w\n", "no cases"),
        (b"case,t2w\na,x\nA,y\n", "line 3 repeats the case name of line 2"),
        (b"case,t2w\n,x\n", "line 2 has no case name"),
        (b"case,t2w\na,x,y\n", "line 2 has more cells"),
        (b"case,t2w,T2W\na,x,y\n", "t2w appears twice"),
        (b'case,t2w\na,"x\nb,y\n', "check its quotes"),
        ("case,t2w\né,x\n".encode("cp1252"), "save it as CSV UTF-8"),
        ("case,t2w\na,x\n".encode("utf-16"), "save it as CSV UTF-8"),
    ],
)
def test_the_cause_is_named(content, cause, tmp_path):
    (tmp_path / "c.csv").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        read_rows(tmp_path / "c.csv")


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
