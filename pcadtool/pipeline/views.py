"""Gather what a reader looks at. A series that is only looked at never fails a case."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from pcadtool.errors import InputError
from pcadtool.geometry import Volume
from pcadtool.inputs.dicom.views import PLANES, OtherSeries
from pcadtool.inputs.files.identity import DicomStudy
from pcadtool.mri.prepare import Prepared
from pcadtool.mri.study import Study
from pcadtool.mri.views import enhancement_around, plane_around
from pcadtool.results.mri import MriImages


def images_of(study: Study, files: DicomStudy | None, prepared: Prepared, zones: Volume) -> tuple[MriImages, list[str]]:
    """Return the images, and a sentence for each series that the study has but that cannot be shown."""
    grids = tuple(image.grid for image in (study.adc, study.hbv, *list(study.dwi.values())[:1]) if image)
    images = MriImages(t2w=study.t2w, adc=prepared.images["adc"], hbv=prepared.images["hbv"], input_grids=grids)
    notes: list[str] = []
    if files is None or not study.for_the_reader:
        return images, notes
    others = OtherSeries(files, study.sources["t2w"].series_uids)
    for name in PLANES:
        with noted(f"The {name} T2w is not shown", notes):
            if image := others.plane(name):
                images.planes[name] = plane_around(image, zones)
    with noted("The DCE is not shown", notes):
        if dynamic := study.dynamic or others.dynamic():
            images = replace(images, enhancement=enhancement_around(dynamic, zones))
    return images, notes


@contextmanager
def noted(consequence: str, notes: list[str]) -> Iterator[None]:
    """Turn a refusal into a sentence for the report, with its cause but not its remedy."""
    try:
        yield
    except InputError as error:
        notes.append(f"{consequence}: {str(error).partition('; ')[0]}.")
