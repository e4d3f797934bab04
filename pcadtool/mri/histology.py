"""Register a whole-mount section to its T2w slice: affinely, then by B-spline, on mutual information.

Images are 2D arrays with square pixels of `PIXEL_MM`; the slice is upright.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from pcadtool.errors import InputError
from pcadtool.geometry import Array
from pcadtool.mri.filters import local_mean

PIXEL_MM = 0.5
MIN_DICE = 0.85
MIN_CORRELATION_RATIO = 0.3
_MIN_JACOBIAN = 0.2  # of the area's local change over its overall change
_MARGIN_PX = 6


@dataclass(frozen=True)
class Alignment:
    """`transform` takes points of the slice to the section."""

    transform: sitk.Transform
    shape: tuple[int, ...]
    dice: float
    correlation_ratio: float
    min_jacobian: float

    def carry(self, section_image: Array) -> Array:
        """Return an image of the section as it lies on the slice."""
        return _resampled(section_image, self.shape, self.transform)


def align(t2w: Array, gland: Array, section: Array, tissue: Array) -> Alignment:
    """Refuse a match that is poor, folded, or better when the section is turned over."""
    best, mirrored = (_align(t2w, gland, section, tissue, mirror) for mirror in (1, -1))
    if mirrored.correlation_ratio > max(best.correlation_ratio, MIN_CORRELATION_RATIO) and mirrored.dice >= MIN_DICE:
        raise InputError("the section fits better turned over; check its sides, and add or remove --mirror")
    check_alignment(best)
    return best


def check_alignment(alignment: Alignment) -> None:
    remedy = "check that the section is whole and belongs to this slice"
    if alignment.min_jacobian < _MIN_JACOBIAN:
        raise InputError(f"the match folds the section; {remedy}")
    if alignment.dice < MIN_DICE or alignment.correlation_ratio < MIN_CORRELATION_RATIO:
        raise InputError(
            f"the match is poor (outline Dice {alignment.dice:.2f} of {MIN_DICE} needed, inner agreement "
            f"{alignment.correlation_ratio:.2f} of {MIN_CORRELATION_RATIO}); {remedy}"
        )


def _align(t2w: Array, gland: Array, section: Array, tissue: Array, mirror: int) -> Alignment:
    fixed, moving = _image(_on_blank(t2w, gland)), _image(_on_blank(section, tissue))
    method = sitk.ImageRegistrationMethod()
    method.SetNumberOfWorkUnits(1)
    method.SetMetricAsMattesMutualInformation(24)
    method.SetMetricFixedMask(_image(ndimage.binary_dilation(gland, iterations=_MARGIN_PX)))
    method.SetInterpolator(sitk.sitkLinear)
    centres = [np.argwhere(mask).mean(axis=0)[::-1] * PIXEL_MM for mask in (gland, tissue)]
    scale = np.sqrt(tissue.sum() / gland.sum())

    def start(angle: float) -> sitk.AffineTransform:
        turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]) * [mirror, 1] * scale
        return sitk.AffineTransform(turn.ravel().tolist(), (centres[1] - centres[0]).tolist(), centres[0].tolist())

    def cost(transform: sitk.Transform) -> float:
        method.SetInitialTransform(transform)
        return float(method.MetricEvaluate(fixed, moving))

    def refined(transform: sitk.AffineTransform) -> sitk.AffineTransform:
        method.SetOptimizerAsRegularStepGradientDescent(1.0, 0.01, 60, gradientMagnitudeTolerance=1e-8)
        method.SetOptimizerScalesFromPhysicalShift()
        method.SetInitialTransform(transform)
        method.Execute(fixed, moving)
        return transform

    # A section can lie on its glass at any angle.
    starts = sorted(map(start, np.radians(np.arange(0, 360, 10))), key=cost)[:4]
    affine = min(map(refined, starts), key=cost)
    spline = sitk.BSplineTransformInitializer(fixed, [4, 4])
    method.SetMovingInitialTransform(affine)
    method.SetInitialTransform(spline)
    method.SetOptimizerScales([1.0] * spline.GetNumberOfParameters())
    method.SetOptimizerAsRegularStepGradientDescent(2.0, 0.02, 60, 0.7, gradientMagnitudeTolerance=1e-8)
    method.Execute(fixed, moving)
    return assess(sitk.CompositeTransform([affine, spline]), t2w, gland, section, tissue, mirror)


def assess(
    transform: sitk.Transform, t2w: Array, gland: Array, section: Array, tissue: Array, mirror: int = 1
) -> Alignment:
    """Measure the outlines' overlap, how much of the T2w's detail the section explains, and folding."""
    covered, carried = _resampled(tissue, gland.shape, transform) > 0.5, _resampled(section, gland.shape, transform)
    inner = ndimage.binary_erosion(gland & covered, iterations=4)
    ratio = 0.0
    if inner.sum() > 100:
        # Broad shading matches under almost any warp, so only detail counts.
        first, second = (_detail(image, inner)[inner] for image in (t2w, carried))
        bins = np.searchsorted(np.quantile(second, np.linspace(0, 1, 9)[1:-1]), second)
        means = np.bincount(bins, first) / np.maximum(np.bincount(bins), 1)
        ratio = float(means[bins].var() / max(first.var(), 1e-12))
    field = sitk.TransformToDisplacementField(
        transform, sitk.sitkVectorFloat64, gland.shape[::-1], (0, 0), (PIXEL_MM,) * 2
    )
    jacobian = mirror * sitk.GetArrayFromImage(sitk.DisplacementFieldJacobianDeterminant(field))[gland]
    dice = 2 * np.sum(covered & gland) / (covered.sum() + gland.sum())
    return Alignment(transform, gland.shape, float(dice), ratio, float(jacobian.min() / abs(np.median(jacobian))))


def _detail(image: Array, mask: Array) -> Array:
    fine, broad = (local_mean(image, mask, sigma_mm / PIXEL_MM) for sigma_mm in (0.7, 5.0))
    return np.asarray(fine - broad)


def _on_blank(image: Array, mask: Array) -> Array:
    """Rank the values inside the mask and blank the rest, so that outline and interior both count."""
    smooth = local_mean(image, mask, 1.0)
    ranks = np.searchsorted(np.sort(smooth[mask]), smooth) / mask.sum()
    return np.asarray(ndimage.gaussian_filter(np.where(mask, 0.5 + ranks, 0), 0.8), np.float32)


def _image(array: Array) -> sitk.Image:
    image = sitk.GetImageFromArray(array.astype(np.uint8 if array.dtype == bool else np.float32))
    image.SetSpacing((PIXEL_MM, PIXEL_MM))
    return image


def _resampled(array: Array, shape: tuple[int, ...], transform: sitk.Transform) -> Array:
    return sitk.GetArrayFromImage(sitk.Resample(_image(array.astype(np.float32)), _image(np.zeros(shape)), transform))
