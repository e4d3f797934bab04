"""Another model's map of an MRI, from `detect` to everything that follows it."""

import csv
import json
import shutil
from dataclasses import replace

import highdicom as hd
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk

import pcadtool
from pcadtool.geometry import AXIAL_AXES, Grid, Volume
from pcadtool.inputs.probability.volumes import read_map
from pcadtool.mri.findings import NOT_REACHED
from pcadtool.mri.study import Study
from tests.support.running import assert_valid_dicom, detect, results, run

RIGHT, FAINT, BEYOND = (
    (-12.0, 10.0, 0.0),
    (8.0, -8.0, 6.0),
    (0.0, 42.0, 0.0),
)  # from the gland's centre; the tumour is left


def blobs(phantom, grid, peaks, width_mm=4.0):
    points_mm = grid.to_patient(np.moveaxis(np.indices(grid.shape), 0, -1))
    shapes = [np.exp(-(((points_mm - phantom.to_patient(at)) / width_mm) ** 2).sum(axis=-1) / 2) for at in peaks]
    values = np.max([peak * shape / shape.max() for peak, shape in zip(peaks.values(), shapes, strict=True)], axis=0)
    return Volume(values.astype(np.float32), grid)


def saved(volume, path):
    sitk.WriteImage(volume.to_image(), path)
    return path


@pytest.fixture(scope="module")
def given(phantom):
    return blobs(phantom, phantom.t2w_grid, {RIGHT: 0.9, FAINT: 0.3, BEYOND: 0.6})


@pytest.fixture(scope="module")
def outside(given, study, tmp_path_factory):
    folder = tmp_path_factory.mktemp("outside")
    options = ("--probability", saved(given, folder / "map.nii.gz"), "--psa", "9", "--plan", "transperineal")
    return detect(study, folder / "out", *options, "--export", "rtstruct")


@pytest.fixture(scope="module")
def scans(phantom):
    """Only the grids matter to the reader."""
    t2w, adc = (Volume(np.zeros(grid.shape, np.float32), grid) for grid in (phantom.t2w_grid, phantom.dwi_grid))
    return Study(t2w, adc, adc)


def test_lesions_are_the_maps_own_regions_and_it_is_published_as_it_is(outside, given, phantom):
    result = pcadtool.load(outside.folder)
    assert [round(lesion.probability, 3) for lesion in result.lesions] == [0.9, 0.6]
    assert result.lesions[0].side == "right"
    assert result.lesions[0].target_lps_mm == pytest.approx(phantom.to_patient(RIGHT), abs=2)
    assert np.array_equal(result.lesion_labels.array > 0, given.array >= 0.5)
    assert np.abs(result.probability.array - given.array).max() < 0.001
    assert [round(candidate.probability, 3) for candidate in result.findings.candidates] == [0.3]
    assert_valid_dicom(outside.folder)


def test_no_needle_goes_to_a_mark_far_from_the_gland_unless_a_reader_scores_it(outside, tmp_path):
    result = pcadtool.load(outside.folder)
    assert [bool(lesion.beyond_gland_mm) for lesion in result.lesions] == [False, True]
    assert {core.lesion for core in result.findings.plan.cores} - {None} == {1}
    assert {section.side for section in result.sections if section.status == "positive"} == {"right"}
    assert "mm outside the gland" in (outside.folder / "report.txt").read_text()
    folder = shutil.copytree(outside.folder, tmp_path / outside.folder.name)
    assert run("review", folder, "--reader", "Doe^Jane", "--category", "2=4").status == 0
    assert {core.lesion for core in pcadtool.load(folder).findings.plan.cores} - {None} == {1, 2}


def test_a_mark_far_from_the_gland_is_never_placed_in_a_zone(outside, three_cores, tmp_path):
    near, far = pcadtool.load(outside.folder).lesions
    assert run("combine", outside.folder, three_cores, "-o", tmp_path / "patient").status == 0
    (patient,) = (tmp_path / "patient").glob("*/patient.html")
    for path in (outside.folder / "report.txt", outside.folder / "report.html", patient, patient.parent / "report.txt"):
        text = path.read_text().lower()
        assert f"{far.side}, {far.beyond_gland_mm} mm outside the gland" in text
        assert (f"{near.side} {near.zone} zone" in text, f"{far.side} {far.zone}" in text) == (True, False)
    groups = hd.sr.srread(outside.folder / "report.dcm").content.get_volumetric_roi_measurement_groups()
    sites = [group.finding_sites[0].value.meaning for group in groups[:2]]
    assert sites == [f"{near.zone.capitalize()} zone of the prostate", "Pelvis"]


def test_reports_name_its_origin_and_quote_nothing_of_ours(outside):
    findings = outside.findings
    assert (findings["threshold"], findings["risk"], findings["models"]["detector"]["method"]) == (0.5, None, "outside")
    assert {(lesion["suspicion"], lesion["validation"]) for lesion in findings["lesions"]} == {(None, None)}
    texts = [(outside.folder / name).read_text() for name in ("report.html", "report.txt")]
    texts.append(
        " ".join(str(e.value) for e in pydicom.dcmread(outside.folder / "report.dcm").iterall() if e.VR == "UT")
    )
    for text in texts:
        assert "came from outside" in text
        assert not any(words in text for words in ("cross-validation it found", "suspicion is", "4 mm around"))


def test_a_review_keeps_the_map_and_eval_scores_it(outside, given, tmp_path):
    folder = shutil.copytree(outside.folder, tmp_path / "out" / outside.folder.name)
    done = run("review", folder, "--reader", "Doe^Jane", "--drop", "2", "--keep", "3", "--category", "1=4,3=3")
    assert done.status == 0, done.err
    signed = pcadtool.load(folder)
    assert [(lesion.number, lesion.suspicion) for lesion in signed.lesions] == [(1, None), (3, None)]
    assert signed.review.dropped_lesions[0].suspicion is None
    assert np.abs(signed.probability.array - given.array).max() < 0.001
    assert "came from outside" in (folder / "report.txt").read_text()
    truth = saved(given.with_array((given.array > 0.65).astype(np.uint8)), tmp_path / "truth.nii.gz")
    (tmp_path / "cohort.csv").write_text(f"case,t2w,lesions\n{signed.case},{truth},{truth}\n")
    done = run("eval", folder.parent, "--reference", tmp_path / "cohort.csv", "-o", tmp_path / "scores")
    assert done.status == 0, done.err
    (row,) = csv.DictReader((tmp_path / "scores/cases.csv").read_text(encoding="utf-8-sig").splitlines())
    assert float(row["score"]) == pytest.approx(0.9, abs=1e-3)


def test_three_lines_of_python_give_dicom_and_what_is_not_reached_is_not_assessed(study, phantom, tmp_path):
    images = pcadtool.read(study)
    assert 900 < np.median((adc := sitk.GetArrayFromImage(images.adc))[adc > 0]) < 2000
    mask = sitk.Cast(blobs(phantom, Grid.of(images.t2w), {RIGHT: 1.0}).to_image() > 0.5, sitk.sitkFloat32) * 0.7
    result = pcadtool.detect(images, probability=mask[: mask.GetWidth() // 2 - 6], threshold=0.7)
    assert (len(result.lesions), result.provenance.settings.threshold) == (1, 0.7)
    left = [section for section in result.sections if section.side == "left" and section.level]
    assert {(section.status, section.reason) for section in left if "gland" not in section.reason} == {
        ("not assessed", NOT_REACHED)
    }
    folder = result.write(tmp_path)
    assert (folder / "lesions.dcm").exists()
    assert run("review", folder, "--reader", "Doe^Jane", "--drop", "1").status == 0
    assert pcadtool.load(folder).findings.status == "not assessed"


def test_images_that_were_changed_are_not_taken_for_their_study(study):
    images = pcadtool.read(study)
    with pytest.raises(pcadtool.PcadError, match="blank"):
        pcadtool.detect(replace(images, t2w=images.t2w * 0))


def test_the_threshold_works_for_our_own_model(study, result):
    peak = result.findings["lesions"][0]["probability"]
    strict = pcadtool.detect(study, threshold=min(peak + 0.01, 1))
    assert (strict.lesions, strict.findings.candidates[0].probability) == ((), pytest.approx(peak))
    assert "do not hold at the threshold" in strict.provenance.models["detector"].limits


@pytest.mark.parametrize("seed", range(4))
def test_any_grid_keeps_the_place_and_the_peak(seed, scans, phantom):
    rng = np.random.default_rng(seed)
    axes = (AXIAL_AXES, phantom.t2w_grid.axes)[seed % 2][rng.permutation(3)] * rng.choice([-1, 1], (3, 1))
    grid = Grid.around(phantom.centre_mm, (50, 50, 50), axes, rng.uniform(0.7, 1.3, 3))
    source = blobs(phantom, grid, {RIGHT: 0.8}, width_mm=rng.uniform(0.3, 1))
    probability, reach, _ = read_map(source.to_image(), scans, 0.5, None, None)
    assert probability.array.max() == source.array.max()
    highest = np.unravel_index(probability.array.argmax(), probability.grid.shape)
    assert probability.grid.to_patient(highest) == pytest.approx(phantom.to_patient(RIGHT), abs=2.2)
    assert reach.array[highest]
    assert not reach.array[:, 0].any()


def test_a_mask_is_one_wherever_it_is_above_zero(scans, given, tmp_path):
    labels = given.with_array(np.digitize(given.array, [0.5, 0.7]).astype(np.int16) * 3)
    found = read_map(saved(labels, tmp_path / "mask.mha"), scans, 0.5, None, None).probability.array
    assert np.array_equal(found, labels.array > 0)


def with_nan(volume):
    return volume.with_array(np.where(volume.array > 0.85, np.float32("nan"), volume.array))


@pytest.mark.parametrize(
    ("name", "change", "said"),
    [
        ("Doe.nii.gz", with_nan, "NaN"),
        ("Doe.nrrd", with_nan, "NaN"),
        ("Doe.nii", lambda v: v.with_array(v.array * 100), "runs from 0 to 90"),
        ("Doe.nii", lambda v: v.with_array((v.array * 255).astype(np.uint8)), "runs from 0 to 229"),
        ("Doe.nii", lambda v: v.with_array(v.array - 0.5), "runs from -0.5"),
        ("Doe.nii", lambda v: v.shifted(np.array([2.2, -3.1, 4.4])), "another study's"),
        ("Doe.nii", lambda v: Volume(v.array, replace(v.grid, axes=AXIAL_AXES, origin_mm=np.zeros(3))), "its position"),
    ],
)
def test_a_wrong_map_gets_one_line_without_its_name(name, change, said, given, scans, tmp_path):
    with pytest.raises(pcadtool.PcadError, match=f"^the map: .*{said}.*; ") as refusal:
        read_map(saved(change(given), tmp_path / name), scans, 0.5, None, None)
    assert "Doe" not in str(refusal.value)


def test_a_seg_is_read_only_for_its_own_study(outside, scans, given):
    path, identity = outside.folder / "lesions.dcm", pcadtool.load(outside.folder).identity
    found = read_map(path, scans, 0.5, identity.study_uid, identity.patient_id)
    assert np.array_equal(found.probability.array > 0, given.array >= 0.5)
    assert found.reach.array.all()
    with pytest.raises(pcadtool.PcadError, match="another study"):
        read_map(path, scans, 0.5, "1.2.3", identity.patient_id)


def test_one_map_is_never_used_for_several_cases(study, healthy_study, given, tmp_path):
    path = saved(given, tmp_path / "map.nii")
    done = run("detect", study, healthy_study, "-o", tmp_path / "out", "--probability", path)
    assert (done.status, "one case's map" in done.err) == (2, True)
    (tmp_path / "cohort.csv").write_text(f"case,study,probability\na,{study},map.nii\nb,{healthy_study},./map.nii\n")
    done = run("detect", tmp_path / "cohort.csv", "-o", tmp_path / "out")
    assert (done.status, done.err.count("another row's too"), results(tmp_path / "out")) == (1, 2, [])
    assert run("watch", tmp_path, "-o", tmp_path / "out", "--once", "--probability", path).status == 2


@pytest.mark.slow
def test_watch_waits_for_a_rows_map_and_never_lends_a_changed_one(study, given, tmp_path):
    inbox, out = shutil.copytree(study, tmp_path / "inbox/scan").parent, tmp_path / "out"
    (inbox / "cohort.csv").write_text("case,study,probability\nseven,scan,map.nii\n")

    def look(*options):
        run("watch", inbox, "-o", out, "--once", "--settle", "0", "--threshold", "0.7", *options)
        return [round(result.findings["score"], 2) for result in results(out)]

    assert look() == []
    saved(given, inbox / "map.nii")
    assert look() == [0.9]
    assert len(json.loads((out / "seven/findings.json").read_text())["lesions"]) == 1
    saved(given.with_array(given.array / 2), inbox / "map.nii")
    assert look() == [0.9]
    assert look("--retry", "seven") == [0.45]
