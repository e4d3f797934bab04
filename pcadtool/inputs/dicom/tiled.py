"""The geometry and pixels of tiled DICOM objects in a slide's coordinates."""

import numpy as np
from pydicom import Dataset

from pcadtool.errors import InputError
from pcadtool.geometry import Array
from pcadtool.inputs import limits


def matrix_pixels(dataset: Dataset, segment: int | None = None) -> Array:
    """Assemble a map's values, or one segment's occupancy, as (1, row, column)."""
    import highdicom as hd

    if dataset.TotalPixelMatrixRows * dataset.TotalPixelMatrixColumns > limits.MAX_VOXELS:
        raise InputError(f"it has over {limits.MAX_VOXELS:,} pixels; save it at a coarser level")
    if segment is None:
        return np.asarray(hd.Image.from_dataset(dataset).get_total_pixel_matrix(dtype=np.float32)[None])
    return np.asarray(
        hd.seg.Segmentation.from_dataset(dataset).get_total_pixel_matrix(segment_numbers=[segment], dtype=np.float32)[
            None, ..., 0
        ]
    )
