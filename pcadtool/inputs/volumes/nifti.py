"""A NIfTI header places its voxels twice, by the qform and by the sform. Readers disagree on which to believe."""

import itertools
import struct

import numpy as np

from pcadtool.errors import InputError
from pcadtool.geometry import Array

_SHAPE_AT, _HANDEDNESS_AT, _CODES_AT, _QFORM_AT, _SFORM_AT = 42, 76, 252, 256, 280
_ROUNDING_MM = 0.5


def settle_forms(header: bytearray, order: str, max_skew: float) -> bool:
    """Refuse forms that disagree, unless one is a program's blank default. Then switch it off, and return True."""
    codes = struct.unpack_from(f"{order}hh", header, _CODES_AT)
    if min(codes) <= 0:
        return False
    qform = _qform(header, order)
    sform = np.reshape(struct.unpack_from(f"{order}12f", header, _SFORM_AT), (3, 4))
    shape = struct.unpack_from(f"{order}3h", header, _SHAPE_AT)
    corners = np.array(list(itertools.product(*((0, size - 1) for size in shape), [1])))
    allowed_mm = _ROUNDING_MM + max_skew * np.linalg.norm(corners[:, :3] @ qform[:, :3].T, axis=1)
    if (np.linalg.norm(corners @ (qform - sform).T, axis=1) <= allowed_mm).all():
        return False
    blank = [_is_blank(qform), _is_blank(sform)]
    if sum(blank) != 1:
        raise InputError(
            "its qform and sform disagree about where it lies, so left and right are in doubt; "
            "save it again with both the same"
        )
    struct.pack_into(f"{order}h", header, _CODES_AT + 2 * blank.index(True), 0)
    return True


def _qform(header: bytearray, order: str) -> Array:
    handedness, *spacing_mm = struct.unpack_from(f"{order}4f", header, _HANDEDNESS_AT)
    b, c, d, *origin_mm = struct.unpack_from(f"{order}6f", header, _QFORM_AT)
    cross = np.array([[0, -d, c], [d, 0, -b], [-c, b, 0]])
    rotation = np.eye(3) + 2 * max(1 - b * b - c * c - d * d, 0) ** 0.5 * cross + 2 * cross @ cross
    return np.column_stack([rotation * np.abs(spacing_mm) * [1, 1, -1 if handedness < 0 else 1], origin_mm])


def _is_blank(form: Array) -> bool:
    """No scanner's image is untilted and starts exactly at the origin."""
    return bool(np.abs(form[~np.eye(3, 4, dtype=bool)]).max() < 1e-4)
