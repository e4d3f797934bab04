"""Gather what a reader looks at. A series that is only looked at never fails a case."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import partial

from pcadtool.errors import InputError
from pcadtool.geometry import Volume
from pcadtool.inputs.dicom.views import PLANES, OtherSeries
from pcadtool.inputs.files.identity import DicomStudy
from pcadtool.mri.prepare import Prepared
from pcadtool.mri.study import Study
from pcadtool.mri.views import enhancement_around, plane_around
from pcadtool.results.mri import Enhancement, MriImages
from pcadtool.threads import beside

_FORK_IMAGES = 300  # fewer do not repay a fork


@dataclass
class Views:
    """The series that no model needs, and a sentence for each that the study has but that cannot be shown."""

    planes: dict[str, Volume] = field(default_factory=dict)
    enhancement: Enhancement | None = None
    notes: list[str] = field(default_factory=list)


def reading_views(study: Study, files: DicomStudy | None, zones: Volume) -> AbstractContextManager[Callable[[], Views]]:
    """Yield the call that returns the views. A long DCE is read on the second core meanwhile."""
    read = partial(read_views, study, files, zones)
    return beside(read) if sum(count for _, count in study.for_the_reader) >= _FORK_IMAGES else nullcontext(read)


def read_views(study: Study, files: DicomStudy | None, zones: Volume) -> Views:
    views = Views()
    if files is None or not study.for_the_reader:
        return views
    others = OtherSeries(files, study.sources["t2w"].series_uids)
    for name in PLANES:
        with noted(f"The {name} T2w is not shown", views.notes):
            if image := others.plane(name):
                views.planes[name] = plane_around(image, zones)
    with noted("The DCE is not shown", views.notes):
        if dynamic := study.dynamic or others.dynamic():
            views.enhancement = enhancement_around(dynamic, zones)
    return views


def images_of(study: Study, prepared: Prepared, views: Views) -> MriImages:
    return MriImages(
        t2w=study.t2w,
        adc=prepared.images["adc"],
        hbv=prepared.images["hbv"],
        planes=views.planes,
        enhancement=views.enhancement,
        input_grids=tuple(image.grid for image in (study.adc, study.hbv, *list(study.dwi.values())[:1]) if image),
    )


@contextmanager
def noted(consequence: str, notes: list[str]) -> Iterator[None]:
    """Turn a refusal into a sentence for the report, with its cause but not its remedy."""
    try:
        yield
    except InputError as error:
        notes.append(f"{consequence}: {str(error).partition('; ')[0]}.")
