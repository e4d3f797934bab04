"""Estimate the movement between two images around the gland, by mutual information."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from pcadtool.geometry import Array, Volume
from pcadtool.mri.filters import downsample

MAX_SHIFT_MM = 8.0
_MIN_SHIFT_MM = 1.0  # smaller estimates are interpolation noise on 2 mm diffusion pixels
_MIN_GAIN = 1.03
_DECOY_MM = 14.0


@dataclass(frozen=True)
class Match:
    """`shift_mm` moves the second image onto the first; it is zero unless it was worth keeping."""

    shift_mm: Array
    distinctness: Callable[[], float]  # the match's information over that of plainly wrong positions


def register(fixed: Volume, moving: Volume, region: Volume) -> Match:
    """Find the translation that best aligns `moving` within `region`, and keep it if small and better."""
    coarse = region.grid.respaced(np.maximum(region.grid.spacing_mm, 2.0))
    target = ndimage.gaussian_filter1d(np.nan_to_num(downsample(fixed, coarse).array), 0.6, axis=0, mode="nearest")
    # Blurring first flattens the false optima that interpolation creates between voxels.
    blurred = ndimage.gaussian_filter(moving.array, (0.6, *(1.3 / moving.grid.spacing_mm[1:])), mode="nearest")
    images = [_clipped(volume).to_image() for volume in (Volume(target, coarse), moving.with_array(blurred))]
    method = sitk.ImageRegistrationMethod()
    method.SetNumberOfWorkUnits(1)  # the same sums in the same order, on every machine
    method.SetMetricAsMattesMutualInformation(24)
    method.SetMetricFixedMask(region.resample(coarse).to_image())
    method.SetMetricUseFixedImageGradientFilter(False)
    method.SetMetricUseMovingImageGradientFilter(False)
    method.SetInterpolator(sitk.sitkLinear)
    method.SetOptimizerAsRegularStepGradientDescent(1.5, 0.1, 25, gradientMagnitudeTolerance=1e-8)

    def information(offset_mm: Array) -> float:
        method.SetInitialTransform(sitk.TranslationTransform(3, offset_mm.tolist()))
        return -float(method.MetricEvaluate(*images))

    still = np.zeros(3)
    try:
        before = information(still)
        offset = np.array(method.Execute(*images).GetParameters())
        # Moving by part of a slice would blur small lesions more than it aligns them.
        step = moving.grid.axes[0] * moving.grid.spacing_mm[0]
        slices = offset @ step / (step @ step)
        offset += (np.trunc(slices + np.sign(slices) * 0.35) - slices) * step
        after = information(offset)
    except RuntimeError:  # ITK's word for images that hardly overlap or are flat
        return Match(still, lambda: 0.0)
    small = np.linalg.norm(offset) <= MAX_SHIFT_MM
    keep = small and np.linalg.norm(offset) >= _MIN_SHIFT_MM and after > _MIN_GAIN * before

    def distinctness() -> float:
        decoys = []
        for sign, axis in itertools.product((-1, 1), coarse.axes[1:]):
            with contextlib.suppress(RuntimeError):
                decoys.append(information(offset + sign * _DECOY_MM * axis))
        return (after if small else before) / max([*decoys, 1e-3])

    return Match(-offset if keep else still, distinctness)


def _clipped(volume: Volume) -> Volume:
    """Keep a few extreme voxels from squeezing the rest into one histogram bin."""
    return volume.with_array(np.minimum(volume.array, np.percentile(volume.array, 99.7)).astype(np.float32))
