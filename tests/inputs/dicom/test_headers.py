"""Seeded properties of series choice, and damaged or hostile headers."""

import json
import shutil
import zipfile

import numpy as np
import pytest

from pcadtool.errors import InputError
from pcadtool.inputs import limits
from pcadtool.inputs.cases import Case, find_cases
from pcadtool.inputs.dicom.kinds import SeriesKind
from pcadtool.inputs.dicom.series import read_series
from pcadtool.inputs.dicom.stacks import read_volume, stack_of
from pcadtool.inputs.studies import load_study
from tests.support import exports as x
from tests.support.running import detect, refusal, run, write_study


def roles(source, *options):
    (case,) = json.loads(run("inspect", source, "--json", *options).out)
    return {row["role"]: row["series"] for row in case["series"] if row["role"]}


def test_inspect_explains_every_series(study):
    done = run("inspect", study)
    assert done.status == 0
    assert "sagittal, not axial" in done.out
    assert "the only axial ADC map" in done.out
    assert "\x1b" not in done.out
    assert roles(study) == {"t2w": 3, "adc": 5, "hbv": 6}
    assert roles(study, "--adc", 4) == {"t2w": 3, "dwi": 4, "hbv": 6}


def test_choice_does_not_depend_on_order_or_on_which_rivals_are_present(datasets, tmp_path):
    everything = x.other_maps(x.rival_t2w(datasets))
    (case,) = find_cases([write_study(everything, tmp_path)]).cases
    needed = {d.SeriesInstanceUID for d in everything if d.SeriesNumber in (3, 5, 6)}
    files, rng = dict(case.study.series), np.random.default_rng(0)
    for _ in range(6):
        kept = [uid for uid in rng.permutation(list(files)).tolist() if uid in needed or rng.random() < 0.6]
        case.study.series = {uid: [files[uid][i] for i in rng.permutation(len(files[uid]))] for uid in kept}
        assert [source.name for source in load_study(case)[0].sources.values()] == [
            "series 3",
            "series 5",
            "series 6",
        ]


def test_only_the_chosen_pixels_are_read(study, result, tmp_path):
    source = shutil.copytree(study, tmp_path / "in")
    for path in [*(source / "2").iterdir(), *(source / "4").iterdir()]:
        path.write_bytes(path.read_bytes()[:-2000])
    assert detect(source, tmp_path / "out").findings["lesions"] == result.findings["lesions"]


@pytest.mark.parametrize("seed", range(40))
def test_corrupt_headers_end_in_a_refusal_or_the_true_images(seed, pristine, study, tmp_path):
    rng = np.random.default_rng(seed)
    source = tmp_path / "in"
    for number in "356":
        shutil.copytree(study / number, source / number)
    victim = sorted(source.rglob("*.dcm"))[rng.integers(56)]
    content = bytearray(victim.read_bytes())
    for place in rng.integers(132, content.index(b"\xe0\x7f\x10\x00") + 12, rng.integers(1, 6)):
        content[place] = rng.integers(256)
    victim.write_bytes(content)
    assert run("inspect", source).status in (0, 1)
    truth = np.stack([dataset.pixel_array for dataset in x.of(pristine, "t2w")])
    for case in find_cases([source]).cases:
        try:
            t2w = load_study(case)[0].t2w.array
        except InputError as error:
            assert "\n" not in str(error)  # noqa: PT017
        else:  # an end slice whose UIDs were hit has left the series
            assert any(np.array_equal(t2w, part) for part in (truth, truth[1:], truth[:-1]))


def test_header_text_stays_text(datasets, tmp_path):
    hostile = "<script>alert(1)</script>"
    x.edit(datasets, PatientID=hostile, StudyInstanceUID="../../1.2")
    x.edit(x.of(datasets, "other"), SeriesDescription="\x1b[31m[bold]red")
    source = write_study(datasets, tmp_path / "a/b/in")
    shown = run("inspect", source).out
    assert "\x1b" not in shown
    assert "[bold]red" in shown
    found = detect(source, tmp_path / "a/b/out")
    assert found.folder.parent == tmp_path / "a/b/out"
    page = (found.folder / "report.html").read_text()
    assert hostile not in page
    assert "&lt;script&gt;" in page


def test_case_names_give_safe_and_distinct_folders():
    names = ["..", ".", "a/b", "a_b", "a\\b", "/etc", ".hidden", "x" * 500, "x" * 501, "summary.csv", "a\nb", "é"]
    folders = [Case(name).folder_name for name in names]
    assert len(set(folders)) == len(names)
    assert all("/" not in name and not name.startswith(".") and len(name.encode()) < 200 for name in folders)
    assert Case("ProstateX-0000").folder_name == "ProstateX-0000"


def test_limits_on_zips_and_folders(study, tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "big.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("zeros", bytes(2000))
    monkeypatch.setattr(limits, "MAX_ZIP_BYTES", 1000)
    assert "past the limits" in refusal(tmp_path / "big.zip", tmp_path / "out")
    monkeypatch.setattr(limits, "MAX_FILES", 10)
    assert "over 10 files" in refusal(study, tmp_path / "out")


def test_inputs_without_images(tmp_path):
    (tmp_path / "empty").mkdir()
    (tmp_path / "cut.zip").write_bytes(b"PK\x03\x04 cut short")
    assert "no DICOM MR images" in refusal(tmp_path / "empty", tmp_path / "out")
    assert "cannot be opened" in refusal(tmp_path / "cut.zip", tmp_path / "out")
    assert run("detect", tmp_path / "absent", "-o", tmp_path / "out").status == 2


def series_in(folder):
    return [series for case in find_cases([folder]).cases for series in read_series(case.study)[0]]


def test_real_headers_of_other_vendors(data):
    (philips,) = series_in(data / "dicom/philips-prostate-dwi")
    assert (philips.kind, philips.b_values) == (SeriesKind.DWI, [])
    (toshiba,) = series_in(data / "dicom/toshiba-abdomen-adc")
    assert toshiba.kind is SeriesKind.ADC
    assert read_volume(toshiba).array.shape[0] == 36
    enhanced = series_in(data / "dicom/enhanced-mr-phantom")
    assert len(enhanced) >= 2
    assert all(stack_of(series).grid.shape[0] > 2 for series in enhanced)
    (gapped,) = series_in(data / "dicom/missing-slice")
    with pytest.raises(InputError, match="series 8: a slice is missing"):
        stack_of(gapped)


@pytest.mark.parametrize(
    ("name", "expected"), [("0000", (4, 7, 8)), ("0001", (10, 8, 9)), ("0011", (6, 8, 9)), ("0218", (5, 9, 10))]
)
def test_real_choices(name, expected, data):
    assert roles(data / f"mri/studies/ProstateX-{name}.zip") == dict(zip(("t2w", "adc", "hbv"), expected, strict=True))
