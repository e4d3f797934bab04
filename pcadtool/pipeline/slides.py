"""The steps of `detect` for a slide."""

from __future__ import annotations

import hashlib
from dataclasses import replace

from pcadtool.geometry import Volume
from pcadtool.inputs.cases import Case
from pcadtool.inputs.cohorts import cells
from pcadtool.inputs.probability.slides import read_heat_map
from pcadtool.inputs.slides.files import dicom_levels, open_case, slide_digest
from pcadtool.models.account import account, at_threshold, outside_map
from pcadtool.models.loader import Model
from pcadtool.pipeline.claims import check_fits_dicom, evidence_of, identity_of
from pcadtool.pipeline.job import Job
from pcadtool.pipeline.models import detector_model, given_map
from pcadtool.pipeline.work import Stopwatch, Work, fingerprint
from pcadtool.results.headers import text_of
from pcadtool.results.provenance import ModelUsed, Provenance, Settings, derived_uid
from pcadtool.results.result import SlideResult
from pcadtool.results.slides import SlideImages
from pcadtool.slides.colour import calibrated
from pcadtool.slides.fields import suspicious_fields
from pcadtool.slides.findings import examine
from pcadtool.slides.outside import HeatMap
from pcadtool.slides.pyramid import Pyramid
from pcadtool.slides.scan import CELL_UM
from pcadtool.slides.slide import Slide


def detection(case: Case, job: Job) -> Work[SlideResult]:
    path = case.scanned().path("slide")
    slide, thumbnail = calibrated(open_case(case, job.mpp))
    assert path
    levels = dicom_levels(path)
    header = levels[0] if levels else None
    pixels = slide.digest(slide_digest(path, levels))
    identity = identity_of(case, job, header)
    if header is None:
        check_fits_dicom(identity)
        known = (identity.patient_id, identity.accession)
        identity = replace(identity, study_uid=derived_uid("study", *known, *[pixels] * (not all(known))))
    evidence = evidence_of(case, text_of(header, "SeriesInstanceUID") if header else None)
    overview, size_px = hashlib.sha256(thumbnail.tobytes()).hexdigest(), tuple(map(float, slide.size_px))
    evidence = replace(evidence, pixels=(pixels,), overview=overview[:32] if header else "", geometry=size_px)
    settings = _settings(case, job, slide)
    model, used = _detector(case, job, slide)
    digest = fingerprint([identity, used.sha256, settings, pixels, overview])
    provenance = Provenance(fingerprint=digest, revision=digest, models={"detector": used}, settings=settings)

    def compute(watch: Stopwatch) -> SlideResult:
        pyramid = Pyramid(slide)
        findings, maps, darkness = examine(slide, thumbnail, model, settings.cores, pyramid.add, job.threshold)
        watch.lap("detect")
        images = SlideImages(fields=suspicious_fields(findings, maps, slide), pyramid=pyramid.levels(darkness))
        return SlideResult(
            identity=identity,
            evidence=evidence,
            provenance=provenance,
            findings=findings,
            probability=Volume(maps.probability[None], slide.grid(CELL_UM)),
            maps=maps,
            images=images,
            levels=tuple(levels),
        )

    return Work(identity, evidence, provenance, header, compute)


def _detector(case: Case, job: Job, slide: Slide) -> tuple[Model | HeatMap, ModelUsed]:
    if (given := given_map(case, job, "slides")) is None:
        model = detector_model(job, "slides")
        return model, at_threshold(account(model, "model"), job.threshold)
    heat = read_heat_map(given, slide)
    return heat, outside_map(hashlib.sha256(b"".join(array.tobytes() for array in heat)).hexdigest())


def _settings(case: Case, job: Job, slide: Slide) -> Settings:
    date, site = cells.biopsy_date(case.columns), case.columns.get("biopsy_site") or job.biopsy_site
    return Settings(
        threshold=job.threshold,
        mpp=round(slide.pixel_um[0], 5),
        biopsy_site=" ".join(site.split()) or None,
        biopsy_date=date.isoformat() if date else None,
        cores=cells.cores(case.columns) or job.cores,
        export=tuple(name for name in job.export if name == "pdf"),  # the others are for a batch's MRIs
    )
