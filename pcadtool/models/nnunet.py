"""The parameters of an imported nnU-Net, and what it needs of a machine."""

from __future__ import annotations

import math
from typing import Annotated, Literal

import msgspec

from pcadtool.methods import ORIENTATION, OUTSIDE_THRESHOLD
from pcadtool.models.loader import Model
from pcadtool.models.runtimes import Runtime, best_runtime

Label = Literal["lesion", "peripheral", "transition", "gland", "other"]
Triple = tuple[int, int, int]
_LARGE_FIELD_MM = 260.0, 110.0  # across and along a stack of slices
_SLOWEST_GFLOP_S = 20.0  # a tenth of what one recent core does
_BYTES_PER_ACTIVATION = 20  # in float32, the runtimes hold about five tensors of the largest size at a time


class Normalisation(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """How one channel is scaled.

    Parameters
    ----------
    scheme
        `z-score` is by the image's own mean and deviation. `fixed`, nnU-Net's `CT`, clips to `bounds` and uses
        `mean` and `deviation`. `unit range` stretches the image from 0 to 1.
    masked
        Only where some channel is not zero; the rest stays zero.
    unit
        What 1 µm²/s of ADC was in the training images.
    """

    scheme: Literal["z-score", "fixed", "unit range", "none"]
    masked: bool = False
    bounds: tuple[float, float] = (0.0, 0.0)
    mean: float = 0.0
    deviation: float = 1.0
    unit: float = 1.0


class Interpolation(msgspec.Struct, frozen=True, kw_only=True):
    """Spline orders, within and across thick slices. Unless `by_slice` says, the spacing decides what is thick."""

    order: int
    order_across: int = 0
    by_slice: bool | None = None


class NnUNet(msgspec.Struct, frozen=True, kw_only=True):
    """`spacing_mm`, `patch` and `mirror_axes` follow the transposed axes. A 2D network has a patch of one slice.

    Parameters
    ----------
    version
        Of nnU-Net. The first resamples before it normalises, and averages probabilities instead of logits.
    orientation
        Where the columns, rows and slices of the training images point, as in `SimpleITK.DICOMOrient`.
    spacing_mm
        None keeps the image's own.
    labels
        What each output stands for. With `regions` they may overlap, and none is the background.
    picai
        Whether PI-CAI's algorithm crops the map and finds the candidates.
    fast
        Whether windows cover the gland alone.
    bfloat16
        Whether that precision was found to be enough.
    """

    version: Literal[1, 2]
    folds: tuple[str, ...]
    orientation: Annotated[str, msgspec.Meta(pattern=ORIENTATION)]
    transpose: Triple
    spacing_mm: tuple[float | None, float, float]
    patch: Triple
    mirror_axes: tuple[int, ...]
    normalisations: tuple[Normalisation, ...]
    inwards: Interpolation = Interpolation(order=3)
    outwards: Interpolation = Interpolation(order=1)
    labels: tuple[Label, ...]
    regions: bool = False
    threshold: float = OUTSIDE_THRESHOLD
    picai: bool = False
    fast: bool = False
    bfloat16: bool = False
    pass_gflop: float = 0.0
    largest_tensor: int = 0

    @property
    def runtime(self) -> Runtime:
        return best_runtime(bfloat16=self.bfloat16)


def longest_seconds(model: Model) -> float:
    """Return how long one slow core might take over a large study."""
    net = model.settings(NnUNet)
    across_mm, along_mm = _LARGE_FIELD_MM
    windows = math.prod(
        max(math.ceil((across_mm if axis else along_mm) / (spacing_mm or 3.0) / max(size / 2, 1)) - 1, 1)
        for axis, spacing_mm, size in zip(net.transpose, net.spacing_mm, net.patch, strict=True)
    )
    return float(windows * 2 ** len(net.mirror_axes) * len(net.folds) * net.pass_gflop / _SLOWEST_GFLOP_S)


def peak_bytes(model: Model) -> int:
    """Return the memory for all the files, a runtime's copies of one fold, and one pass."""
    sizes = [len(graph) for graph in model.files.values()]
    return sum(sizes) + 3 * max(sizes) + _BYTES_PER_ACTIVATION * model.settings(NnUNet).largest_tensor
