import itertools

import numpy as np
import pytest
import pywt
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage

from pcadtool.inputs.slides.files import open_slide
from pcadtool.slides import glands
from pcadtool.slides.entropy import energy, matching_pairs, sample_entropy
from pcadtool.slides.tiling import lay_tiles
from pcadtool.slides.tissue import is_stained


@pytest.mark.parametrize(("m", "seed"), list(itertools.product((1, 2, 3), range(3))))
def test_matching_pairs_equal_a_direct_count(m, seed):
    rng = np.random.default_rng(seed)
    window, r = rng.integers(0, 7, (13, 15), np.uint8), rng.choice([2, 3.5, 5])
    places = list(np.ndindex(13 - m, 15 - m))

    def count(size):
        patterns = np.array([window[i : i + size, j : j + size].ravel() for i, j in places], int)
        return np.triu(np.abs(patterns[:, None] - patterns).max(axis=2) < r, 1).sum()

    assert matching_pairs(window, m, r) == (count(m), count(m + 1))


def test_sample_entropy_equals_entropyhub():
    from EntropyHub import SampEn2D

    window = (ndimage.gaussian_filter(np.random.default_rng(0).random((30, 30)), 1.5) * 255).astype(np.uint8)
    assert sample_entropy(window, 2, 0.5) == pytest.approx(
        SampEn2D(window.astype(float), m=2, r=float(0.5 * window.std()))[0], abs=1e-12
    )
    assert (sample_entropy(window * 0), energy(window * 0), energy(np.arange(4))) == (0, 1, 0.25)


def test_wavelet_packets_equal_pywavelets():
    """Each band's energy equals that of the decimated packet transform, averaged over all its 64 shifts."""
    image = np.pad(np.random.default_rng(0).normal(0, 50, (16, 16)), 56)
    ours = (np.exp(glands.packet_features(image)) - 1).sum(axis=(0, 1)) * glands.GRAIN_PX**2
    expected = np.zeros((8, 8))
    for shift in np.ndindex(8, 8):
        for node in pywt.WaveletPacket2D(np.roll(image, shift, (0, 1)), "db4", "periodization").get_level(3):
            row, column = (int("".join(str(int(step in high)) for step in node.path), 2) for high in ("hd", "vd"))
            expected[row, column] += np.sum(node.data**2)
    assert ours == pytest.approx(expected.ravel(), rel=1e-3)


def test_mean_shift_smooths_within_colours_and_keeps_edges():
    clean = np.zeros((3, 20, 20), np.float32)
    clean[:, :, 10:] = 1.5
    noisy = clean + np.random.default_rng(0).normal(0, 0.08, clean.shape).astype(np.float32)
    assert np.abs(glands.mean_shift(noisy) - clean).mean() < 0.5 * np.abs(noisy - clean).mean()


def test_a_gland_is_its_lumen_and_epithelium_without_holes():
    radius = np.hypot(*(np.indices((60, 60)) - 30))
    shares = np.zeros((4, 60, 60))
    shares[glands.NUCLEI] = (radius >= 10) & (radius < 15)
    shares[glands.NUCLEI, :8, :8] = 1  # lymphocytes, without a lumen
    found = glands.whole_glands((radius < 10) & (radius > 4), shares, 0.5, 10)
    assert np.mean(found != (radius < 15)) < 0.01


def test_ink_and_glass_are_not_tissue():
    tissue = [(226, 135, 182), (85, 45, 125), (220, 30, 90), (232, 214, 228)]
    others = [
        (244, 243, 245),
        (255, 255, 255),
        (0, 0, 0),
        (40, 38, 45),
        (30, 140, 110),
        (30, 60, 190),
        (230, 50, 45),
        (200, 200, 200),
    ]
    assert is_stained(np.array(tissue + others, np.uint8)).tolist() == [True] * 4 + [False] * 8


@pytest.mark.parametrize("mpp", [0.46, 1.0, 2.0])
def test_regions_join_without_seams(mpp, tmp_path):
    Image.fromarray(np.random.default_rng(0).integers(256, size=(300, 400, 3), dtype=np.uint8)).save(tmp_path / "a.png")
    slide = open_slide(tmp_path / "a.png", mpp)
    parts = np.hstack([slide.read(-5, 3, 60, 37, 1.4), slide.read(-5, 40, 60, 43, 1.4)])
    assert np.abs(parts.astype(int) - slide.read(-5, 3, 60, 80, 1.4)).max() <= 1
    assert (parts[:3] == 255).all()


@given(st.integers(0, 2**32), st.integers(14, 60), st.integers(14, 60))
@settings(max_examples=30, derandomize=True, deadline=None)
def test_tiles_lie_within_the_block_and_reach_all_tissue(seed, rows, columns):
    wanted = ndimage.maximum_filter(np.random.default_rng(seed).random((rows, columns)) < 0.004, 13)
    covered = np.zeros(wanted.shape, bool)
    for box in lay_tiles(wanted, 14):
        assert covered[box].shape == (14, 14)
        covered[box] = True
    missed = wanted & ~ndimage.maximum_filter(covered, 7)
    assert not ndimage.minimum_filter(missed, 4, mode="constant").any()
