"""Find the result that a reader means, apply the edits, and publish it signed."""

from __future__ import annotations

import datetime
import io
import zipfile
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

from pcadtool.errors import InputError, UsageError
from pcadtool.inputs.cases import Case
from pcadtool.methods import BUNDLED_DETECTORS
from pcadtool.pipeline import mri, slides
from pcadtool.pipeline.claims import stated_identity
from pcadtool.pipeline.job import DONE, Job, Outcome
from pcadtool.pipeline.models import detector_model
from pcadtool.pipeline.review import mri as mri_review
from pcadtool.pipeline.review.edits import Request
from pcadtool.pipeline.work import fingerprint
from pcadtool.results.headers import text_of
from pcadtool.results.mri import MriFindings
from pcadtool.results.result import MriResult, Record, SlideResult
from pcadtool.results.review import DETECTED, REVIEWED_LESIONS, Review, Signature
from pcadtool.results.serial import AnyRecord
from pcadtool.results.slides import SlideFindings
from pcadtool.results.terms import REVIEWED_NOTICE, counted
from pcadtool.store import stored as stored_results
from pcadtool.store.identity import Claim, same_case
from pcadtool.store.manifest import MANIFEST, Manifest, read_manifest, results_in
from pcadtool.store.marks import is_void
from pcadtool.store.publishing import namesakes, publish_version, revisable

_INHERITED = ("sections", "series", "kinetics", "secondary_capture", "plan", "export", "psa", "age", "treated")
_INHERITED_BY_SLIDES = ("biopsy_site", "cores")


def review_case(case: Case, job: Job, given: Collection[str], request: Request) -> Outcome:
    """`given` names the job's options that the reader set; the others stay as the result has them."""
    folder, manifest = _find_result(case, job, request)
    stored = stored_results.load_detection(folder)
    if (job.method or job.models) and (
        detector_model(job, "MRI" if isinstance(stored, MriResult) else "slides").digest
        != stored.provenance.models["detector"].sha256
    ):
        raise UsageError(f"{folder} was made with another model; leave out --method and --model, or run `detect` first")
    case, job = _as_stored(case, stored), _inherit(job, given, stored)
    earlier = stored.review.signatures if stored.review else ()
    kept = _kept_files(folder, manifest, len(earlier))
    result: MriResult | SlideResult
    numbers: tuple[int | None, ...] = ()
    if isinstance(stored, MriResult):
        if request.edits.gleason:
            raise UsageError("--gleason is for slides; give an MRI's lesions a --category")
        reading = mri.read(case, job, stored=stored.provenance)
        _check_source(folder, manifest, reading.claim)
        detected = stored_results.load_unreviewed(folder)
        assert isinstance(detected, MriResult)
        result, numbers = mri_review.revise(stored, detected, reading, request)
        outlines = REVIEWED_LESIONS
    else:
        if request.edits.category:
            raise UsageError("--category is for MRI; give a slide's sections a score with --gleason")
        from pcadtool.pipeline.review import slides as slide_review

        work = slides.detection(case, job)
        _check_source(folder, manifest, work.claim)
        result = slide_review.revise(stored, work, case, job, request)
        outlines = f"outlines-{len(earlier) + 1}{''.join(request.mask.suffixes[-1:]).lower()}" if request.mask else ""
        kept |= {outlines: request.mask.read_bytes()} if request.mask else {}
    signature = Signature(
        reader=request.reader,
        organisation=request.organisation or _institution(result) or "unspecified",
        signed_at=datetime.datetime.now().astimezone().isoformat(timespec="seconds"),
        dropped=request.edits.drop,
        outlines=outlines if request.mask else None,
        categories=request.edits.category,
        gleason=request.edits.gleason,
    )
    model: Any = stored.review.model if stored.review else stored.findings
    review: Any = Review(**vars(signature), model=model, model_numbers=numbers, earlier=earlier)
    digest = fingerprint([stored.provenance.revision, result.provenance.fingerprint, signature, result.findings])
    provenance = replace(result.provenance, fingerprint=digest, notice=REVIEWED_NOTICE)
    case.check_unchanged()
    publish_version(folder, manifest, replace(result, provenance=provenance, review=review), kept)
    note = f"{counted(len(signature.dropped), 'lesion')} dropped; the rest are numbered from 1 again"
    return Outcome(
        case.name,
        DONE,
        f"{result.conclusion}; signed",
        str(folder),
        result.summary,
        note=note if signature.dropped and result.lesions else "",
    )


def _find_result(case: Case, job: Job, request: Request) -> tuple[Path, Manifest]:
    own = read_manifest(job.out)  # -o may name the result's own folder
    found = [(job.out, own)] if own else namesakes(job.out, case.name)
    if not found and case.study and "case" not in case.columns:  # a cohort may have named it
        found = [(path, m) for path, m in results_in(job.out) if m.evidence and m.evidence.images_uid == case.study.uid]
    found = [(path, manifest) for path, manifest in found if manifest.command == "detect"]
    if not found:
        raise InputError(
            f"{job.out} holds no result of this input; run `pcadtool detect` on it first, or give -o its own folder"
        )
    found = [(path, m) for path, m in found if not is_void(path)] or found
    if len(found) > 1:
        found = [(path, m) for path, m in found if _is_source(path, m, case, job)] or found[:1]
    if edits := request.edits if request.edits.revision else None:
        found = [
            (path, m)
            for path, m in found
            if m.revision == edits.revision and m.identity and m.identity.patient_id == edits.patient_id
        ]
        if not found:
            raise InputError(
                "--edits was saved for another result or patient; open the current report, and save it again"
            )
    if len(found) > 1:
        raise UsageError(f"{len(found)} results are of these images; give -o the folder of the one that you mean")
    ((folder, manifest),) = found
    if revisable(folder) != manifest:
        raise InputError(f"{folder} was written by another run meanwhile; look at it, then run again")
    return folder, manifest


def _is_source(folder: Path, manifest: Manifest, case: Case, job: Job) -> bool:
    """Tell namesakes apart, which takes reading the input as each of them did."""
    record, stated = stored_results.read_record(folder), stated_identity(case, job).patient_id
    if stated and "slide" in case.columns and stated != record.identity.patient_id:
        return False
    case, job = _as_stored(case, record), _inherit(job, (), record)
    try:
        read = slides.detection(case, job) if "slide" in case.columns else mri.read(case, job, stored=record.provenance)
        _check_source(folder, manifest, read.claim)
    except InputError:
        return False
    return True


def _check_source(folder: Path, manifest: Manifest, claim: Claim) -> None:
    old = stored_results.read_claim(folder, manifest)
    same_patient = old.identity.patient_id == claim.identity.patient_id
    if not old.evidence.has_same_images(claim.evidence) or not same_patient or not same_case(old, claim):
        raise InputError(
            f"{folder} was made from other images, or is another patient's; "
            "run `pcadtool detect` on this input, and review that result"
        )


def _as_stored(case: Case, record: AnyRecord) -> Case:
    """A case that a cohort named keeps its name and its row, though the reader gives the images alone."""
    identity, evidence = record.identity, record.evidence
    is_listed_patient = (identity.patient_id or "").casefold() == evidence.listed_patient
    row = {
        "case": identity.case,
        "patient": identity.patient_id if is_listed_patient else evidence.listed_patient,
        "accession": identity.accession,
        "biopsy_date": record.provenance.settings.biopsy_date,
    }
    kept = {name: cell for name, cell in row.items() if cell and evidence.listed}
    return replace(case, name=identity.case, columns=kept | case.columns)


def _inherit(job: Job, given: Collection[str], record: AnyRecord) -> Job:
    identity, settings = record.identity, record.provenance.settings
    findings, is_mri = record.findings, isinstance(record.findings, MriFindings)
    values = {name: getattr(settings, name) for name in (_INHERITED if is_mri else _INHERITED_BY_SLIDES)}
    values |= {"patient": identity.patient_id, "accession": identity.accession, "specimen": identity.specimen}
    if isinstance(findings, SlideFindings) and findings.pixel_um[0] == findings.pixel_um[1]:
        values["mpp"] = findings.pixel_um[0]  # the setting is rounded
    if not job.models and (method := record.provenance.models["detector"].method) in BUNDLED_DETECTORS:
        values["method"] = method
    return replace(job, **{name: value for name, value in values.items() if name not in given and value is not None})


def _kept_files(folder: Path, manifest: Manifest, reviews: int) -> dict[str, bytes]:
    """Return what earlier reviews kept, and the present result as a zip."""
    kept = {
        name: (folder / name).read_bytes()
        for name in manifest.files
        if name.endswith(".zip") or name.startswith("outlines-")
    }
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name in [MANIFEST, *(name for name in manifest.files if name not in kept)]:
            archive.writestr(name, (folder / name).read_bytes())
    return kept | {f"review-{reviews}.zip" if reviews else DETECTED: buffer.getvalue()}


def _institution(result: Record[Any]) -> str:
    return text_of(result.header, "InstitutionName")[:64] if result.header else ""
