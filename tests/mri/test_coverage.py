"""Where a cancer could have been missed, no section is negative."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import special

from benchmarks.perturbations import (
    best_slice_alone,
    broad_cancer,
    broad_part,
    each,
    endorectal_coil,
    from_centre_mm,
    implant,
    motion,
    scaled,
    thick_slices,
)
from pcadtool.errors import InputError
from pcadtool.inputs.cases import read_cohort
from pcadtool.inputs.masks.references import read_lesions, read_zones
from pcadtool.inputs.studies import load_study
from pcadtool.models.loader import bundled_model
from pcadtool.mri.anatomy import segment
from pcadtool.mri.coil import coil_gain
from pcadtool.mri.coverage import FADED, T2W_ENDS, blind_spots
from pcadtool.mri.detection import detect
from pcadtool.mri.prepare import prepare
from pcadtool.mri.quality import judge_quality, signal_to_noise
from pcadtool.mri.study import Acquisition


def zones_of(study):
    return segment(study.t2w, bundled_model("anatomy").network("anatomy"))


def analyse(study, zones):
    return detect(prepare(study, zones), zones, bundled_model("default"), "pirads")


@pytest.fixture(scope="module")
def real(data):
    case = read_cohort(data / "mri/studies.csv")[0]
    study, _ = load_study(case)
    return study, zones_of(study), read_lesions(case.path("lesions"), study.t2w.grid)


def test_a_good_study_is_assessed_throughout(real):
    findings, _ = analyse(*real[:2])
    assert (findings.unassessed, findings.gland.whole) == ([], True)


def test_an_endorectal_coil_neither_widens_nor_hides_a_cancer(real):
    study, zones, _ = real
    plain, coiled = (analyse(images, zones).findings.lesions[0] for images in (study, endorectal_coil(study, zones)))
    assert (coiled.side, coiled.volume_ml) == (plain.side, pytest.approx(plain.volume_ml, rel=0.3))


@pytest.mark.parametrize(("t2w_slope", "evened"), [(0.3, True), (0.1, False)])
def test_only_a_slope_that_t2w_shares_is_taken_for_a_coil(t2w_slope, evened):
    back_cm = np.indices((3, 40, 40))[1] / 10 - 1.95
    adc = np.random.default_rng(0).uniform(900, 1700, back_cm.shape)
    gain = coil_gain(adc, np.exp(0.3 * back_cm), np.exp(t2w_slope * back_cm), adc > 0)
    assert gain == pytest.approx(np.exp(0.3 * evened * back_cm[0]), rel=0.03)


@pytest.mark.parametrize("edge_mm", [6, 10, 14, 18])
def test_the_sector_of_a_cancer_beside_an_implant_is_not_negative(real, edge_mm):
    study, zones, cancer = real
    findings, maps = analyse(implant(study, zones, edge_mm), zones)
    main = np.bincount(maps.section_labels.array[cancer.resample(maps.zones.grid).array > 0])[1:].argmax()
    assert findings.sections[main].status != "negative"
    assert {section.side for section in findings.unassessed} == {"right"}
    assert any(FADED in sentence for sentence in findings.caveats)


@pytest.mark.parametrize("lost", [3, 4])
@pytest.mark.parametrize("level", ["apex", "base"])
def test_the_end_that_the_t2w_lacks_is_not_negative(real, level, lost):
    study, zones, _ = real
    grid = zones.grid.upright()
    slices = np.flatnonzero(zones.resample(grid).array.any(axis=(1, 2)))
    kept = slice(slices[lost], grid.shape[0]) if level == "apex" else slice(0, slices[-lost])
    study = replace(study, t2w=study.t2w.resample(grid.crop((kept, *(slice(0, n) for n in grid.shape[1:])))))
    try:
        findings, _ = analyse(study, zones_of(study))
    except InputError as error:
        assert "ends in the middle of the gland" in str(error)  # noqa: PT017
    else:
        assert "negative" not in {section.status for section in findings.sections if section.level == level}
        assert {section.reason for section in findings.unassessed if section.level == level} == {T2W_ENDS}
        assert not findings.gland.whole


def test_technical_parameters_are_met_missed_or_unknown(real):
    study, zones, _ = real
    stated = {
        "t2w": Acquisition(slice_thickness_mm=3.0000002, pixel_mm=(0.7, 0.5)),
        "adc": Acquisition(
            slice_thickness_mm=5, pixel_mm=(2.6, 2), echo_ms=63, b_values=(50, 600), field_of_view_mm=200
        ),
        "hbv": Acquisition(slice_thickness_mm=2, b_values=(1000,)),
    }
    images = {role: getattr(study, role) for role in stated}
    quality = judge_quality(replace(study, acquisitions=stated), images, zones, {"adc": np.array([3, 4, 0])})
    assert {role: {check.name for check in quality[role].checks if check.met is False} for role in stated} == {
        "t2w": {"pixel size in the finer direction"},
        "adc": {"slice thickness", "pixel size", "highest b-value"},
        "hbv": {"slice gap", "b-value"},
    }
    assert [check.name for check in quality["adc"].checks if check.met is None] == ["repetition time"]
    assert (quality["t2w"].motion_mm, quality["adc"].motion_mm) == (None, 5)


def test_signal_to_noise_of_known_noise(real):
    _, zones, _ = real
    image = zones.with_array(np.random.default_rng(0).normal(200, 10, zones.grid.shape).astype(np.float32))
    assert signal_to_noise(image, zones.with_array(zones.array > 0)) == pytest.approx(20, rel=0.03)


def test_evening_out_a_coil_brings_no_lost_signal_back(real):
    study, zones, _ = real

    def fading(image):
        return scaled(image, 0.01 + special.expit((from_centre_mm(image, zones)[1] + 2) / 5))

    prepared = prepare(each(study, fading, ("t2w", "hbv")), zones)
    assert np.ptp(prepared.gain) > 1
    front = prepared.gland & (from_centre_mm(prepared, zones)[1] < -12)
    assert blind_spots(prepared)[FADED][front].all()


@pytest.fixture(scope="module")
def large_benign(data):
    (case,) = (case for case in read_cohort(data / "mri/studies.csv") if case.name == "ProstateX-0003")
    study, _ = load_study(case)
    return study, zones_of(study)


@pytest.mark.parametrize(
    ("part", "adc_um2_s", "high_b", "found"),
    [
        ("rear", 950, 1.4, True),
        ("side", 950, 1.7, True),
        ("peripheral zone", 950, 1.4, True),
        ("rear", 1050, 1.3, False),
    ],
)
def test_a_broad_cancer_cannot_hide_by_shifting_the_glands_level(large_benign, part, adc_um2_s, high_b, found):
    study, zones = large_benign
    cancer = broad_part(zones, part)
    findings, maps = analyse(broad_cancer(study, zones, cancer, adc_um2_s, high_b), zones)
    cancer, labels = cancer.resample(maps.zones.grid).array, maps.section_labels.array
    filled = [s for s in findings.sections if 2 * cancer[labels == s.number].sum() > (labels == s.number).sum()]
    assert len(filled) >= 12
    assert "negative" not in {section.status for section in filled}
    assert not found or sum(section.status == "positive" for section in filled) >= 12


def test_no_real_benign_gland_is_taken_for_a_broad_cancer(data):
    for case in read_cohort(data / "mri/studies.csv"):
        if case.name[-4:] in ("0003", "0004", "0011"):  # the largest, the darkest, and that with most restriction
            study, _ = load_study(case)
            for zones in (zones_of(study), read_zones(case.path("zones"), study.t2w.grid)):
                assert not prepare(study, zones).broad.any()


@pytest.mark.parametrize("change", ["one slice", "thick slices", "motion"])
def test_a_small_cancer_that_shows_in_one_slice_is_reported(real, change):
    study, zones, cancer = real
    if change == "one slice":
        study = best_slice_alone(study, cancer)
    else:
        study = {"thick slices": thick_slices, "motion": motion}[change](study, zones)
    _, maps = analyse(study, zones)
    assert maps.lesion_labels.array[cancer.resample(maps.zones.grid).array > 0].any()
