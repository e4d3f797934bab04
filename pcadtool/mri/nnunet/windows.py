"""Slide a network over an image in overlapping windows, with each window mirrored every way."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from scipy import special

from pcadtool.errors import ModelError, reason
from pcadtool.geometry import Array, Box
from pcadtool.models.loader import Model
from pcadtool.models.nnunet import NnUNet
from pcadtool.models.progress import PROGRESS
from pcadtool.models.runtimes import Runtime

_SIGMA = 1 / 8  # of the patch: the width of the weight that favours a window's middle


def averaged_outputs(
    data: Array, model: Model, net: NnUNet, runtime: Runtime, region: Box | None = None
) -> tuple[Array, Array]:
    """Return the mean (output, ...) over windows, mirrorings and folds, and where any window lay.

    The outputs are probabilities in version 1, and logits in version 2. Windows cover `region`, or else all of `data`.
    """
    extra = np.maximum(np.subtract(net.patch, data.shape[1:]), 0)
    own = tuple(slice(more // 2, more // 2 + size) for more, size in zip(extra, data.shape[1:], strict=True))
    data = np.pad(data, [(0, 0), *((more // 2, more - more // 2) for more in extra)])
    if region:
        region = tuple(slice(r.start + o.start, r.stop + o.start) for r, o in zip(region, own, strict=True))
    windows = _windows(data.shape[1:], net.patch, region or tuple(slice(0, size) for size in data.shape[1:]))
    flips = [tuple(axis + 1 for axis in axes) for axes in _subsets(net.mirror_axes)]
    weight = _gaussian(net.patch)
    total, weights = np.zeros((len(net.labels), *data.shape[1:]), np.float32), np.zeros(data.shape[1:], np.float32)
    advance, passes, done = PROGRESS.get(), len(net.folds) * len(windows) * len(flips), 0
    for fold in net.folds:
        network = _load(model, fold, runtime)
        for window, axes in itertools.product(windows, flips):
            output = np.flip(network(np.flip(data[:, *window], axes)[None])[0], axes)
            total[:, *window] += weight * (special.softmax(output, axis=0) if net.version == 1 else output)
            weights[window] += weight
            advance(f"running {model.name}", (done := done + 1) / passes)
        del network  # or two folds would be in memory while the next one loads
    if not np.isfinite(total).all():
        raise ModelError(f"model {model.name} returned values that are not numbers; check its training")
    reached = weights[own] > 0
    return total[:, *own] / np.where(reached, weights[own], 1), reached


def _load(model: Model, fold: str, runtime: Runtime) -> Callable[[Array], Array]:
    try:
        return runtime.load(model.files[f"fold-{fold}.onnx"])
    except Exception as error:  # the runtimes' errors have no common base
        raise ModelError(
            f"model {model.name} cannot be run by {runtime} ({reason(error)}); free memory, or import it again"
        ) from error


def _windows(shape: Sequence[int], patch: Sequence[int], region: Box) -> list[Box]:
    """Space windows evenly over the region, at most half a patch apart. A smaller region gets one around it."""
    along = []
    for length, size, wanted in zip(shape, patch, region, strict=True):
        spare = wanted.stop - wanted.start - size
        first = min(max(wanted.start + min(spare, 0) // 2, 0), length - size)
        steps = max(math.ceil(spare / max(size / 2, 1)), 0)
        starts = [first + round(spare / steps * step) if steps else first for step in range(steps + 1)]
        along.append([slice(start, start + size) for start in starts])
    return list(itertools.product(*along))


def _subsets(axes: Sequence[int]) -> Iterator[tuple[int, ...]]:
    for count in range(len(axes) + 1):
        yield from itertools.combinations(axes, count)


def _gaussian(patch: Sequence[int]) -> Array:
    curves = [np.exp(-0.5 * ((np.arange(size) - size // 2) / (size * _SIGMA)) ** 2) for size in patch]
    return np.asarray(functools.reduce(np.multiply.outer, curves), np.float32)
