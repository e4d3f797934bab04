"""Assemble needle cores of known length from real tiles, and lay them on a slide with bends, breaks, levels and ink."""

import csv
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage, spatial

from pcadtool.inputs.slides.files import open_slide
from pcadtool.slides.scan import CELL_UM, read_square
from pcadtool.training.slides.tiles import usable_corners

TILE_UM = 179.2  # 16 cells
GLASS = (244, 243, 245)
INKS = ((30, 50, 160), (20, 120, 80), (25, 25, 30))
_MESH_MM = 0.18
_MARGIN_MM = 1.0


@dataclass(frozen=True)
class Cut:
    """One level of a core on the glass. `strip` is the straight tissue as RGBA; `cancer` marks its columns."""

    strip: Image.Image
    cancer: np.ndarray
    line_mm: np.ndarray  # (x, y) of the middle of each column
    length_mm: float
    cancer_mm: float


def fragments(data, label, site="karolinska"):
    """Return the rows of the PANDA cohort with this label."""
    with (data / "slides/panda.csv").open() as stream:
        return [row for row in csv.DictReader(stream) if (row["label"], row["site"]) == (label, site)]


def tiles(data, row, um_per_px):
    """Return a fragment's squares that are mostly tissue and hold no filler, as (tile, row, column, RGB).

    Neighbours overlap by half at most.
    """
    slide, side, side_px = (
        open_slide(data / "slides" / row["slide"]),
        round(TILE_UM / CELL_UM),
        round(TILE_UM / um_per_px),
    )
    free, found = usable_corners(slide.read(0, 0, *slide.shape_at(CELL_UM), CELL_UM), side), []
    for top, left in np.argwhere(free):
        if free[top, left]:
            free[top : top + side // 2, max(left - side // 2 + 1, 0) : left + side // 2] = False
            found.append(read_square(slide, top, left, side, side_px))
    return np.array(found, np.uint8).reshape(-1, side_px, side_px, 3)


def mosaic(rng, pool, length_mm, width_mm=1.2):
    """Return a straight strip of tiles drawn from a pool, each turned and mirrored at random."""
    rows, columns = (int(np.ceil(1000 * mm / TILE_UM)) for mm in (width_mm, length_mm))

    def draw():
        return np.rot90(pool[rng.integers(len(pool))], rng.integers(4))[:: rng.choice([1, -1])]

    strip = np.vstack([np.hstack([draw() for _ in range(columns)]) for _ in range(rows)])
    return strip[:, : round(1000 * length_mm / TILE_UM * pool.shape[1])]


def wander(rng, count, smoothness):
    """Return a smooth random profile with a standard deviation of 1."""
    knots = ndimage.gaussian_filter1d(rng.standard_normal(int(3 * count / smoothness) + 40), 3) * 3.26
    return np.interp(np.arange(count) * 3 / smoothness + 20, np.arange(len(knots)), knots)


def core(rng, benign, cancer=None, *, length_mm=15.0, width_mm=0.75, foci_mm=(), turn_deg=0.0, breaks=(), levels=1):
    """Return the levels of one core, all lying along x from the origin.

    `foci_mm` are the (start, end) of cancer and `breaks` the (place, gap), in mm. The core turns by `turn_deg`, evenly,
    in an S or at one place. Later levels are stretched, trimmed, frayed and stained anew, a third of their picture
    is other tissue, and their foci shrink.
    """
    px_mm = TILE_UM / 1000 / benign.shape[1]
    tissue = mosaic(rng, benign, length_mm)
    tumour = mosaic(rng, cancer, length_mm) if foci_mm else tissue
    rows, count = tissue.shape[:2]
    along, across = (np.arange(count) + 0.5) * px_mm, (np.arange(rows)[:, None] + 0.5 - rows / 2) * px_mm
    edges = [width_mm / 2 * (1 + 0.12 * wander(rng, count, 0.5 / px_mm)) for _ in range(2)]
    share, knee = along / length_mm, rng.uniform(0.3, 0.7)
    shapes = (share - 0.5, np.cos(2 * np.pi * share) / 2, np.tanh((share - knee) * length_mm / 0.9) / 2)
    heading = np.radians(turn_deg) * shapes[rng.integers(3)]
    cuts = []
    for level in range(levels):
        later = level > 0
        is_cancer = np.zeros(count, bool)
        for start, end in foci_mm:
            is_cancer |= (along >= start) & (along < end - later * rng.uniform(0.2, 1) * (end - start))
        pixels = np.where(is_cancer[:, None], tumour, tissue)
        if later:
            mixed = (2 * pixels.astype(np.float32) + mosaic(rng, benign, length_mm)) / 3
            pixels = (255 - (255 - mixed) * rng.uniform(0.85, 1.1, 3)).clip(0, 255).astype(np.uint8)
        start, end = later * rng.uniform(0, 0.04, 2) * length_mm
        tips = np.sqrt(np.clip(np.minimum(along - start, length_mm - end - along) / 0.25, 0, 1))
        above, below = (tips * (edge + 0.025 * wander(rng, count, 0.1 / px_mm)) for edge in edges)
        inside = (across > -above) & (across < below)
        # Each break opens a gap, and the part after it is turned a little.
        source = np.arange(count) + later * np.round(0.06 / px_mm * wander(rng, count, 2 / px_mm)).astype(int)
        source, turned = source.clip(0, count - 1), heading + later * 0.04 * wander(rng, count, 2 / px_mm)
        for place_mm, gap_mm in sorted(breaks, reverse=True):
            at, gap = round(place_mm / px_mm), round(gap_mm * rng.uniform(0.8, 1.2) / px_mm)
            source = np.insert(source, at, np.full(gap, -1))
            turned = np.concatenate([turned[:at], np.full(gap, turned[at]), turned[at:]])
            turned[at:] += rng.normal(0, 0.12) * np.minimum(np.arange(len(turned) - at) / max(gap, 1), 1)
        alpha = inside[:, source] & (source >= 0)
        present, marked = alpha.any(axis=0), is_cancer[source] & alpha.any(axis=0)
        strip = Image.fromarray(np.dstack([pixels[:, source], alpha * np.uint8(255)]))
        line_mm = np.cumsum(np.column_stack([np.cos(turned), np.sin(turned)]), axis=0) * px_mm
        cuts.append(Cut(strip, marked, line_mm, present.sum() * px_mm, marked.sum() * px_mm))
    return cuts


def corners_mm(cuts):
    points = np.concatenate([cut.line_mm for cut in cuts])
    return points.min(axis=0) - _MARGIN_MM, points.max(axis=0) + _MARGIN_MM


def lay(cuts, um_per_px, strokes=()):
    """Return a slide's RGB pixels, its cancer and its ink. Strokes are (from, to, width, colour), in mm."""
    px_mm = um_per_px / 1000
    origin_mm, end_mm = corners_mm(cuts)
    size = tuple(np.ceil((end_mm - origin_mm) / px_mm).astype(int))
    slide, cancer, ink = Image.new("RGB", size, GLASS), Image.new("1", size), Image.new("1", size)
    for cut in cuts:
        marks = Image.fromarray((np.asarray(cut.strip)[..., 3] > 0) & cut.cancer)
        for box, quad in _mesh((cut.line_mm - origin_mm) / px_mm, cut.strip.height, round(_MESH_MM / px_mm)):
            shape = (box[2] - box[0], box[3] - box[1])
            part = cut.strip.crop(quad[1]).transform(shape, Image.Transform.QUAD, quad[0], Image.Resampling.BILINEAR)
            slide.paste(part, box, part)
            cancer.paste(marks.crop(quad[1]).transform(shape, Image.Transform.QUAD, quad[0]), box, part)
    for start_mm, end_mm, width_mm, colour in strokes:
        ends = [tuple((point - origin_mm) / px_mm) for point in (start_mm, end_mm)]
        ImageDraw.Draw(slide, "RGBA").line(ends, (*colour, 235), round(width_mm / px_mm))
        ImageDraw.Draw(ink).line(ends, 1, round(width_mm / px_mm))
    return np.asarray(slide), np.asarray(cancer), np.asarray(ink)


def _mesh(line_px, height_px, step_px):
    """Yield the squares of the slide that a strip crosses, each with its corners in a crop of the strip."""
    tree, tangents = spatial.KDTree(line_px), np.gradient(line_px, axis=0)
    reach = height_px // 2 // step_px + 1
    near = np.unique(line_px // step_px, axis=0)[:, None] + np.argwhere(np.ones((2 * reach + 1,) * 2)) - reach
    corners = (np.unique(near.reshape(-1, 2), axis=0)[:, None] + [(0, 0), (0, 1), (1, 1), (1, 0)]) * step_px
    nearest = tree.query(corners)[1]
    (x, y), (cos, sin) = (np.moveaxis(a, -1, 0) for a in (corners - line_px[nearest], tangents[nearest]))
    quads = np.stack([nearest + x * cos + y * sin, height_px / 2 + y * cos - x * sin], axis=-1)
    for square, quad in zip(corners.astype(int), quads, strict=True):
        low, high = np.floor(quad.min(axis=0)) - 2, np.ceil(quad.max(axis=0)) + 2
        if high[0] - low[0] < 4 * step_px:  # not across the inside of a sharp bend
            yield (*square[0], *square[2]), ((quad - low).ravel().tolist(), (*low, *high))
