"""OME-TIFF slides. OpenSlide sees neither their pyramid, which is in SubIFDs, nor their pixel size."""

from __future__ import annotations

import itertools
import operator
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np
import tifffile
from PIL import Image

from pcadtool.errors import IncompleteStudyError, InputError
from pcadtool.geometry import Array
from pcadtool.inputs import limits
from pcadtool.slides.slide import Slide

_MOST_PAGES = 100  # that are looked at
_UM_PER_UNIT = {"nm": 1e-3, "µm": 1.0, "μm": 1.0, "um": 1.0, "mm": 1e3, "cm": 1e4, "m": 1e6}


class _Level(NamedTuple):
    page: tifffile.TiffPage  # says how all planes are tiled and encoded
    planes: list[tifffile.TiffPage | tifffile.TiffFrame]


def open_ome(path: Path) -> Slide | None:
    """Return None for any other TIFF, and a pixel size of 0 if the file states none. The largest image is the slide."""
    with tifffile.TiffFile(path) as tiff:
        _check_whole(tiff)
        _check_one_plane(tiff)
        if not tiff.is_ome:
            return None
        series = sorted(tiff.series, key=lambda one: -one.size)
        levels = [_Level(one.keyframe, [p for p in one.pages if p is not None]) for one in series[0].levels]
        images = ElementTree.fromstring(tiff.ome_metadata or "").findall("{*}Image/{*}Pixels")
        page = levels[0].page
        if len(levels[0].planes) * page.samplesperpixel not in (3, 4) or page.dtype != np.uint8:
            raise InputError("the OME-TIFF is not one plane of 8-bit RGB; export the brightfield image as RGB")
        if sum(len(one.levels) > 1 or one.size * 4 > series[0].size for one in series if _is_scan(one, page)) > 1:
            raise InputError("the OME-TIFF holds several scanned areas; export each to a file of its own")
        if any(plane.parent is not tiff for level in levels for plane in level.planes):
            raise InputError("the OME-TIFF is spread over several files; export it as one")
        if np.prod(page.chunks[:2], dtype=float) > limits.MAX_PICTURE_PIXELS:
            raise InputError(f"the picture has over {limits.MAX_PICTURE_PIXELS:,} pixels; save it as a tiled TIFF")
        for level in levels:
            level.page.decode  # noqa: B018  built on first use, which needs the open file
        pixels = next((image for image in images if image.get("SizeX") == str(page.imagewidth)), images[0])
        profile = page.iccprofile
    across, down = (
        float(pixels.get(f"PhysicalSize{axis}") or 0) * _UM_PER_UNIT.get(pixels.get(f"PhysicalSize{axis}Unit", "um"), 0)
        for axis in "XY"
    )
    return Slide(
        (page.imagewidth, page.imagelength),
        (across, down),
        None,
        [_downsample(page, level.page) for level in levels],
        lambda level, corner, size: _region(path, levels[level], corner, size),
        profile,
    )


def _check_whole(tiff: tifffile.TiffFile) -> None:
    """OpenSlide takes a TIFF that was cut short for a plain picture, which has no resolution."""
    page = tiff.pages.first
    if max(map(operator.add, page.dataoffsets, page.databytecounts), default=0) > tiff.filehandle.size:
        raise IncompleteStudyError("the slide's file is cut short; copy it again")


def _check_one_plane(tiff: tifffile.TiffFile) -> None:
    """Of several pictures of full size, OpenSlide would silently read the first. Only Aperio's does it list."""
    if tiff.is_ome:
        planes = max(series.sizes.get("depth", 1) for series in tiff.series)
    elif tiff.is_svs or tiff.is_ndpi or tiff.is_scn:  # of the last two, it reads the plane that the scanner focused on
        return
    else:
        planes = sum(page.shape == tiff.pages.first.shape for page in itertools.islice(tiff.pages, _MOST_PAGES))
    if planes > 1:
        raise InputError(
            f"the file has {planes} focal planes or pictures; export the sharpest plane, or each picture on its own"
        )


def _is_scan(series: tifffile.TiffPageSeries, largest: tifffile.TiffPage) -> bool:
    """Tell a scanned area from a label, a macro image, or a coarser copy of the largest."""
    page = series.keyframe
    proportion = page.imagewidth * largest.imagelength / (page.imagelength * largest.imagewidth)
    is_copy = abs(proportion - 1) < 0.01 and page.imagewidth * 1.9 < largest.imagewidth
    return not is_copy and not any(word in series.name.lower() for word in ("label", "macro", "thumb", "overview"))


def _downsample(finest: tifffile.TiffPage, level: tifffile.TiffPage) -> float:
    """A level's size is rounded, so the ratio of the sizes is only near the whole factor."""
    ratio = finest.imagewidth / level.imagewidth
    return float(round(ratio)) if abs(finest.imagewidth / round(ratio) - level.imagewidth) <= 1 else ratio


def _region(path: Path, level: _Level, corner: tuple[int, int], size: tuple[int, int]) -> Image.Image:
    """Return RGBA, clear where there is no tile. Each call opens the file, so threads may share a slide."""
    page, planes = level
    separate, _, height, width, channels = page.shaped
    tile_rows, tile_columns = (page.tilelength, page.tilewidth) if page.is_tiled else (page.rowsperstrip, width)
    down, across = -(-height // tile_rows), -(-width // tile_columns)
    low, high = np.maximum(corner[::-1], 0), np.minimum(np.add(corner, size)[::-1], (height, width))
    region = np.zeros((size[1], size[0], 4), np.uint8)
    wanted = itertools.product(
        enumerate(itertools.product(planes, range(separate))),
        range(low[0] // tile_rows, -(-high[0] // tile_rows)),
        range(low[1] // tile_columns, -(-high[1] // tile_columns)),
    )
    with path.open("rb") as stream:
        for (channel, (plane, sample)), row, column in wanted if (high > low).all() else ():
            index = (sample * down + row) * across + column
            if not plane.databytecounts[index]:
                continue
            stream.seek(plane.dataoffsets[index])
            tile = page.decode(stream.read(plane.databytecounts[index]), index, jpegtables=plane.jpegtables)[0]
            assert tile is not None
            start = np.array([row * tile_rows, column * tile_columns])
            first, last = np.maximum(low, start), np.minimum(high, start + tile.shape[1:3])
            target = region[_box(first, last, np.array(corner[::-1]))]
            target[..., 3] = 255
            target[..., channel : channel + channels] = tile[0][_box(first, last, start)]
    return Image.fromarray(region)


def _box(first: Array, last: Array, origin: Array) -> tuple[slice, ...]:
    return tuple(map(slice, first - origin, last - origin))
