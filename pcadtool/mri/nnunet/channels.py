"""A study's images as nnU-Net's raw format has them: on the T2w's voxels, with nothing corrected or registered."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import SimpleITK as sitk

from pcadtool.errors import IncompleteStudyError, InputError
from pcadtool.geometry import Array, Grid, Volume
from pcadtool.mri.diffusion import compute_high_b, fit_adc, unit_factor
from pcadtool.mri.study import Study

_MIDDLE_MM = 40.0


def channels_of(
    study: Study, roles: Sequence[str], gland: Volume | None = None, orientation: str = "LPS"
) -> list[Volume]:
    """Return `t2w`, `adc` and `hbv` as asked for, in float32 and with ADC in µm²/s."""
    images, adc_factor = scanner_images(study, roles, gland)
    t2w = images["t2w"] = Volume.of(sitk.DICOMOrient(images["t2w"].to_image(), orientation))
    return [t2w.with_array(_on(t2w.grid, images[r]) * np.float32(adc_factor if r == "adc" else 1)) for r in roles]


def scanner_images(study: Study, roles: Sequence[str], gland: Volume | None = None) -> tuple[dict[str, Volume], float]:
    """Return the images on their own voxels, computing those that the scanner did not, and the ADC's factor to µm²/s.

    The unit is told from the gland or, where that is not known yet, from the middle of the T2w.
    """
    if study.t2w is None:
        raise IncompleteStudyError("there is no T2w image, which the model needs; add it to the case")
    images, factor = {"t2w": study.t2w}, 1.0
    if "adc" in roles or (study.hbv is None and "hbv" in roles):
        if study.adc is None and len(study.dwi) < 2:
            raise IncompleteStudyError("there is no ADC map, which the model needs; add it to the case")
        images["adc"] = adc = study.adc or fit_adc(study.dwi)
        factor = _unit_factor(adc, gland or _middle(study.t2w.grid)) if study.adc else 1.0
    if "hbv" in roles:
        if study.hbv is None and not study.dwi:
            raise IncompleteStudyError("there is no high-b image, which the model needs; add it to the case")
        images["hbv"] = study.hbv or compute_high_b(study.dwi, adc.with_array(adc.array * factor))
    return images, factor


def _on(grid: Grid, image: Volume) -> Array:
    """Interpolate by B-spline as picai_prep does, which keeps whole numbers whole, and positive ones positive."""
    if image.grid.matches(grid):
        return image.array.astype(np.float32)
    whole = image.array.astype(np.uint16 if image.array.min() >= 0 else np.int16)
    source = image.with_array(whole) if np.array_equal(whole, image.array) else image
    reference = Volume(np.zeros(grid.shape, np.uint8), grid).to_image()
    placed = sitk.Resample(source.to_image(), reference, interpolator=sitk.sitkBSpline)
    return sitk.GetArrayFromImage(placed).astype(np.float32)


def _middle(grid: Grid) -> Volume:
    cube = Grid.around(grid.centre_mm, (20, 20, 20), grid.axes, np.full(3, _MIDDLE_MM / 20))
    return Volume(np.ones(cube.shape, bool), cube)


def _unit_factor(adc: Volume, region: Volume) -> float:
    values = adc.resample(region.grid).array[region.array > 0]
    if not (values > 0).any():
        raise InputError("the ADC map is blank where the prostate should be; name the right series with --adc")
    return unit_factor(float(np.median(values[values > 0])))
