"""Drawn cores test the geometry. How often real tissue is counted rightly is measured in benchmarks/cores.py."""

import functools
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage

from benchmarks import cores as benchmark
from benchmarks import cores_assembly as assembly
from benchmarks.cores import moved
from pcadtool.demo import slide as demo
from pcadtool.inputs.slides.files import open_slide
from pcadtool.slides.cores import MIN_TISSUE_MM2, find_cores
from pcadtool.slides.tissue import is_stained

CELL_UM = 11.2
_SHADES = ndimage.gaussian_filter(np.random.default_rng(0).standard_normal((200, 16, 16, 1)), (0, 3, 3, 0))
TILES = (np.array([210, 130, 190]) + (250 * _SHADES).clip(-45, 45)).astype(np.uint8)


def core(seed=0, length_mm=10, **traits):
    return assembly.core(np.random.default_rng(seed), TILES, TILES, length_mm=length_mm, **traits)


def found(*cuts, strokes=(), stated=None):
    pixels, cancer, ink = assembly.lay(cuts, CELL_UM, strokes)
    return find_cores(is_stained(pixels) & ~ink, 255 - pixels, CELL_UM, ink=ink, stated=stated), cancer


def lengths_mm(tissue):
    return sorted(level.length_mm for core in tissue.cores for level in core.levels)


@functools.cache
def lattice(seed, length_um):
    return demo.tissue(np.random.default_rng(seed), (length_um, 700), cancer=False).reduce(11)


def drawn(stained):
    return find_cores(stained, np.zeros((*stained.shape, 3), np.uint8), CELL_UM)


@settings(max_examples=8, derandomize=True, deadline=None, database=None)
@given(st.integers(0, 99), st.floats(0, 140), st.floats(0, 360))
def test_lengths_follow_the_core_however_it_bends_and_lies(seed, turn_deg, direction_deg):
    (cut,) = core(seed, turn_deg=turn_deg, foci_mm=[(1, 4), (7, 8)])
    tissue, cancer = found(moved(cut, direction_deg))
    ((level,),) = (core.levels for core in tissue.cores)
    assert level.length_mm == pytest.approx(10, abs=0.4)
    assert level.covered_mm(cancer[level.box]) == pytest.approx(4, abs=0.4)
    assert level.extent_mm(cancer[level.box]) == pytest.approx(7, abs=0.4)
    assert level.covered_mm(~level.mask) == 0
    assert level.covered_mm(level.mask) == pytest.approx(level.length_mm, abs=0.05)


def test_a_core_curled_into_a_u_is_one_core():
    (cut,) = core(length_mm=14)
    angles = np.linspace(0, 1.2 * np.pi, len(cut.line_mm))
    tissue, _ = found(replace(cut, line_mm=14 / angles[-1] * np.column_stack([np.cos(angles), np.sin(angles)])))
    assert lengths_mm(tissue) == pytest.approx([14], abs=0.4)


def test_fragments_add_up_without_their_gaps():
    tissue, _ = found(*core(breaks=[(3, 1.0), (8.5, 0.5)]))
    assert lengths_mm(tissue) == pytest.approx([10], abs=0.4)
    assert (tissue.cores[0].levels[0].fragments, tissue.counted) == (3, "seen")


def test_a_pen_mark_neither_splits_nor_shortens_a_core():
    tissue, cancer = found(
        *core(foci_mm=[(2, 7)]), strokes=[(np.array([4, -1.5]), np.array([5, 1.5]), 1.5, assembly.INKS[0])]
    )
    assert lengths_mm(tissue) == pytest.approx([10], abs=0.4)
    (level,) = tissue.cores[0].levels
    assert (level.fragments, level.covered_mm(cancer[level.box])) == (1, pytest.approx(5, abs=0.4))


@pytest.mark.parametrize("step_mm", [(0, 2), (8, 0)], ids=["stacked", "end to end"])
def test_levels_count_once_unless_the_laboratory_says_otherwise(step_mm):
    cuts = [moved(cut, 180 * n, np.multiply(n, step_mm)) for n, cut in enumerate(core(length_mm=7, levels=3))]
    tissue, _ = found(*cuts)
    assert ([len(core.levels) for core in tissue.cores], tissue.counted) == ([3], "seen")
    assert len(found(*cuts, stated=3)[0].cores) == 3


def test_cores_of_one_outline_and_different_tissue_are_not_levels():
    (first,), (other,) = core(0), core(1)
    other.strip.putalpha(first.strip.getchannel("A"))
    assert len(found(first, moved(other, by=(0, 2)))[0].cores) == 2


@pytest.mark.parametrize(
    ("seeds", "lengths_um", "cores"), [((0, 1), (4500, 3500), 2), ((0, 1), (9000,) * 2, 2), ((0, 0), (9000,) * 2, 1)]
)
def test_evenly_spaced_glands_do_not_make_two_cores_levels(seeds, lengths_um, cores):
    glass = Image.new("RGB", (850, 200), assembly.GLASS)
    for row, (seed, length_um) in enumerate(zip(seeds, lengths_um, strict=True)):
        glass.paste(lattice(seed, length_um), (10 + 20 * row, 10 + 100 * row))
    pixels = np.asarray(glass)
    assert len(find_cores(is_stained(pixels), 255 - pixels, CELL_UM).cores) == cores


@pytest.mark.parametrize(
    ("degrees", "by"),
    [(0, (0, 0.95)), (0, (0, 0.7)), (0, (4, 0.7)), (15, (0, 1.9)), (40, (0, 0)), (90, (1, 0)), (70, (0, 4.9))],
    ids=["close", "side by side", "staggered", "V", "slanted X", "X", "T"],
)
def test_touching_cores_are_separated(degrees, by):
    tissue, _ = found(*core(0), moved(*core(1), degrees, by))
    assert lengths_mm(tissue) == pytest.approx([10, 10], abs=1)
    taken = np.zeros((2000, 2000), int)
    for (level,) in (core.levels for core in tissue.cores):
        taken[level.box] += level.mask
    assert taken.max() == 1


def test_cancer_does_not_spill_into_a_touching_core_but_a_focus_on_the_border_is_kept():
    tissue, cancer = found(*core(0, foci_mm=[(2, 7)]), moved(*core(1), by=(0, 0.7)))
    upper, lower = (core.levels[0] for core in tissue.cores)
    blurred = ndimage.maximum_filter(cancer, 7)
    assert lower.covered_mm(blurred[lower.box]) > 0
    kept = tissue.without_spill(blurred, CELL_UM)
    assert [level.covered_mm(kept[level.box]) for level in (upper, lower)] == [pytest.approx(5, abs=0.3), 0]

    on_border = np.zeros_like(cancer)
    on_border[lower.box] = lower.mask & blurred[lower.box]
    assert (tissue.without_spill(on_border, CELL_UM) == on_border).all()


def test_a_stated_number_settles_what_shape_cannot():
    wide = core(width_mm=1.05)
    assert [len(found(*wide, stated=stated)[0].cores) for stated in (None, 2)] == [1, 2]

    short = *core(0, 4), moved(*core(1, 3), by=(0, 2))
    assert found(*short)[0].counted == "unclear"
    tissue, _ = found(*short, stated=1)
    assert (tissue.counted, lengths_mm(tissue)) == ("stated", pytest.approx([7], abs=0.3))

    in_line = *core(0, 8), moved(*core(1, 7), by=(10, 0))
    assert found(*in_line)[0].counted == "unclear"
    assert lengths_mm(found(*in_line, stated=2)[0]) == pytest.approx([7, 8], abs=0.3)


def test_a_stated_number_invents_no_core():
    tissue, _ = found(*core(width_mm=0.6), stated=3)
    assert (len(tissue.cores), tissue.counted) == (1, "unclear")
    assert tissue.note == "3 cores were stated, but only 1 could be told apart."


@pytest.mark.parametrize("shape", [(14, 14), (400, 500)], ids=["patch", "slab"])
def test_other_tissue_is_one_whole_piece(shape):
    tissue = drawn(np.ones(shape, bool))
    assert (len(tissue.cores), tissue.counted) == (1, "unclear")
    assert tissue.cores[0].levels[0].mask.sum() == np.prod(shape)


def test_dust_is_no_tissue_but_a_crumb_is_kept():
    stained = np.zeros((600, 900), bool)
    stained[500:503, 50:53] = True
    assert not drawn(stained).cores
    stained[10:70, 10:890] = stained[560:580, 600:620] = True
    (only,) = drawn(stained).cores
    assert only.levels[0].mask.sum() == stained.sum() - 9


@settings(max_examples=6, derandomize=True, deadline=None, database=None)
@given(st.integers(0, 999), st.integers(3, 25), st.none() | st.integers(1, 4))
def test_tissue_of_any_shape_is_neither_lost_nor_counted_twice(seed, size, stated):
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).standard_normal((90, 90)), (size / 4, 3))
    stained = (noise > 0.5 * noise.std()).repeat(4, 0).repeat(4, 1)
    taken = np.zeros(stained.shape, int)
    for core in find_cores(stained, np.zeros((360, 360, 3), np.uint8), CELL_UM, stated=stated).cores:
        for level in core.levels:
            taken[level.box] += level.mask
    assert taken.max() == 1
    lost = ndimage.label(stained & (taken == 0))[0]
    assert np.bincount(lost[lost > 0]).max(initial=0) * (CELL_UM / 1000) ** 2 < MIN_TISSUE_MM2


def test_cores_of_real_tiles_are_counted(data):
    rows = (assembly.fragments(data, label)[:3] for label in ("benign", "cancer"))
    pools = [[np.concatenate([assembly.tiles(data, row, CELL_UM) for row in part])] for part in rows]
    for kind in benchmark.KINDS:
        slide = benchmark.assemble(kind, 1, *pools, any_direction=False)
        tissue = find_cores(is_stained(slide.pixels) & ~slide.ink, 255 - slide.pixels, CELL_UM, ink=slide.ink)
        assert [len(core.levels) for core in tissue.cores] == [len(levels) for levels in slide.cores], kind


def test_fragments_that_overlap_sideways_count_once(data):
    slide = open_slide(data / "slides/panda/287288c13cab.tiff")
    stained = is_stained(slide.read(0, 0, *slide.shape_at(CELL_UM), CELL_UM))
    for cells in (stained, np.hstack([stained, np.zeros((len(stained), 330), bool), stained[::-1]])):
        assert lengths_mm(drawn(cells)) == pytest.approx([4.1] * (1 + (cells is not stained)), rel=0.1)
