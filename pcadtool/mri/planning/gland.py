"""The gland in its own directions, and the urethra's expected course through it.

Points in this package are millimetres along the axes of the upright grid, from its first voxel, but turned within
the slice so that they run to the head, to the patient's back and to the patient's left.
"""

from __future__ import annotations

import numpy as np
from scipy import ndimage

from pcadtool.geometry import Array, Volume

UP, BACK, LEFT = range(3)
# The urethra is not segmented. It enters the base in the front third, bends at the verumontanum, and leaves through
# the middle of the apex. Heights run from apex to base, and depths from a slice's front to its back.
_URETHRA_HEIGHTS, _URETHRA_DEPTHS = (0.0, 0.4, 1.0), (0.45, 0.52, 0.35)
_URETHRA_STEP_MM = 1.5
_MEMBRANOUS_MM = 12.0  # it runs on below the apex


class Gland:
    """The outline that cores are placed in. `zones` lies on an upright grid."""

    def __init__(self, zones: Volume) -> None:
        self.grid, self.mask = zones.grid, zones.array > 0
        up = self.grid.axes[0]
        left = np.array([1.0, 0, 0]) - up * up[0]
        left /= np.linalg.norm(left)
        self.axes = np.array([up, np.cross(up, left), left])
        self._to_index = self.axes @ np.linalg.inv(self.grid.axes) / self.grid.spacing_mm
        self.voxels_mm = self.points_of(self.mask)
        half_slice_mm = self.grid.spacing_mm[0] / 2
        self.apex_mm = float(self.voxels_mm[:, UP].min() - half_slice_mm)
        self.length_mm = float(self.voxels_mm[:, UP].max() + half_slice_mm - self.apex_mm)
        self.rear_mm = float(self.voxels_mm[:, BACK].max())
        self.midline_mm = float(self.voxels_mm[:, LEFT].mean())
        self.urethra_mm = self._urethra()

    def points_of(self, mask: Array) -> Array:
        return self.from_patient(self.grid.to_patient(np.argwhere(mask)))

    def from_patient(self, points_mm: Array) -> Array:
        return np.asarray((points_mm - self.grid.origin_mm) @ self.axes.T)

    def to_patient(self, points_mm: Array) -> Array:
        return np.asarray(points_mm @ self.axes + self.grid.origin_mm)

    def read(self, array: Array, points_mm: Array) -> Array:
        """Return the voxels at (..., 3) points, and 0 outside the grid."""
        # Lattices often fall exactly between two voxels, where rounding errors must not choose.
        index = self._to_index.T @ points_mm.reshape(-1, 3).T + 1e-3
        return np.asarray(ndimage.map_coordinates(array, index, order=0, mode="grid-constant")).reshape(
            points_mm.shape[:-1]
        )

    def leftward_mm(self, point_mm: Array) -> float:
        """Return how far a point lies to the left of the midline at its own height."""
        return float(point_mm[LEFT] - np.interp(point_mm[UP], self.urethra_mm[:, UP], self.urethra_mm[:, LEFT]))

    def landmark(self, point_mm: Array) -> str:
        """Say where a point lies by what ultrasound shows: the apex, the midline and the capsule behind it."""
        offsets_mm = self.voxels_mm - point_mm
        across_mm = np.linalg.norm(offsets_mm[:, [UP, LEFT]], axis=1)
        column = across_mm <= across_mm.min() + self.grid.spacing_mm[1:].min() / 2
        forward_mm = offsets_mm[column, BACK].max() + self.grid.spacing_mm[1] / 2
        distances = (
            (point_mm[UP] - self.apex_mm, "above", "below", "the apex"),
            (self.leftward_mm(point_mm), "left of", "right of", "the midline"),
            (forward_mm, "in front of", "behind", "the posterior capsule"),
        )
        return ", ".join(f"{abs(mm):.0f} mm {ahead if mm >= 0 else back} {what}" for mm, ahead, back, what in distances)

    def _urethra(self) -> Array:
        """Return points along the midline, from below the apex to the bladder neck."""
        up, back, left = self.voxels_mm.T
        planes = np.split(back, np.flatnonzero(np.diff(up) > self.grid.spacing_mm[0] / 2) + 1)
        counts = np.array([len(plane) for plane in planes])
        heights = (up[counts.cumsum() - 1] - self.apex_mm) / self.length_mm
        depths = np.interp(heights, _URETHRA_HEIGHTS, _URETHRA_DEPTHS)
        backs = [plane.min() + depth * np.ptp(plane) for plane, depth in zip(planes, depths, strict=True)]
        # Smooth curves through all slices, since the first and last are small and ragged.
        course = np.polyfit(heights, backs, min(3, len(planes) - 1), w=counts**0.5)
        midline = np.polyfit((up - self.apex_mm) / self.length_mm, left, min(1, len(planes) - 1))
        along_mm = np.arange(-_MEMBRANOUS_MM, self.length_mm + _URETHRA_STEP_MM / 2, _URETHRA_STEP_MM)
        within = np.clip(along_mm / self.length_mm, heights[0], heights[-1])
        return np.column_stack([self.apex_mm + along_mm, np.polyval(course, within), np.polyval(midline, within)])
