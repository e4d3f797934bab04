"""Mask pictures that span a slide, at any scale. A TIFF is read tile by tile, however large it is."""

from __future__ import annotations

import struct
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, PngImagePlugin
from scipy import ndimage

from pcadtool.errors import InputError
from pcadtool.geometry import Array
from pcadtool.inputs import limits

# Pillow reports damage as OSError or SyntaxError, tifffile as ValueError and its codecs as RuntimeError.
DAMAGE = (OSError, SyntaxError, RuntimeError, ValueError, IndexError, struct.error, Image.DecompressionBombError)
_PROPORTION_TOLERANCE = 0.02
_MAX_TIFF_PIXELS = 2**36
_MAX_LABELS = 16  # more values than these are soft edges
_MIN_SOFT_PEAK = 64

# Takes a picture's rows and columns, and returns those of each that are wanted.
Sampler = Callable[[int, int], tuple[Array, Array]]


class Picture(NamedTuple):
    values: Array
    coloured: bool  # the values are 0xRRGGBB

    def name(self, value: int) -> str:
        return f"#{value:06x}" if self.coloured else str(value)


def read_picture(path: Path, size: Array, shape: Sequence[int]) -> Picture:
    """Return the value at the centre of each pixel of `shape`, in which the slide measures `size` (rows, columns)."""
    samples, lossy, enlarge = sample_picture(path, size, shape)
    values, coloured = _labels(samples, lossy)
    return Picture(values[enlarge], coloured)


def sample_picture(source: Path | Array, size: Array, shape: Sequence[int]) -> tuple[Array, bool, tuple[Array, ...]]:
    """Return the (row, column, channel) that `shape` needs, whether they are lossy, and the index that spreads them."""
    enlarge: list[Array] = []

    def sampler(*pixels: int) -> tuple[Array, Array]:
        if abs(pixels[0] / pixels[1] / (size[0] / size[1]) - 1) > _PROPORTION_TOLERANCE:
            raise InputError("it has other proportions than its slide; check that they belong together")
        wanted = []
        for count, extent, own in zip(shape, size, pixels, strict=True):
            index = np.minimum((np.arange(count) + 0.5) * own / extent, own - 1).astype(int)
            unique, inverse = np.unique(index, return_inverse=True)
            wanted.append(unique)
            enlarge.append(inverse)
        return wanted[0], wanted[1]

    if isinstance(source, np.ndarray):
        samples, lossy = np.atleast_3d(source[np.ix_(*sampler(*source.shape[:2]))]), False
    else:
        samples, lossy = (_sample_tiff if source.suffix.lower() in (".tif", ".tiff") else _sample_plain)(
            source, sampler
        )
    return samples, lossy, np.ix_(*enlarge)


def _sample_tiff(path: Path, sampler: Sampler) -> tuple[Array, bool]:
    """Take the finest level, since a pyramid's others may hold averages of labels."""
    import tifffile

    with tifffile.TiffFile(path) as tiff:
        page = tiff.pages.first
        planes, _, height, width, channels = page.shaped
        if height * width > _MAX_TIFF_PIXELS or np.prod(page.chunks, dtype=float) > limits.MAX_VOXELS * channels:
            raise InputError("it is too large to read; save it as a tiled TIFF, or at a coarser level")
        rows, columns = sampler(height, width)
        samples = np.zeros((len(rows), len(columns), planes * channels), page.dtype)
        for tile, (plane, _, top, left, _), _ in page.segments(maxworkers=1, buffersize=2**24):
            if tile is not None:
                down = slice(*np.searchsorted(rows, [top, top + tile.shape[1]]))
                across = slice(*np.searchsorted(columns, [left, left + tile.shape[2]]))
                part = tile[0][np.ix_(rows[down] - top, columns[across] - left)]
                samples[down, across, plane : plane + channels] = part
        return samples, page.compression == tifffile.COMPRESSION.JPEG


def _sample_plain(path: Path, sampler: Sampler) -> tuple[Array, bool]:
    # Image.open has a limit of its own, which can only be changed for the whole process.
    with (PngImagePlugin.PngImageFile if path.suffix.lower() == ".png" else Image.open)(path) as picture:
        if picture.width * picture.height > limits.MAX_VOXELS:
            raise InputError(f"it has over {limits.MAX_VOXELS:,} pixels; save it as a tiled TIFF")
        rows, columns = sampler(picture.height, picture.width)
        lines = [np.asarray(picture.crop((0, row, picture.width, row + 1)))[0, columns] for row in rows.tolist()]
        return np.atleast_3d(lines), picture.format == "JPEG"


def _labels(samples: Array, lossy: bool) -> tuple[Array, bool]:
    """Return one value a pixel. Labels may be grey, in one channel as PANDA has them, or colours."""
    if samples.dtype.kind == "f":
        samples = np.nan_to_num(samples) + 0.5
    samples = samples.clip(0).astype(np.uint8 if samples.itemsize == 1 else np.uint32)
    if samples.shape[2] in (2, 4):
        samples, alpha = samples[..., :-1], samples[..., -1:]
        samples = samples * (alpha > 0) if samples.any() or alpha.all() else alpha
    values = samples.max(axis=2)
    coloured = np.count_nonzero(samples.any(axis=(0, 1))) > 1 and not (samples == samples[..., :1]).all()
    if (lossy or len(np.unique(values)) > _MAX_LABELS) and (peak := int(values.max())) >= _MIN_SOFT_PEAK:
        between = (values > peak // 4) & (values < peak * 3 // 4)
        # Compression and antialiasing blur the edges of a plain mask, but leave no wide areas of other values.
        if not ndimage.binary_erosion(between, np.ones((5, 5))).any() and (values <= peak // 4).any():
            return (values > peak // 2) * np.uint8(255), False
    if lossy and values.min() < values.max():
        raise InputError("JPEG compression has mixed its values; save it as PNG or as a lossless TIFF")
    return (samples[..., :3] @ np.array([2**16, 2**8, 1], np.uint32), True) if coloured else (values, False)
