"""What PI-CAI's published algorithm does with its network's map (Bosma et al., report-guided-annotation)."""

from __future__ import annotations

import numpy as np
from scipy import ndimage

from pcadtool.geometry import Array, Box, bounding_box
from pcadtool.mri.filters import CONNECTIVITY_26

_CENTRE = (20, 384, 384)  # T2w voxels; the map is zero outside them
_MAX_CANDIDATES, _MIN_PEAK = 5, 0.01
_EDGE_DIVISOR = 2.5
_SPECK_VOXELS = 10


def central_box(shape: tuple[int, ...]) -> Box:
    starts = [max(length - size, 0) // 2 for length, size in zip(shape, _CENTRE, strict=True)]
    return tuple(slice(start, start + size) for start, size in zip(starts, _CENTRE, strict=True))


def detection_map(probability: Array) -> Array:
    """Return up to five separate candidates, each painted with its peak. The highest is the case's score."""
    detections, left, found = np.zeros_like(probability), probability.copy(), 0
    while found < _MAX_CANDIDATES and (highest := left.max()) >= _MIN_PEAK:
        blobs = ndimage.label(left >= highest / _EDGE_DIVISOR, CONNECTIVITY_26)[0]
        large = (blobs > 0) & (np.bincount(blobs.ravel()) > _SPECK_VOXELS)[blobs]
        if not large.any():
            break
        peak = left[large].max()
        blob = blobs == blobs[large & (left == peak)].min()
        box = bounding_box(blob, 1)
        if not detections[box][ndimage.binary_dilation(blob[box], CONNECTIVITY_26)].any():
            detections[blob], found = peak, found + 1
        left[blob] = 0
    return detections
