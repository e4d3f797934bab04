"""An MRI's map, put on the T2w's voxels with its own values."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from pcadtool.errors import InputError
from pcadtool.geometry import Array, Grid, Volume
from pcadtool.inputs.masks.files import has_segments, read_segments
from pcadtool.inputs.masks.references import check_owner, drawn_on, lesion_segments
from pcadtool.inputs.probability.values import as_probability, not_a_number, reading
from pcadtool.inputs.volumes.files import holds_nan, is_volume, read_volume_file
from pcadtool.inputs.volumes.in_memory import checked_volume
from pcadtool.mri.filters import CONNECTIVITY_26
from pcadtool.mri.outside import OutsideMap
from pcadtool.mri.study import Study

_THICK_MM = 2.0
_PARALLEL_COSINE = 0.9999


def read_map(
    source: Path | sitk.Image | Array, study: Study, threshold: float, study_uid: str | None, patient_id: str | None
) -> OutsideMap:
    """An array lies on the T2w's voxels. A SEG leaves its empty parts out, so it is taken to reach everywhere."""
    grid = study.volumes[0].grid
    with reading(source):
        if isinstance(source, Path) and has_segments(source):
            if not is_volume(source):
                check_owner(source, study_uid, patient_id)
            parts = [segment.occupancy() for segment in lesion_segments(read_segments(source, grid))[0]]
            reach = Volume(np.ones(grid.shape, bool), grid)
        else:
            parts = [_volume(source, grid)]
            reach = parts[0].with_array(np.ones(parts[0].grid.shape, bool)).resample(grid)
        values = np.zeros(grid.shape, np.float32)
        for part in parts:
            probability = part.with_array(as_probability(part.array))
            if not (study_uid and isinstance(source, Path) and not is_volume(source)):  # else it has said whose it is
                _check_place(part.grid, study)
            np.maximum(values, _placed(probability, grid, threshold), out=values)
    return OutsideMap(Volume(values, grid), reach.with_array(reach.array > 0))


def _volume(source: Path | sitk.Image | Array, grid: Grid) -> Volume:
    if isinstance(source, Path):
        volume = read_volume_file(source)
        if holds_nan(source):
            raise not_a_number()
        return volume
    if not isinstance(source, np.ndarray):
        return checked_volume("it", source)
    if source.shape != grid.shape:
        raise InputError(f"it has shape {source.shape}, not the T2w's {grid.shape}; give a SimpleITK image")
    return Volume(source, grid)


def _placed(volume: Volume, grid: Grid, threshold: float) -> Array:
    """Take the nearest value. A finer map's peaks could fall between the voxels, so each region's is kept."""
    if volume.grid.matches(grid):
        return volume.array
    placed = volume.resample(grid, nearest=True).array
    regions, count = ndimage.label(volume.array >= threshold, CONNECTIVITY_26)
    voxels = np.argwhere(regions)
    index = np.rint(grid.to_index(volume.grid.to_patient(voxels))).astype(int)
    seen = np.all((index >= 0) & (index < grid.shape), axis=1)
    if count and not seen.any():
        raise InputError("its lesions lie outside the images; give the map that was made from this study")
    voxels, index = voxels[seen], index[seen]
    labels, values = regions[*voxels.T], volume.array[*voxels.T]
    peaks, shown = np.zeros((2, count + 1), np.float32)
    np.maximum.at(peaks, labels, values)
    np.maximum.at(shown, labels, placed[*index.T])
    lost = (values == peaks[labels]) & (values > shown[labels])
    np.maximum.at(placed, tuple(index[lost].T), values[lost])
    return placed


def _check_place(grid: Grid, study: Study) -> None:
    """Models work on a study's own voxels, or resample them. Another stack of slices is another study's."""
    grid, images = grid.upright(), [image.grid.upright() for image in study.volumes]
    if any(drawn_on(grid, image) for image in images):
        return
    same_matrix = any(
        grid.shape[1:] == image.shape[1:] and np.allclose(grid.spacing_mm[1:], image.spacing_mm[1:], rtol=1e-3)
        for image in images
    )
    known_axes = [np.eye(3), *(image.axes for image in images)]
    tilted = all(np.abs(grid.axes @ axes.T).max(axis=1).min() < _PARALLEL_COSINE for axes in known_axes)
    if same_matrix or (tilted and grid.spacing_mm[0] >= max(_THICK_MM, 1.5 * grid.spacing_mm[1:].max())):
        raise InputError(
            "its slices lie elsewhere than this study's, so it is another study's or has lost its position; "
            "give the right map, with the origin and direction of its images"
        )
