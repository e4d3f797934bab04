"""Make intensities comparable between patients."""

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from pcadtool.geometry import Array
from pcadtool.mri.filters import local_mean
from pcadtool.mri.prepare import Prepared


def channel(prepared: Prepared, name: str) -> tuple[Array, Array]:
    """Return an image with its gaps filled from nearby, so that filters see no false edges, and its gland."""
    image = getattr(prepared, name)
    measured = image > 0 if name == "t2w" else prepared.known
    gland = prepared.gland & measured
    gland = gland if gland.any() else prepared.gland
    return np.where(measured, image, local_mean(image, measured, 2.0, float(np.median(image[gland])))), gland


def landmarks(image: Array, gland: Array, count: int) -> Array:
    """Return evenly spaced quantiles of the gland, from the 1st to the 99th percentile."""
    return np.asarray(np.percentile(image[gland], np.linspace(1, 99, count)))


def standardise(image: Array, gland: Array, standard: Array, values: Array | None = None) -> Array:
    """Map the gland's landmarks onto `standard`, linearly in between, and keep within 0 to 1.

    With a few landmarks this is Nyúl's standardisation, and with many, histogram matching. The mapping is applied
    to the image, or else to `values`.
    """
    own = landmarks(image, gland, len(standard))
    span = own[-1] - own[0] + 1e-6
    room = standard[-1] - standard[0]
    ends = (own[0] - span * standard[0] / room, own[-1] + span * (1 - standard[-1]) / room)
    values = image if values is None else values
    return np.asarray(np.interp(values, [ends[0], *own, ends[1]], [0, *standard, 1]), np.float32)


def mean_landmarks(each: list[Array]) -> list[float]:
    """Return the standard scale of a cohort. It spans 0.2 to 0.8, leaving room for outliers such as tumours."""
    mean = np.mean([(own - own[0]) / (own[-1] - own[0] + 1e-6) for own in each], axis=0)
    return [float(value) for value in 0.2 + 0.6 * mean]


def correct_bias(image: Array) -> Array:
    """Divide out the smooth field that N4 finds, fitted on every third pixel."""
    coarse = np.squeeze(image[:, 1::3, 1::3]) + 1e-3
    n4 = sitk.N4BiasFieldCorrectionImageFilter()
    n4.SetMaximumNumberOfIterations([20])  # a single, stiff level: a finer field would absorb the zones
    n4.SetNumberOfWorkUnits(1)
    corrected = sitk.GetArrayFromImage(n4.Execute(sitk.GetImageFromArray(coarse)))
    field = (coarse / corrected).reshape(len(image), *coarse.shape[-2:])
    return np.asarray(image / enlarged(field, image.shape))


def enlarged(image: Array, shape: tuple[int, ...]) -> Array:
    """Return the same field with more pixels."""
    return np.asarray(ndimage.zoom(image, np.divide(shape, image.shape), order=1, mode="nearest", grid_mode=True))
