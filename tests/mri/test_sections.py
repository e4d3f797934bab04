import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from pcadtool.demo.pelvis import pelvis
from pcadtool.geometry import AXIAL_AXES, Grid, Volume
from pcadtool.mri.sections import divide
from pcadtool.pipeline.job import SCHEMES as OFFERED
from pcadtool.results.schemes import SCHEMES

CENTRE_MM = np.array([40.0, -25.0, 10.0])  # the whole gland lies left of the scanner's middle


def gland(turn_deg=0):
    axes = AXIAL_AXES @ Rotation.from_euler("z", turn_deg, degrees=True).as_matrix()
    grid = Grid.around(CENTRE_MM + np.array([5, 3, 0]), (17, 80, 80), axes, [3, 1, 1])
    return Volume(pelvis(grid.to_patient(np.moveaxis(np.indices(grid.shape), 0, -1)) - CENTRE_MM, []).zones, grid)


def name_at(sections, offset_mm):
    index = tuple(np.rint(sections.labels.grid.to_index(CENTRE_MM + offset_mm)).astype(int))
    return str(sections.names[sections.labels.array[index] - 1])


@pytest.mark.parametrize(
    ("scheme", "names", "in_gland"),
    [("pirads", 41, 38), ("sextant", 6, 6), ("12-core", 12, 12), ("grid", 22, 22), ("ginsburg", 6, 6)],
)
def test_every_section_exists(scheme, names, in_gland):
    zones = gland()
    sections = divide(zones, scheme)
    assert len(set(map(str, sections.names))) == names
    assert len(np.unique(sections.labels.array[zones.array > 0])) == in_gland
    assert sections.labels.array.min() > 0
    assert set(OFFERED) == set(SCHEMES)


@pytest.mark.parametrize("turn_deg", [0, 30, -40])
def test_sides_are_the_patients_however_the_grid_is_turned(turn_deg):
    sections = divide(gland(turn_deg), "pirads")
    expected = {
        (-4, 16, 0): "Mid R PZpm",
        (4, 16, 0): "Mid L PZpm",
        (19, 7, 0): "Mid L PZpl",
        (-4, -17, 0): "Mid R AS",
        (6, -8, -12): "Apex L TZa",
        (-5, 7, 12): "Base R CZ",
        (-27, 8, 0): "Mid R PZpl",  # outside the gland
    }
    assert {offset: name_at(sections, offset) for offset in expected} == expected


def test_other_schemes_name_the_same_place():
    names = {scheme: name_at(divide(gland(), scheme), (-17, 9, 9)) for scheme in ("sextant", "12-core", "grid")}
    assert names == {"sextant": "Base R", "12-core": "Base R lateral", "grid": "Base R posterior"}


@pytest.mark.parametrize(("slice_mm", "at_base"), [(3, "R posterior"), (3.6, "R basal")])
def test_only_long_glands_have_basal_ginsburg_sectors(slice_mm, at_base):
    zones = gland()
    sections = divide(
        Volume(zones.array, Grid.around(CENTRE_MM, zones.grid.shape, AXIAL_AXES, [slice_mm, 1, 1])), "ginsburg"
    )
    expected = {(-17, 9, 13): at_base, (-17, 9, -4): "R posterior", (10, -3, -4): "L mid", (3, -16, -4): "L anterior"}
    assert {offset: name_at(sections, offset) for offset in expected} == expected


@pytest.mark.parametrize(("volume_ml", "sectors"), [(25, 6), (29.5, 6), (30.5, 8)])
def test_a_small_gland_has_no_basal_ginsburg_sectors_however_long(volume_ml, sectors):
    zones, slice_mm = gland().array, 3.6
    pixel_mm = np.sqrt(1000 * volume_ml / slice_mm / np.count_nonzero(zones))
    grid = Grid.around(CENTRE_MM, zones.shape, AXIAL_AXES, [slice_mm, pixel_mm, pixel_mm])
    assert len(divide(Volume(zones, grid), "ginsburg").names) == sectors
