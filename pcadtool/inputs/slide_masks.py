"""Read outlines on slides: mask pictures, GeoJSON as QuPath writes it, and DICOM."""

from __future__ import annotations

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from pcadtool.errors import InputError, reason
from pcadtool.geometry import Array, Grid, Volume
from pcadtool.inputs.references import lesion_segments, read_segments
from pcadtool.slides.slide import Layout

_NOT_CANCER = {"tissue", "stroma", "benign", "normal", "negative", "other", "ignore*", "region*", "immune cells"}


def read_slide_mask(path: Path, layout: Layout, um_per_px: float) -> Volume:
    """Return 1 inside the outlines, on the slide's grid at the given resolution."""
    grid = layout.grid(um_per_px)
    try:
        if path.suffix.lower() == ".dcm":
            masks = [s.mask.resample(grid).array for s in lesion_segments(read_segments(path, grid), path.name, ())]
            return Volume(np.max([np.zeros(grid.shape, np.uint8), *masks], axis=0), grid)
        scale = np.array(layout.pixel_um) / um_per_px
        if path.suffix.lower() in (".geojson", ".json"):
            mask = _filled(json.loads(path.read_text(encoding="utf-8-sig")), scale, grid)
        else:
            mask = _picture(path, np.array(layout.size_px) * scale, grid)
    except (OSError, ValueError, KeyError, TypeError, AttributeError, Image.DecompressionBombError) as error:
        raise InputError(
            f"{path.name} is not a readable mask ({reason(error)}); give a picture, GeoJSON or SEG"
        ) from error
    return Volume(mask[None].astype(np.uint8), grid)


def _picture(path: Path, size: Array, grid: Grid) -> Array:
    """The picture spans the slide, at any scale; whatever is not 0 is inside."""
    with Image.open(path) as picture:
        if abs(picture.width / picture.height / (size[0] / size[1]) - 1) > 0.02:
            raise InputError(f"{path.name} has other proportions than its slide; check that they belong together")
        values = np.asarray(picture if picture.mode in ("L", "P", "1", "I;16") else picture.convert("L"))
    inside = Image.fromarray(values > (values.max() // 2 if path.suffix.lower() in (".jpg", ".jpeg") else 0)).convert(
        "L"
    )
    mask = Image.new("L", list(grid.shape[:0:-1]))
    mask.paste(inside.resize(np.maximum(np.rint(size), 1).astype(int).tolist(), Image.Resampling.BOX))
    return np.asarray(mask) > 127


def _filled(content: Any, scale: Array, grid: Grid) -> Array:
    mask = np.zeros(grid.shape[1:], bool)
    for rings in _polygons(content):
        points = [np.array(ring, float)[:, :2] * scale - 0.5 for ring in rings]
        low = np.maximum(np.floor(points[0].min(axis=0)), 0).astype(int)
        high = np.minimum(np.ceil(points[0].max(axis=0)) + 1, grid.shape[:0:-1]).astype(int)
        if (high <= low).any():
            raise InputError("an outline lies outside the slide; give coordinates in pixels of its first level")
        canvas = Image.new("1", (high - low).tolist())
        for index, ring in enumerate(points):
            ImageDraw.Draw(canvas).polygon(np.rint(ring - low).ravel().tolist(), fill=int(index == 0))
        mask[low[1] : high[1], low[0] : high[0]] |= np.asarray(canvas)
    return mask


def _polygons(content: Any) -> Iterator[list[Any]]:
    """Yield each polygon's rings, leaving out features that are classed as something else than cancer."""
    if isinstance(content, list):
        for item in content:
            yield from _polygons(item)
    elif content["type"] == "FeatureCollection":
        yield from _polygons(content["features"])
    elif content["type"] == "Feature":
        name = ((content.get("properties") or {}).get("classification") or {}).get("name", "")
        if name.casefold() not in _NOT_CANCER:
            yield from _polygons(content["geometry"])
    elif content["type"] in ("Polygon", "MultiPolygon"):
        yield from [content["coordinates"]] if content["type"] == "Polygon" else content["coordinates"]
