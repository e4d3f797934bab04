"""Imported models against the original libraries."""

import numpy as np
import pytest
from scipy import ndimage

from benchmarks.nnunet_equality import SETTINGS, differences, real_study
from pcadtool.mri.nnunet import picai


@pytest.fixture(scope="module")
def real(data):
    return real_study(data / "mri/studies/ProstateX-0004.zip", border_px=110)


@pytest.mark.slow
@pytest.mark.parametrize("setting", SETTINGS)
def test_probabilities_equal_the_originals(setting, real, tmp_path):
    assert max(differences(setting, real, tmp_path)) < 0.001


@pytest.mark.parametrize("shape", [(19, 384, 320), (23, 641, 400), (26, 385, 387)])
def test_central_crop_equals_picais(shape):
    from picai_prep.preprocessing import crop_or_pad

    kept = np.zeros(shape, np.uint8)
    kept[picai.central_box(shape)] = 1
    assert np.array_equal(kept, crop_or_pad(crop_or_pad(np.ones(shape, np.uint8), (20, 384, 384)), shape))


@pytest.mark.parametrize("seed", range(12))
def test_candidates_equal_picais(seed):
    from report_guided_annotation import extract_lesion_candidates

    rng = np.random.default_rng(seed)
    noise = ndimage.gaussian_filter(rng.normal(size=(8, 40, 40)), (0.5, 1 + seed % 3, 1 + seed % 3))
    probability = (rng.uniform(0.02, 1) * (noise / noise.max()).clip(0) ** (1 + seed % 4)).astype(np.float16)
    probability = probability.astype(np.float32)
    expected = extract_lesion_candidates(probability, threshold="dynamic")[0]
    assert np.array_equal(picai.detection_map(probability), expected)
