"""One view of a frame's attributes, whether its file is classic or enhanced multi-frame."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

from pydicom import Dataset
from pydicom.multival import MultiValue
from pydicom.tag import BaseTag, Tag

from pcadtool.errors import InputError
from pcadtool.inputs import limits


@functools.cache
def _tag(key: str | int) -> BaseTag:
    return Tag(key)


class Attributes:
    """Looks a tag or keyword up in the frame's groups, then the shared groups, then the file."""

    def __init__(self, layers: Sequence[Dataset]) -> None:
        self._layers = layers

    def get(self, key: str | int) -> Any:
        tag = _tag(key)
        for layer in self._layers:
            if tag in layer.keys() and not (element := layer[tag]).is_empty:  # noqa: SIM118
                return element.value
        return None

    def values(self, key: str | int) -> list[Any]:
        value = self.get(key)
        return [] if value is None else list(value) if isinstance(value, MultiValue | list) else [value]

    def text(self, key: str | int) -> str:
        value = self.get(key)
        if isinstance(value, bytes):
            return value.decode("latin-1").strip("\0 ")
        return "\\".join(map(str, self.values(key))).strip()

    def words(self, *keys: str) -> frozenset[str]:
        return frozenset(str(word).strip().upper() for key in keys for word in self.values(key))

    def numbers(self, key: str | int) -> tuple[float, ...]:
        """Return the values, or nothing if one of them is not a finite number."""
        try:
            numbers = tuple(map(float, self.values(key)))
        except (TypeError, ValueError):
            return ()
        return numbers if all(map(math.isfinite, numbers)) else ()

    def number(self, *keys: str | int) -> float | None:
        return next((numbers[0] for key in keys if (numbers := self.numbers(key))), None)


def frame_attributes(header: Dataset) -> list[Attributes]:
    """Return a view per frame, refusing sizes past the limits."""
    frames = int(header.get("NumberOfFrames") or 1)
    rows, columns = int(header.Rows), int(header.Columns)
    if max(rows, columns) > limits.MAX_MATRIX or frames > limits.MAX_FRAMES:
        raise InputError(
            f"{frames} frames of {rows} x {columns} pixels are past the limits "
            f"({limits.MAX_FRAMES:,} frames, {limits.MAX_MATRIX} pixels a side); export the original images"
        )
    shared = [
        *_items(header, "SharedFunctionalGroupsSequence"),
        header,
        *_items(header, "RealWorldValueMappingSequence"),
    ]
    per_frame = header.get("PerFrameFunctionalGroupsSequence") or [Dataset()]
    if len(per_frame) != frames:
        raise ValueError("the frames are not described one by one")
    return [Attributes([*_nested(groups), *shared]) for groups in per_frame]


def _items(parent: Dataset, keyword: str) -> list[Dataset]:
    return [layer for item in (parent.get(keyword) or [])[:1] for layer in _nested(item)]


def _nested(item: Dataset) -> list[Dataset]:
    """Return an item and its public sequences' items. Philips hides a false position in a private one."""
    layers = [item]
    for tag in item.keys():  # noqa: SIM118
        if not tag.is_private and (element := item[tag]).VR == "SQ" and element.value:
            layers += _nested(element.value[0])
    return layers
