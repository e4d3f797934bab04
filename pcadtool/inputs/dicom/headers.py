"""Split a DICOM header into its raw values, reading no more of the file than is asked for.

pydicom is ten times slower at this, warns about invalid values unless a process-wide switch is set, and
inflates a deflated file whole. dicomsdl is as fast, but crashes the process on damaged headers.
"""

from __future__ import annotations

import struct
import zlib
from collections.abc import Callable, Iterator
from typing import IO, NamedTuple

from pcadtool.errors import InputError
from pcadtool.inputs import limits
from pcadtool.inputs.files.listing import DamagedFileError, File

Elements = dict[int, bytes]  # by tag; a sequence stays raw until its items are asked for

BEFORE_PIXELS = 0x7FE0_0007
UNDEFINED_LENGTH = 0xFFFF_FFFF
IMPLICIT, EXPLICIT = "1.2.840.10008.1.2", "1.2.840.10008.1.2.1"
DEFLATED, BIG_ENDIAN = "1.2.840.10008.1.2.1.99", "1.2.840.10008.1.2.2"
_PREAMBLE_BYTES = 132
_FIRST_READ_BYTES = 8192
_TRANSFER_SYNTAX, _LAST_OF_META, _LAST_IN_ITEM = 0x0002_0010, 0x0002_FFFF, 0xFFFD_FFFF
_DELIMITER_GROUP, _ITEM, _ITEM_END, _SEQUENCE_END = 0xFFFE, 0xFFFE_E000, 0xFFFE_E00D, 0xFFFE_E0DD
_MAX_NESTING = 100  # of sequences; real files stay under 15
# As bytes, in little-endian order.
END_OF_SEQUENCE = b"\xfe\xff\xdd\xe0\0\0\0\0"
_END_OF_ITEM = b"\xfe\xff\x0d\xe0\0\0\0\0"
_OPEN_LENGTH = b"\xff\xff\xff\xff"
_OPEN_ITEM = b"\xfe\xff\0\xe0" + _OPEN_LENGTH
_END_MARK = b"\xff\xff\xff\xffthe end."  # put after the last byte: a tag past all others
_SHORT_VRS = frozenset(b"AE AS AT CS DA DS DT FD FL IS LO LT PN SH SL SS ST TM UI UL US".split())
_LONG_VRS = frozenset(b"OB OD OF OL OV OW SQ SV UC UN UR UT UV".split())
_VRS = _SHORT_VRS | _LONG_VRS
_UNPACKERS = {
    order: (struct.Struct(f"{order}HH2sH").unpack_from, struct.Struct(f"{order}I").unpack_from) for order in "<>"
}


class NotDicomError(DamagedFileError):
    """The file does not begin as DICOM does."""


class TooLargeError(InputError):
    """A deflated file would unpack to more than any real one."""

    def __init__(
        self, message: str = "a deflated file unpacks to a size past the limits; export it again, uncompressed"
    ) -> None:
        super().__init__(message)


class _CutShortError(Exception):
    """The bytes at hand end before `args[0]`."""


class Encoding(NamedTuple):
    explicit: bool = True
    order: str = "<"  # of bytes, as `struct` writes it


class Header(NamedTuple):
    elements: Elements
    syntax: str
    encoding: Encoding

    def items(self, sequence: bytes) -> Iterator[Elements]:
        """Yield the items of one of this header's values: none, if it is not a sequence."""
        head, long = _UNPACKERS[self.encoding.order]
        at, size = 0, len(sequence)
        try:
            while at + 8 <= size and head(sequence, at)[:2] == divmod(_ITEM, 0x1_0000):
                (length,) = long(sequence, at + 4)
                if length == UNDEFINED_LENGTH:
                    sequence += _END_MARK * (len(sequence) == size)
                    item, end = _parse_item(sequence, at + 8, self.encoding)
                    at = end + 8
                else:
                    item, _ = _parse_item(sequence[at + 8 : min(at + 8 + length, size)] + _END_MARK, 0, self.encoding)
                    at += 8 + length
                yield item
        except _CutShortError as error:
            raise DamagedFileError from error


class Opened(NamedTuple):
    """A header, the bytes that were read beyond it, and the call that reads on."""

    header: Header
    rest: bytes
    read: Callable[[int], bytes]


def is_dicom(start: bytes) -> bool:
    """Old exports have no preamble. They begin with the meta header, or with group 0008 in either byte order."""
    return (
        start[128:_PREAMBLE_BYTES] == b"DICM"
        or (start[:2] == b"\x08\0" and start[3:4] == b"\0")
        or ((start[:3] == b"\0\x08\0" or start[:2] == b"\x02\0") and start[4:6] in _VRS)
    )


def read_header(file: File, last_tag: int = BEFORE_PIXELS) -> Header:
    with file.open() as stream:
        return open_header(stream, last_tag).header


def open_header(stream: IO[bytes], last_tag: int = BEFORE_PIXELS) -> Opened:
    data = stream.read(_FIRST_READ_BYTES)
    if not is_dicom(data):
        raise NotDicomError
    data = data[_PREAMBLE_BYTES:] if data[128:_PREAMBLE_BYTES] == b"DICM" else data
    read: Callable[[int], bytes] = stream.read
    meta, data = _read_until(_LAST_OF_META, data, read, Encoding(), DamagedFileError)
    syntax = meta.get(_TRANSFER_SYNTAX, b"").decode("latin-1").strip("\0 ")
    if syntax == DEFLATED:
        read = _inflating(data, stream)
        data = b""
    data += read(_FIRST_READ_BYTES) if len(data) < 8 else b""
    # Files misstate their encoding, so the first element decides. Read in the right order, its group is a low number.
    explicit = data[4:6] in _VRS
    big_endian = syntax == BIG_ENDIAN or (not syntax and explicit and data[0] < data[1])
    encoding = Encoding(explicit, ">" if big_endian else "<")
    syntax = syntax or (BIG_ENDIAN if big_endian else EXPLICIT if explicit else IMPLICIT)
    elements, data = _read_until(
        last_tag, data, read, encoding, TooLargeError if syntax == DEFLATED else DamagedFileError
    )
    return Opened(Header(meta | elements, syntax, encoding), data, read)


def _read_until(
    last_tag: int, data: bytes, read: Callable[[int], bytes], encoding: Encoding, too_large: type[InputError]
) -> tuple[Elements, bytes]:
    """Return the elements up to a tag, and the bytes that were read beyond them."""
    size = None  # of the whole file, once its end has been met
    while True:
        try:
            elements, end = _parse(data, 0, encoding, last_tag)
        except _CutShortError as short:
            if size is not None:
                raise DamagedFileError from None
            if short.args[0] > limits.MAX_HEADER_BYTES:
                raise too_large from None
            more = read(min(4 * short.args[0], limits.MAX_HEADER_BYTES) + _FIRST_READ_BYTES - len(data))
            size = None if more else len(data)
            data += more or _END_MARK
        else:
            if size is not None and end != size:
                raise DamagedFileError
            return elements, data[end:size]


def _parse(data: bytes, at: int, encoding: Encoding, last_tag: int, depth: int = 0) -> tuple[Elements, int]:
    """Return the elements up to a tag, and where the next begins. Sorting spends most of its time here."""
    head, long = _UNPACKERS[encoding.order]
    short_vrs, long_vrs = (_SHORT_VRS, _LONG_VRS) if encoding.explicit else ((), ())
    elements: Elements = {}
    try:
        while True:
            group, number, vr, length = head(data, at)
            tag = group << 16 | number
            if tag > last_tag:
                return elements, at
            if vr in short_vrs:
                at += 8
            elif vr in long_vrs:
                (length,) = long(data, at + 8)
                at += 12
            else:  # some explicit files have a few implicit elements
                (length,) = long(data, at + 4)
                at += 8
                if not tag | length:  # zeros, as in a file that is still being copied
                    raise DamagedFileError
            if length == UNDEFINED_LENGTH:
                end = _end_of_sequence(data, at, encoding, depth + 1)
                elements[tag], at = data[at:end], end + 8
            else:
                elements[tag] = data[at : at + length]
                at += length
    except struct.error:
        raise _CutShortError(at + 12) from None


def _parse_item(data: bytes, at: int, encoding: Encoding, depth: int = 0) -> tuple[Elements, int]:
    """A sequence that an archive did not know (VR UN) is implicit within an explicit file, though not always."""
    if encoding.explicit and not _is_explicit(data, at, encoding.order):
        encoding = Encoding(False, encoding.order)
    return _parse(data, at, encoding, _LAST_IN_ITEM, depth)


def _is_explicit(data: bytes, at: int, order: str) -> bool:
    """Say whether the elements from `at` have VRs.

    One is not enough, since an implicit length can spell a VR: 16,708 is "DA". A long VR would be an odd length.
    """
    if order == ">" or data[at + 4 : at + 6] not in _SHORT_VRS:
        return data[at + 4 : at + 6] in _VRS
    for _ in range(2):
        at += 8 + int.from_bytes(data[at + 6 : at + 8], "little")
        if at + len(_END_MARK) > len(data):
            if data.endswith(_END_MARK):
                return False
            raise _CutShortError(at + len(_END_MARK))
        if data[at + 4 : at + 6] not in _SHORT_VRS:
            return (
                (data[at + 4 : at + 6] in _LONG_VRS and data[at + 6 : at + 8] == b"\0\0")
                or data[at : at + 8] in (_END_OF_ITEM, END_OF_SEQUENCE)
                or data.startswith(_END_MARK, at)
            )
    return True


def _end_of_sequence(data: bytes, at: int, encoding: Encoding, depth: int) -> int:
    """Return where the delimiter of a value of undefined length lies."""
    if depth > _MAX_NESTING:
        raise DamagedFileError
    if data[at : at + 2] == _OPEN_ITEM[:2]:
        if (end := data.find(END_OF_SEQUENCE, at)) > 0 and _is_flat(data[at:end]):
            return end
        if encoding.order == ">":  # UN is little endian in every file
            encoding = Encoding(False, "<")
    head, long = _UNPACKERS[encoding.order]
    while at + 8 <= len(data):
        group, number, _, _ = head(data, at)
        tag, (length,) = group << 16 | number, long(data, at + 4)
        if tag == _SEQUENCE_END:
            return at
        if tag == _ITEM_END:
            at += 8
        elif tag == _ITEM:
            at = _parse_item(data, at + 8, encoding, depth)[1] if length == UNDEFINED_LENGTH else at + 8 + length
        elif group < _DELIMITER_GROUP and (end := data.find(END_OF_SEQUENCE, at)) > 0:  # bare bytes, without items
            return end
        else:
            raise _CutShortError(len(data) + 8)
    raise _CutShortError(at + 8)


def _is_flat(items: bytes) -> bool:
    """Say whether these are whole items that open no other sequence, so that they need not be parsed."""
    return items.endswith(_END_OF_ITEM) and (
        items.count(_OPEN_LENGTH) == items.count(_OPEN_ITEM) == items.count(_END_OF_ITEM) and items[:8] == _OPEN_ITEM
    )


def _inflating(start: bytes, stream: IO[bytes]) -> Callable[[int], bytes]:
    """Return a `read` that inflates only as much as it is asked for."""
    inflater = zlib.decompressobj(-zlib.MAX_WBITS)

    def read(count: int) -> bytes:
        nonlocal start
        data = bytearray()
        while len(data) < count and not inflater.eof:
            packed, start = start or inflater.unconsumed_tail or stream.read(_FIRST_READ_BYTES), b""
            data += (part := inflater.decompress(packed, count - len(data)))
            if not packed and not part:
                break
        return bytes(data)

    return read
