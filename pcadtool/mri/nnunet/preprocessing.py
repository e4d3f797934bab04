"""Transpose, crop, normalise and resample a study's channels, and take the network's answer back."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from pcadtool.errors import InputError
from pcadtool.geometry import Array, Box, Grid, Volume, bounding_box
from pcadtool.models.nnunet import Interpolation, NnUNet, Normalisation
from pcadtool.mri.nnunet.resampling import stretched

_MIN_DEVIATION = 1e-8
_MAX_VOXELS = 2**27
_LINEAR = Interpolation(order=1)


@dataclass(frozen=True)
class Preprocessed:
    """`data` is (channel, ...) as the network sees it: the transposed `box` of `grid`, at the network's spacing."""

    data: Array
    grid: Grid
    box: Box
    net: NnUNet

    def box_of(self, region: Box) -> Box:
        """Return where a box of `grid` lies in `data`."""
        edges = []
        for axis, size in zip(self.net.transpose, self.data.shape[1:], strict=True):
            start, stop = self.box[axis].start, self.box[axis].stop
            low, high = ((edge - start) * size / (stop - start) for edge in (region[axis].start, region[axis].stop))
            edges.append(slice(int(np.clip(np.floor(low), 0, size - 1)), int(np.clip(np.ceil(high), 1, size))))
        return tuple(edges)

    def restored(self, answer: Array) -> Array:
        """Return one of the network's outputs on the voxels of `grid.crop(box)`."""
        order = list(self.net.transpose)
        shape = np.take(self.grid.crop(self.box).shape, order).tolist()
        own_mm, wanted_mm = _spacings_mm(self.grid, self.net)
        spacings_mm = (own_mm, wanted_mm) if self.net.version == 1 else (wanted_mm, own_mm)
        return stretched(answer, shape, spacings_mm, self.net.outwards).transpose(np.argsort(order))


def preprocess(channels: Sequence[Volume], net: NnUNet) -> Preprocessed:
    grid = channels[0].grid
    imaged = np.any([channel.array != 0 for channel in channels], axis=0)
    if not imaged.any():
        raise InputError("the images are blank; export them again")
    box = bounding_box(imaged)
    masked = any(normalisation.masked for normalisation in net.normalisations)
    inside = (ndimage.binary_fill_holes(imaged) if masked else imaged)[box].transpose(net.transpose)
    spacings_mm = own_mm, wanted_mm = _spacings_mm(grid, net)
    shape = np.maximum(np.round(own_mm / wanted_mm * inside.shape), 1).astype(int).tolist()
    if np.prod(shape, dtype=float) > _MAX_VOXELS:
        raise InputError(f"at the model's spacing the images have over {_MAX_VOXELS:,} voxels; crop them to the pelvis")
    if net.version == 1 and masked:
        inside = stretched(inside.astype(np.float32), shape, spacings_mm, _LINEAR) >= 0.5
    data = np.empty((len(channels), *shape), np.float32)
    for index, (channel, normalisation) in enumerate(zip(channels, net.normalisations, strict=True)):
        image = channel.array[box].transpose(net.transpose) * np.float32(normalisation.unit)
        if net.version == 1:
            data[index] = _normalised(stretched(image, shape, spacings_mm, net.inwards), inside, normalisation)
        else:
            data[index] = stretched(_normalised(image, inside, normalisation), shape, spacings_mm, net.inwards)
    return Preprocessed(data, grid, box, net)


def _spacings_mm(grid: Grid, net: NnUNet) -> tuple[Array, Array]:
    own_mm = grid.spacing_mm[list(net.transpose)]
    return own_mm, np.array([wanted or own for wanted, own in zip(net.spacing_mm, own_mm, strict=True)])


def _normalised(image: Array, inside: Array, how: Normalisation) -> Array:
    offset, scale = 0.0, 1.0
    match how.scheme:
        case "z-score":
            values = image[inside] if how.masked else image
            offset, scale = float(values.mean(dtype=float)), float(values.std(dtype=float))
        case "fixed":
            image, offset, scale = np.clip(image, *how.bounds), how.mean, how.deviation
        case "unit range":
            offset, scale = float(image.min()), float(np.ptp(image))
    scaled = (image - offset) / max(scale, _MIN_DEVIATION)
    return np.asarray(scaled * inside if how.masked else scaled)
