"""Put the outlines of a mask picture, GeoJSON or SEG on a slide's grid."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from pcadtool.errors import InputError, reason
from pcadtool.geometry import Array, Grid, Volume
from pcadtool.inputs.masks.files import naming, read_segments
from pcadtool.inputs.masks.geojson import Shape, paint, paint_lesions, read_shapes
from pcadtool.inputs.masks.meaning import read_values
from pcadtool.inputs.masks.on_tissue import tissue_inside
from pcadtool.inputs.masks.pictures import DAMAGE, read_picture
from pcadtool.inputs.masks.references import lesion_segments, merge
from pcadtool.inputs.masks.segment import LesionMask
from pcadtool.inputs.masks.words import Meaning, named_meaning
from pcadtool.slides.slide import Layout


def is_geojson(path: Path) -> bool:
    return path.suffix.lower() in (".geojson", ".json")


def read_slide_mask(path: Path, layout: Layout, um_per_px: float, chosen: Sequence[str] = ()) -> Volume:
    """Return 1 inside the outlines of cancer, on the slide's grid at the given resolution."""
    return read_slide_lesions(path, layout, um_per_px, chosen).volume


def read_slide_lesions(
    path: Path,
    layout: Layout,
    um_per_px: float,
    chosen: Sequence[str] = (),
    label: bool | None = None,
    *,
    tissue: Array | None = None,
) -> LesionMask:
    """`chosen` is `--lesion-segments`, and `label` says whether the slide has cancer.

    Given the `tissue` as a boolean (row, column) array, only the tissue inside the outlines is returned.
    """
    grid, scale = layout.grid(um_per_px), np.array(layout.pixel_um) / um_per_px
    if path.suffix.lower() == ".dcm":
        segments = read_segments(path, grid)
        with naming(path):
            lesions, names = lesion_segments(segments, chosen, label)
        mask = merge([segment.mask() for segment in lesions], grid, path.name).array[0] > 0
    else:
        with _reading(path):
            if is_geojson(path):
                shapes = read_shapes(path, scale, grid.shape[1:])
                mask, decisions = paint_lesions(shapes, grid.shape[1:], chosen, label, tissue)
            else:
                picture = read_picture(path, (scale * layout.size_px)[::-1], grid.shape[1:])
                values = np.unique(picture.values[picture.values > 0])
                decisions = read_values(list(map(picture.name, values.tolist())), chosen, label, on_slide=True)
                mask = np.isin(picture.values, values[[decision.is_lesion for decision in decisions]])
        names = tuple(decision.text for decision in decisions)
    if tissue is not None:
        with naming(path):
            mask, empty = tissue_inside(mask, tissue, um_per_px)
        names += (f"left out: {empty} outline{'s' * (empty > 1)} without tissue",) * bool(empty)
    return LesionMask(_volume(mask, grid), names)


def read_slide_equivocal(path: Path, layout: Layout, um_per_px: float) -> Volume:
    """Return 1 in the model's equivocal regions, where one of our own files still has them."""
    grid = layout.grid(um_per_px)
    if path.suffix.lower() == ".dcm":
        segments = read_segments(path, grid)
        return merge([s.mask() for s in segments if s.label.meaning is Meaning.EQUIVOCAL], grid, path.name)
    shapes = read_slide_shapes(path, layout, um_per_px) if is_geojson(path) else []
    return _volume(paint([shape for shape in shapes if shape.is_our_equivocal], grid.shape[1:]), grid)


def read_slide_glands(path: Path, layout: Layout, um_per_px: float) -> Volume:
    """Return 1 inside the outlines of glands, benign or not: all but those of stroma, tissue and the like."""
    grid, scale = layout.grid(um_per_px), np.array(layout.pixel_um) / um_per_px

    def is_gland(name: str) -> bool:
        return named_meaning(name, on_slide=True) is not Meaning.OTHER and not name.endswith("*")

    if path.suffix.lower() == ".dcm":
        return merge([s.mask() for s in read_segments(path, grid) if is_gland(s.label.name)], grid, path.name)
    if is_geojson(path):
        shapes = [shape for shape in read_slide_shapes(path, layout, um_per_px) if is_gland(shape.name)]
        return _volume(paint(shapes, grid.shape[1:]), grid)
    with _reading(path):
        return _volume(read_picture(path, (scale * layout.size_px)[::-1], grid.shape[1:]).values > 0, grid)


def read_slide_shapes(path: Path, layout: Layout, um_per_px: float) -> list[Shape]:
    """Return the features of a GeoJSON file one by one."""
    with _reading(path):
        return read_shapes(path, np.array(layout.pixel_um) / um_per_px, layout.shape_at(um_per_px))


def _volume(mask: Array, grid: Grid) -> Volume:
    return Volume(mask[None].astype(np.uint8), grid)


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[None]:
    with naming(path):
        try:
            yield
        except FileNotFoundError as error:
            raise InputError("there is no such file; correct the path") from error
        except DAMAGE as error:
            raise InputError(f"it is not a readable mask ({reason(error)}); give a picture, GeoJSON or SEG") from error
