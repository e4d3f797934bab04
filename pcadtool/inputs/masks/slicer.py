"""3D Slicer's segmentations (.seg.nrrd): named segments, in several layers where they overlap."""

import re
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path

import numpy as np

from pcadtool.errors import InputError
from pcadtool.geometry import Volume
from pcadtool.inputs.masks.meaning import Code, Label
from pcadtool.inputs.masks.segment import MaskSegment
from pcadtool.inputs.volumes.files import read_fields, read_volumes

_TERMINOLOGY = re.compile(r"TerminologyEntry:[^~|]*~[^^]*\^([^^]*)\^[^~]*~[^^]*\^([^^]*)\^([^~|]*)")


def is_slicer(path: Path) -> bool:
    return path.suffix.lower() in (".nrrd", ".nhdr") and bool(_indices(read_fields(path)))


def read_slicer(path: Path) -> Iterator[MaskSegment]:
    """Segments are numbered from 1, in the order of Slicer's list."""
    fields, layers = read_fields(path), read_volumes(path, labels=True)
    described: list[list[int]] = [[0] for _ in layers]
    for index in _indices(fields):
        # Before Slicer 4.11 each segment had a layer to itself, and no value of its own.
        layer, value = fields.get(f"Segment{index}_Layer", str(index)), fields.get(f"Segment{index}_LabelValue", "")
        if not re.fullmatch(r"\d+ \d*", f"{layer} {value}") or int(layer) >= len(layers):
            raise InputError(f"{path.name}: its segments do not match its layers; save it again from Slicer")
        volume = layers[int(layer)]
        values = [int(value)] if value else list(range(1, 256))
        described[int(layer)] += values
        terminology = _TERMINOLOGY.search(fields.get(f"Segment{index}_Tags", ""))
        code = Code(*terminology.groups()) if terminology else Code()
        empty = not _holding(volume, values).array.any()
        label = Label(index + 1, fields.get(f"Segment{index}_Name", ""), code.meaning, empty=empty)
        yield MaskSegment(label, partial(_holding, volume, values))
    if not all(_holding(*pair).array.all() for pair in zip(layers, described, strict=True)):
        raise InputError(f"{path.name}: it holds values that belong to no segment; save it again from Slicer")


def _indices(fields: Mapping[str, str]) -> list[int]:
    return sorted({int(match[1]) for key in fields if (match := re.fullmatch(r"Segment(\d+)_(ID|Name)", key))})


def _holding(layer: Volume, values: list[int]) -> Volume:
    return layer.with_array(np.isin(np.arange(256), values).view(np.uint8)[layer.array])
