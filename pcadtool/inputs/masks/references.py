"""Put the lesions, zones or gland of a mask file on an MRI's grid."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy import ndimage

from pcadtool.errors import InputError
from pcadtool.geometry import Array, Grid, Volume, bounding_box
from pcadtool.inputs.masks.files import has_segments, is_our_mask, naming, read_mask_header, read_segments
from pcadtool.inputs.masks.meaning import chosen_values, read_labels, read_values
from pcadtool.inputs.masks.parts import SPECK_ML, check_unnamed, cropped, remove_specks, separate_parts
from pcadtool.inputs.masks.segment import NO_FACTS, LesionMask, MaskSegment, SeparateLesions, StudyFacts
from pcadtool.inputs.masks.words import Meaning
from pcadtool.inputs.masks.zones import in_order, zone_masks
from pcadtool.inputs.volumes.files import is_volume, read_volume_file
from pcadtool.results.mri import TRANSITION

_MAX_LESIONS = 99
_LATTICE_TOLERANCE = 0.05  # of a voxel
_PARALLEL_COSINE = 0.99999


def read_lesions(path: Path, grid: Grid) -> Volume:
    """Return lesions on `grid`: 0 outside, else a label volume's own value (the grade), or 1."""
    return read_lesion_mask(path, grid).volume


def read_lesion_mask(
    path: Path, grid: Grid, chosen: Sequence[str] = (), label: bool | None = None, facts: StudyFacts = NO_FACTS
) -> LesionMask:
    """`chosen` is `--lesion-segments`, and `label` says whether the case has cancer."""
    masks, names = lesion_masks(path, grid, chosen, label, facts)
    return LesionMask(merge(masks, grid, path.name), names)


def lesion_masks(
    path: Path, grid: Grid, chosen: Sequence[str] = (), label: bool | None = None, facts: StudyFacts = NO_FACTS
) -> tuple[list[Volume], tuple[str, ...]]:
    """Return an MRI mask's lesions as label volumes on their own grids, and lines that say how it was taken."""
    if has_segments(path):
        segments = read_segments(path, grid, facts.images)
        with naming(path):
            unnamed = [s for s in segments if s.label.meaning is Meaning.UNKNOWN and not s.label.points_only]
            if not chosen:
                check_unnamed({f"segment {s.label}": s.mask() for s in unnamed}, facts.gland_ml)
            lesions, names = lesion_segments(segments, chosen, label, lesion_sized=True)
            masks = [segment.mask() for segment in lesions]
        deliberate = [bool(chosen) or segment.label.meaning is Meaning.LESION for segment in lesions]
    else:
        volume = _label_volume(path, facts.threshold)
        values = np.unique(volume.array[volume.array > 0]).tolist()
        with naming(path):
            decisions = read_values(list(map(str, values)), chosen, label, on_slide=False)
            if values and not chosen_values(chosen):
                part = cropped(volume)
                check_unnamed({f"value {v}": part.with_array(part.array == v) for v in values}, facts.gland_ml)
        for value, decision in zip(values, decisions, strict=True):
            if not decision.is_lesion:
                volume.array[volume.array == value] = 0
        masks, names, deliberate = [volume], tuple(decision.text for decision in decisions), [False]
    if specks := remove_specks(masks, deliberate, ours=is_our_mask(path)):
        names += (f"left out: {specks} part{'s' * (specks > 1)} under {SPECK_ML:g} mL",)
    return masks, names


def _label_volume(path: Path, threshold: float | None) -> Volume:
    """A mask with soft edges reaches 1 and is inside from a half. A map of likelihoods has its own threshold."""
    if threshold is not None:
        likelihood = read_volume_file(path)
        if (peak := likelihood.array.max()) < 1 or (peak == 1 and is_our_mask(path)):
            return likelihood.with_array((likelihood.array >= max(np.float32(threshold), 1e-6)).view(np.uint8))
    return read_volume_file(path, labels=True)


def lesion_segments(
    segments: Sequence[MaskSegment],
    chosen: Sequence[str] = (),
    label: bool | None = None,
    *,
    lesion_sized: bool = False,
) -> tuple[list[MaskSegment], tuple[str, ...]]:
    decisions = read_labels([segment.label for segment in segments], chosen, label, lesion_sized=lesion_sized)
    lesions = [segment for segment, decision in zip(segments, decisions, strict=True) if decision.is_lesion]
    return lesions, tuple(decision.text for decision in decisions)


def read_readers_lesions(
    path: Path,
    grid: Grid,
    *,
    study_uid: str | None = None,
    patient_id: str | None = None,
    other_grids: Sequence[Grid] = (),
    chosen: Sequence[str] = (),
    facts: StudyFacts = NO_FACTS,
) -> SeparateLesions:
    """Return a reader's lesions as boolean volumes on `grid`, the largest first.

    Each connected part of a segment or value is a lesion. Where two overlap, the larger keeps the shared voxels.
    A DICOM mask must be of the given study and patient. A volume states neither, so it must have been drawn on the
    voxels of `grid` or of one of `other_grids`.
    """
    masks, names = lesion_masks(path, grid, chosen, facts=facts)
    with naming(path):
        if not is_volume(path):
            check_owner(path, study_uid, patient_id)
        elif not all(any(drawn_on(mask.grid, image) for image in (grid, *other_grids)) for mask in masks):
            raise InputError("it was not drawn on this study's images; check that they belong together")
    parts: list[Array] = []
    for mask in masks:
        for value in np.unique(mask.array[mask.array > 0]):
            one = cropped(mask.with_array(mask.array == value))
            regions, count = separate_parts(one)
            if len(parts) + count > _MAX_LESIONS:
                raise InputError(f"{path.name} has over {_MAX_LESIONS} separate lesions; remove stray voxels")
            for number in range(1, count + 1):
                placed = merge([one.with_array((regions == number).view(np.uint8))], grid, path.name)
                parts.append(np.flatnonzero(placed.array))
    taken = np.zeros(grid.shape, bool)
    lesions = []
    for voxels in sorted(parts, key=len, reverse=True):
        if len(free := voxels[~taken.flat[voxels]]):
            lesion = np.zeros(grid.shape, bool)
            lesion.flat[free] = taken.flat[free] = True
            lesions.append(Volume(lesion, grid))
    return SeparateLesions(sorted(lesions, key=lambda lesion: -np.count_nonzero(lesion.array)), names)


def read_zones(path: Path, grid: Grid) -> Volume:
    """Return 1 in the peripheral and 2 in the transition zone; a mask without zones is all 1."""
    if has_segments(path):
        segments = read_segments(path, grid)
        if not is_volume(path):
            return zones_of(segments, grid, path.name)
        if any(segment.label.meaning is not Meaning.UNKNOWN for segment in segments):
            return _with_lesions(zones_of(segments, grid, path.name), segments, path.name)
    zones = read_volume_file(path, labels=True)
    if (highest := zones.array.max()) > TRANSITION:
        if np.any((zones.array > 0) & (zones.array < highest)):
            raise InputError(f"{path.name}: zones must be 1 (peripheral) and 2 (transition); relabel the mask")
        zones = zones.with_array(np.minimum(zones.array, 1))
    return merge([in_order(zones)], grid, path.name)


def zones_of(segments: Sequence[MaskSegment], grid: Grid, name: str) -> Volume:
    zones = np.zeros(grid.shape, np.uint8)
    for mask, label in zone_masks(segments):
        zones[merge([mask], grid, name).array > 0] = label
    return Volume(zones, grid)


def read_gland(path: Path, grid: Grid) -> Volume:
    """Return 1 in the whole gland, whatever labels divide it."""
    segments = read_segments(path, grid) if has_segments(path) else None
    if segments is None:
        gland = merge([read_volume_file(path, labels=True)], grid, path.name)
    elif all(segment.label.meaning is Meaning.UNKNOWN for segment in segments):
        gland = merge([segment.mask() for segment in segments], grid, path.name)
    else:
        gland = read_zones(path, grid)
    return gland.with_array(np.minimum(gland.array, 1))


def merge(masks: Sequence[Volume], grid: Grid, name: str) -> Volume:
    """Put label volumes on one grid, without letting any of them vanish unnoticed."""
    merged = np.zeros(grid.shape, np.uint8)
    for mask in masks:
        placed = mask.resample(grid).array
        if not placed.any() and mask.array.any():
            # A thin outline can fall between the slices of a coarser grid: keep its nearest voxels.
            voxels = np.argwhere(mask.array)
            index = np.rint(grid.to_index(mask.grid.to_patient(voxels))).astype(int)
            inside = np.all((index >= 0) & (index < grid.shape), axis=1)
            if not inside.any():
                raise InputError(f"{name} does not overlap its image in patient space; check that they belong together")
            placed[tuple(index[inside].T)] = mask.array[tuple(voxels[inside].T)]
        np.maximum(merged, placed, out=merged)
    return Volume(merged, grid)


def _with_lesions(zones: Volume, segments: Sequence[MaskSegment], name: str) -> Volume:
    """Slicer cuts a lesion out of the segment that it is painted over, so give it back its nearest zone."""
    lesions = merge([s.mask() for s in segments if s.label.meaning is Meaning.LESION], zones.grid, name).array > 0
    if lesions.any() and zones.array.any() and not zones.array[lesions].any():
        box = bounding_box(lesions | (zones.array > 0))
        part = zones.array[box]
        nearest = ndimage.distance_transform_edt(part == 0, zones.grid.spacing_mm, False, return_indices=True)
        part[lesions[box]] = part[tuple(nearest)][lesions[box]]
    return zones


def check_owner(path: Path, study_uid: str | None, patient_id: str | None) -> None:
    header = read_mask_header(path)
    for what, keyword, expected in (("study", "StudyInstanceUID", study_uid), ("patient", "PatientID", patient_id)):
        if expected and (stated := header.text(keyword)) and stated != expected:
            raise InputError(f"it is the mask of another {what}; give the one that was drawn on these images")


def drawn_on(mask: Grid, image: Grid) -> bool:
    """Say whether a grid is the image's, perhaps cropped, reordered or divided more finely."""
    mask, image = mask.upright(), image.upright()
    if np.diag(mask.axes @ image.axes.T).min() < _PARALLEL_COSINE:
        return False
    centres_mm = (mask.origin_mm - image.origin_mm) @ image.axes.T
    edges_mm = centres_mm - (mask.spacing_mm - image.spacing_mm) / 2
    steps = np.array([centres_mm, edges_mm]) / np.minimum(mask.spacing_mm, image.spacing_mm)
    return bool((np.abs(steps - np.rint(steps)).min(axis=0) < _LATTICE_TOLERANCE).all())
