"""However a study is exported, it gives the findings of the clean study, or is refused."""

import shutil
import zipfile
from functools import partial

import numpy as np
import pydicom
import pytest
from pydicom import uid
from pydicom.fileset import FileSet

from pcadtool.demo.study import Phantom, study_datasets
from tests.support import exports as x
from tests.support.running import assert_valid_dicom, detect, refusal, results, run, snapshot, write_study


def assert_same_findings(found, expected, tolerance=1.0):
    assert found["score"] == pytest.approx(expected["score"], abs=0.005 * tolerance)
    assert found["gland_volume_ml"] == pytest.approx(expected["gland_volume_ml"], rel=0.005 * tolerance)
    assert len(found["lesions"]) == len(expected["lesions"])
    for lesion, other in zip(found["lesions"], expected["lesions"], strict=True):
        assert (lesion["side"], lesion["zone"]) == (other["side"], other["zone"])
        assert lesion["target_lps_mm"] == pytest.approx(other["target_lps_mm"], abs=0.7 * tolerance**0.5)
        assert lesion["volume_ml"] == pytest.approx(other["volume_ml"], rel=0.02 * tolerance)
        assert lesion["adc_mean_um2_s"] == pytest.approx(other["adc_mean_um2_s"], rel=0.01 * tolerance)
    if tolerance == 1:
        assert [s["status"] for s in found["sections"]] == [s["status"] for s in expected["sections"]]


# These must give the very images of the clean study, which is quicker to show than the same findings.
SAME_IMAGES = {
    "shuffled instance numbers": x.shuffle_instances,
    "a series sent twice under new instance UIDs": lambda d: (
        d + x.edit(x.clone(x.of(d, "adc"), 5), SeriesInstanceUID=x.of(d, "adc")[0].SeriesInstanceUID)
    ),
    "enhanced, a file per volume": partial(x.enhanced, file_per_volume=True),
    "deflated": partial(x.encode, syntax=uid.DeflatedExplicitVRLittleEndian),
    "RLE": lambda d: x.encode(x.without(d, "dwi", "other"), uid.RLELossless),
    "JPEG-LS": partial(x.encode, syntax=uid.JPEGLSLossless),
    "JPEG 2000": partial(x.encode, syntax=uid.JPEG2000Lossless),
    "JPEG Lossless": x.jpeg_lossless,
    "exponential ADC and FA": x.other_maps,
    "ADC with a wrong unit label": partial(x.adc_units, slope=1.0, mapping=True),
    "ADC named only in its description": x.ge_adc,
    "no descriptions": partial(x.edit, SeriesDescription=None),
    "Spanish": x.translate,
    "rival T2w series": x.rival_t2w,
    "DCE in one series": partial(x.dynamic_series, series_per_phase=False),
    "DCE in a series per phase": partial(x.dynamic_series, series_per_phase=True),
}


@pytest.mark.parametrize("form", SAME_IMAGES)
def test_same_images(form, datasets, study, tmp_path):
    x.assert_same_images(x.load(write_study(SAME_IMAGES[form](datasets), tmp_path)), x.load(study))


SAME = {
    "files sent twice": lambda d: d + d[::2],
    "enhanced": x.enhanced,
    "implicit VR": partial(x.encode, syntax=uid.ImplicitVRLittleEndian),
    "ADC in mm2/s": partial(x.adc_units, slope=1e-6),
    "ADC in 10-3 mm2/s": partial(x.adc_units, slope=1e-3, mapping=True),
    "another intensity scale": lambda d: (
        x.without(d, "t2w", "hbv") + x.edit(x.of(d, "t2w", "hbv"), RescaleSlope=37.5, RescaleIntercept=0)
    ),
    "columns mirrored, so slices descend": partial(x.reorient, mirror_columns=True),
    "prone and feet first": lambda d: x.edit(x.reorient(d, mirror_rows=True), PatientPosition="FFP"),
    "transposed": partial(x.reorient, transpose=True),
    "no patient or study attributes": x.anonymise,
    "invalid patient attributes": partial(x.edit, PatientSex="U", PatientBirthDate="00000000"),
    "a frame of reference of its own": lambda d: (
        x.of(d, "t2w") + x.edit(x.without(d, "t2w"), FrameOfReferenceUID="1.2.3")
    ),
}


@pytest.mark.parametrize("form", SAME)
def test_same_findings(form, datasets, result, tmp_path):
    found = detect(write_study(SAME[form](datasets), tmp_path / "in"), tmp_path / "out")
    assert_same_findings(found.findings, result.findings)
    assert_valid_dicom(found.folder)


def test_non_square_pixels(datasets, result, tmp_path):
    found = detect(write_study(x.non_square_pixels(datasets), tmp_path / "in"), tmp_path / "out")
    assert_same_findings(found.findings, result.findings, tolerance=8)
    assert_valid_dicom(found.folder)


@pytest.mark.parametrize("tilt_deg", [-25, 35])
def test_strong_tilt(tilt_deg, result, tmp_path):
    phantom = Phantom(tilt_deg=tilt_deg)
    (lesion,) = detect(write_study(study_datasets(phantom), tmp_path / "in"), tmp_path / "out").findings["lesions"]
    assert np.linalg.norm(lesion["target_lps_mm"] - phantom.to_patient(phantom.tumours[0].centre_mm)) < 3
    assert lesion["sections"][0] == result.findings["lesions"][0]["sections"][0]


@pytest.fixture(scope="module")
def only_dwi(pristine, tmp_path_factory):
    return write_study(x.of(pristine, "t2w", "dwi"), tmp_path_factory.mktemp("dwi"))


def test_only_dwi(only_dwi, result, tmp_path):
    computed = detect(only_dwi, tmp_path).findings
    assert computed["sources"]["dwi"]["b_values"] == [50, 400, 800]
    assert set(computed["sources"]) == {"t2w", "dwi"}
    assert_same_findings(computed, result.findings, tolerance=15)


COMPUTED = {
    **{vendor: partial(x.vendor_b_values, vendor=vendor) for vendor in x.B_VALUE_CONVENTIONS},
    **{
        f"{vendor}, raw bytes": partial(x.vendor_b_values, vendor=vendor, raw=True)
        for vendor in ("siemens", "ge", "philips")
    },
    "trace among directional images": partial(x.directional_images, keep_trace=True),
    "directional images only": partial(x.directional_images, keep_trace=False),
    "a series per b-value": x.split_b_values,
    "enhanced": x.enhanced,
    "enhanced, a file per volume": partial(x.enhanced, file_per_volume=True),
}


@pytest.mark.parametrize("form", COMPUTED)
def test_same_images_from_dwi(form, datasets, only_dwi, tmp_path):
    found = x.load(write_study(COMPUTED[form](x.of(datasets, "t2w", "dwi")), tmp_path))
    assert list(found.dwi) == [50, 400, 800]
    x.assert_same_images(found, x.load(only_dwi))


@pytest.mark.parametrize("lacking", ["adc", "hbv"])
def test_one_derived_image_is_computed(lacking, datasets, result, tmp_path):
    found = detect(write_study(x.without(datasets, lacking), tmp_path / "in"), tmp_path / "out").findings
    assert lacking not in found["sources"]
    assert_same_findings(found, result.findings, tolerance=15)


@pytest.mark.parametrize(
    ("character_set", "name"),
    [
        ("ISO_IR 100", "Müller^Jörg"),
        ("ISO_IR 192", "Παπαδόπουλος^Νίκος"),
        (["", "ISO 2022 IR 87"], "Yamada^Tarou=山田^太郎=やまだ^たろう"),
    ],
)
def test_names_are_carried_intact(character_set, name, datasets, tmp_path):
    x.edit(datasets, SpecificCharacterSet=character_set, PatientName=name)
    source = write_study(datasets, tmp_path / "in")
    found = detect(source, tmp_path / "out")
    for path in found.folder.glob("*.dcm"):
        written = pydicom.dcmread(path)
        assert (written.SpecificCharacterSet, str(written.PatientName)) == (character_set, name)
    assert name.split("^")[0] not in (found.folder / "report.html").read_text() + str(found.findings)


def test_any_layout(datasets, result, tmp_path):
    source = write_study(datasets, tmp_path / "in", lambda _, n: f"{n % 3}/deep er/{n % 5}/IM{n * 7919 % 1000}")
    (source / "notes.txt").write_text("not DICOM")
    (source / "empty").touch()
    (source / "0/loop").symlink_to(source)
    (source / "self").symlink_to(source / "self")
    (source / "dangling").symlink_to(tmp_path / "nothing")
    shutil.copytree(result.folder, source / "earlier result")
    before = snapshot(source / "1")
    found = detect(source, tmp_path / "out", "--secondary-capture")
    assert found.findings == result.findings
    assert snapshot(source / "1") == before


def test_dicomdir(datasets, result, tmp_path):
    medium = FileSet()
    for dataset in x.of(datasets, "t2w", "adc", "hbv"):
        medium.add(dataset)
    medium.write(tmp_path / "in")
    assert detect(tmp_path / "in", tmp_path / "out").findings["lesions"] == result.findings["lesions"]


def test_zip_members_are_never_unpacked(study, result, tmp_path):
    with zipfile.ZipFile(tmp_path / "study.zip", "w") as archive:
        for number, path in enumerate(study.rglob("*.dcm")):
            archive.writestr(f"../escaped/{number}", path.read_bytes())
    (tmp_path / "deep").mkdir()
    found = detect(tmp_path / "study.zip", tmp_path / "deep/out")
    assert found.findings["lesions"] == result.findings["lesions"]
    assert not list(tmp_path.parent.rglob("escaped"))


def drop(datasets, role, index):
    lost = x.of(datasets, role)[index]
    return [dataset for dataset in datasets if dataset is not lost]


def change(role, how):
    return lambda datasets: x.without(datasets, role) + how(x.of(datasets, role))


def elsewhere(datasets, shift_mm, **values):
    return x.of(datasets, "t2w") + x.edit(x.move(x.of(datasets, "adc", "hbv"), shift_mm), **values)


REFUSED = {
    "no T2w": (lambda d: x.without(d, "t2w"), "no axial T2w"),
    "no diffusion": (lambda d: x.of(d, "t2w"), "no ADC map or high-b image"),
    "ADC alone": (lambda d: x.of(d, "t2w", "adc"), "no high-b image"),
    "a gap in the T2w": (partial(drop, role="t2w", index=9), "series 3: a slice is missing"),
    "a gap in the ADC": (partial(drop, role="adc", index=1), "series 5: a slice is missing"),
    "the ADC's last slice lost": (partial(drop, role="adc", index=-1), "series 5 lacks slices"),
    "a gap in one b-value": (
        lambda d: drop(x.of(d, "t2w", "dwi"), "dwi", 25),
        "series 4: slice 8 lacks an image with b = 400",
    ),
    "half a T2w": (change("t2w", lambda d: d[:10]), "series 3: "),
    "diffusion beside the gland": (partial(elsewhere, shift_mm=[0, 0, 45]), "series 5 has usable diffusion for only"),
    "another frame of reference, far": (
        partial(elsewhere, shift_mm=[300, 0, 0], FrameOfReferenceUID="1.2"),
        "series 5 lies in another frame",
    ),
    "another frame of reference, near": (
        partial(elsewhere, shift_mm=[0, 16, 0], FrameOfReferenceUID="1.2"),
        "series 5 lies in another frame",
    ),
    "two patients": (change("adc", partial(x.edit, PatientID="other")), "disagree about PatientID"),
    "two names": (change("adc", partial(x.edit, PatientName="Someone^Else")), "disagree about PatientName"),
    "unknown b-values": (
        lambda d: x.of(d, "t2w") + x.strip_b_values(x.of(d, "dwi")),
        "series 4: the b-values are not in the headers",
    ),
    "two ADC maps": (lambda d: d + x.clone(x.of(d, "adc"), 12), "2 series could be the ADC map (5, 12)"),
    "T2w of noise": (change("t2w", x.noise), "series 3: no plausible prostate"),
    "blank T2w": (change("t2w", partial(x.repaint, paint=np.zeros_like)), "series 3: the T2w image is blank"),
    "ADC of noise": (change("adc", x.noise), "series 5 does not show the anatomy"),
    "constant ADC": (
        change("adc", partial(x.repaint, paint=lambda p: p * 0 + 1300)),
        "series 5 does not show the anatomy",
    ),
    "blank high b": (change("hbv", partial(x.repaint, paint=np.zeros_like)), "series 6 has usable diffusion for only"),
    "high b of noise": (change("hbv", x.noise), "series 6 does not show the anatomy"),
    "an unlabelled exponential ADC": (
        change("adc", partial(x.repaint, paint=lambda p: (p > 0) * 5000 * np.exp(-p / 1000))),
        "series 5 does not look like",
    ),
    "a huge matrix": (change("t2w", partial(x.edit, Rows=60000, Columns=60000)), "past the limits"),
    "a huge frame count": (change("t2w", partial(x.edit, NumberOfFrames=10**9)), "past the limits"),
}


@pytest.mark.parametrize("form", REFUSED)
def test_refused(form, datasets, tmp_path):
    rewrite, expected = REFUSED[form]
    line = refusal(write_study(rewrite(datasets), tmp_path / "in"), tmp_path / "out")
    assert expected in line
    assert "Phantom" not in line
    assert "Someone" not in line


@pytest.mark.parametrize("kept_bytes", [0, 300, 900, 5000])
def test_truncated_end_slice(kept_bytes, study, tmp_path):
    source = shutil.copytree(study, tmp_path / "in")
    last = max((source / "3").iterdir(), key=lambda path: int(path.stem))
    last.write_bytes(last.read_bytes()[:kept_bytes])
    assert "series 3: " in refusal(source, tmp_path / "out")


def test_swapped_overrides_are_refused(study, tmp_path):
    assert "series 5 does not look like a high-b image" in refusal(study, tmp_path / "out", "--hbv", 5)
    assert "sagittal" in refusal(study, tmp_path / "out", "--t2w", 2)
    assert "no series has that number" in refusal(study, tmp_path / "out", "--adc", 99)


def test_override_settles_a_tie(datasets, result, tmp_path):
    source = write_study(datasets + x.noise(x.clone(x.of(datasets, "adc"), 12)), tmp_path / "in")
    assert detect(source, tmp_path / "out", "--adc", 5).findings["lesions"] == result.findings["lesions"]


def test_a_bad_study_does_not_stop_the_others(datasets, result, tmp_path):
    mixed = datasets + x.without(x.as_patient(datasets, 1), "t2w") + x.as_patient(datasets, 2)
    done = run("detect", write_study(mixed, tmp_path / "in", lambda _, n: str(n)), "-o", tmp_path / "out")
    assert done.status == 1
    assert done.err.count("error: ") == 1
    assert "2 of 3 cases succeeded" in done.out
    for found in results(tmp_path / "out"):
        assert_same_findings(found.findings, result.findings)
    assert len(results(tmp_path / "out")) == 2


@pytest.mark.parametrize(
    "form", ["enhanced", "implicit VR", "columns mirrored, so slices descend", "Spanish", "only DWI"]
)
def test_real_study(form, data, real_result, tmp_path):
    with zipfile.ZipFile(data / "mri/studies/ProstateX-0014.zip") as archive:
        datasets = [pydicom.dcmread(archive.open(name)) for name in archive.namelist() if name.endswith(".dcm")]
    rewrite = (SAME | SAME_IMAGES).get(form, lambda d: x.vendor_b_values(x.of(d, "t2w", "dwi"), "ge", raw=True))
    found = detect(write_study(rewrite(datasets), tmp_path / "in"), tmp_path / "out")
    if form != "only DWI":
        assert_same_findings(found.findings, real_result.findings)
    else:
        assert found.findings["score"] == pytest.approx(real_result.findings["score"], abs=0.2)
        targets = [result.findings["lesions"][0]["target_lps_mm"] for result in (found, real_result)]
        assert np.linalg.norm(np.subtract(*targets)) < 5
    assert_valid_dicom(found.folder)


@pytest.fixture(scope="module")
def real_result(data, tmp_path_factory):
    return detect(data / "mri/studies/ProstateX-0014.zip", tmp_path_factory.mktemp("real"))
