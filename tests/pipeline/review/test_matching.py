import numpy as np
import pytest

from pcadtool.pipeline.review.matching import match_outlines

KNOWN = {1: np.r_[0:10], 2: np.r_[20:30, 34:36], 3: np.r_[40:60]}  # the third is dropped


@pytest.mark.parametrize(
    ("given", "replace_all", "expected"),
    [
        ([np.r_[22:29], np.r_[0:10]], True, {1: (0, 9), 2: (22, 28)}),
        ([np.r_[20:30], np.r_[34:36]], True, {2: (20, 35)}),  # it comes back in its two parts
        ([np.r_[0:3], np.r_[4:10]], True, {1: (4, 9), 8: (0, 2)}),  # split: the larger share keeps the number
        ([np.r_[7:30]], True, {2: (7, 29)}),  # merged
        ([np.r_[40:60]], True, {3: (40, 59)}),
        ([np.r_[35:58]], True, {2: (35, 57)}),  # a standing lesion goes before a dropped one
        ([np.r_[9:18]], True, {1: (9, 17)}),
        ([np.r_[9:18], np.r_[70:72]], False, {8: (9, 17), 9: (70, 71)}),  # added beside it, so lesion 1 stays
    ],
)
def test_an_outline_takes_the_number_of_the_lesion_that_it_overlaps_most(given, replace_all, expected):
    matched = match_outlines(given, KNOWN, {1, 2}, 8, replace_all=replace_all)
    assert {number: (voxels[0], voxels[-1]) for number, voxels in matched.items()} == expected
