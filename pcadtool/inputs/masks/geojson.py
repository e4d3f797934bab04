"""GeoJSON as QuPath writes it. All features of one class are one outline."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pcadtool.errors import InputError
from pcadtool.geometry import Array, Box
from pcadtool.inputs.masks.meaning import Decision, Label, read_labels
from pcadtool.inputs.masks.polygons import gap_share, inside, is_nearly_closed
from pcadtool.inputs.masks.words import Meaning, named_meaning

_UNCLASSIFIED = "unclassified"
_ENCLOSED_SHARE = 0.9
_MAX_SHARE_OF_HOLES = 0.8
_STRAIGHT = 0.9  # the distance between a ruler's ends, as a share of its length
# An outline of all the tissue says nothing of what it is.
_WHOLE_TISSUE = re.compile(
    r"(?i)(whole|all|total)?[ _-]*(prostat\w*[ _-]*)?(tissue|gewebe|tissu|core|biopsy|section|specimen|foreground"
    r"|region|prostate)s?[ _-]*(area|outline|mask)?[\W\d_]*"
)
# The class and name of what findings.geojson shows beside the cancer.
_OUR_EQUIVOCAL = re.compile(r"Equivocal: Region \d+")
_OUR_OVERLAYS = re.compile(r"High grade: Region \d+, like pattern 4 or 5|Ignore\*: Not read: .*")


class Shape(NamedTuple):
    """A filled polygon, cut to its box. Points and open lines have no pixels, but `points` (x, y)."""

    name: str  # what says most of its meaning
    title: str  # the feature's own name
    classified: bool
    detected: bool  # a cell or tile, which nobody drew
    box: Box = ()
    pixels: Array | None = None
    points: Array | None = None

    @property
    def is_our_equivocal(self) -> bool:
        return bool(_OUR_EQUIVOCAL.fullmatch(f"{self.name}: {self.title}"))

    @property
    def is_our_note(self) -> bool:
        return self.is_our_equivocal or bool(_OUR_OVERLAYS.fullmatch(f"{self.name}: {self.title}"))

    @property
    def area(self) -> int:
        return 0 if self.pixels is None else int(np.count_nonzero(self.pixels))


def read_shapes(path: Path, scale: Array, size: Sequence[int]) -> list[Shape]:
    """`scale` takes the file's (x, y) to pixels of a mask of `size`."""
    content = json.loads(path.read_text(encoding="utf-8-sig"))
    try:
        outlines = [(_named(properties), *_parts(geometry)) for geometry, properties in _geometries(content, {})]
    except (LookupError, TypeError, AttributeError) as error:
        raise InputError("it is JSON, but not GeoJSON; export the annotations as GeoJSON") from error
    shapes = []
    for bare, polygons, marks in outlines:
        filled = (_filled([ring * scale - 0.5 for ring in rings], size) for rings in polygons)
        shapes += [bare._replace(box=box, pixels=pixels) for box, pixels in filled]
        shapes += [bare._replace(points=points * scale) for points in marks]
    return shapes


def paint(shapes: Sequence[Shape], size: Sequence[int]) -> Array:
    mask = np.zeros(size, bool)
    for shape in shapes:
        if shape.pixels is not None:
            mask[shape.box] |= shape.pixels
    return mask


def paint_lesions(
    shapes: Sequence[Shape],
    size: Sequence[int],
    chosen: Sequence[str],
    cancer: bool | None,
    tissue: Array | None = None,
) -> tuple[Array, list[Decision]]:
    notes = {s.name for s in shapes if s.is_our_note and not Label(None, s.name).is_among(chosen)}
    shapes = [shape for shape in shapes if not (shape.is_our_note and shape.name in notes)]
    classified = [shape for shape in shapes if shape.classified and not shape.detected]
    framing = [_is_frame(shape, classified, size, chosen) for shape in shapes]
    frames = {shape.name for shape, is_frame in zip(shapes, framing, strict=True) if is_frame}
    shapes = [shape for shape, is_frame in zip(shapes, framing, strict=True) if not is_frame]
    if not chosen and not any(shape.classified or _says_something(shape.name) for shape in shapes):
        shapes = [shape._replace(name=_UNCLASSIFIED) for shape in shapes]  # "Annotation 1", "Annotation 2"
    names = list(dict.fromkeys(shape.name for shape in shapes))
    areas = {shape.name for shape in shapes if shape.pixels is not None}
    labels = [Label(None, name, on_slide=True, points_only=name not in areas) for name in names]
    decisions = read_labels(labels, chosen, cancer)
    lesions = {name for name, decision in zip(names, decisions, strict=True) if decision.is_lesion}
    mask = _with_holes(shapes, lesions, size)
    for shape in shapes:
        if shape.name in lesions:
            _check_kept(shape, mask, tissue)
    marks = [shape for shape in shapes if shape.name in lesions and shape.points is not None]
    outlined = paint([shape for shape in shapes if shape.name in lesions], size) if marks else mask
    for shape in marks:
        _check_outlined(shape, outlined)
    left_out = [
        *(f'"{name}": left out, as a frame around others' for name in sorted(frames)),
        *(f'"{name}": left out, as the model\'s own note' for name in sorted(notes)),
        *(f'"{name}": its points and open lines are left out' for name in sorted({shape.name for shape in marks})),
    ]
    return mask, decisions + [Decision(False, text) for text in left_out]


def _with_holes(shapes: Sequence[Shape], lesions: set[str], size: Sequence[int]) -> Array:
    """Paint from the largest down, so that benign glands drawn inside a tumour are holes in it, and the reverse."""
    mask = np.zeros(size, bool)
    for shape in sorted(shapes, key=lambda shape: (-shape.area, shape.name in lesions)):
        if shape.pixels is None:
            continue
        if shape.name in lesions:
            mask[shape.box] |= shape.pixels
        elif not shape.detected and not _WHOLE_TISSUE.fullmatch(shape.name) and _is_inside(shape, mask):
            mask[shape.box] &= ~shape.pixels
    return mask


def _check_kept(shape: Shape, mask: Array, tissue: Array | None) -> None:
    """Holes that leave next to nothing of a cancer contradict it."""
    if shape.pixels is None:
        return
    kept = mask[shape.box][shape.pixels if tissue is None else shape.pixels & tissue[shape.box]]
    if kept.sum() < (1 - _MAX_SHARE_OF_HOLES) * len(kept):
        raise InputError(f'an outline of "{shape.name}" is filled by one of another class; delete one of the two')


def _check_outlined(mark: Shape, outlined: Array) -> None:
    """A point or open line may mark a cancer that has no outline. Straight and without a class, it is a ruler."""
    assert mark.points is not None
    if mark.detected or (not mark.classified and not _says_something(mark.name) and gap_share(mark.points) > _STRAIGHT):
        return
    points = np.concatenate([mark.points, (mark.points[1:] + mark.points[:-1]) / 2])
    rows, columns = np.clip(points[:, ::-1], 0, np.subtract(outlined.shape, 1)).astype(int).T
    if outlined[rows, columns].mean() < 1 / 3:  # a line across a cancer may end outside it
        raise InputError(f'a point or open line of "{mark.name}" lies outside its outlines; close it, or delete it')


def _is_frame(shape: Shape, classified: Sequence[Shape], size: Sequence[int], chosen: Sequence[str]) -> bool:
    """A region without a class, drawn around classified ones, is only where the annotator worked."""
    if shape.classified or not classified or _says_something(shape.name) or Label(None, shape.name).is_among(chosen):
        return False
    mask = paint([shape], size)
    return any(_is_inside(other, mask) for other in classified)


def _says_something(name: str) -> bool:
    return named_meaning(name, on_slide=True) is not Meaning.UNKNOWN


def _is_inside(shape: Shape, mask: Array) -> bool:
    return bool(shape.area) and mask[shape.box][shape.pixels].mean() >= _ENCLOSED_SHARE


def _geometries(content: Any, properties: Any) -> Iterator[tuple[Any, Any]]:
    """Yield each geometry with its feature's properties."""
    if isinstance(content, list):
        for item in content:
            yield from _geometries(item, properties)
    elif content["type"] == "Feature":
        yield from _geometries(content["geometry"] or [], content.get("properties") or {})
    elif content["type"] in ("FeatureCollection", "GeometryCollection"):
        yield from _geometries(content["features" if "features" in content else "geometries"], properties)
    else:
        yield content, properties


def _named(properties: Any) -> Shape:
    """The class names a feature, unless only its own name says something. A derived class is a list of `names`."""
    kind, title = properties.get("classification") or "", str(properties.get("name") or "")
    if isinstance(kind, dict):
        kind = kind.get("names") or kind.get("name") or ""
    kind = ": ".join(kind) if isinstance(kind, list) else str(kind)
    name = kind if kind and (_says_something(kind) or not _says_something(title)) else title or _UNCLASSIFIED
    return Shape(name, title, bool(kind), properties.get("objectType") in ("detection", "cell", "tile"))


def _parts(geometry: Any) -> tuple[list[list[Array]], list[Array]]:
    """Return each polygon's rings, and the points and open lines. A line that nearly closes is a polygon."""
    kind = geometry["type"].removeprefix("Multi")
    parts = geometry["coordinates"] if geometry["type"] != kind else [geometry["coordinates"]]
    if kind == "Polygon":
        return [[np.array(ring, float)[:, :2] for ring in rings] for rings in parts], []
    lines = [np.array(part, float, ndmin=2)[:, :2] for part in parts if part]
    return [[line] for line in lines if is_nearly_closed(line)], [line for line in lines if not is_nearly_closed(line)]


def _filled(rings: Sequence[Array], size: Sequence[int]) -> tuple[Box, Array]:
    low = np.maximum(np.floor(rings[0].min(axis=0)), 0).astype(int)
    high = np.minimum(np.ceil(rings[0].max(axis=0)) + 1, size[::-1]).astype(int)
    if (high <= low).any():
        raise InputError("an outline lies outside the slide; give coordinates in pixels of its first level")
    pixels = np.logical_xor.reduce(
        [inside((ring - low)[:, ::-1], tuple(high - low)[::-1], overlaps=True) for ring in rings]
    )
    if not pixels.any():  # smaller than a pixel
        pixels[len(pixels) // 2, pixels.shape[1] // 2] = True
    return (slice(low[1], high[1]), slice(low[0], high[0])), pixels
