"""Lengths of masks. Grids are upright, so that a slice is axial."""

from __future__ import annotations

import numpy as np
from scipy import ndimage

from pcadtool.geometry import Array, Volume, bounding_box

_IN_PLANE = np.ones((1, 3, 3), bool)
_CONTACT_MM = 1.0  # a lesion so near the gland's outline touches it; the outline is no more exact


def longest_diameter_mm(mask: Volume) -> float:
    """Return the greatest distance between two voxel centres in 3D, plus one pixel."""
    mask = mask.crop(bounding_box(mask.array))
    points_mm = (np.argwhere(_corners(mask.array)) * mask.grid.spacing_mm).astype(np.float32)
    squares = (points_mm**2).sum(axis=1)
    longest = max(
        (squares[start : start + 500, None] + squares - 2 * points_mm[start : start + 500] @ points_mm.T).max()
        for start in range(0, len(points_mm), 500)
    )
    return float(np.sqrt(max(longest, 0)) + mask.grid.spacing_mm[1:].mean())


def axial_diameter_mm(mask: Volume) -> float:
    """Return the longest diameter within any one slice."""
    return max(longest_diameter_mm(mask.with_array(plane[None])) for plane in mask.array if plane.any())


def capsular_contact_mm(mask: Volume, gland: Array) -> float:
    """Return the longest unbroken stretch of the gland's outline that the mask touches, along its curve in a slice."""
    from contourpy import contour_generator

    pixel_mm, longest = mask.grid.spacing_mm[1:], 0.0
    for lesion, section in zip(mask.array, gland, strict=True):
        if not (lesion.any() and section.any()):
            continue
        # Smoothing takes out the pixels' steps, which would lengthen the outline.
        smooth = ndimage.gaussian_filter(np.pad(section, 1).astype(np.float32), 1.0, mode="constant")
        away_mm = ndimage.distance_transform_edt(~np.pad(lesion, 1), pixel_mm) - pixel_mm.mean() / 2
        for line in contour_generator(z=smooth).lines(0.5):
            points = np.asarray(line)[:, ::-1]
            touching = ndimage.map_coordinates(away_mm, points.T, order=1)[1:] <= _CONTACT_MM
            steps_mm = np.linalg.norm(np.diff(points, axis=0) * pixel_mm, axis=1)
            start = touching.argmin()  # the outline is closed, so begin outside a stretch
            stretches = ndimage.label(np.roll(touching, -start))[0]
            longest = max(longest, np.bincount(stretches, np.roll(steps_mm, -start))[1:].max(initial=0))
    return float(longest)


def gland_extents_mm(gland: Volume) -> tuple[float, float, float]:
    """Return width and height, each in the slice where it is greatest, and the length across the slices."""
    normal = gland.grid.axes[0]
    leftward = np.array([1.0, 0, 0]) - normal * normal[0]
    leftward /= np.linalg.norm(leftward)
    index = np.argwhere(_rim(gland.array))
    in_plane_mm = gland.grid.to_patient(index) @ np.array([leftward, np.cross(normal, leftward)]).T
    spans_mm = [np.ptp(in_plane_mm[index[:, 0] == number], axis=0) for number in np.unique(index[:, 0])]
    width_mm, height_mm = np.max(spans_mm, axis=0) + gland.grid.spacing_mm[:0:-1]
    return float(width_mm), float(height_mm), float((np.ptp(index[:, 0]) + 1) * gland.grid.spacing_mm[0])


def _rim(mask: Array) -> Array:
    return np.asarray(mask & ~ndimage.binary_erosion(mask, _IN_PLANE))


def _corners(mask: Array) -> Array:
    """Return the voxels that end their line along every axis. The two that lie furthest apart are among them."""
    counts = (mask.cumsum(axis) for axis in range(mask.ndim))
    ends = [(count == 1) | (count == count.take([-1], axis)) for axis, count in enumerate(counts)]
    return np.asarray(mask & np.all(ends, axis=0))
