"""Find the result of an input, for a reader who names that and not the result."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from pcadtool.errors import InputError, UsageError
from pcadtool.inputs.cases import Case
from pcadtool.pipeline import mri, slides
from pcadtool.pipeline.claims import stated_identity
from pcadtool.pipeline.job import Job
from pcadtool.pipeline.review.settings import as_stored
from pcadtool.results.serial import AnyRecord
from pcadtool.store import stored
from pcadtool.store.identity import same_case
from pcadtool.store.manifest import Manifest, read_manifest, results_in
from pcadtool.store.marks import is_void
from pcadtool.store.publishing import namesakes


def result_of(case: Case, job: Job, revision: str = "") -> tuple[Path, Case]:
    """Return the folder of the result that was made from a case, and the case as that result knows it.

    `revision` is that of saved edits, and chooses among several.
    """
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
    found = [(path, m) for path, m in found if m.revision == revision] or found
    problems = {path: _mismatch(path, manifest, case, job) for path, manifest in found}
    folders = [path for path, problem in problems.items() if problem is None]
    if not folders:
        raise next(filter(None, problems.values()))
    if len(folders) > 1:
        raise UsageError(f"{len(folders)} results are of these images; name the folder of the one that you mean")
    return folders[0], _as_stored(case, stored.read_record(folders[0]))


def _mismatch(folder: Path, manifest: Manifest, case: Case, job: Job) -> InputError | None:
    """Say why a result is not this input's, which takes reading the input as that result did."""
    if manifest.evidence is None:
        return None  # too early a release to tell, and too early to be signed
    record, stated = stored.read_record(folder), stated_identity(case, job).patient_id
    mismatch = InputError(
        f"{folder} was made from other images, or is another patient's; "
        "run `pcadtool detect` on this input, and review that result"
    )
    if stated and "slide" in case.columns and stated != record.identity.patient_id:
        return mismatch
    case, job = _as_stored(case, record), replace(as_stored(job, record), zones=None, export=(), kinetics=False)
    try:
        read = slides.detection(case, job) if "slide" in case.columns else mri.read(case, job, stored=record.provenance)
    except InputError as error:
        return error
    old, new = stored.read_claim(folder, manifest), read.claim
    is_its = old.evidence.has_same_images(new.evidence) and old.identity.patient_id == new.identity.patient_id
    return None if is_its and same_case(old, new) else mismatch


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
