"""Read NIfTI, MetaImage and NRRD volumes."""

from __future__ import annotations

import contextlib
import gzip
import os
import struct
import tempfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, TYPE_CHECKING, cast

import numpy as np

from pcadtool.errors import InputError, reason
from pcadtool.geometry import Array, Grid, Volume
from pcadtool.inputs import limits
from pcadtool.inputs.dicom.stacks import check_grid
from pcadtool.inputs.volumes.nifti import settle_forms

if TYPE_CHECKING:
    import SimpleITK as sitk

SUFFIXES = (".nii", ".nii.gz", ".mha", ".mhd", ".nrrd", ".nhdr")
# As the cosine between two axes. Rounding and registration leave less; 0.012 is 0.7 degrees, or 0.6 mm across a gland.
_MAX_SKEW = 0.012
_SQUARE_SKEW = 1e-5  # ITK takes an sform as it is up to about ten times this
_NIFTI_HEADER_BYTES, _NIFTI_SPACING_AT, _NIFTI_CODES_AT, _NIFTI_SFORM_AT = 348, 80, 252, 280
_NIFTI_FLOATS = {"16": "f4", "64": "f8"}  # by datatype
_COPY_BYTES = 2**22


def is_volume(path: Path) -> bool:
    return path.name.lower().endswith(SUFFIXES)


def volume_stem(path: Path) -> str:
    return Path(path.name.removesuffix(".gz")).stem


def read_volume_file(path: Path, *, labels: bool = False) -> Volume:
    """Return the values as float32, or with `labels` as uint8: whole numbers as they are, fractions from a half."""
    first, *others = read_volumes(path, labels=labels)
    if others:
        raise InputError(f"{path.name}: it is not a single 3D volume; save each volume in a file of its own")
    return first


def read_volumes(path: Path, *, labels: bool = False) -> list[Volume]:
    """Return the volumes of a 3D or 4D file in order, with values as `read_volume_file` gives them."""
    import SimpleITK as sitk

    with _opened(path) as reader:
        size, components = reader.GetSize(), reader.GetNumberOfComponents()
        if len(size) < 3:
            raise InputError("it is not a 3D volume; save it with its position in the patient")
        if np.prod(size, dtype=float) * components > limits.MAX_VOXELS:
            raise InputError(f"it has over {limits.MAX_VOXELS:,} voxels; use the original resolution")
        if _is_nifti(path):  # by name, since a file converted from NIfTI keeps its fields
            _check_nifti(Path(reader.GetFileName()), reader)
        image = reader.Execute()
        axes = _squared(np.reshape(image.GetDirection(), (len(size), -1))[:3, :3]).T[::-1]
        grid = Grid(size[2::-1], np.array(image.GetOrigin()[:3]), axes, np.array(image.GetSpacing()[2::-1]))
        check_grid(grid)
    values = np.moveaxis(sitk.GetArrayFromImage(image).reshape(-1, *grid.shape, components), -1, 0)
    if values.dtype.kind == "f" and not np.isfinite([values.min(), values.max()]).all():
        values = np.nan_to_num(values, posinf=0, neginf=0)
    if labels and values.dtype != np.uint8:
        values = np.clip(values + 0.5 if values.dtype.kind == "f" else values.clip(0).astype(np.uint32), 0, 255)
    values = np.ascontiguousarray(values, np.uint8 if labels else np.float32)
    return [Volume(array, grid) for array in values.reshape(-1, *grid.shape)]


def holds_nan(path: Path) -> bool:
    """`read_volume_file` turns NaN and infinity into 0, and so does ITK with a NIfTI, which is therefore read raw."""
    import SimpleITK as sitk

    with _opened(path) as reader:
        if not _is_nifti(path):
            return not np.isfinite(sitk.GetArrayFromImage(reader.Execute())).all()
        if (kind := _NIFTI_FLOATS.get(reader.GetMetaData("datatype"))) is None:
            return False
        with _unpacked(path) as stream:
            order = "<" if stream.read(4) == struct.pack("<i", _NIFTI_HEADER_BYTES) else ">"
            stream.seek(int(float(reader.GetMetaData("vox_offset"))))
            content = stream.read(int(np.prod(reader.GetSize())) * np.dtype(kind).itemsize)
        return not np.isfinite(np.frombuffer(content, order + kind)).all()


def read_fields(path: Path) -> dict[str, str]:
    """Return the fields of a volume's header."""
    with _opened(path) as reader:
        return {key: reader.GetMetaData(key) for key in reader.GetMetaDataKeys()}


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[sitk.ImageFileReader]:
    """Yield a reader that has read the header. Whatever goes wrong meanwhile is refused under the file's name."""
    import SimpleITK as sitk

    try:
        if not path.is_file():
            raise InputError("there is no such file; correct the path")
        with _with_mended_header(path) as readable:
            reader = sitk.ImageFileReader()
            reader.SetFileName(str(readable))
            reader.ReadImageInformation()
            yield reader
    except InputError as error:
        raise InputError(f"{path.name}: {error}") from error
    except (RuntimeError, OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path.name} is not a readable volume ({reason(error)}); save it again") from error


def _squared(directions: Array) -> Array:
    """Return unit columns at right angles. The first two stay in their plane, so the slices keep their tilt."""
    skew = _skew(directions)
    if not skew <= _MAX_SKEW:
        raise InputError("its axes are sheared, not at right angles; resample it to a square grid")
    if skew <= _SQUARE_SKEW:
        return directions
    square, lengths = np.linalg.qr(directions)
    return np.asarray(square * np.sign(np.diag(lengths)))


def _skew(columns: Array) -> float:
    unit = columns / np.maximum(np.linalg.norm(columns, axis=0), 1e-12)
    return float(np.abs(unit.T @ unit - np.eye(3)).max())


@contextlib.contextmanager
def _with_mended_header(path: Path) -> Iterator[Path]:
    """Yield the file, or a copy with a NIfTI header that ITK reads rightly. Its switches act on the whole process."""
    if not _is_nifti(path):
        yield path
        return
    with _unpacked(path) as stream:
        header = bytearray(stream.read(_NIFTI_HEADER_BYTES).ljust(_NIFTI_HEADER_BYTES))
        order = next((o for o in "<>" if header[:4] == struct.pack(f"{o}i", _NIFTI_HEADER_BYTES)), None)
        if order and settle_forms(header, order, _MAX_SKEW) | _square_sform(header, order):
            with tempfile.NamedTemporaryFile(suffix=".nii") as copy:
                copy.write(header)
                for _ in range(8 * limits.MAX_VOXELS // _COPY_BYTES):  # no more than the largest volume has
                    copy.write(stream.read(_COPY_BYTES))
                copy.flush()
                yield Path(copy.name)
            return
    yield path


def _square_sform(header: bytearray, order: str) -> bool:
    """Make a slightly skewed sform square, and say whether it was."""
    sform = np.frombuffer(header, f"{order}f4", 12, _NIFTI_SFORM_AT).reshape(3, 4)[:, :3]
    if struct.unpack_from(f"{order}hh", header, _NIFTI_CODES_AT)[1] <= 0 or _skew(sform) <= _SQUARE_SKEW:
        return False
    sform[:] = _squared(sform.astype(float)) * np.abs(np.frombuffer(header, f"{order}f4", 3, _NIFTI_SPACING_AT))
    return True


def _is_nifti(path: Path) -> bool:
    return path.name.lower().endswith((".nii", ".nii.gz"))


def _unpacked(path: Path) -> IO[bytes]:
    return cast(IO[bytes], (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb"))


def _check_nifti(path: Path, reader: sitk.ImageFileReader) -> None:
    """ITK fills a truncated NIfTI with zeros, and assumes an orientation where there is none."""
    header = {key: float(reader.GetMetaData(key)) for key in ("vox_offset", "bitpix", "qform_code", "sform_code")}
    if not header["qform_code"] and not header["sform_code"]:
        raise InputError("it states no orientation, so left and right are unknown; convert it again from DICOM")
    expected = int(header["vox_offset"] + np.prod(reader.GetSize(), dtype=float) * header["bitpix"] / 8)
    with path.open("rb") as stream:
        stream.seek(-4, os.SEEK_END)
        if path.suffix.lower() == ".gz" and stream.read() == struct.pack("<I", expected % 2**32):
            return  # gzip ends with the unpacked size, which spares us unpacking twice
    with _unpacked(path) as whole:
        if whole.seek(0, os.SEEK_END) < expected:
            raise InputError("it is truncated; copy it again")
