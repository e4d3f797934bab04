"""List a zip's members, and read one through any handle, so that threads and processes share nothing."""

from __future__ import annotations

import io
import lzma
import struct
import zipfile
import zlib
from typing import IO, NamedTuple

from pcadtool.errors import IncompleteStudyError, InputError
from pcadtool.inputs import limits

# What the decompressors raise for damage.
DAMAGE = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, struct.error)
_DEFLATE64 = 9  # Windows uses it for large zips
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA, _DEFLATE64)
_LOCAL_HEADER = struct.Struct("<26xHH")  # ends with the lengths of the name and the extra field
_DEFLATE64_STEP_BYTES = 2048  # the library has no limit on its output, which can be 30,000 times this


class Packed(NamedTuple):
    """Where and how a member is stored."""

    offset: int
    method: int
    packed_bytes: int
    size_bytes: int
    crc: int


def members(stream: IO[bytes]) -> list[tuple[str, Packed]]:
    try:
        with zipfile.ZipFile(stream) as archive:
            listed = [info for info in archive.infolist() if not info.filename.endswith("/")]
    except (*DAMAGE, NotImplementedError, ValueError) as error:  # whose text can quote a member's name
        raise IncompleteStudyError("the zip cannot be opened: it is truncated or damaged; copy it again") from error
    sizes = [info.file_size for info in listed]
    if (
        len(sizes) > limits.MAX_FILES
        or sum(sizes) > limits.MAX_ZIP_BYTES
        or max(sizes, default=0) > limits.MAX_ZIP_MEMBER_BYTES
    ):
        raise InputError(
            f"the zip is past the limits ({limits.MAX_FILES:,} files, {limits.MAX_ZIP_BYTES >> 30} GiB "
            f"unpacked, {limits.MAX_ZIP_MEMBER_BYTES >> 30} GiB a file); unpack or split it"
        )
    if any(info.flag_bits & 1 for info in listed):
        raise InputError("the zip needs a password; unpack it first")
    if unknown := {info.compress_type for info in listed}.difference(_METHODS):
        raise InputError(f"the zip uses compression method {min(unknown)}, which cannot be read; unpack it first")
    return [
        (info.filename, Packed(info.header_offset, info.compress_type, info.compress_size, info.file_size, info.CRC))
        for info in listed
    ]


def open_member(stream: IO[bytes], packed: Packed) -> IO[bytes]:
    stream.seek(max(packed.offset, 0))
    stream.seek(sum(_LOCAL_HEADER.unpack(stream.read(_LOCAL_HEADER.size))), io.SEEK_CUR)
    if packed.method == _DEFLATE64:
        return io.BufferedReader(_Deflate64(stream, packed))
    info = zipfile.ZipInfo()
    _, info.compress_type, info.compress_size, info.file_size, info.CRC = packed
    return zipfile.ZipExtFile(stream, "r", info)  # type: ignore[return-value]


class _Deflate64(io.RawIOBase):
    def __init__(self, stream: IO[bytes], packed: Packed) -> None:
        import inflate64

        self._stream, self._inflater = stream, inflate64.Inflater()
        self._unread_bytes, self._expected_crc = packed.packed_bytes, packed.crc
        self._ready, self._crc = io.BytesIO(), 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        while not (count := self._ready.readinto(buffer)):
            if not (step := self._stream.read(min(_DEFLATE64_STEP_BYTES, self._unread_bytes))):
                if self._crc != self._expected_crc:
                    raise zipfile.BadZipFile("wrong checksum")
                break
            self._unread_bytes -= len(step)
            try:
                data = self._inflater.inflate(step)
            except ValueError as error:
                raise zipfile.BadZipFile("damaged Deflate64 data") from error
            self._ready, self._crc = io.BytesIO(data), zlib.crc32(data, self._crc)
        return count
