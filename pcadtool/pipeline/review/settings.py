"""The options of a review: those that the result was made with, overlaid by a cohort's row and the reader's."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from typing import Any, Literal

from pcadtool.errors import UsageError
from pcadtool.inputs.cases import Case
from pcadtool.inputs.cohorts import cells
from pcadtool.methods import BUNDLED_DETECTORS
from pcadtool.pipeline.job import Job
from pcadtool.pipeline.models import detector_model
from pcadtool.results.provenance import Settings
from pcadtool.results.serial import AnyRecord
from pcadtool.results.slides import SlideFindings

OF_MRI = ("sections", "kinetics", "secondary_capture", "plan", "export", "psa", "age", "treated")
OF_SLIDES = ("biopsy_site", "cores", "export")
_OF_THE_OTHER_KIND = {"MRI": ("mpp",), "slides": ("zones", "cohort_zones")}


def as_stored(job: Job, record: AnyRecord) -> Job:
    """Return the job that made a result."""
    identity, settings, findings = record.identity, record.provenance.settings, record.findings
    values = {name: getattr(settings, name) for name in _settings_of(record)}
    values |= {"patient": identity.patient_id, "accession": identity.accession, "specimen": identity.specimen}
    if isinstance(findings, SlideFindings) and findings.pixel_um[0] == findings.pixel_um[1]:
        values["mpp"] = findings.pixel_um[0]  # the setting is rounded
    if not job.models and (method := record.provenance.models["detector"].method) in BUNDLED_DETECTORS:
        values["method"] = method
    return replace(job, series=settings.series, **{name: value for name, value in values.items() if value is not None})


def for_review(job: Job, given: Collection[str], record: AnyRecord, case: Case | None) -> Job:
    """`given` names the job's options that the reader set. None of them is ever ignored."""
    stored, own = as_stored(job, record), _settings_of(record)
    kind: Literal["MRI", "slides"] = "slides" if isinstance(record.findings, SlideFindings) else "MRI"
    if (job.method or job.models) and detector_model(job, kind).digest != record.provenance.models["detector"].sha256:
        raise UsageError(
            f"{record.folder} was made with another model; leave out --method and --model, or run `detect` first"
        )
    row = {name: cell for name, cell in _cells(case).items() if name in own and cell not in (None, "")} if case else {}
    for name in given:
        option, value = f"--{name.replace('_', '-')}", getattr(job, name, None)
        if name in (*OF_MRI, *OF_SLIDES, *_OF_THE_OTHER_KIND[kind]) and name not in own:
            raise UsageError(f"{option} is not for {kind}; leave it out")
        if name == "export" and kind == "slides" and set(job.export) - {"pdf"}:
            raise UsageError("a slide has no such export; give --export pdf, or leave it out")
        if name in row and _plain(row[name]) != _plain(value):
            raise UsageError(
                f"{option} and the cohort's `{name}` disagree; correct the cohort, or leave out the option"
            )
        if name in ("patient", "accession", "specimen", "series") and value != getattr(stored, name):
            option = "a series" if name == "series" else option
            raise UsageError(f"a review cannot change {option}; run `detect` with it, and review that result")
    return replace(stored, **row | {name: getattr(job, name) for name in (*own, "mpp") if name in given})


def changes_between(before: Settings, after: Settings) -> list[str]:
    pairs = ((name, getattr(before, name), value) for name, value in vars(after).items())
    return [f"{name.replace('_', ' ')}: {_shown(new)} (was {_shown(old)})" for name, old, new in pairs if old != new]


def _settings_of(record: AnyRecord) -> tuple[str, ...]:
    return OF_SLIDES if isinstance(record.findings, SlideFindings) else OF_MRI


def _cells(case: Case) -> dict[str, Any]:
    row = case.columns
    if "slide" in row:
        return {"biopsy_site": row.get("biopsy_site"), "cores": cells.cores(row)}
    return {"psa": cells.psa_ng_ml(row), "age": cells.age_years(row), "treated": cells.treated(row)}


def _plain(value: object) -> object:
    return value.casefold().split() if isinstance(value, str) else value


def _shown(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return ", ".join(value) or "none" if isinstance(value, tuple) else "none" if value is None else str(value)
