"""Named arrays, volumes and bytes in one file, without loss and without pickles."""

from __future__ import annotations

import io
import zipfile
from collections.abc import Mapping
from typing import Any

import imagecodecs
import msgspec
import numpy as np

from pcadtool.geometry import Array, Grid, Volume

_INDEX = "index.json"


class _Entry(msgspec.Struct):
    """`place` holds a volume's origin, three axes and spacing. Bytes have no `dtype`."""

    dtype: str = ""
    shape: tuple[int, ...] = ()
    place: list[list[float]] | None = None


def pack(parts: Mapping[str, Array | Volume | bytes]) -> bytes:
    """Return a zip. Bytes go in as they are, so compress them first."""
    index = {}
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, part in parts.items():
            index[name] = entry = _Entry()
            if isinstance(part, Volume):
                entry.place = np.vstack([part.grid.origin_mm, part.grid.axes, part.grid.spacing_mm]).tolist()
                part = part.array
            if isinstance(part, np.ndarray):
                entry.dtype, entry.shape = part.dtype.str, part.shape
                part = _compressed(part)
            archive.writestr(zipfile.ZipInfo(name), part)  # undated, so that equal parts give equal files
        archive.writestr(zipfile.ZipInfo(_INDEX), msgspec.json.encode(index))
    return buffer.getvalue()


def unpack(content: bytes) -> dict[str, Any]:
    """Raise ValueError for a damaged file."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            index = msgspec.json.decode(archive.read(_INDEX), type=dict[str, _Entry])
            return {name: _restored(archive.read(name), entry) for name, entry in index.items()}
    except (zipfile.BadZipFile, KeyError, TypeError, msgspec.DecodeError, imagecodecs.ZstdError) as error:
        raise ValueError(str(error)) from error


def _compressed(array: Array) -> bytes:
    """Neighbours are alike, so their differences compress well, and best with bytes of one rank kept together."""
    values = np.ravel(array).view(f"i{array.itemsize}")
    steps = np.diff(values, prepend=values.dtype.type(0))
    steps = (steps << 1) ^ (
        steps >> (8 * array.itemsize - 1)
    )  # zigzag: small steps of either sign become small numbers
    return bytes(imagecodecs.zstd_encode(steps.view(np.uint8).reshape(-1, array.itemsize).T.tobytes(), 1))


def _restored(content: bytes, entry: _Entry) -> Array | Volume | bytes:
    if not entry.dtype:
        return content
    size = np.dtype(entry.dtype).itemsize
    steps = np.frombuffer(imagecodecs.zstd_decode(content), np.uint8).reshape(size, -1).T.ravel().view(f"u{size}")
    array = np.cumsum((steps >> 1) ^ -(steps & 1), dtype=steps.dtype).view(entry.dtype).reshape(entry.shape)
    if entry.place is None:
        return array
    place = np.array(entry.place)
    return Volume(array, Grid(entry.shape, place[0], place[1:4], place[4]))
