"""Decide whether two runs are of one case. Only then may the later one replace, or outdate, the earlier."""

from __future__ import annotations

import hashlib
import os
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from pydicom import Dataset

from pcadtool.errors import InputError
from pcadtool.inputs.cases import Case
from pcadtool.pipeline.job import Job
from pcadtool.results.headers import text_of
from pcadtool.results.identity import Evidence, Identity, identifier
from pcadtool.results.manifest import Manifest
from pcadtool.store import stored

_IDENTIFIER_LENGTHS = {"patient": 64, "accession": 16, "specimen": 64}  # what DICOM has room for


@dataclass(frozen=True)
class Claim:
    """What a run, or a stored result, says about its case. Name and birth date are compared, never stored."""

    identity: Identity
    evidence: Evidence
    name: str = ""
    birth_date: str = ""

    @classmethod
    def of(cls, identity: Identity, evidence: Evidence, header: Dataset | None) -> Claim:
        if header is None or evidence.images_uid is None:  # we made that header up
            return cls(identity, evidence)
        name = text_of(header, "PatientName").partition("=")[0].strip("^ ").casefold()
        return cls(identity, evidence, name, text_of(header, "PatientBirthDate"))

    @classmethod
    def of_folder(cls, folder: Path, manifest: Manifest) -> Claim:
        return cls.of(*stored.read_identity(folder, manifest), stored.read_header(folder, manifest))


def same_case(old: Claim, new: Claim) -> bool:
    """Say whether both are of the same patient and the same study or slide."""
    if _other_patient(old, new):
        return False
    if set(old.evidence.pixels) & set(new.evidence.pixels):
        return True
    if _contradict(old, new):
        return False
    # Results of format 1 kept no digest of their pixels, so the images' place and size must do.
    alike = not old.evidence.pixels and _same_geometry(old.evidence, new.evidence)
    same_name = old.identity.case.casefold() == new.identity.case.casefold()
    listed = old.evidence.listed and new.evidence.listed and same_name and (alike or bool(old.evidence.pixels))
    if not old.identity.patient_id:
        return listed
    if not new.identity.patient_id:
        return False
    if old.evidence.images_uid or new.evidence.images_uid:
        return old.evidence.images_uid == new.evidence.images_uid
    same_specimen = old.identity.specimen is not None and old.identity.specimen == new.identity.specimen
    return listed or (same_name and (same_specimen or alike))


def may_be_same_case(old: Claim, failed: Claim) -> bool:
    """Judge a run that failed, and so has no pixels to show, by where its images came from."""
    if _other_patient(old, failed) or _contradict(old, failed):
        return False
    ours, theirs = old.evidence, failed.evidence
    if ours.images_uid and theirs.images_uid:
        return ours.images_uid == theirs.images_uid and old.identity.patient_id == failed.identity.patient_id
    if old.identity.case.casefold() != failed.identity.case.casefold():
        return False
    if theirs.listed and (ours.listed or not ours.pixels):
        return True
    return old.identity.patient_id == failed.identity.patient_id and ours.place in (None, theirs.place)


def stated_identity(case: Case, job: Job) -> Identity:
    """Return what the cohort says of a case and, for a slide, the options."""
    is_slide = "slide" in case.columns
    texts = {name: case.columns.get(name) or (getattr(job, name) if is_slide else "") for name in _IDENTIFIER_LENGTHS}
    return Identity(
        case=case.name,
        patient_id=identifier(texts["patient"]),
        accession=identifier(texts["accession"]),
        specimen=identifier(texts["specimen"]),
    )


def check_fits_dicom(identity: Identity) -> None:
    for name, text in zip(
        _IDENTIFIER_LENGTHS, (identity.patient_id, identity.accession, identity.specimen), strict=True
    ):
        if text and (len(text) > _IDENTIFIER_LENGTHS[name] or "\\" in text or not text.isprintable()):
            raise InputError(
                f"DICOM cannot hold this {name}; use up to {_IDENTIFIER_LENGTHS[name]} characters and no backslash"
            )


def identity_of(case: Case, job: Job, header: Dataset | None) -> Identity:
    """DICOM images say whose they are. What was stated fills the gaps that an anonymiser left."""
    stated = stated_identity(case, job)
    if header is None:
        return stated
    own = Identity.of(case.name, header)
    return replace(
        own,
        patient_id=own.patient_id or stated.patient_id,
        accession=own.accession or stated.accession,
        specimen=own.specimen or stated.specimen,
    )


def evidence_of(case: Case, images_uid: str | None) -> Evidence:
    """Return the evidence that needs no pixels."""
    path = case.path("slide") or case.path("t2w")
    return Evidence(
        modality="SM" if "slide" in case.columns else "MR",
        files=files_digest(case),
        images_uid=images_uid,
        listed="case" in case.columns,
        listed_patient=identifier(case.columns.get("patient", "").casefold()),
        place=os.stat(path.parent).st_ino if path and path.parent.exists() else None,
    )


def files_digest(case: Case) -> str:
    stamps = sorted(tuple(file.stamp or ()) for file in case.files)
    return hashlib.sha256(repr(stamps).encode()).hexdigest()[:32] if stamps else ""


def _other_patient(old: Claim, new: Claim) -> bool:
    return _differ(
        (old.evidence.modality, new.evidence.modality),
        (old.identity.patient_id, new.identity.patient_id),
        (old.identity.patient_issuer, new.identity.patient_issuer),
        (old.evidence.listed_patient, new.evidence.listed_patient),
    )


def _contradict(old: Claim, new: Claim) -> bool:
    """Careless anonymisers give everyone one identifier and one UID, but seldom the same day and hour."""
    keys = ("accession", "specimen", "study_date")
    stated = [(getattr(old.identity, key), getattr(new.identity, key)) for key in keys]
    return _differ((old.name, new.name), (old.birth_date, new.birth_date), (_second(old), _second(new)), *stated)


def _second(claim: Claim) -> str | None:
    """Exports differ in whether they keep a time's colons and fractions."""
    time = claim.identity.study_time
    return time and time.replace(":", "").partition(".")[0].ljust(6, "0")


def _differ(*pairs: tuple[str | None, str | None]) -> bool:
    return any(first and second and first != second for first, second in pairs)


def _same_geometry(old: Evidence, new: Evidence) -> bool:
    return len(old.geometry) == len(new.geometry) > 0 and np.allclose(old.geometry, new.geometry, rtol=0, atol=0.01)
