"""Features against independent references."""

import numpy as np
import pytest
import pywt
from scipy import stats
from skimage import feature, filters

from pcadtool.mri.features import patches
from pcadtool.mri.features.blobs import blob_likelihood
from pcadtool.mri.features.cooccurrence import LEVELS, cooccurrence
from pcadtool.mri.features.intensity import correct_bias, landmarks, standardise
from pcadtool.mri.features.texture import FEATURES, Bank

IMAGE = np.random.default_rng(0).random((1, 72, 72), np.float32)
ALL = np.ones(IMAGE.shape, bool)


def ours(name):
    return FEATURES[name](Bank(IMAGE, ALL, step_mm=1)).reshape(72, 72)


def test_the_bank_has_110_features_besides_intensity():
    assert len(FEATURES) == 111
    assert np.isfinite(Bank(np.zeros_like(IMAGE), ALL).columns(FEATURES)).all()


@pytest.mark.parametrize("window", [3, 5, 7])
def test_cooccurrence_equals_scikit_image(window):
    levels = np.random.default_rng(window).integers(LEVELS, size=(12, 14), dtype=np.uint8)
    half = window // 2
    for row, column in ((3, 3), (5, 9), (8, 10)):
        patch = levels[row - half : row + half + 1, column - half : column + half + 1]
        matrix = feature.graycomatrix(patch, [1], np.arange(4) * np.pi / 4, LEVELS, symmetric=True).sum(
            axis=3, keepdims=True
        )
        names = ("contrast", "dissimilarity", "homogeneity", "ASM", "entropy", "correlation", "mean", "variance")
        expected = {name.lower(): feature.graycoprops(matrix, name).item() for name in names}
        i, j = np.indices((LEVELS, LEVELS)).reshape(2, -1)
        for name, values in (("sum", i + j), ("difference", abs(i - j))):
            expected[f"{name}_entropy"] = stats.entropy(np.bincount(values, matrix.ravel()))
            expected[f"{name}_variance"] = np.repeat(values, matrix.ravel().astype(int)).var()
        assert {name: value for name, (value,) in cooccurrence(patch[None]).items()} == pytest.approx(
            expected, abs=1e-3
        )


@pytest.mark.parametrize("fineness", [1, 2, 3])
def test_windows_have_the_papers_size_in_millimetres_whatever_the_pixels(fineness):
    def ramp(count):  # rises by 0.01 a millimetre
        return np.broadcast_to((np.arange(count) + 0.5) * 0.72 / count, (1, count, count))

    bank = Bank(ramp(72), ALL, ramp(72 * fineness))
    extent, mean = (values.reshape(72, 72)[5:-5, 5:-5] for values in bank.columns(["range", "mean"]))
    np.testing.assert_allclose(extent, 0.01 * 2 * 0.375, atol=1e-6)
    np.testing.assert_allclose(mean, ramp(72)[0, 5:-5, 5:-5], atol=1e-6)


def test_gabor_and_sobel_equal_scikit_image():
    for wavelength, angle in ((4, 0), (8, 67.5), (5.66, 135)):
        expected = filters.gabor(IMAGE[0], 1 / wavelength, np.radians(angle), n_stds=5)[0]
        np.testing.assert_allclose(ours(f"gabor_{wavelength}_{angle}"), expected, atol=2e-4)
    np.testing.assert_allclose(ours("sobel_x"), 4 * filters.sobel_v(IMAGE[0]), atol=1e-5)
    assert ours("deviation")[5, 5] == pytest.approx(IMAGE[0, 4:7, 4:7].std(), abs=1e-5)
    assert ours("range")[5, 5] == pytest.approx(np.ptp(IMAGE[0, 4:7, 4:7]))


@pytest.mark.parametrize("level", [1, 2, 3])
def test_haar_equals_pywavelets(level):
    approximation, details = pywt.swt2(IMAGE[0], "haar", level)[0]
    shift = 2 ** (level - 1)  # ours is centred
    for band, expected in zip(("aa", "da", "ad", "dd"), (approximation, *details), strict=True):
        np.testing.assert_allclose(
            ours(f"haar_{band}_{level}")[shift:, shift:][:60, :60], expected[:60, :60], atol=1e-4
        )


def test_patch_features():
    mask = np.zeros((72, 72), bool)
    mask[20, 30] = True
    patch = IMAGE[0, 16:25, 26:35]
    assert np.array_equal(patches.patches(IMAGE, mask)[0], patch.ravel())
    codes = feature.local_binary_pattern(np.uint8(IMAGE[0] * 255), 8, 1, "uniform")[16:25, 26:35]
    assert patches.binary_patterns(IMAGE, mask)[0] == pytest.approx(
        np.bincount(codes.astype(int).ravel(), minlength=10) / 81, abs=1e-6
    )
    cells = feature.hog(IMAGE[0, 13:28, 23:38], 9, (3, 3), (3, 3), "L2", feature_vector=False)[1, 1]
    assert patches.oriented_gradients(IMAGE, mask)[0] == pytest.approx(cells.ravel(), abs=1e-4)
    assert set(np.round(patches.haar_like(np.ones_like(IMAGE), mask)[0], 5)) == {0, 1}


@pytest.mark.parametrize(("dimensions", "spacing_mm"), [(3, (1, 1, 1)), (3, (2, 0.5, 0.5)), (2, (3, 1, 1))])
def test_blob_likelihood_of_a_gaussian_blob(dimensions, spacing_mm):
    z, y, x = np.meshgrid(
        *(np.arange(-20, 20.1, step) - (-20 % step - step) % step for step in spacing_mm), indexing="ij"
    )
    width = 3.0
    squared = (z**2 * (dimensions == 3) + y**2 + x**2) / (2 * width**2)
    mask, spacing = squared < 4, np.array(spacing_mm, float)
    expected = max(s**2 * width**dimensions / (s**2 + width**2) ** (1 + dimensions / 2) for s in (2, 2.5, 3))
    assert blob_likelihood(-np.exp(-squared), spacing, mask, dimensions).max() == pytest.approx(
        expected, rel=0.07 * max(spacing_mm[-dimensions:])
    )
    assert not blob_likelihood(np.exp(-squared), spacing, squared < 0.3, dimensions).any()
    assert blob_likelihood(-np.exp(-(y**2) / 18), spacing, mask, dimensions).max() < 1e-4  # a sheet


def test_standardisation_undoes_a_scanners_scale_and_contrast():
    standard = np.linspace(0.2, 0.8, 11)
    first, second = (standardise(image, ALL, standard) for image in (IMAGE, 700 * (IMAGE + 0.5) ** 1.4))
    assert np.abs(first - second).max() < 0.01
    assert landmarks(first, ALL, 11) == pytest.approx(standard, abs=1e-3)


def test_bias_correction_flattens_a_ramp():
    tissue = np.where(IMAGE > 0.5, 2.0, 1.0).repeat(4, 0) + 0.02 * IMAGE
    shaded = (tissue * np.linspace(0.8, 1.2, 72)).astype(np.float32)
    assert np.std(correct_bias(shaded) / tissue) < 0.5 * np.std(shaded / tissue)
