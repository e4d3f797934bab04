"""Calibrate a slide on its own glass and tissue, so that a dim lamp or a wrong gamma does not decide."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy import ndimage

from pcadtool.geometry import Array
from pcadtool.slides.sampling import thumbnail_of, tissue_fields
from pcadtool.slides.scan import SURVEY_UM
from pcadtool.slides.slide import FILLER_LEVEL, Slide
from pcadtool.slides.stain import channels_exchanged, gamma_correction

_FIELDS, _FIELD_PX = 12, 24  # how many places are looked at closely, and their size
_FLAT_LEVELS = 4.0  # the standard deviation within a field of glass; tissue has several times more
_BLACK_LEVEL, _BLACK_RIM_SHARE = 2, 0.4  # black ink does not frame a slide
_TILE_STEP_PX = 16  # the side of a tile is a multiple of this
_DIMMEST_LEVEL = 100
_STRONGEST_TINT = 0.65  # the weakest channel over the strongest
_BRIGHTER_LEVELS, _BRIGHTER_SHARE = 10, 0.05  # tissue only absorbs, so little may outshine the glass


def calibrated(slide: Slide) -> tuple[Slide, Array]:
    """Return the slide with white glass, and its thumbnail. Without any glass, the colours stay as they are."""
    thumbnail = thumbnail_of(slide)
    black = thumbnail.max(axis=-1) <= _BLACK_LEVEL
    if _frames_the_slide(black) or _follows_the_tiles(black, slide):
        slide = replace(slide, black_filler=True)
        thumbnail = thumbnail_of(slide)
    red, green, blue = white = _glass_colour(slide, thumbnail)
    slide = replace(slide, white=(int(red), int(green), int(blue)))
    thumbnail = np.minimum(thumbnail * (255 / white).astype(np.float32), 255).astype(np.uint8)
    if len(fields := tissue_fields(slide, thumbnail)):
        slide = replace(slide, gamma=gamma_correction(fields), channels_exchanged=channels_exchanged(fields))
    return slide, np.rint(255 * np.linspace(0, 1, 256) ** slide.gamma).astype(np.uint8)[thumbnail]


def _frames_the_slide(black: Array) -> bool:
    inner = black[1:-2, 1:-2]  # the outermost pixels are partly off the slide
    rim = [side for image in (inner, inner.T) for side in (image[:1], image[-1:])]
    return bool(inner.size and np.mean([side.mean() for side in rim]) > _BLACK_RIM_SHARE)


def _follows_the_tiles(black: Array, slide: Slide) -> bool:
    """Say whether the edges of the black run along the file's tiles wherever we look, as those of ink never do."""
    edges = np.argwhere(black & ~ndimage.binary_erosion(black, border_value=1))
    step_px = SURVEY_UM / np.array(slide.pixel_um)
    blocks, straight = int(6 * step_px.max() / _TILE_STEP_PX) + 2, []
    for place in edges[:: len(edges) // _FIELDS or 1]:
        x, y = (((place[::-1] + 0.5) * step_px / _TILE_STEP_PX - blocks / 2).astype(int) * _TILE_STEP_PX).tolist()
        field = np.asarray(slide.read_level(0, (x, y), (blocks * _TILE_STEP_PX,) * 2))
        dark = (field[..., :3].max(axis=-1) <= _BLACK_LEVEL).reshape(blocks, _TILE_STEP_PX, blocks, _TILE_STEP_PX)
        share = dark.mean(axis=(1, 3))
        straight.append(np.abs(share - share.round()).max() < 0.5 / _TILE_STEP_PX)
    return bool(straight) and all(straight)


def _glass_colour(slide: Slide, thumbnail: Array) -> Array:
    """Glass is the brightest thing that was scanned, and has no texture."""
    filler = thumbnail.min(axis=-1) >= FILLER_LEVEL
    filler[-1] = filler[:, -1] = True
    scanned = ~ndimage.maximum_filter(filler, 3)
    places, colours = np.argwhere(scanned), thumbnail[scanned]
    um_per_px, flat = SURVEY_UM / _FIELD_PX, []
    # Among the brightest, not the very brightest: those are glints and noise.
    brightest = np.argsort(colours.min(axis=1), kind="stable")[::-1][: max(len(colours) // 20, _FIELDS)]
    for row, column in places[brightest[:: len(brightest) // _FIELDS or 1]] * _FIELD_PX:
        field = slide.read(row, column, _FIELD_PX, _FIELD_PX, um_per_px).reshape(-1, 3)
        if field.std(axis=0).max() < _FLAT_LEVELS:
            flat.append(field.mean(axis=0))
    if flat:
        white = np.rint(np.median(flat, axis=0))
        outshone = np.mean((colours > white + _BRIGHTER_LEVELS).any(axis=1)) > _BRIGHTER_SHARE
        if white.min() >= max(_DIMMEST_LEVEL, _STRONGEST_TINT * white.max()) and not outshone:
            return np.asarray(white)
    return np.full(3, 255.0)
