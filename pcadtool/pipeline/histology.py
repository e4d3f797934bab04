"""The steps of `map-histology`."""

from __future__ import annotations

import hashlib

import numpy as np
from scipy import ndimage

from pcadtool.errors import InputError
from pcadtool.geometry import Array, Grid, Volume, bounding_box
from pcadtool.inputs.cases import Case
from pcadtool.inputs.masks.given_zones import given_zones
from pcadtool.inputs.masks.slide_masks import read_slide_mask
from pcadtool.inputs.slides.files import open_slide
from pcadtool.inputs.studies import load_study
from pcadtool.mri import histology
from pcadtool.mri.filters import downsample
from pcadtool.pipeline.job import Job
from pcadtool.pipeline.models import anatomy_model
from pcadtool.pipeline.mri import reading_of
from pcadtool.pipeline.work import Stopwatch, Work
from pcadtool.results.provenance import Settings, Summary
from pcadtool.results.volumes import HistologyResult, Match, Registered
from pcadtool.slides.tissue import is_stained

_COARSEST_UM = 500.0
_OVERSAMPLING = 4  # of the outline, so that small foci keep their area
_BORDER_PX = 40


def mapping(case: Case, job: Job) -> Work[HistologyResult]:
    request, model = job.histology, anatomy_model(job)
    assert request
    study, source = load_study(case, job.series, diffusion=False)
    t2w, given = study.t2w, given_zones(study, job.zones)
    assert t2w
    upright, um_per_px = t2w.grid.upright(), histology.PIXEL_MM * 1000
    if request.slice > upright.shape[0]:
        raise InputError(f"the T2w has {upright.shape[0]} slices; count --slice from 1 at the feet")
    slide = open_slide(request.section, job.mpp, _COARSEST_UM)
    rows, columns = slide.shape_at(um_per_px)
    outline = read_slide_mask(request.outline, slide, um_per_px / _OVERSAMPLING).array[0]
    outline = np.pad(
        outline, [(0, _OVERSAMPLING * n - size) for n, size in zip((rows, columns), outline.shape, strict=True)]
    )
    border = [(_BORDER_PX, _BORDER_PX)] * 2
    cancer = np.pad(outline.reshape(rows, _OVERSAMPLING, columns, _OVERSAMPLING).mean(axis=(1, 3)), border)
    colours = np.pad(slide.read(0, 0, rows, columns, um_per_px), [*border, (0, 0)], constant_values=255)
    if request.mirror:
        cancer, colours = cancer[:, ::-1], colours[:, ::-1]
    content = hashlib.sha256(colours.tobytes() + cancer.tobytes()).hexdigest()[:16]
    settings = Settings(slice=request.slice, mirror=request.mirror, section=content)
    reading = reading_of(case, job, study, source, {"anatomy model": model}, settings, given)

    def compute(watch: Stopwatch) -> HistologyResult:
        plane = upright.crop((slice(request.slice - 1, request.slice), *(slice(0, n) for n in upright.shape[1:])))
        gland = reading.zones().resample(plane).array > 0
        if gland.sum() * plane.spacing_mm[1:].prod() < 100:
            raise InputError(f"slice {request.slice} hardly touches the gland; count --slice from 1 at the feet")
        view = plane.crop(bounding_box(gland, [0, *10 / plane.spacing_mm[1:]]))
        view = view.respaced([plane.spacing_mm[0], histology.PIXEL_MM, histology.PIXEL_MM])
        image = np.nan_to_num(downsample(t2w, view).array[0])
        inside = Volume(gland.astype(np.float32), plane).resample(view).array[0] > 0.5
        alignment = histology.align(image, inside, colours.mean(axis=-1), _section_mask(colours))
        watch.lap("register")
        carried = alignment.carry(cancer)
        darkness = np.dstack([alignment.carry(255.0 - colours[..., c]) for c in range(3)])
        area_mm2 = float(carried.sum() * histology.PIXEL_MM**2)
        return HistologyResult(
            identity=reading.identity,
            evidence=reading.evidence,
            provenance=reading.provenance,
            stated=Summary(conclusion=f"{area_mm2:.0f} mm² of cancer mapped; judge the match on checkerboard.png"),
            volumes={"histology": _on(t2w.grid, Volume(carried[None], view))},
            sources={"histology": source} if source else {},
            match=Match(
                dice=round(float(alignment.dice), 3),
                correlation_ratio=round(float(alignment.correlation_ratio), 3),
                min_jacobian=round(float(alignment.min_jacobian), 3),
                cancer_area_mm2=round(area_mm2, 1),
            ),
            registered=Registered(image, darkness, carried > 0.5),
        )

    return reading.work(compute)


def _section_mask(colours: Array) -> Array:
    pieces, count = ndimage.label(ndimage.binary_fill_holes(ndimage.binary_closing(is_stained(colours), iterations=2)))
    if not count:
        raise InputError("the section shows no H&E-stained tissue; give a picture of the whole section")
    return np.asarray(pieces == np.bincount(pieces[pieces > 0]).argmax())


def _on(grid: Grid, share: Volume) -> Volume:
    mask = share.resample(grid).array > 0.5
    if not mask.any():
        raise InputError("the outline is empty or smaller than an MRI pixel; check the outline file")
    return Volume(mask.view(np.uint8), grid)
