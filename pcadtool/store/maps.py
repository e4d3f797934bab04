"""Read the maps of a stored result."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import pydicom
from scipy import ndimage

from pcadtool.errors import InputError
from pcadtool.geometry import Array, Volume
from pcadtool.inputs.dicom.copied import DICOM_DAMAGE
from pcadtool.inputs.dicom.tiled import matrix_pixels
from pcadtool.inputs.volumes.files import read_volume_file
from pcadtool.mri.filters import CONNECTIVITY_26
from pcadtool.mri.findings import published_part, report_grid
from pcadtool.mri.sections import divide
from pcadtool.results.headers import matrix_grid
from pcadtool.results.mri import MriFindings, MriMaps
from pcadtool.results.provenance import Provenance
from pcadtool.results.review import REVIEWED_LESIONS


def mri_maps(folder: Path, findings: MriFindings, provenance: Provenance, *, reviewed: bool) -> MriMaps:
    whole = read_volume_file(folder / "zones.nii.gz", labels=True)
    signed = read_volume_file(folder / REVIEWED_LESIONS, labels=True) if reviewed else None
    probability, detections = (read_volume_file(folder / f"{name}.nii.gz") for name in ("probability", "detections"))
    outside = any(model.outside for model in provenance.models.values())  # its lesions may lie anywhere
    grid = report_grid(whole, *filter(None, [signed, detections if outside else None]))
    zones, detections = whole.resample(grid), detections.resample(grid, nearest=True)
    probability = published_part(probability, grid) if outside else probability.resample(grid, nearest=True)
    if signed:
        labels = signed.resample(grid).array.astype(np.uint16)
    else:
        detections, labels = _regions_of(detections, findings)
    sections = divide(zones, provenance.settings.sections or "pirads").labels.array * (zones.array > 0)
    return MriMaps(
        grid=whole.grid,
        zones=zones,
        probability=probability,
        detections=detections,
        lesion_labels=zones.with_array(labels),
        section_labels=zones.with_array(sections),
    )


def _regions_of(detections: Volume, findings: MriFindings) -> tuple[Volume, Array]:
    """Return a detection map without the halo that format 1 left around its regions, and the lesions' numbers."""
    values = detections.array
    regions, count = ndimage.label((values > 0) & (values >= ndimage.maximum_filter(values, 3) / 2), CONNECTIVITY_26)
    peaks = np.append(0, ndimage.maximum(values, regions, range(1, count + 1))).astype(np.float32)
    numbers = np.zeros(count + 1, np.uint16)
    for lesion in findings.lesions:
        region = regions[tuple(np.rint(detections.grid.to_index(lesion.target_lps_mm)).astype(int))]
        if not region:
            raise InputError(f"its detections.nii.gz lacks lesion {lesion.number}; run `detect` again")
        numbers[region], peaks[region] = lesion.number, lesion.probability
    return detections.with_array(peaks[regions]), numbers[regions]


def slide_map(folder: Path) -> Volume:
    try:
        dataset = pydicom.dcmread(folder / "probability.dcm")
        return Volume(matrix_pixels(dataset), matrix_grid(dataset))
    except DICOM_DAMAGE as error:
        raise InputError(f"{folder / 'probability.dcm'} is missing or damaged; run `detect` again") from error
