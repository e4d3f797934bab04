"""A user's own mask of the gland or its zones."""

from pathlib import Path

from pcadtool.geometry import Volume
from pcadtool.inputs.masks.references import read_gland, read_zones
from pcadtool.inputs.volumes.files import is_volume, read_volume_file
from pcadtool.mri.study import Study


def given_zones(study: Study, zones: Path | None, gland: Path | None = None) -> Volume | None:
    """Read a user's mask onto the T2w grid, or, in a cohort without T2w, on its own."""
    if (path := zones or gland) is None:
        return None
    image = study.t2w or (read_volume_file(path) if is_volume(path) else study.adc)
    return (read_zones if zones else read_gland)(path, image.grid) if image else None
