"""What a case states about itself: in its row, in the options and in its headers."""

from __future__ import annotations

import contextlib
import hashlib
import os
from dataclasses import replace

from pydicom import Dataset

from pcadtool.errors import InputError
from pcadtool.inputs.cases import Case
from pcadtool.inputs.cohorts import cells
from pcadtool.inputs.dicom.copied import dataset_of
from pcadtool.inputs.dicom.headers import read_header
from pcadtool.pipeline.job import Job
from pcadtool.results.identity import Evidence, Identity, identifier, iso_date
from pcadtool.results.provenance import Settings
from pcadtool.store.owed import Owed

_IDENTIFIER_LENGTHS = {"patient": 64, "accession": 16, "specimen": 64}  # what DICOM has room for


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
        place=os.stat(path.parent).st_ino if path and os.path.exists(path.parent) else None,
    )


def files_digest(case: Case) -> str:
    stamps = sorted(tuple(file.stamp) for file in case.files if file.stamp)
    return hashlib.sha256(repr(stamps).encode()).hexdigest()[:32] if stamps else ""


def owed_of(case: Case, job: Job) -> Owed:
    """Return what is known of a case without reading its images. A row's `study` is too slow to look into here."""
    header, study = None, case.study
    with contextlib.suppress(InputError, OSError):
        case = case if "study" in case.columns else case.scanned()
    for file in case.files if study or "slide" in case.columns else ():
        with contextlib.suppress(InputError, OSError):  # any file that can be read says whose it is
            header = header or dataset_of(read_header(file))
    identity = identity_of(case, job, header)
    if study:  # its files may disagree, so all of them count
        identity = replace(
            identity,
            patient_id=identifier(study.patient_id) or identity.patient_id,
            patient_issuer=study.patient_issuer or None,
            study_uid=study.uid,
            study_date=iso_date(study.date),
            study_time=study.time or None,
        )
    settings = Settings(biopsy_site=case.columns.get("biopsy_site") or job.biopsy_site or None)
    with contextlib.suppress(InputError):
        if date := cells.biopsy_date(case.columns):
            settings = replace(settings, biopsy_date=date.isoformat())
    return Owed(identity=identity, evidence=evidence_of(case, study.uid if study else None), settings=settings)
