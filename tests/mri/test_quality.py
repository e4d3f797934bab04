"""The technical parameters of PI-RADS v2.1 that are ranges."""

import numpy as np
import pytest

from pcadtool.geometry import AXIAL_AXES, Grid, Volume
from pcadtool.mri.quality import judge_quality
from pcadtool.mri.study import Acquisition, Study
from tests.support import exports as x

IMAGE = Volume(np.ones((2, 4, 4), np.float32), Grid.around([0, 0, 0], (2, 4, 4), AXIAL_AXES, [3, 1, 1]))


def check(name, role, study):
    (found,) = (one for one in judge_quality(study, {role: IMAGE}, IMAGE, {})[role].checks if one.name == name)
    return found.value, found.met


@pytest.mark.parametrize(
    ("acquired", "of_the_scanners", "of_ours"),
    [
        ((50, 800), (800, True), (800, True)),
        ((0, 2000), (2000, False), (2000, False)),
        ((50, 1000, 2000), (2000, False), (1000, True)),
        ((50, 500, 1400), (1400, False), (500, False)),
    ],
)
def test_an_adc_map_is_judged_by_the_b_values_that_it_was_fitted_to(acquired, of_the_scanners, of_ours):
    given = {"dwi": dict.fromkeys(acquired, IMAGE), "acquisitions": {"adc": Acquisition(b_values=acquired)}}
    assert check("highest b-value", "adc", Study(adc=IMAGE, **given)) == of_the_scanners
    assert check("highest b-value", "adc", Study(**given)) == of_ours


@pytest.mark.parametrize(
    ("role", "field_mm", "met"),
    [("t2w", 120, True), ("t2w", 220, False), ("hbv", 220, True), ("hbv", 120, False), ("hbv", None, None)],
)
def test_the_field_of_view(role, field_mm, met):
    study = Study(acquisitions={role: Acquisition(field_of_view_mm=field_mm)})
    assert check("field of view", role, study) == (field_mm, met)


def test_the_field_of_view_is_read_from_the_headers(result, pristine):
    for role, sequence in result.findings["quality"].items():
        image = x.of(pristine, role)[0]
        (stated,) = (one["value"] for one in sequence["checks"] if one["name"] == "field of view")
        assert stated == round(max(image.Rows * image.PixelSpacing[0], image.Columns * image.PixelSpacing[1]))
