"""Closed surfaces as binary STL, in patient millimetres."""

from __future__ import annotations

import numpy as np

from pcadtool.geometry import Volume, bounding_box
from pcadtool.results.result import MriResult

_FACET = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("attributes", "<u2")])
_LEVEL = 0.49  # at one half exactly, voxels that touch by an edge would give a surface that crosses itself


def surfaces(result: MriResult) -> dict[str, bytes]:
    zones, labels = result.maps.zones, result.maps.lesion_labels.array
    lesions = {f"lesion-{x.number}": labels == x.number for x in result.findings.positive_lesions}
    masks = {"gland": zones.array > 0} | lesions
    return {name: stl(zones.with_array(mask), name) for name, mask in masks.items()}


def stl(mask: Volume, title: str) -> bytes:
    """Return the surface halfway between the voxels inside and outside, facing out. It is not smoothed."""
    from skimage.measure import marching_cubes

    mask = mask.crop(bounding_box(mask.array))
    vertices, faces, *_ = marching_cubes(np.pad(mask.array, 1).astype(np.float32), _LEVEL)
    corners_mm = mask.grid.to_patient(vertices - 1)[faces]
    if np.linalg.det(corners_mm - mask.grid.centre_mm).sum() < 0:
        corners_mm = corners_mm[:, ::-1]
    normals = np.cross(corners_mm[:, 1] - corners_mm[:, 0], corners_mm[:, 2] - corners_mm[:, 0])
    facets = np.zeros(len(faces), _FACET)
    facets["normal"], facets["corners"] = normals / np.linalg.norm(normals, axis=1, keepdims=True), corners_mm
    # STL has no field for the coordinate system; 3D Slicer reads it from the header.
    header = f"pcadtool {title}, research use only, mm. SPACE=LPS".encode().ljust(80)
    return header + len(facets).to_bytes(4, "little") + facets.tobytes()
