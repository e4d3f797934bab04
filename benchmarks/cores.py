"""Measure how well cores are counted and measured, on slides assembled from real tiles.

python -m benchmarks.cores DATA docs/biopsy.md [shapes] [detected]
"""

import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy import spatial, stats

import pcadtool
from benchmarks import cores_assembly as assembly
from benchmarks import pages
from pcadtool.demo.slide import slide_file
from pcadtool.slides.cores import find_cores
from pcadtool.slides.scan import CELL_UM, PIXEL_UM
from pcadtool.slides.tissue import is_stained

KINDS = ("bent", "broken", "levels", "touching", "inked", "mixed")
HELD_OUT_SEED = 3000  # the rules were set on seeds below 50


@dataclass(frozen=True)
class Assembled:
    pixels: np.ndarray
    cancer: np.ndarray
    ink: np.ndarray
    cores: list  # the levels of each


def pools(data, um_per_px, *, held_out):
    """Return the benign and the cancerous tiles, by fragment. The rules were set on every other fragment."""
    halves = (assembly.fragments(data, label)[held_out::2] for label in ("benign", "cancer"))
    return [[pool for row in rows if len(pool := assembly.tiles(data, row, um_per_px)) >= 8] for rows in halves]


def moved(cut, degrees=0.0, by=(0, 0)):
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    centre = cut.line_mm.mean(axis=0)
    return replace(cut, line_mm=(cut.line_mm - centre) @ [[cos, sin], [-sin, cos]] + centre + by)


def lowered(cut, others, distance_mm):
    """Bring a cut towards the others from below, until their centre lines are this far apart."""
    tree = spatial.KDTree(np.vstack([other.line_mm[:: len(other.line_mm) // 200 + 1] for other in others]))
    cut = moved(cut, by=(0, tree.maxes[1] - cut.line_mm[:, 1].min() + distance_mm))
    for _ in range(30):
        cut = moved(cut, by=(0, distance_mm - tree.query(cut.line_mm[:: len(cut.line_mm) // 200 + 1])[0].min()))
    return cut


def assemble(kind, seed, benign, cancer, *, any_direction=True):
    """Return a slide of one to three cores. All are of one patient's tiles, so colour does not tell them apart."""
    rng = np.random.default_rng([KINDS.index(kind), seed])
    benign, cancer = (pool[rng.integers(len(pool))] for pool in (benign, cancer))
    has = {trait: kind == trait or (kind == "mixed" and rng.random() < 0.5) for trait in KINDS}
    levels, width_mm = rng.integers(2, 4) if has["levels"] else 1, rng.uniform(0.55, 0.9)
    cores = []
    for _ in range(rng.integers(1 + has["touching"], 3 if has["levels"] else 4)):
        length_mm = rng.uniform(7, 19)
        starts = rng.permutation([0, 0.5])[: rng.integers(3)] * length_mm + rng.uniform(0, 1)
        places = rng.permutation([0.2, 0.5, 0.8])[: rng.integers(1, 4) * has["broken"]] + rng.uniform(-0.08, 0.08)
        cores.append(
            assembly.core(
                rng,
                benign,
                cancer,
                length_mm=length_mm,
                width_mm=width_mm * rng.uniform(0.9, 1.1),
                foci_mm=[(start, start + rng.uniform(0.8, 0.4 * length_mm)) for start in starts],
                turn_deg=rng.choice([-1, 1]) * (rng.uniform(40, 130) if has["bent"] else rng.uniform(0, 25)),
                breaks=[(place * length_mm, rng.uniform(0.2, 1.5)) for place in places],
                levels=levels,
            )
        )
    # The cores of one level lie together, and the levels repeat that arrangement below or beside it.
    poses = [(rng.normal(0, 6), (rng.uniform(-2, 2), 0)) for _ in cores]
    gaps_mm = rng.uniform(-0.12, 0.1, len(cores)) if has["touching"] else rng.uniform(0.3, 2.5, len(cores))
    beside, apart_mm, cuts = any_direction and rng.random() < 0.4, rng.uniform(2, 5), []
    for level in range(levels):
        group = []
        for core, pose, gap_mm in zip(cores, poses, gaps_mm, strict=True):
            cut = moved(core[level], *pose)
            group.append(lowered(cut, group, width_mm + gap_mm) if group else cut)
        if cuts:
            axis = int(not beside)
            end = max(cut.line_mm[:, axis].max() for cut in cuts)
            start = min(cut.line_mm[:, axis].min() for cut in group)
            group = [moved(cut, by=np.eye(2)[axis] * (end - start + apart_mm)) for cut in group]
        cuts += group
    turn = np.radians(rng.uniform(0, 360) * any_direction)
    cuts = [replace(c, line_mm=c.line_mm @ [[np.cos(turn), np.sin(turn)], [-np.sin(turn), np.cos(turn)]]) for c in cuts]
    strokes = []
    for cut in cuts[: rng.integers(1, 3) * has["inked"]]:
        at = round(rng.uniform(0.25, 0.75) * len(cut.line_mm))
        angle = np.arctan2(*(cut.line_mm[at + 1] - cut.line_mm[at])[::-1]) + rng.uniform(0.9, np.pi - 0.9)
        reach = rng.uniform(1, 2) * np.array([np.cos(angle), np.sin(angle)])
        colour = assembly.INKS[rng.integers(3)]
        strokes.append((cut.line_mm[at] - reach, cut.line_mm[at] + reach, rng.uniform(0.3, 1.2), colour))
    um_per_px = assembly.TILE_UM / benign.shape[1]
    return Assembled(*assembly.lay(cuts, um_per_px, strokes), [cuts[n :: len(cores)] for n in range(len(cores))])


def share(outcomes):
    low, high = stats.binomtest(int(sum(outcomes)), len(outcomes)).proportion_ci(method="wilson")
    return f"{sum(outcomes)} of {len(outcomes)}, {np.mean(outcomes):.1%} ({100 * low:.1f} to {high:.1%})"


def close(found_mm, true_mm):
    return abs(found_mm - true_mm) <= max(0.5, 0.1 * true_mm)


def shapes(data, slides=25):
    """Run the code that counts and measures, given the true ink and the true cancer."""
    tiles, rows = pools(data, CELL_UM, held_out=True), {kind: [[] for _ in range(5)] for kind in KINDS}
    for kind, (counted, admitted, settled, lengths, cancers) in rows.items():
        for seed in range(HELD_OUT_SEED, HELD_OUT_SEED + slides):
            slide = assemble(kind, seed, *tiles)
            cells = is_stained(slide.pixels) & ~slide.ink, 255 - slide.pixels, CELL_UM
            tissue, count = find_cores(*cells, ink=slide.ink), len(slide.cores)
            counted.append(right := len(tissue.cores) == count)
            admitted.append(right or tissue.counted == "unclear")
            settled.append(right or len(find_cores(*cells, ink=slide.ink, stated=count).cores) == count)
            levels, owner = [level for core in tissue.cores for level in core.levels], np.zeros(slide.ink.shape, int)
            for number, level in enumerate(levels, 1):
                owner[level.box][level.mask] = number
            cuts = [cut for core in slide.cores for cut in core]
            cancer = tissue.without_spill(slide.cancer, CELL_UM)
            for cut in cuts:
                x, y = ((cut.line_mm - assembly.corners_mm(cuts)[0]) * 1000 / CELL_UM).astype(int).T
                level = levels[np.bincount(owner[y, x])[1:].argmax()]
                lengths.append(close(level.length_mm, cut.length_mm))
                if cut.cancer_mm:
                    cancers.append(close(level.covered_mm(cancer[level.box]), cut.cancer_mm))
    yield "Slides", "Count right", "Right, or called pieces", "Right with `--cores`", "Core length", "Cancer length"
    for kind, columns in rows.items():
        yield kind.capitalize(), *(f"{sum(column)} of {len(column)}" for column in columns)
    yield "All", *(share(np.concatenate(column)) for column in zip(*rows.values(), strict=True))


def detected(data, slides=2):
    """Run `detect` on whole slides. Cores are paired by length; those of a miscounted slide all count as wrong."""
    tiles, counted, lengths, cancers = pools(data, PIXEL_UM, held_out=True), [], [], []
    for kind in KINDS:
        for seed in range(2 * HELD_OUT_SEED, 2 * HELD_OUT_SEED + slides):
            slide = assemble(kind, seed, *tiles, any_direction=False)
            with tempfile.TemporaryDirectory() as folder:
                (path := Path(folder, "slide.tiff")).write_bytes(slide_file(slide.pixels, PIXEL_UM))
                found = sorted((s.length_mm, s.cancer_length_mm) for s in pcadtool.detect(path).sections)
            true = sorted(
                (core[0].length_mm, core[0].cancer_mm) for core in slide.cores
            )  # the first level is the worst
            print(kind, seed, np.round(found, 1).tolist(), np.round(true, 1).tolist(), flush=True)
            counted.append(len(found) == len(true))
            for ours, (length_mm, cancer_mm) in zip(
                found if counted[-1] else [(-9, -9)] * len(true), true, strict=True
            ):
                lengths.append(close(ours[0], length_mm))
                cancers += [close(ours[1], cancer_mm)] if cancer_mm else []
    yield "Count right", "Core length", "Cancer length"
    yield share(counted), share(lengths), share(cancers)


if __name__ == "__main__":
    pages.main([shapes, detected], lambda data: data)
