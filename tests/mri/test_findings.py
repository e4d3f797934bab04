from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from pcadtool.demo.pelvis import Tumour
from pcadtool.demo.study import Phantom
from pcadtool.errors import InputError
from pcadtool.geometry import AXIAL_AXES, Grid, Volume
from pcadtool.models.loader import bundled_model
from pcadtool.mri.candidates import confined, find_candidates, target_of
from pcadtool.mri.detection import detect
from pcadtool.mri.diffusion import compute_high_b, fit_adc
from pcadtool.mri.findings import describe, measure
from pcadtool.mri.involvement import held_sections
from pcadtool.mri.methods.scores import OperatingPoint, probabilities
from pcadtool.results.outlines import runs_of
from pcadtool.results.review import Statements
from pcadtool.results.statements import AboutLesion
from tests.support.masks import dice
from tests.support.prepared import prepared_phantom

GRID = Grid((12, 60, 60), np.zeros(3), AXIAL_AXES, np.array([3.0, 1, 1]))


def bump(centre, height):
    offset_mm = (np.moveaxis(np.indices(GRID.shape), 0, -1) - centre) * GRID.spacing_mm
    return height * np.exp(-(offset_mm**2).sum(-1) / 32)


def test_a_weaker_neighbour_is_not_lost():
    values = np.maximum(bump((5, 30, 20), 0.9), bump((5, 30, 34), 0.4)).astype(np.float32)
    found = find_candidates(Volume(values, GRID), 0.3)
    assert [candidate.probability for candidate in found] == pytest.approx([0.9, 0.4])
    assert target_of(Volume(values, GRID), found[1].mask) == pytest.approx([34, 30, 15])


@pytest.mark.parametrize("with_images", [False, True])
@pytest.mark.parametrize("seed", range(5))
def test_candidates_are_apart_and_hold_the_peaks_that_pass_the_threshold(seed, with_images):
    rng = np.random.default_rng(seed)
    values = np.max([bump(rng.uniform(0, GRID.shape), rng.random()) for _ in range(15)], axis=0).astype(np.float32)
    found = find_candidates(Volume(values, GRID), 0.3, 2 * values if with_images else None)
    covered = np.sum([candidate.mask for candidate in found], axis=0)
    assert covered.max() == 1
    assert ndimage.label(covered, np.ones((3, 3, 3)))[1] == len(found)
    assert covered[(values == ndimage.maximum_filter(values, 3)) & (values >= 0.3)].all()
    reported = np.any([candidate.mask for candidate in found if candidate.probability >= 0.3], axis=0)
    assert ((confined(Volume(values, GRID), found, 0.3).array.astype(float) >= 0.3) == reported).all()


@pytest.mark.parametrize(("between", "lesions"), [(1.5, 1), (0.0, 2)])
def test_two_peaks_are_split_only_where_the_images_show_a_gap(between, lesions):
    values = np.maximum(bump((5, 30, 20), 0.7), bump((5, 30, 34), 0.6)).astype(np.float32)
    restriction = np.where(values > 0.1, 1.5, 0.0)
    restriction[..., 25:30] = between * (values[..., 25:30] > 0.1)
    assert len(find_candidates(Volume(values, GRID), 0.3, restriction)) == lesions


def test_the_images_move_the_edge_that_one_map_gives():
    values = (bump((5, 30, 30), 1) ** 0.5 * 0.6).astype(np.float32)
    lesions = [bump((5, 30, 30), 1) > np.exp(-(radius_mm**2) / 32) for radius_mm in (7, 10)]
    for lesion in lesions:
        (found,) = find_candidates(Volume(values, GRID), 0.2, 1.5 * lesion)
        assert dice(found.mask, lesion) > 0.95


def test_adc_and_high_b_follow_the_formula():
    adc = np.random.default_rng(0).uniform(500, 2500, GRID.shape).astype(np.float32)
    dwi = {b: Volume(300 * np.exp(-b * 1e-6 * adc), GRID) for b in (50.0, 400.0, 800.0)}
    fitted = fit_adc(dwi | {2000.0: Volume(np.full(GRID.shape, 40, np.float32), GRID)})  # its noise floor is left out
    np.testing.assert_allclose(fitted.array, adc, rtol=1e-3)
    np.testing.assert_allclose(compute_high_b(dwi, fitted).array, 300 * np.exp(-1400e-6 * adc), rtol=1e-3)


@pytest.mark.parametrize("motion_mm", [(0, 0, 0), (3, -2, 0), (-2, 3.5, 3), (10.5, 0, 0), (0, -8, 9)])
def test_motion_is_undone(motion_mm):
    prepared, _ = prepared_phantom(Phantom(motion_mm=motion_mm, pixel_mm=1))
    assert np.linalg.norm(prepared.motion_mm + motion_mm) < 1.3
    assert any(motion_mm) or not prepared.motion_mm.any()


def test_motion_past_the_limit_is_refused():
    with pytest.raises(InputError, match=r"adc lies 2\d mm off t2w"):
        prepared_phantom(Phantom(motion_mm=(0, 22, 0), pixel_mm=1))


@pytest.mark.parametrize("ruin", ["void", "noise"])
def test_ruined_diffusion_is_not_assessed(ruin):
    def change(volumes):
        top = volumes["adc"].array[11:]
        top[:] = 0 if ruin == "void" else np.random.default_rng(0).uniform(0, 3000, top.shape)

    findings = detect(
        *prepared_phantom(Phantom(tumours=(), pixel_mm=1), change), bundled_model("default"), "sextant"
    ).findings
    assert [section.status for section in findings.sections] == ["not assessed"] * 2 + ["negative"] * 4
    assert (
        findings.conclusion
        == "no clinically significant cancer detected in the sections assessed; 2 sections not assessed"
    )


def test_cancer_just_outside_the_gland_is_reported_in_the_nearest_section(phantom):
    prepared, zones = prepared_phantom(phantom)
    points_mm = prepared.grid.to_patient(np.moveaxis(np.indices(prepared.grid.shape), 0, -1))
    outside = (np.linalg.norm(points_mm - phantom.to_patient([-26, 6, 0]), axis=-1) < 4) & ~prepared.gland
    (lesion,) = describe(prepared, outside * 0.8, zones, 0.3, "sextant").findings.lesions
    assert (lesion.side, lesion.zone, lesion.sections) == ("right", "peripheral", ("Mid R",))


@pytest.mark.parametrize(("radius_mm", "adc_um2_s"), [(14, 950), (16, 750), (17, 950), (20, 750), (20, 950), (26, 750)])
def test_a_tumour_that_fills_the_gland_is_never_a_negative(radius_mm, adc_um2_s):
    prepared, zones = prepared_phantom(Phantom(tumours=(Tumour((3, 2, 0), radius_mm, adc_um2_s),), pixel_mm=1))
    try:
        findings = detect(prepared, zones, bundled_model("default"), "sextant").findings
    except InputError as error:
        assert "cancer may fill it" in str(error)  # noqa: PT017
        assert (radius_mm, adc_um2_s) != (16, 750), "this one is found"
    else:
        assert findings.lesions
        assert findings.sections[3].status != "negative"  # mid-gland left, the tumour's centre


def test_a_broken_model_is_not_a_negative(phantom):
    prepared, zones = prepared_phantom(phantom)
    with pytest.raises(ArithmeticError):
        describe(prepared, np.full(prepared.grid.shape, np.nan), zones, 0.3, "sextant")


@pytest.fixture(scope="module")
def analysed():
    prepared, zones = prepared_phantom(Phantom(pixel_mm=1))
    return prepared, zones, detect(prepared, zones, bundled_model("default"), "pirads")


def test_a_known_tumour_is_measured(analysed):
    _, _, (findings, _) = analysed
    (lesion,) = findings.lesions
    assert lesion.volume_ml == pytest.approx(4 / 3 * np.pi * 0.65**3, rel=0.33)
    assert lesion.axial_diameter_mm == pytest.approx(13, abs=2.5)
    assert 700 < lesion.adc_p10_um2_s < lesion.adc_mean_um2_s < 1100
    assert (lesion.index, lesion.suspicion) == (True, "high")
    gland = findings.gland
    assert (gland.width_mm, gland.height_mm, gland.length_mm) == pytest.approx((49, 39, 42), abs=3)
    assert gland.peripheral_ml + gland.transition_ml == pytest.approx(findings.gland_volume_ml, abs=0.11)


@pytest.mark.parametrize("tumour", [Tumour((0, -8, 0), 10), Tumour((9, 5, 0), 12)], ids=["midline", "both zones"])
def test_a_large_cancer_is_one_lesion_of_its_true_size(tumour):
    findings, _ = detect(*prepared_phantom(Phantom(tumours=(tumour,), pixel_mm=1)), bundled_model("default"), "sextant")
    (lesion,) = findings.lesions
    assert lesion.volume_ml == pytest.approx(4 / 3 * np.pi * (tumour.radius_mm / 10) ** 3, rel=0.33)


@pytest.mark.parametrize("confine", [True, False])
def test_status_probability_and_threshold_agree(analysed, confine):
    prepared, zones, _ = analysed
    rng = np.random.default_rng(0)
    field = ndimage.gaussian_filter(rng.normal(size=prepared.grid.shape), (1, 4, 4))
    findings, _ = describe(prepared, 0.9 * (field / field.max()).clip(0) ** 2, zones, 0.2, "pirads", confine=confine)
    by_status = {s: [x for x in findings.sections if x.status == s] for s in ("positive", "equivocal", "negative")}
    assert all(by_status.values())
    assert all(x.probability >= 0.2 and x.involved_ml > 0 for x in by_status["positive"] + by_status["equivocal"])
    assert all(x.probability < 0.2 and x.involved_ml == 0 for x in by_status["negative"])
    assert all(lesion.sections for lesion in findings.lesions)
    assert {name for x in findings.lesions for name in x.sections} == {x.name for x in by_status["positive"]}


@pytest.mark.parametrize(("columns", "held"), [((20, 31), [1]), ((20, 35), [1, 2]), ((28, 33), [2, 1])])
def test_a_grazed_section_holds_no_real_part(columns, held):
    halves = Volume(np.broadcast_to(1 + (np.arange(60) >= 30), GRID.shape), GRID)
    lesion = np.zeros(GRID.shape, bool)
    lesion[5, 10:15, slice(*columns)] = True
    assert held_sections(halves, lesion) == held


def test_a_readers_outline_is_kept_and_not_contradicted(analysed):
    _, zones, (found, maps) = analysed
    drawn = np.zeros(maps.zones.grid.shape, np.uint8)
    drawn[8, 25, 15:17] = 1
    runs = runs_of(maps.zones.with_array(drawn).resample(zones.grid.upright()).array)
    stated = {lesion.number: AboutLesion(kept=False) for lesion in found.lesions} | {20: AboutLesion(outline=runs)}
    (findings, reviewed), _ = measure(maps.basis, zones, found.threshold, "pirads", Statements(lesions=stated))
    assert (reviewed.lesion_labels.array == 20 * drawn).all()
    assert (findings.lesions[0].side, findings.lesions[0].suspicion) == ("right", None)
    assert {x.probability for x in findings.sections if x.status == "positive"} == {None}
    assert {(x.status, x.probability) for x in findings.sections if x.name in found.lesions[0].sections} == {
        ("negative", None)
    }


def test_a_lesion_scores_in_a_study_as_in_its_slice(analysed):
    prepared, _, _ = analysed
    point = OperatingPoint(calibration=(1, 0), threshold=0.2, unsupported_share=0.5)
    scores, (row, column) = np.full(prepared.grid.shape, -20.0), np.array(prepared.grid.shape[1:]) // 2
    scores[8, row, column] = scores[8, row, column + 9] = 0
    scores[9, row, column] = -1
    assert probabilities(scores, prepared, point)[8, row, [column, column + 9]] == pytest.approx([0.5, 0.25])
    arrays = {name: getattr(prepared, name)[8:9] for name in ("zones", "adc", "hbv", "known", "search")}
    alone = replace(prepared, grid=replace(prepared.grid, shape=(1, *prepared.grid.shape[1:])), **arrays)
    assert probabilities(scores[8:9], alone, point)[0, row, column] == pytest.approx(0.5)
