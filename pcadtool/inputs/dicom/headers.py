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
_DELIMITER_GROUP, _ITEM, _SEQUENCE_END = 0xFFFE, 0xFFFE_E000, 0xFFFE_E0DD
# As bytes, in little-endian order.
END_OF_SEQUENCE = b"\xfe\xff\xdd\xe0\0\0\0\0"
_OPEN_LENGTH = b"\xff\xff\xff\xff"
_OPEN_ITEM = b"\xfe\xff\0\xe0" + _OPEN_LENGTH
_END_MARK = b"\xff" * 12  # a tag past all others
_SHORT_VRS = frozenset(b"AE AS AT CS DA DS DT FD FL IS LO LT PN SH SL SS ST TM UI UL US".split())
_LONG_VRS = frozenset(b"OB OD OF OL OV OW SQ SV UC UN UR UT UV".split())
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
        at = 0
        try:
            while at + 8 <= len(sequence) and head(sequence, at)[:2] == divmod(_ITEM, 0x1_0000):
                (length,) = long(sequence, at + 4)
                if length == UNDEFINED_LENGTH:
                    item, end = _parse(sequence, at + 8, self.encoding, _LAST_IN_ITEM)
                    at = end + 8
                else:
                    item, _ = _parse(sequence[at + 8 : at + 8 + length] + _END_MARK, 0, self.encoding, _LAST_IN_ITEM)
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
    """Old exports have no preamble, and begin with group 0008."""
    return start[128:_PREAMBLE_BYTES] == b"DICM" or (start[:2] == b"\x08\x00" and start[3:4] == b"\x00")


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
        data = read(_FIRST_READ_BYTES)
    # Files misstate their encoding, so the first element decides.
    encoding = Encoding(data[4:6] in _SHORT_VRS or data[4:6] in _LONG_VRS, ">" if syntax == BIG_ENDIAN else "<")
    elements, data = _read_until(
        last_tag, data, read, encoding, TooLargeError if syntax == DEFLATED else DamagedFileError
    )
    return Opened(
        Header(meta | elements, syntax or (EXPLICIT if encoding.explicit else IMPLICIT), encoding), data, read
    )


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


def _parse(data: bytes, at: int, encoding: Encoding, last_tag: int) -> tuple[Elements, int]:
    """Return the elements up to a tag, and where the next begins. Sorting spends most of its time here."""
    head, long = _UNPACKERS[encoding.order]
    short_vrs, long_vrs = (_SHORT_VRS, _LONG_VRS) if encoding.explicit else ((), ())
    elements: Elements = {}
    depth = sequence_tag = sequence_start = 0  # within sequences of undefined length
    try:
        while True:
            group, number, vr, length = head(data, at)
            tag = group << 16 | number
            if tag > last_tag and not depth:
                return elements, at
            if vr in short_vrs and group != _DELIMITER_GROUP:
                at += 8
            elif vr in long_vrs and group != _DELIMITER_GROUP:
                (length,) = long(data, at + 8)
                at += 12
            else:  # also within an explicit file, in the sequences that an archive did not know
                (length,) = long(data, at + 4)
                at += 8
                if not tag | length:  # a copy that has not been filled yet
                    raise DamagedFileError
            if length == UNDEFINED_LENGTH:
                if not depth:
                    sequence_tag, sequence_start = tag, at
                if tag != _ITEM:
                    depth += 1
                    at = _end_if_flat(data, at) if encoding.order == "<" else at
                continue
            if not depth:
                elements[tag] = data[at : at + length]
            elif tag == _SEQUENCE_END:
                depth -= 1
                if not depth:
                    elements[sequence_tag] = data[sequence_start : at - 8]
            at += length
    except struct.error:
        raise _CutShortError(at + 12) from None


def _end_if_flat(data: bytes, start: int) -> int:
    """Return where a sequence's delimiter lies if no other sequence opens before it, and else `start`."""
    end = data.find(END_OF_SEQUENCE, start)
    return end if end > 0 and data.count(_OPEN_LENGTH, start, end) == data.count(_OPEN_ITEM, start, end) else start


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
