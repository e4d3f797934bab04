"""The steps of `detect` and `segment` for an MRI case."""

from __future__ import annotations

import contextlib
import datetime
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from pydicom import Dataset

from pcadtool.geometry import Array, Volume
from pcadtool.inputs.cases import Case
from pcadtool.inputs.cohorts import cells
from pcadtool.inputs.files.identity import DicomStudy
from pcadtool.inputs.masks.given_zones import given_zones
from pcadtool.inputs.studies import EXTRAS, load_study
from pcadtool.methods import OUTSIDE_THRESHOLD
from pcadtool.models.account import account, at_threshold, outside_map
from pcadtool.models.loader import Model
from pcadtool.mri import anatomy
from pcadtool.mri.detection import detect
from pcadtool.mri.outside import OutsideMap, describe_outside
from pcadtool.mri.prepare import Prepared, prepare
from pcadtool.mri.risk import calibration_of, interpret
from pcadtool.mri.study import Study
from pcadtool.mri.zones import find_zones, lacks_zones
from pcadtool.pipeline.claims import evidence_of, identity_of
from pcadtool.pipeline.job import RANGES, Job
from pcadtool.pipeline.models import anatomy_model, detector_model, given_map
from pcadtool.pipeline.planning import check_exports, plan_of, with_features
from pcadtool.pipeline.views import images_of, noted, reading_views
from pcadtool.pipeline.work import Kind_co, Stopwatch, Work, fingerprint, placed_digest
from pcadtool.results.headers import Source, text_of
from pcadtool.results.identity import Evidence, Identity, geometry_of, iso_date, pixel_digest
from pcadtool.results.mri import Calibration, Lesion, MriFindings, MriMaps
from pcadtool.results.provenance import Provenance, Settings, Summary
from pcadtool.results.result import MriResult, computed
from pcadtool.results.volumes import AnatomyResult
from pcadtool.store.identity import Claim

if TYPE_CHECKING:
    import SimpleITK as sitk

_DAYS_PER_YEAR = 365.25
_NO_KINETICS = "Perfusion is not measured"


@dataclass(frozen=True)
class Reading:
    """A study's images, with all that is known of the run before anything is computed."""

    study: Study
    source: Source | None
    identity: Identity
    evidence: Evidence
    provenance: Provenance
    models: Mapping[str, Model] = field(default_factory=dict)
    mask: Volume | None = None  # a user's gland or zones
    outside: OutsideMap | None = None  # a user's, in place of the detector
    files: DicomStudy | None = None
    notes: tuple[str, ...] = ()  # on what was asked for and could not be read

    @property
    def header(self) -> Dataset | None:
        return self.source.header if self.source else None

    @property
    def claim(self) -> Claim:
        return Claim.of(self.identity, self.evidence, self.header)

    def zones(self) -> Volume:
        return find_zones(self.study, self.mask, lambda: self.models["anatomy model"])

    def work(self, compute: Callable[[Stopwatch], Kind_co]) -> Work[Kind_co]:
        return Work(self.identity, self.evidence, self.provenance, self.header, compute)


def detection(case: Case, job: Job, images: Study | None = None) -> Work[MriResult]:
    reading = read(case, job, images=images)
    model, settings = reading.models.get("detector"), reading.provenance.settings

    def find(prepared: Prepared, zones: Volume) -> tuple[MriFindings, MriMaps, Calibration]:
        if not model:
            threshold = job.threshold or OUTSIDE_THRESHOLD
            return *describe_outside(prepared, computed(reading.outside), zones, threshold, job.sections), Calibration()
        findings, maps = detect(prepared, zones, model, job.sections, job.threshold)
        calibration = calibration_of(model, findings.score)
        # The tallies were counted at the model's own threshold.
        return findings, maps, replace(calibration, tallies={}) if job.threshold else calibration

    def compute(watch: Stopwatch) -> MriResult:
        zones = reading.zones()
        watch.lap("anatomy")
        with reading_views(reading.study, reading.files, zones) as collect:
            prepared, notes = prepare_study(reading, zones)
            watch.lap("prepare")
            findings, maps, calibration = find(prepared, zones)
            findings = interpret(with_image_numbers(findings, reading.source), calibration, settings)
            watch.lap("detect")
            views = collect()
        findings = replace(
            findings,
            zones_from="given mask" if settings.given_zones else "model",
            plan=plan_of(findings, maps, settings),
            notes=(*notes, *views.notes),
        )
        result = MriResult(
            identity=reading.identity,
            evidence=reading.evidence,
            provenance=reading.provenance,
            findings=findings,
            maps=maps,
            images=images_of(reading.study, prepared, views),
            source=reading.source,
            calibration=calibration,
        )
        return with_features(result)

    return reading.work(compute)


def prepare_study(reading: Reading, zones: Volume) -> tuple[Prepared, list[str]]:
    """Return the prepared images and, if --kinetics cannot be served, a sentence that says why."""
    study, notes = reading.study, list(reading.notes)
    if study.dynamic and not any("dce" in model.channels for model in reading.models.values()):
        with noted(_NO_KINETICS, notes):
            return prepare(study, zones), notes
        study = replace(study, dynamic=None)  # a fault of another series is raised again
    return prepare(study, zones), notes


def read(case: Case, job: Job, *, images: Study | None = None, stored: Provenance | None = None) -> Reading:
    """Read a case for `detect` or, given what produced its stored result, for a review of that."""
    given = None if stored else given_map(case, job, "MRI")
    models = {"detector": detector_model(job, "MRI")} if given is None else {}
    needed, notes = {channel for model in models.values() for channel in model.channels} & {*EXTRAS}, list[str]()
    loaded: tuple[Study, Source | None] | None = (images, None) if images else None
    if job.kinetics and not loaded:
        with noted(_NO_KINETICS, notes):
            loaded = load_study(case, job.series, extras={*needed, "dce"})
    study, source = loaded or load_study(case, job.series, extras=needed)
    if job.kinetics and study.dynamic is None and not notes:
        notes.append(f"{_NO_KINETICS}: there is no axial DCE series.")
    masks = (case.path("zones"), case.path("gland")) if job.cohort_zones else (job.zones,)
    mask = given_zones(study, *masks)
    if not mask or lacks_zones(study, mask):
        models["anatomy model"] = anatomy_model(job, divides=bool(mask))
    outside = None if given is None else _read_map(given, study, source, job)
    check_exports(job.export, source)
    treated = cells.treated(case.columns)
    settings = Settings(
        threshold=job.threshold,
        sections=job.sections,
        series=job.series,
        given_zones=bool(mask or (stored and stored.settings.given_zones)),
        kinetics=job.kinetics,
        secondary_capture=job.secondary_capture,
        plan=job.plan,
        export=job.export,
        psa=cells.psa_ng_ml(case.columns) or job.psa,
        age=cells.age_years(case.columns) or job.age or (_age_years(source.header) if source else None),
        treated=job.treated if treated is None else treated,
    )
    reading = reading_of(case, job, study, source, models, settings, mask, outside)
    reading = replace(reading, files=case.scanned().study if source else None, notes=tuple(notes))
    return replace(reading, provenance=replace(reading.provenance, models=stored.models)) if stored else reading


def _read_map(given: Path | sitk.Image | Array, study: Study, source: Source | None, job: Job) -> OutsideMap:
    from pcadtool.inputs.probability.volumes import read_map

    uid, patient = (
        text_of(source.header, keyword) if source else None for keyword in ("StudyInstanceUID", "PatientID")
    )
    return read_map(given, study, job.threshold or OUTSIDE_THRESHOLD, uid, patient)


def with_image_numbers(findings: MriFindings, source: Source | None) -> MriFindings:
    """Add the numbers under which a viewer shows each lesion's and candidate's target."""
    if source is None:
        return findings

    def numbered(lesion: Lesion) -> Lesion:
        series, image = source.numbers_at(lesion.target_lps_mm)
        return replace(lesion, series_number=series, image_number=image)

    return replace(
        findings, lesions=tuple(map(numbered, findings.lesions)), candidates=tuple(map(numbered, findings.candidates))
    )


def segmentation(case: Case, job: Job) -> Work[AnatomyResult]:
    model = anatomy_model(job)
    study, source = load_study(case, job.series, diffusion=model.channels != ["t2w"])
    reading = reading_of(case, job, study, source, {"anatomy model": model}, Settings())

    def compute(watch: Stopwatch) -> AnatomyResult:
        zones = reading.zones()
        watch.lap("anatomy")
        volume_ml = round(anatomy.gland_volume_ml(zones), 1)
        return AnatomyResult(
            identity=reading.identity,
            evidence=reading.evidence,
            provenance=reading.provenance,
            stated=Summary(conclusion=f"gland of {volume_ml:.1f} mL", gland_volume_ml=volume_ml),
            volumes={"zones": zones},
            sources={"zones": source} if source else {},
        )

    return reading.work(compute)


def reading_of(
    case: Case,
    job: Job,
    study: Study,
    source: Source | None,
    models: Mapping[str, Model],
    settings: Settings,
    mask: Volume | None = None,
    outside: OutsideMap | None = None,
) -> Reading:
    identity = identity_of(case, job, source.header if source else None)
    # Images that a run reads only on request, such as the DCE, must not make it another case.
    images = [image for image in (study.t2w, study.adc, study.hbv, *study.dwi.values()) if image] or study.volumes[:1]
    pixels = tuple(map(pixel_digest, images))
    evidence = replace(
        evidence_of(case, identity.study_uid),
        pixels=pixels,
        placed=placed_digest(images, pixels),
        geometry=geometry_of(images[0].grid) if images else (),
    )
    used = {role: account(model, role) for role, model in models.items()}
    if outside:
        used = {"detector": outside_map(placed_digest([outside.probability, outside.reach]))} | used
    elif "detector" in used:
        used["detector"] = at_threshold(used["detector"], settings.threshold)
    digests = {role: model.sha256 for role, model in used.items()}
    facts = [identity, evidence.listed_patient, digests, settings, study.sources, study.timings, study.for_the_reader]
    others = [volume for volume in (*study.volumes, mask) if volume not in images]
    digest = fingerprint([facts, source and source.copied, evidence.placed], others)
    provenance = Provenance(
        fingerprint=digest,
        revision=digest,
        models=used,
        settings=settings,
        sources=study.sources,
        scanner=study.scanner,
    )
    return Reading(study, source, identity, evidence, provenance, models, mask, outside)


def _age_years(header: Dataset) -> float | None:
    """Return the stated age, or else that at the study. Anonymisers leave ages and dates that nobody has."""
    years = None
    born, scanned = (iso_date(text_of(header, keyword)) for keyword in ("PatientBirthDate", "StudyDate"))
    if stated := re.fullmatch(r"(\d{1,3})Y?", text_of(header, "PatientAge")):
        years = float(stated[1])
    elif born and scanned and not born.startswith("1900"):
        with contextlib.suppress(ValueError):
            years = (datetime.date.fromisoformat(scanned) - datetime.date.fromisoformat(born)).days // _DAYS_PER_YEAR
    return years if years and RANGES["age"][0] <= years <= RANGES["age"][1] else None
