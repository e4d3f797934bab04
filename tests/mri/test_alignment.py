"""Real diffusion, displaced in known ways, is put back or refused. It is never used where it lies."""

from dataclasses import replace

import numpy as np
import pytest

from pcadtool.errors import InputError
from pcadtool.geometry import Volume
from pcadtool.inputs.cases import read_cohort
from pcadtool.inputs.masks.references import read_zones
from pcadtool.inputs.studies import load_study
from pcadtool.models.loader import bundled_model
from pcadtool.mri.anatomy import segment
from pcadtool.mri.prepare import prepare


@pytest.fixture(scope="module", params=["ProstateX-0001", "ProstateX-0014"])
def real(request, data):
    (case,) = (case for case in read_cohort(data / "mri/studies.csv") if case.name == request.param)
    study, _ = load_study(case)
    zones = read_zones(case.path("zones"), study.t2w.grid)
    return study, zones, prepare(study, zones)


def moved(study, change, roles=("adc", "hbv")):
    return replace(study, **{role: change(getattr(study, role)) for role in roles})


def displacement_mm(study, seed, shortest_mm, longest_mm):
    """Return a random movement, by whole slices across them."""
    rng, grid = np.random.default_rng(seed), study.adc.grid
    angle, length_mm = rng.uniform(0, 2 * np.pi), rng.uniform(shortest_mm, longest_mm)
    return [rng.integers(-1, 2) * grid.spacing_mm[0], length_mm * np.cos(angle), length_mm * np.sin(angle)] @ grid.axes


@pytest.mark.parametrize("roles", [("adc", "hbv"), ("hbv",)])
def test_movement_is_undone(real, roles):
    study, zones, still = real
    for seed in range(4):
        shift_mm = displacement_mm(study, seed, 4, 11)
        prepared = prepare(moved(study, lambda image, shift_mm=shift_mm: image.shifted(shift_mm), roles), zones)
        inside = still.gland & still.known & prepared.known
        assert np.linalg.norm(prepared.motion_mm + shift_mm * ("adc" in roles) - still.motion_mm) < 1.5
        assert np.corrcoef(prepared.hbv[inside], still.hbv[inside])[0, 1] > 0.97


@pytest.mark.parametrize("roles", [("adc", "hbv"), ("hbv",)])
def test_far_movement_is_refused(real, roles):
    study, zones, _ = real
    for seed in range(6):
        shift_mm = displacement_mm(study, seed, 20, 45)
        with pytest.raises(InputError):
            prepare(moved(study, lambda image, shift_mm=shift_mm: image.shifted(shift_mm), roles), zones)


@pytest.mark.parametrize("roles", [("adc", "hbv"), ("hbv",)])
def test_mirrored_diffusion_is_refused(real, roles):
    study, zones, _ = real
    with pytest.raises(InputError, match="mirrored"):
        prepare(moved(study, lambda image: Volume(image.array[..., ::-1], image.grid), roles), zones)


def test_the_pelvis_gives_a_mirrored_symmetrical_gland_away(data):
    (case,) = (case for case in read_cohort(data / "mri/studies.csv") if case.name == "ProstateX-0011")
    study, _ = load_study(case)
    zones = segment(study.t2w, bundled_model("anatomy").network("anatomy"))
    with pytest.raises(InputError, match="mirrored"):
        prepare(moved(study, lambda image: Volume(image.array[..., ::-1], image.grid)), zones)
