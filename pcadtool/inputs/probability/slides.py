"""A slide's map: a heat-map picture that spans it, or WSInfer's table of patches."""

from __future__ import annotations

import csv
import re
from pathlib import Path

import numpy as np
from scipy import ndimage

from pcadtool.errors import InputError, reason
from pcadtool.geometry import Array
from pcadtool.inputs.masks.pictures import DAMAGE, sample_picture
from pcadtool.inputs.masks.words import Meaning, named_meaning
from pcadtool.inputs.probability.values import MAX_LABELS, as_probability, reading
from pcadtool.slides.outside import HeatMap
from pcadtool.slides.scan import CELL_UM
from pcadtool.slides.slide import Slide

_PATCH_COLUMNS = ("minx", "miny", "width", "height")
_PREFIX = "prob_"
_GRADE = re.compile(r"(?i)grade[ _]?[345]")  # the classes of WSInfer's prostate model
_MAX_TABLE_BYTES = 2**28
_HIGHEST_PATTERN = 5  # masks label Gleason patterns that touch each other


def read_heat_map(source: object, slide: Slide) -> HeatMap:
    """`source` is a path, or an array of (row, column) that spans the slide as a picture does."""
    cells_per_px = np.array(slide.pixel_um) / CELL_UM
    with reading(source):
        if isinstance(source, Path) and source.suffix.lower() == ".csv":
            return _painted(*_read_patches(source), slide, cells_per_px)
        if not isinstance(source, Path) and not (isinstance(source, np.ndarray) and source.ndim == 2 and source.size):
            raise InputError("it is neither a path nor a 2D array; give one that spans the slide")
        try:
            samples, _, enlarge = sample_picture(source, (cells_per_px * slide.size_px)[::-1], slide.shape_at(CELL_UM))
        except DAMAGE as error:
            raise InputError(f"it is no picture ({reason(error)}); give a PNG, a TIFF or WSInfer's CSV") from error
        probability, reach = _of_picture(samples)
    return HeatMap(probability[enlarge], reach[enlarge])


def _of_picture(samples: Array) -> HeatMap:
    reach = np.ones(samples.shape[:2], bool)
    if samples.shape[2] in (2, 4):
        samples, reach = samples[..., :-1], samples[..., -1] > 0
    samples = np.where(reach[..., None], samples, samples.dtype.type(0))
    values = samples.max(axis=2)
    used = samples[..., samples.any(axis=(0, 1))]  # PANDA's masks fill one channel only
    if np.any(used < values[..., None]):
        raise InputError("it is in colours, which do not state probabilities; save the values as a grey picture")
    if values.dtype in (np.uint8, np.uint16) and not _is_mask(values):
        values = values / np.float32(np.iinfo(values.dtype).max)
    return HeatMap(as_probability(values), reach)


def _is_mask(values: Array) -> bool:
    """Tell labels from grey levels. In doubt it is a mask, which errs towards cancer."""
    if (highest := int(values.max())) <= _HIGHEST_PATTERN:
        return True
    if highest > MAX_LABELS or len(np.unique(values[values > 0])) < highest:
        return False
    return bool(np.all((values == ndimage.maximum_filter(values, 3))[values > 0]))  # numbered regions, apart


def _read_patches(path: Path) -> tuple[Array, Array]:
    """Return each patch's (x, y, width, height) in the file's full resolution, and its probability of cancer."""
    if path.stat().st_size > _MAX_TABLE_BYTES:
        raise InputError(f"it has over {_MAX_TABLE_BYTES:,} bytes; use larger patches")
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
        delimiter = ";" if ";" in lines[0] else ","
        header, *rows = (row for row in csv.reader(lines, delimiter=delimiter) if any(row))
        header = [name.strip() for name in header]
        classes = [name for name in header if name.startswith(_PREFIX)]
        if not classes or not rows or not set(_PATCH_COLUMNS) <= set(header):
            raise InputError(f"it has no patches under {', '.join(_PATCH_COLUMNS)} and {_PREFIX}; give WSInfer's CSV")
        columns = [header.index(name) for name in (*_PATCH_COLUMNS, *_cancer_classes(classes))]
        table = np.array([[row[column].replace(",", ".") or "nan" for column in columns] for row in rows], float)
    except (ValueError, IndexError, csv.Error) as error:
        raise InputError(f"it is not a table of numbers ({reason(error)[:60]}); give WSInfer's CSV") from error
    patches, probabilities = table[:, :4], table[:, 4:]
    if not np.isfinite(table).all() or probabilities.min() < 0 or probabilities.sum(axis=1).max() > 1.01:
        raise InputError("a patch has NaN, or a probability outside 0 to 1; give WSInfer's CSV as it wrote it")
    return patches, probabilities.sum(axis=1).clip(0, 1)


def _cancer_classes(columns: list[str]) -> list[str]:
    names = {column: column.removeprefix(_PREFIX) for column in columns}
    meanings = {c: Meaning.LESION if _GRADE.match(n) else named_meaning(n, on_slide=True) for c, n in names.items()}
    if Meaning.LESION not in meanings.values() or {Meaning.UNKNOWN, Meaning.UNCLEAR} & set(meanings.values()):
        raise InputError(
            f"it is not plain which of {', '.join(columns[:8])} are cancer; "
            f"name those {_PREFIX}tumor_1, {_PREFIX}tumor_2 and so on, and remove the others"
        )
    return [column for column, meaning in meanings.items() if meaning is Meaning.LESION]


def _painted(patches: Array, probabilities: Array, slide: Slide, cells_per_px: Array) -> HeatMap:
    """Patches that overlap are averaged."""
    corners = patches[:, :2] - slide.origin_px
    if (patches[:, 2:] <= 0).any() or ((corners + patches[:, 2:] <= 0) | (corners > slide.size_px)).any():
        raise InputError("some of its patches lie outside the slide; give the table that was made from this slide")
    total, count = np.zeros((2, *slide.shape_at(CELL_UM)), np.float32)
    edges = np.rint(np.hstack([corners, corners + patches[:, 2:]]).clip(0) * np.tile(cells_per_px, 2)).astype(int)
    for (left, top, right, bottom), probability in zip(edges, probabilities, strict=True):
        box = np.s_[top : max(bottom, top + 1), left : max(right, left + 1)]
        total[box] += probability
        count[box] += 1
    return HeatMap(total / np.maximum(count, 1), count > 0)
