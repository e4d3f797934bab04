"""Images that a Python program already holds."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk

from pcadtool.errors import InputError
from pcadtool.geometry import Volume
from pcadtool.inputs.dicom.stacks import check_grid
from pcadtool.mri.study import Study
from pcadtool.results.provenance import ImageSource


@dataclass(frozen=True)
class Images:
    """One study's axial images, each on its own grid in patient space. `case` names the result's folder."""

    t2w: sitk.Image
    adc: sitk.Image
    hbv: sitk.Image
    case: str = "images"


def study_of(images: Images) -> Study:
    volumes = {role: _volume(role, getattr(images, role)) for role in ("t2w", "adc", "hbv")}
    sources = {role: ImageSource(name=f"the {role} volume") for role in volumes}
    return Study(volumes["t2w"], volumes["adc"], volumes["hbv"], sources=sources)


def _volume(role: str, image: object) -> Volume:
    if not isinstance(image, sitk.Image) or image.GetDimension() != 3 or image.GetNumberOfComponentsPerPixel() != 1:
        raise InputError(f"{role} is not a 3D SimpleITK image of single values; read it with SimpleITK.ReadImage")
    volume = Volume.of(image)
    try:
        check_grid(volume.grid)
    except InputError as error:
        raise InputError(f"{role}: {error}") from error
    return volume.with_array(np.nan_to_num(volume.array.astype(np.float32), posinf=0, neginf=0))
