import functools
import itertools
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial import distance
from scipy.spatial.transform import Rotation

from benchmarks import plan_simulation as simulation
from pcadtool.errors import InputError
from pcadtool.geometry import AXIAL_AXES, Grid, Volume
from pcadtool.mri.planning.planner import plan_cores
from pcadtool.mri.sections import divide
from pcadtool.results.plan import ROUTES, TRANSPERINEAL, TRANSRECTAL

CENTRE_MM = np.array([40.0, -25.0, 10.0])  # the whole gland lies left of the scanner's middle
RADII_MM = (24, 19, 22)  # to the left, the back and the head


def outlines(*lesions, radii_mm=RADII_MM, tilt_deg=0, turn_deg=0):
    """Return an ellipsoid's zones, and balls given as (left, back, up, radius) from its centre."""
    tilt, turn = (
        Rotation.from_euler(a, deg, degrees=True).as_matrix() for a, deg in (("x", tilt_deg), ("z", turn_deg))
    )
    size = 2 * round(max(radii_mm)) + 16
    grid = Grid.around(CENTRE_MM, (size // 3 | 1, size, size), AXIAL_AXES @ turn @ tilt, [3, 1, 1])
    points_mm = (grid.to_patient(np.moveaxis(np.indices(grid.shape), 0, -1)) - CENTRE_MM) @ tilt.T
    gland = np.linalg.norm(points_mm / radii_mm, axis=-1) < 1
    inner = np.linalg.norm(points_mm / radii_mm + [0, 0.25, 0], axis=-1) < 0.7
    labels = np.zeros(grid.shape, np.uint16)
    for number, (*centre_mm, radius_mm) in enumerate(lesions, 1):
        labels[(np.linalg.norm(points_mm - centre_mm, axis=-1) <= radius_mm) & (labels == 0)] = number
    return Volume((gland * (1 + inner)).astype(np.uint8), grid), labels


def plan_of(zones, labels, route=TRANSPERINEAL, scheme="pirads", unassessed=()):
    sections = divide(zones, scheme)
    inside, names = sections.labels.array * (zones.array > 0), list(map(str, sections.names))
    return plan_cores(zones, labels, inside, names, route=route, scheme=scheme, unassessed=unassessed)


def value_at(array, grid, points_mm):
    return array[tuple(np.rint(grid.to_index(points_mm) + 1e-3).astype(int).T)]


def tissue(core, behind_mm=0):
    return np.linspace(np.array(core.start_lps_mm) - behind_mm * np.array(core.direction_lps), core.end_lps_mm, 37)


def assert_sound(plan, zones, labels):
    """Check every rule from the plan's published numbers alone."""
    assert [core.number for core in plan.cores] == list(range(1, len(plan.cores) + 1))
    for core in plan.cores:
        start_mm, end_mm = np.array(core.start_lps_mm), np.array(core.end_lps_mm)
        assert end_mm - start_mm == pytest.approx(18 * np.array(core.direction_lps), abs=0.02)
        assert (start_mm + end_mm) / 2 == pytest.approx(core.target_lps_mm, abs=0.02)
        assert distance.cdist(tissue(core, behind_mm=40), plan.urethra_lps_mm).min() > 3.9
    for one, other in itertools.combinations(plan.cores, 2):
        if not (one.kind == other.kind == "targeted" and one.lesion != other.lesion):
            assert distance.euclidean(one.target_lps_mm, other.target_lps_mm) > 4.95
            assert distance.cdist(tissue(one), tissue(other)).min() > 2.9
            assert one.hole is None or one.hole != other.hole or abs(one.depth_mm - other.depth_mm) > 18
    for number in np.unique(labels[labels > 0]):
        own = [core for core in plan.cores if core.lesion == number]
        away_mm = distance.cdist(
            [core.target_lps_mm for core in own], zones.grid.to_patient(np.argwhere(labels == number))
        )
        assert 1 <= len(own) <= 5
        assert own[0].kind == "targeted"
        assert away_mm.min(axis=1).max() <= 10
        assert own[0].note or value_at(labels, zones.grid, own[0].target_lps_mm) == number


@settings(max_examples=8, deadline=None, derandomize=True, database=None)
@given(
    st.lists(st.tuples(*[st.integers(-13, 13)] * 3, st.integers(2, 12)), max_size=3),
    st.tuples(*[st.integers(17, 30)] * 3),
    st.integers(-25, 25),
    st.integers(-40, 40),
    st.sampled_from(ROUTES),
    st.sampled_from(["pirads", "sextant", "ginsburg"]),
)
def test_every_plan_keeps_the_rules(lesions, radii_mm, tilt_deg, turn_deg, route, scheme):
    zones, labels = outlines(*lesions, radii_mm=radii_mm, tilt_deg=tilt_deg, turn_deg=turn_deg)
    assert_sound(plan_of(zones, labels, route, scheme), zones, labels)


@pytest.mark.parametrize("route", ROUTES)
def test_a_lesion_gets_cores_in_and_around_it(route):
    zones, labels = outlines((12, 9, -6, 7))
    plan = plan_of(zones, labels, route)
    assert [core.kind for core in plan.cores] == ["targeted"] * 3 + ["perilesional"] * 2 + ["systematic"] * 12
    assert list(value_at(labels, zones.grid, [core.target_lps_mm for core in plan.cores[:5]])) == [1, 1, 1, 0, 0]
    assert distance.euclidean(plan.cores[0].target_lps_mm, CENTRE_MM + np.array([12, 9, -6])) < 2
    assert (plan.cores[0].side, plan.cores[0].sections[0].split()[1]) == ("left", "L")
    assert np.mean([value_at(zones.array > 0, zones.grid, tissue(core)) for core in plan.cores]) > 0.85


@pytest.mark.parametrize(
    ("scheme", "route", "length_mm", "sites", "each"),
    [
        ("sextant", TRANSRECTAL, 44, 6, 1),
        ("12-core", TRANSRECTAL, 44, 12, 1),
        ("12-core", TRANSPERINEAL, 38, 12, 1),
        ("ginsburg", TRANSPERINEAL, 38, 6, 4),
        ("ginsburg", TRANSPERINEAL, 52, 8, 4),
    ],
)
def test_systematic_cores_lie_in_their_own_sections(scheme, route, length_mm, sites, each):
    zones, labels = outlines(radii_mm=(24, 19, length_mm / 2))
    plan, sections = plan_of(zones, labels, route, scheme), divide(zones, scheme)
    numbers = value_at(sections.labels.array, zones.grid, [core.target_lps_mm for core in plan.cores])
    assert [core.site for core in plan.cores] == [str(sections.names[number - 1]) for number in numbers]
    assert list(np.bincount(numbers)[1:]) == [each] * sites
    assert not plan.notes


@pytest.mark.parametrize(("tilt_deg", "turn_deg"), [(0, 0), (20, 30)])
def test_holes_are_named_as_on_the_template(tilt_deg, turn_deg):
    # Row 1 lies 4 mm inside the back, at 14.5 mm; column D is the midline, and A the patient's right.
    plan = plan_of(*outlines((-15, 4.5, 6, 4), tilt_deg=tilt_deg, turn_deg=turn_deg))
    assert (plan.cores[0].hole, plan.cores[0].side) == ("b2", "right")
    assert plan.cores[0].depth_mm == pytest.approx(22.5 + 6, abs=2)
    middles_mm = simulation.held_to_holes(plan, plan.cores).mean(axis=1)
    off_mm = np.linalg.norm(middles_mm - [core.target_lps_mm for core in plan.cores], axis=1)
    assert off_mm == pytest.approx([core.off_hole_mm for core in plan.cores], abs=0.11)
    assert {core.off_hole_mm for core in plan.cores if core.kind == "systematic"} == {0}


def test_transrectal_needles_come_from_behind_and_below():
    assert all(
        back < 0 < up for _, back, up in (core.direction_lps for core in plan_of(*outlines(), TRANSRECTAL).cores)
    )


def test_a_lesion_on_the_urethra_is_flagged_and_the_urethra_spared():
    zones, labels = outlines((0, 0, 0, 3))
    plan = plan_of(zones, labels)
    assert_sound(plan, zones, labels)
    assert "urethra" in plan.cores[0].note
    assert plan.notes[0].startswith("Lesion 1 cannot be reached")
    assert min(np.hypot(*(np.array(core.target_lps_mm) - CENTRE_MM)[:2]) for core in plan.cores) >= 4


def test_lesions_on_one_needle_track_each_get_a_core():
    zones, labels = outlines((12, 5, -6, 2), (12, 5, 6, 2))
    assert_sound(plan_of(zones, labels), zones, labels)


def test_a_lesion_beyond_the_template_is_flagged():
    first = plan_of(*outlines((37, 0, 0, 3), radii_mm=(41, 22, 22))).cores[0]
    assert (first.hole[0], first.note) == ("G", "The target lies beyond the template's edge.")


@pytest.mark.parametrize("route", ROUTES)
def test_unassessed_sections_are_sampled(route):
    unassessed = ["Mid R AS", "Base L TZa", "Mid L PZpl"]
    plan = plan_of(*outlines(), route, unassessed=unassessed)
    assert set(unassessed) <= {name for core in plan.cores for name in core.sections}
    assert [core.site for core in plan.cores if core.kind == "unassessed"] == ["Base L TZa", "Mid R AS"]


def test_an_unassessed_section_outside_the_outline_is_named():
    assert plan_of(*outlines(), unassessed=["R SV"]).notes == (
        "R SV was not assessed and has no core, because it is not in the outlined gland.",
    )


def test_a_gland_with_no_room_says_which_cores_were_left_out():
    plan = plan_of(*outlines(radii_mm=(14, 11, 14)), scheme="ginsburg")
    assert len(plan.cores) < 24
    assert "left out" in plan.notes[0]


def test_a_single_slice_is_refused():
    with pytest.raises(InputError, match="3 mm long"):
        plan_of(*outlines(radii_mm=(24, 19, 1)))


def test_a_mask_of_specks_is_refused():
    with pytest.raises(InputError, match="there are 25 lesions"):
        plan_of(*outlines(*((left, back, 0, 1) for left in range(-8, 9, 4) for back in range(-8, 9, 4))))


def test_real_glands_keep_the_rules_and_their_lesions_are_hit(data):
    cases = simulation.held_out(list(itertools.islice(simulation.read_cases(data), 9)))
    for route in ROUTES:
        for case in cases:
            assert_sound(case.plan(route), case.zones, case.outlines)
        share = functools.partial(simulation.chances, cases)
        planned, blind = (np.concatenate(share(kind(route))).mean() for kind in (simulation.planned, simulation.blind))
        assert planned > max(0.8, blind + 0.2)


@pytest.mark.parametrize("route", ROUTES)
def test_only_a_lesions_core_leaves_the_gland_and_then_says_so(route):
    plan = plan_of(*outlines((25, 8, 0, 4)), route)
    outside = [core for core in plan.cores if core.in_gland_mm < 9]
    assert outside
    assert all(core.lesion and "in the outlined gland" in core.note for core in outside)


def test_a_transrectal_core_is_placed_by_what_ultrasound_shows():
    # The ellipsoid's back lies at 19 * sqrt(1 - (12 / 24)² - (6 / 22)²) = 15.6 mm there.
    first = plan_of(*outlines((-12, 7, -6, 4), tilt_deg=15), TRANSRECTAL).cores[0]
    found = re.fullmatch(
        r"(\d+) mm above the apex, (\d+) mm right of the midline, (\d+) mm in front of the posterior capsule",
        first.landmark,
    )
    assert [int(mm) for mm in found.groups()] == pytest.approx([16.5, 12, 8.6], abs=1.6)
