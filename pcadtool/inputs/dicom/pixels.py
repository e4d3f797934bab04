"""Decode a DICOM file's pixels. Values are returned as stored, so MONOCHROME1 is never inverted here."""

from __future__ import annotations

import math
import struct
from typing import Any

import numpy as np

from pcadtool.errors import InputError
from pcadtool.geometry import Array
from pcadtool.inputs import limits
from pcadtool.inputs.dicom import headers
from pcadtool.inputs.dicom.attributes import Attributes
from pcadtool.inputs.dicom.headers import Header, Opened
from pcadtool.inputs.files.listing import DamagedFileError, File

# By element of group 7FE0.
_PIXEL_KEYWORDS = {0x10: "PixelData", 0x08: "FloatPixelData", 0x09: "DoubleFloatPixelData"}
# JPEG Extended and Lossless, for which pydicom's only plugin is GPL.
_OTHER_JPEG = tuple(f"1.2.840.10008.1.2.4.{end}" for end in (51, 57, 70))
_SLACK_BYTES = 2**20  # padding and tables, beyond twice the size of the plain pixels
_MAX_BITS = 64


def read_pixels(file: File) -> tuple[Header, Array]:
    """Return the header, and the stored values as (frame, row, column)."""
    with file.open() as stream:
        opened = headers.open_header(stream)
        image = Attributes(opened.header)
        if math.prod(image.shape) > limits.MAX_VOXELS:
            raise InputError(f"a file has over {limits.MAX_VOXELS:,} voxels; use the original resolution")
        if image.integer("SamplesPerPixel", 1) > 1:
            raise InputError("it holds colour pictures; choose a series of the scanner's own images")
        keyword, data = _pixel_data(opened, math.prod(image.shape) * min(image.integer("BitsAllocated"), _MAX_BITS))
    try:
        return opened.header, _decode(image, keyword, data).reshape(image.shape)
    except (ValueError, RuntimeError, AttributeError, struct.error) as error:  # as pydicom and imagecodecs raise
        raise DamagedFileError("a slice's pixels cannot be decoded; export the series again, uncompressed") from error


def _pixel_data(opened: Opened, plain_bits: int) -> tuple[str, bytes]:
    """Read no more than the image can need, whatever length the file claims."""
    plain_bytes = math.ceil(plain_bits / 8)
    most_bytes = 2 * plain_bytes + _SLACK_BYTES
    data = opened.rest + opened.read(most_bytes)
    element = struct.Struct(opened.header.encoding.order + ("2xH4xI" if opened.header.encoding.explicit else "2xHI"))
    number, length = element.unpack_from(data) if len(data) >= element.size else (0, 0)
    data = data[element.size :]
    if length == headers.UNDEFINED_LENGTH:
        whole = headers.END_OF_SEQUENCE in data
    elif length > most_bytes and len(data) > most_bytes - element.size:
        raise InputError("a file's pixel data is past the limits for its rows and columns; export the series again")
    else:
        whole = len(data) >= length >= plain_bytes
        data = data[:plain_bytes]
    if not whole or number not in _PIXEL_KEYWORDS:
        raise DamagedFileError("a slice is truncated; export the series again")
    return _PIXEL_KEYWORDS[number], data


def _decode(image: Attributes, keyword: str, data: bytes) -> Array:
    from pydicom.config import IGNORE
    from pydicom.pixels.decoders.base import get_decoder
    from pydicom.uid import UID

    frames, rows, columns = image.shape
    syntax, bits = image.header.syntax, image.integer("BitsAllocated")
    if syntax in _OTHER_JPEG:
        import imagecodecs
        from pydicom.encaps import generate_frames

        planes = [
            imagecodecs.jpeg_decode(frame, out=np.zeros((rows, columns), np.uint16 if bits > 8 else np.uint8))
            for frame in generate_frames(data, number_of_frames=frames)
        ]
        syntax, data = headers.EXPLICIT, np.stack(planes).tobytes()
    options: dict[str, Any] = {
        "number_of_frames": frames,
        "rows": rows,
        "columns": columns,
        "samples_per_pixel": 1,
        "photometric_interpretation": "MONOCHROME2",
        "bits_allocated": bits,
        "bits_stored": image.integer("BitsStored", bits),
        "pixel_representation": image.integer("PixelRepresentation"),
        "pixel_keyword": keyword,
        "pixel_vr": "OW" if bits > 8 else "OB",
        "allow_excess_frames": False,
    }
    if not syntax.startswith(headers.IMPLICIT) or not UID(syntax, IGNORE).is_valid:  # pydicom would warn
        raise ValueError("unknown transfer syntax")
    return get_decoder(syntax).as_array(data, **options)[0]
