"""Where lesions and planned cores lie, in a gland that is a block."""

from dataclasses import replace

import numpy as np
import pytest

from pcadtool.geometry import Grid, Volume
from pcadtool.mri.extent import extent_ml, with_places
from pcadtool.mri.sections import position_in
from tests.pipeline.combine.test_placing import plan

GRID = Grid((30, 40, 40), np.zeros(3), np.eye(3)[::-1], np.ones(3))  # columns run to the left, rows to the back
ZONES = Volume(np.ones(GRID.shape, np.uint8), GRID)
LESION = np.zeros(GRID.shape, bool)
LESION[22:27, 5:15, 18:38] = True  # at the base, in front, and 2 of its 20 mm on the right


def test_a_lesions_volume_is_shared_out_by_side_level_and_half():
    assert extent_ml(LESION, ZONES, position_in(ZONES)) == {"right base anterior": 0.1, "left base anterior": 0.9}


def test_a_core_knows_its_place_and_how_near_its_whole_track_comes():
    cores = [
        replace(plan().cores[0], target_lps_mm=(x, y, 15), start_lps_mm=(x, y, 6), end_lps_mm=(x, y, 24))
        for x, y in ((30, 10), (5, 30))
    ]
    labels = ZONES.with_array(3 * LESION.astype(np.uint8))
    through, away = with_places(replace(plan(), cores=tuple(cores)), ZONES, labels).cores
    assert (through.lesion_distances_mm, away.lesion_distances_mm) == ({3: 0}, {3: round(np.hypot(13, 16), 1)})
    assert (*through.place, *away.place) == pytest.approx((0.54, 0.26, -0.74, 0.77), abs=0.01)
