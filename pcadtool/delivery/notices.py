"""Notices of failed cases. Each is stored like a result, in a hidden folder beside them, and is sent like one."""

from __future__ import annotations

import contextlib
import hashlib
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from pcadtool.errors import PcadError
from pcadtool.pipeline.job import HELD_BACK, SHARED_IMAGES, Outcome
from pcadtool.results.identity import Evidence, Identity
from pcadtool.results.provenance import Provenance
from pcadtool.store.manifest import Manifest, read_manifest, results_in
from pcadtool.store.marks import out_of_date

if TYPE_CHECKING:
    from pydicom import Dataset

    from pcadtool.inputs.cases import Case

_FOLDER = ".notices"
_LIFTED = "lifted"  # the fingerprint of what takes a notice's place
_PATIENT_AND_STUDY = ("PatientID", "IssuerOfPatientID", "PatientName", "PatientBirthDate", "StudyInstanceUID")
_PATH = re.compile(r"\S*/\S*/\S*")
_SYSTEM_FAULT = "a fault on the computer that runs pcadtool"


def post(out: Path, case: Case, failure: Outcome) -> Path | None:
    """Write the notice of a failed case, and return its folder, for `Archive.deliver`.

    There is none unless it is certain whose DICOM images these are, nor while they have a result that is in force.
    """
    if failure.cause == HELD_BACK or failure.message == SHARED_IMAGES:
        return None
    if (header := _certain_header(case)) is None:
        return None
    is_slide = header.get("Modality") == "SM"
    images_uid = str(header.SeriesInstanceUID if is_slide else header.StudyInstanceUID)
    identity, evidence = (
        Identity.of(case.name, header),
        Evidence(modality="SM" if is_slide else "MR", images_uid=images_uid),
    )
    folder = _folder(out, identity, evidence)
    if _is_answered(folder):
        return None
    # Remedies and paths are for whoever runs pcadtool, not for the patient's record.
    cause = _SYSTEM_FAULT if failure.cause == "system" else _PATH.sub("...", failure.message.partition("; ")[0])
    return _publish(folder, identity, evidence, header, cause)


def of_result(folder: Path) -> Path | None:
    """Return the folder of the notice that a result supersedes, if there was one."""
    manifest = read_manifest(folder)
    notice = manifest and _answered_by(folder.resolve(), manifest)
    return notice if notice and read_manifest(notice) else None


def standing(out: Path) -> Iterator[Path]:
    return (folder for folder, manifest in results_in(out / _FOLDER) if not is_lifted(manifest))


def is_notice(manifest: Manifest) -> bool:
    return manifest.command == "notice"


def is_lifted(manifest: Manifest) -> bool:
    return is_notice(manifest) and manifest.fingerprint == _LIFTED


def lift_if_analysed(folder: Path) -> None:
    """Replace a notice whose images have a result by now. The new object names it as its predecessor."""
    manifest = read_manifest(folder)
    if not (manifest and is_notice(manifest) and manifest.identity and manifest.evidence) or is_lifted(manifest):
        return
    if _is_answered(folder):
        from pcadtool.store.stored import read_header

        if header := read_header(folder, manifest):
            _publish(folder, manifest.identity, manifest.evidence, header, None)


def _folder(out: Path, identity: Identity, evidence: Evidence) -> Path:
    """The patient counts too, since careless anonymisers give two of them one Study Instance UID."""
    return out / _FOLDER / _digest((evidence.images_uid, identity.patient_id, identity.patient_issuer))[:32]


def _answered_by(folder: Path, manifest: Manifest) -> Path | None:
    """Return where the notice of a result's images would lie, if the result is in force."""
    if manifest.command != "detect" or not (manifest.identity and manifest.evidence) or out_of_date(folder):
        return None
    return _folder(folder.parent, manifest.identity, manifest.evidence)


def _is_answered(notice: Path) -> bool:
    notice = notice.resolve()
    return any(_answered_by(folder, manifest) == notice for folder, manifest in results_in(notice.parents[1]))


def _certain_header(case: Case) -> Dataset | None:
    """Return a header of the case, if all that can be read are of one study and one identified patient."""
    from pydicom.datadict import keyword_dict

    from pcadtool.inputs.dicom.copied import dataset_of
    from pcadtool.inputs.dicom.headers import read_header
    from pcadtool.results.headers import text_of
    from pcadtool.results.identity import identifier

    try:
        case = case.scanned()
    except PcadError:
        return None
    tags, spellings = [keyword_dict[keyword] for keyword in _PATIENT_AND_STUDY], {}
    for file in case.files:
        with contextlib.suppress(PcadError, OSError):
            raw = read_header(file)
            spellings[tuple(map(raw.elements.get, tags))] = raw  # decoding them all would take seconds
    stated = {
        tuple(text_of(header, keyword).rstrip("^") for keyword in _PATIENT_AND_STUDY): header
        for header in map(dataset_of, spellings.values())
    }
    if len(stated) != 1:
        return None
    (header,) = stated.values()
    study_uid = text_of(header, "StudyInstanceUID")
    is_as_listed = case.study is None or case.study.uid == study_uid  # the files may have been overwritten since
    is_filed = study_uid and header.get("SeriesInstanceUID") and identifier(text_of(header, "PatientID"))
    return header if is_as_listed and is_filed else None


def _publish(folder: Path, identity: Identity, evidence: Evidence, header: Dataset, cause: str | None) -> Path:
    from pcadtool.results.notice import NoticeResult
    from pcadtool.store.publishing import publish_report

    earlier = read_manifest(folder)
    fingerprint = _LIFTED if cause is None else _digest((replace(identity, case=""), evidence, cause))
    if not (earlier and earlier.fingerprint == fingerprint):
        provenance = Provenance(fingerprint=fingerprint)
        notice = NoticeResult(identity=identity, evidence=evidence, provenance=provenance, patient=header, cause=cause)
        publish_report(notice, folder, earlier)
    return folder


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode(errors="replace")).hexdigest()
