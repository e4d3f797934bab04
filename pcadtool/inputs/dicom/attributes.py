"""One view of a frame's attributes, whether its file is classic or enhanced multi-frame."""

from __future__ import annotations

import functools
import itertools
import math
import struct
from collections.abc import Sequence

from pcadtool.errors import InputError
from pcadtool.inputs import limits
from pcadtool.inputs.dicom.headers import Elements, Header
from pcadtool.inputs.dicom.tags import describe
from pcadtool.inputs.files.listing import DamagedFileError

_BINARY_FORMATS = {"US": "H", "UL": "I", "FD": "d", "FL": "f"}
_ESCAPE = b"\x1b"  # switches between character sets
_GROUP_DEPTH = 3  # of sequences within a functional group
_FIRST_PRIVATE_BLOCK = 0x10


class Attributes:
    """Looks a keyword up in the frame's groups, then the shared groups, then the file."""

    def __init__(self, header: Header, layers: Sequence[Elements] = ()) -> None:
        self.header, self._layers = header, layers or (header.elements,)

    def raw(self, keyword: str) -> bytes:
        tag = describe(keyword)[0]
        for layer in self._layers:
            if value := layer.get(tag):
                return value
        return b""

    def has(self, keyword: str) -> bool:
        """Say whether the attribute is there, even if it is empty."""
        return any(describe(keyword)[0] in layer for layer in self._layers)

    def text(self, keyword: str) -> str:
        value = self.raw(keyword).strip(b"\0 ")
        if value.isascii() and _ESCAPE not in value:
            return value.decode()
        from pcadtool.inputs.dicom import text  # here, since importing pydicom would double the time of `inspect`

        stated = Attributes(self.header).raw("SpecificCharacterSet")
        return text.decode(value, text.encodings_of(text.character_sets(stated)))

    def words(self, *keywords: str) -> frozenset[str]:
        words = "\\".join(map(self.text, keywords)).upper().split("\\")
        return frozenset(map(str.strip, words)) - {""}

    def numbers(self, keyword: str) -> tuple[float, ...]:
        """Return the values, or nothing if one of them is not a finite number. A decimal comma is a point."""
        if not (value := self.raw(keyword)):
            return ()
        try:
            if code := _BINARY_FORMATS.get(describe(keyword)[1]):
                numbers = tuple(number for (number,) in struct.iter_unpack(self.header.encoding.order + code, value))
            else:
                numbers = tuple(map(float, value.replace(b",", b".").strip(b"\0 ").split(b"\\")))
        except (ValueError, struct.error):
            return ()
        return numbers if all(map(math.isfinite, numbers)) else ()

    def number(self, *keywords: str) -> float | None:
        for keyword in keywords:
            if numbers := self.numbers(keyword):
                return numbers[0]
        return None

    def integer(self, keyword: str, default: int = 0) -> int:
        return int(self.number(keyword) or default)

    def items(self, keyword: str) -> list[Attributes]:
        """Return a view of each item of a sequence."""
        return [Attributes(self.header, [item]) for item in self.header.items(self.raw(keyword))]

    def private(self, group: int, creator: str, element: int) -> bytes:
        """Return a private value from whichever block its creator has reserved."""
        wanted = creator.lower().encode()
        for layer in self._layers:
            for tag in layer.keys() & _creator_tags(group):
                value = layer.get(group << 16 | (tag & 0xFF) << 8 | element)
                if value and layer[tag].strip(b"\0 ").lower() == wanted:
                    return value
        return b""

    def unclaimed(self, group: int, element: int) -> bytes:
        """Return a value from the usual private block, if an anonymiser has removed that block's creator."""
        elements = self.header.elements
        if elements.get(group << 16 | _FIRST_PRIVATE_BLOCK):
            return b""
        return elements.get(group << 16 | _FIRST_PRIVATE_BLOCK << 8 | element, b"")

    @property
    def shape(self) -> tuple[int, int, int]:
        """Return the file's frames, rows and columns, refusing sizes past the limits."""
        frames, rows, columns = self.integer("NumberOfFrames", 1), self.integer("Rows"), self.integer("Columns")
        if max(rows, columns) > limits.MAX_MATRIX or frames > limits.MAX_FRAMES:
            raise InputError(
                f"{frames} frames of {rows} x {columns} pixels are past the limits "
                f"({limits.MAX_FRAMES:,} frames, {limits.MAX_MATRIX} pixels a side); export the original images"
            )
        if min(frames, rows, columns) < 1:
            raise DamagedFileError
        return frames, rows, columns


def frame_views(header: Header) -> list[Attributes]:
    """Return a view per frame."""
    whole = Attributes(header)
    frames = whole.shape[0]
    shared = [
        *_first_item(header, whole.raw("SharedFunctionalGroupsSequence")),
        header.elements,
        *_first_item(header, whole.raw("RealWorldValueMappingSequence")),
    ]
    per_frame = list(itertools.islice(header.items(whole.raw("PerFrameFunctionalGroupsSequence")), frames + 1))
    if len(per_frame or [None]) != frames:
        raise InputError("the frames of a file are not described one by one; export the original images")
    return [Attributes(header, [*_nested(header, groups), *shared]) for groups in per_frame] or [
        Attributes(header, shared)
    ]


def _first_item(header: Header, sequence: bytes, depth: int = _GROUP_DEPTH) -> list[Elements]:
    item = next(header.items(sequence), None) if sequence else None
    return _nested(header, item, depth) if item else []


def _nested(header: Header, item: Elements, depth: int = _GROUP_DEPTH) -> list[Elements]:
    """Return an item and its sequences' items. Philips hides a false position in a private sequence."""
    layers = [item]
    for tag, value in item.items() if depth else ():
        if _is_private(tag):
            inner = next(header.items(value), {})
            layers += [{key: inner[key] for key in filter(_is_private, inner)}] if inner else []
        else:
            layers += _first_item(header, value, depth - 1)
    return layers


@functools.cache
def _creator_tags(group: int) -> frozenset[int]:
    return frozenset(group << 16 | block for block in range(_FIRST_PRIVATE_BLOCK, 0x100))


def _is_private(tag: int) -> bool:
    return bool(tag >> 16 & 1)
