"""Images that a Python program already holds."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import SimpleITK as sitk

from pcadtool.errors import InputError
from pcadtool.geometry import Volume
from pcadtool.inputs.cases import Case
from pcadtool.inputs.dicom.stacks import check_grid
from pcadtool.mri.study import Study
from pcadtool.results.provenance import ImageSource

_ROLES = ("t2w", "adc", "hbv")


@dataclass(frozen=True)
class Images:
    """One study's axial images, each on its own grid in patient space. `case` names the result's folder."""

    t2w: sitk.Image
    adc: sitk.Image
    hbv: sitk.Image
    case: str = "images"
    _origin: Origin | None = field(default=None, repr=False, compare=False)


class Origin(NamedTuple):
    """Where `pcadtool.read` found some images, and a digest of them as they were then."""

    case: Case
    series: dict[str, int]
    digest: object


def images_read(volumes: Mapping[str, Volume], case: Case, series: dict[str, int]) -> Images:
    t2w, adc, hbv = (volumes[role].to_image() for role in _ROLES)
    images = Images(t2w, adc, hbv, case.name)
    return replace(images, _origin=Origin(case, series, _digest(images)))


def origin_of(images: Images) -> Origin | None:
    """Images that a program has changed are no longer their study's."""
    return images._origin if images._origin and images._origin.digest == _digest(images) else None


def _digest(images: Images) -> object:
    scans = [scan for role in _ROLES if isinstance(scan := getattr(images, role), sitk.Image)]
    return images.case, [(sitk.Hash(s), s.GetSize(), s.GetOrigin(), s.GetSpacing(), s.GetDirection()) for s in scans]


def study_of(images: Images) -> Study:
    volumes = {role: _volume(role, getattr(images, role)) for role in _ROLES}
    sources = {role: ImageSource(name=f"the {role} volume") for role in volumes}
    return Study(volumes["t2w"], volumes["adc"], volumes["hbv"], sources=sources)


def _volume(role: str, image: object) -> Volume:
    volume = checked_volume(role, image)
    return volume.with_array(np.nan_to_num(volume.array.astype(np.float32), posinf=0, neginf=0))


def checked_volume(role: str, image: object) -> Volume:
    if not isinstance(image, sitk.Image) or image.GetDimension() != 3 or image.GetNumberOfComponentsPerPixel() != 1:
        raise InputError(f"{role} is not a 3D SimpleITK image of single values; read it with SimpleITK.ReadImage")
    volume = Volume.of(image)
    try:
        check_grid(volume.grid)
    except InputError as error:
        raise InputError(f"{role}: {error}") from error
    return volume
