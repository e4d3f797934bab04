"""Say for each cell whether it holds tissue that can be read, and if not, why not.

Everything is measured in optical density, to which a dim lamp or a film of ink only adds a constant. The limits were
set between real H&E from five laboratories and blurred, inked or miscoloured copies of it.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from pcadtool.geometry import Array
from pcadtool.results.slides import Kind
from pcadtool.slides.tissue import coarsen, is_stained

_DENSITY = -np.log((np.arange(256, dtype=np.float32) + 16) / 271)  # the offset tames the noise of dark pixels
_WINDOW_CELLS = 11
_FAINTEST_LEVEL = 218  # of anything that is not H&E
_FAINTEST_PEN = 0.35
_DENSEST = 1.15  # of a single layer of tissue
# Sharpness is the detail over a near step, divided by that over a far one. An edge has 0.33, and noise 1.
_NEAR_PX, _FAR_PX, _LEAST_SHARPNESS = 2, 6, 0.36
_TEXTURE_SHARPNESS = (0.45, 0.92)  # without the colours of H&E, tissue must be told from a pen stroke's edges
_LEAST_DETAIL, _LEAST_DETAIL_SHARE = 0.03, 0.1  # tissue has one of these: a density, or a share of its mean
# Both dyes absorb green most. These are shares of the summed density by which green exceeds red and blue.
_OVER_RED, _OVER_BLUE, _INK_OVER_RED = 0.07, 0.04, -0.04
_LEAST_GREEN_DETAIL = 0.6  # over red's; a JPEG's brightness and colour that are taken for RGB leave all detail in red
_ONE_DYE_LEVELS = 1.5  # how closely red follows green where there is only one pigment
_LEAST_FAULT_CELLS = 7  # across
_FOLD_CONTRAST, _FOLD_SURROUND_CELLS, _FOLD_WIDTH_CELLS, _FOLD_LENGTH_CELLS = 1.35, 61, 3, 36
_THINNEST_SURROUND = 0.8  # beside paler things, such as secretions, ordinary tissue would pass for a fold


def absorbs(rgb: Array) -> Array:
    """Mark whatever is not bare glass."""
    return np.asarray(is_stained(rgb) | (rgb.sum(axis=-1, dtype=np.uint16) < 3 * _FAINTEST_LEVEL))


class _Colour(NamedTuple):
    """Optical densities around each cell."""

    red: Array
    green: Array
    blue: Array

    @property
    def density(self) -> Array:
        return np.asarray((self.red + self.green + self.blue) / 3)


class _Detail(NamedTuple):
    """How much the density varies around each cell: over a near step in grey, and over a far one in two channels."""

    near: Array
    far_red: Array
    far_green: Array

    @property
    def sharpness(self) -> Array:
        return np.asarray(2 * self.near / (self.far_red + self.far_green))


class _Surroundings:
    """Averages over the cells around each cell, leaving out the glass."""

    def __init__(self, present: Array) -> None:
        self._present = present.astype(np.float32)
        self._weights: dict[int, Array] = {}

    def mean(self, values: Array, cells: int = _WINDOW_CELLS) -> Array:
        if cells not in self._weights:
            self._weights[cells] = np.maximum(ndimage.uniform_filter(self._present, cells, np.float64), 1e-6)
        return np.asarray(ndimage.uniform_filter(values * self._present, cells, np.float64) / self._weights[cells])


def classify(pixels: Array, colours: Array) -> Array:
    """Return each cell's `Kind`, given (row, column, RGB) at 1.4 µm and the cells' mean colours."""
    present, densities = absorbs(colours), np.moveaxis(_DENSITY[colours], -1, 0)
    around = _Surroundings(present)
    colour, detail = _Colour(*map(around.mean, densities)), _detail(pixels, len(pixels) // len(colours), around)
    dyed, textured = _has_he_colours(colour, detail), _is_textured(colour, detail)
    rules = (
        (~present, Kind.GLASS),
        (dyed & _is_sharp(colour, detail) & (colour.density <= _DENSEST), Kind.READABLE),
        (textured & _has_ink_colours(colour), Kind.INK),
        (textured, Kind.NOT_HE),
        (dyed & _has_two_dyes(colours, around), Kind.OUT_OF_FOCUS),
        (colour.density > _FAINTEST_PEN, Kind.PEN),
    )
    kinds: Array = np.select([cells for cells, _ in rules], [kind for _, kind in rules], Kind.GLASS).astype(np.uint8)
    _forgive_specks(kinds, is_stained(colours))
    tissue = (kinds == Kind.READABLE) | (dyed & (kinds == Kind.INK))
    kinds[_folds(tissue & _is_doubled(densities, around))] = Kind.FOLD
    return kinds


def _detail(pixels: Array, cell_px: int, around: _Surroundings) -> _Detail:
    def curvature(image: Array, step_px: int) -> Array:
        """Return how far pixels lie from the mean of those a step away, down and across."""
        wrapped, inner, down, across = np.pad(image, step_px, "wrap"), slice(step_px, -step_px), 2 * image, 2 * image
        for side in (
            slice(-2 * step_px),
            slice(2 * step_px, None),
        ):  # in place, since this is a tenth of a slide's time
            down -= wrapped[side, inner]
            across -= wrapped[inner, side]
        bends = np.add(np.abs(down, out=down), np.abs(across, out=across), out=down)
        return around.mean(coarsen(bends, cell_px)) / 4 + 1e-4

    red, green = _DENSITY[pixels[..., 0]], _DENSITY[pixels[..., 1]]
    return _Detail(curvature((red + green) / 2, _NEAR_PX), curvature(red, _FAR_PX), curvature(green, _FAR_PX))


def _has_detail(colour: _Colour, detail: _Detail) -> Array:
    return np.asarray(detail.near > np.minimum(_LEAST_DETAIL, _LEAST_DETAIL_SHARE * colour.density))


def _is_sharp(colour: _Colour, detail: _Detail) -> Array:
    return np.asarray(_has_detail(colour, detail) & (detail.sharpness > _LEAST_SHARPNESS))


def _is_textured(colour: _Colour, detail: _Detail) -> Array:
    least, most = _TEXTURE_SHARPNESS
    return np.asarray(_has_detail(colour, detail) & (detail.sharpness > least) & (detail.sharpness < most))


def _has_he_colours(colour: _Colour, detail: _Detail) -> Array:
    red, green, blue = colour
    absorbs_green = (green - red > _OVER_RED * 3 * colour.density) & (green - blue > _OVER_BLUE * 3 * colour.density)
    return np.asarray(absorbs_green & (detail.far_green > _LEAST_GREEN_DETAIL * detail.far_red))


def _has_ink_colours(colour: _Colour) -> Array:
    return np.asarray((colour.green - colour.red < _INK_OVER_RED * 3 * colour.density) | (colour.density > _DENSEST))


def _has_two_dyes(colours: Array, around: _Surroundings) -> Array:
    """Fit red to green by a line. With one pigment, as in a pen stroke, hardly anything is left over."""
    red, green = colours[..., 0].astype(float), colours[..., 1].astype(float)
    mean_red, mean_green = around.mean(red), around.mean(green)
    red_variance, green_variance = around.mean(red**2) - mean_red**2, around.mean(green**2) - mean_green**2
    covariance = around.mean(red * green) - mean_red * mean_green
    return np.asarray(red_variance - covariance**2 / (green_variance + 1e-3) > _ONE_DYE_LEVELS**2)


def _is_doubled(densities: Array, around: _Surroundings) -> Array:
    """Green and blue show the amount of tissue; red would show crowded nuclei."""
    amount = densities[1] + densities[2]
    usual = np.maximum(around.mean(amount, _FOLD_SURROUND_CELLS), _THINNEST_SURROUND)
    return np.asarray(around.mean(amount, _FOLD_WIDTH_CELLS) > _FOLD_CONTRAST * usual)


def _forgive_specks(kinds: Array, stained: Array) -> None:
    """Secretions, blood and the inked margin of a core are small, and no fault of the slide."""
    faulty = (kinds != Kind.GLASS) & (kinds != Kind.READABLE)
    solid = ndimage.minimum_filter(ndimage.maximum_filter(faulty, 3), _LEAST_FAULT_CELLS + 2)
    specks = faulty & ~ndimage.maximum_filter(solid, 2 * _LEAST_FAULT_CELLS + 1)
    beside_tissue = ndimage.maximum_filter(kinds == Kind.READABLE, _WINDOW_CELLS)
    kinds[specks] = np.where(stained & beside_tissue, Kind.READABLE, Kind.GLASS)[specks]


def _folds(dark: Array) -> Array:
    """A fold is a long straight band of doubled tissue. Dark epithelium is thinner, or winds."""
    labels, _ = ndimage.label(ndimage.binary_opening(dark, np.ones((_FOLD_WIDTH_CELLS,) * 2, bool)))
    folds = np.zeros(dark.shape, bool)
    for label, box in enumerate(ndimage.find_objects(labels), 1):
        own = labels[box] == label
        width, length = np.sqrt(12 * np.abs(np.linalg.eigvalsh(np.cov(np.argwhere(own).T))))
        if length > max(_FOLD_LENGTH_CELLS, 3 * width):
            folds[box] |= own
    return folds
