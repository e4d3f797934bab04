"""NIfTI volumes, for research tools."""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from pcadtool.geometry import Volume
from pcadtool.results.terms import OUR_MANUFACTURER


def nifti(volume: Volume) -> bytes:
    # Scanners round their direction cosines. NIfTI cannot hold the skew, and ITK would print a warning of it.
    left, _, right = np.linalg.svd(volume.grid.axes)
    square = Volume(volume.array, replace(volume.grid, axes=left @ right))
    image = square.to_image()
    image.SetMetaData("ITK_FileNotes", OUR_MANUFACTURER)  # the header's `descrip`, by which we know our own masks
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "volume.nii.gz")
        sitk.WriteImage(image, path)
        return path.read_bytes()
