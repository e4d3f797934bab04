"""Read NIfTI, MetaImage and NRRD volumes."""

import gzip
import os
import struct
import zlib
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from pcadtool.errors import InputError, reason
from pcadtool.geometry import Volume
from pcadtool.inputs import limits
from pcadtool.inputs.stacks import check_grid

SUFFIXES = (".nii", ".nii.gz", ".mha", ".mhd", ".nrrd", ".nhdr")


def is_volume(path: Path) -> bool:
    return path.name.lower().endswith(SUFFIXES)


def volume_stem(path: Path) -> str:
    return Path(path.name.removesuffix(".gz")).stem


def read_volume_file(path: Path, *, labels: bool = False) -> Volume:
    """Return the values as float32, or with `labels` as uint8: whole numbers as they are, fractions from a half."""
    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    try:
        if not path.is_file():
            raise InputError("there is no such file; correct the path")
        reader.ReadImageInformation()
        size = reader.GetSize()
        if len(size) < 3 or np.prod(size[3:]) != 1 or reader.GetNumberOfComponents() != 1:
            raise InputError("it is not a single 3D volume; save each volume in a file of its own")
        if np.prod(size, dtype=float) > limits.MAX_VOXELS:
            raise InputError(f"it has over {limits.MAX_VOXELS:,} voxels; use the original resolution")
        if reader.HasMetaDataKey("vox_offset"):
            _check_nifti(path, reader)
        image = reader.Execute()
        volume = Volume.of(image[(slice(None),) * 3 + (0,) * (len(size) - 3)] if len(size) > 3 else image)
        check_grid(volume.grid)
    except InputError as error:
        raise InputError(f"{path.name}: {error}") from error
    except (RuntimeError, OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path.name} is not a readable volume ({reason(error)}); save it again") from error
    values = volume.array
    if values.dtype.kind == "f" and not np.isfinite([values.min(), values.max()]).all():
        values = np.nan_to_num(values, posinf=0, neginf=0)
    if labels and values.dtype != np.uint8:
        values = np.clip(values + 0.5 if values.dtype.kind == "f" else values, 0, 255)
    return volume.with_array(values.astype(np.uint8 if labels else np.float32, copy=False))


def _check_nifti(path: Path, reader: sitk.ImageFileReader) -> None:
    """ITK fills a truncated NIfTI with zeros, and assumes an orientation where there is none."""
    header = {key: float(reader.GetMetaData(key)) for key in ("vox_offset", "bitpix", "qform_code", "sform_code")}
    if not header["qform_code"] and not header["sform_code"]:
        raise InputError("it states no orientation, so left and right are unknown; convert it again from DICOM")
    expected = int(header["vox_offset"] + np.prod(reader.GetSize(), dtype=float) * header["bitpix"] / 8)
    compressed = path.suffix.lower() == ".gz"
    with path.open("rb") as stream:
        stream.seek(-4, os.SEEK_END)
        if compressed and stream.read() == struct.pack("<I", expected % 2**32):
            return  # gzip ends with the unpacked size, which spares us unpacking twice
    with (gzip.open if compressed else open)(path, "rb") as whole:
        if whole.seek(0, os.SEEK_END) < expected:
            raise InputError("it is truncated; copy it again")
