"""Pair results with references by name or Study Instance UID, never by order, and never across patients."""

from __future__ import annotations

import contextlib
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from pcadtool.errors import InputError
from pcadtool.evaluation.sources import Reference, Submission, mask_identity
from pcadtool.inputs.slides.files import open_case
from pcadtool.inputs.volumes.files import is_volume
from pcadtool.results.identity import Evidence, Identity, identifier
from pcadtool.store.identity import Claim, differ, other_patient
from pcadtool.store.stored import read_record


class Pair(NamedTuple):
    reference: Reference
    result: Submission | None
    problem: str = ""  # why it has none


class _Stated(NamedTuple):
    """What a reference says of the images that it belongs to."""

    case: str
    patient_id: str | None = None
    study_uid: str | None = None
    pixels: tuple[str, ...] = ()  # digests, as a result's evidence has them
    slide_px: tuple[int, ...] = ()
    patient_issuer: str | None = None


def pair(results: Sequence[Submission], references: Sequence[Reference]) -> tuple[list[Pair], list[Submission]]:
    """Return each reference with its result, and the results of no reference."""
    by_name, by_study = defaultdict(list), defaultdict(list)
    for result in results:
        for name in {result.name, result.identity.case}:
            by_name[name].append(result)
        if result.identity.study_uid:
            by_study[result.identity.study_uid].append(result)
    listed = {reference.case.name for reference in references if reference.case.columns.get("case")}
    pairs, claimed = [], set()
    for reference in references:
        case = reference.case
        stated = _stated(reference, scan=bool(by_study))
        named = by_name.get(stated.case) or by_name.get(case.folder_name) or []
        # One mask volume and one result were named as a pair, and a volume has no UID to contradict that.
        if len(results) == len(references) == 1 and not case.columns:
            named = list(results)
        others = [result for result in by_study.get(stated.study_uid or "", []) if result.identity.case not in listed]
        own = [r for r in named if not _conflict(r, reference, stated)]
        own = own or [r for r in others if not _conflict(r, reference, stated)]
        if len(own) > 1:
            own = [r for r in own if _confirmed(r, reference, stated)] or own
        claimed |= {result.name for result in own}
        if len(own) == 1:
            pairs.append(Pair(reference, own[0]))
        elif own:
            pairs.append(Pair(reference, None, f"{len(own)} results could be its own; keep one, or give its `patient`"))
        elif strangers := named or others:
            whose = _conflict(strangers[0], reference, stated)
            pairs.append(
                Pair(
                    reference,
                    None,
                    f"the result {strangers[0].name} is of another {whose}; check the reference, or run the case",
                )
            )
        else:
            pairs.append(Pair(reference, None, "it has no result, so it failed or was not run"))
    return pairs, [result for result in results if result.name not in claimed]


def _stated(reference: Reference, *, scan: bool) -> _Stated:
    """Return whose a review or DICOM masks say they are, or else the row's images."""
    case = reference.case
    with contextlib.suppress(InputError):  # what is unreadable here is refused when it is scored
        if reference.review:
            record = read_record(reference.review)
            whose = record.identity
            return _Stated(
                case.columns.get("case", whose.case),
                whose.patient_id,
                whose.study_uid,
                record.evidence.pixels,
                patient_issuer=whose.patient_issuer,
            )
        for path in (*reference.lesions, *reference.zones, *reference.gland):
            if not is_volume(path) and (found := mask_identity(path)) and found.study_uid:
                return _Stated(case.name, found.patient_id, found.study_uid, patient_issuer=found.patient_issuer)
        if scan and case.path("study") and (study := case.scanned().study):
            return _Stated(case.name, identifier(study.patient_id), study.uid)
        if case.path("slide"):
            return _Stated(case.name, slide_px=open_case(case, mpp=1).size_px)
    return _Stated(case.name)


def _conflict(result: Submission, reference: Reference, stated: _Stated) -> str:
    """Return "patient", "study" or "slide" if the result is of another."""
    own, evidence = result.identity, result.evidence
    whose = Identity(case=stated.case, patient_id=stated.patient_id, patient_issuer=stated.patient_issuer)
    if other_patient(Claim(own, Evidence()), Claim(whose, Evidence())):
        return "patient"
    is_slide = evidence.modality == "SM"
    is_plain_slide = is_slide and not evidence.images_uid  # its study is made up
    # A cohort may call patients otherwise than their images do, so its names count only where those are silent.
    listed = evidence.listed_patient or (own.patient_id if is_plain_slide else None)
    in_row = identifier(reference.case.columns.get("patient"))
    if not (own.patient_id and stated.patient_id) and differ((_folded(listed), _folded(in_row))):
        return "patient"
    if is_slide and differ((evidence.geometry, stated.slide_px)):
        return "slide"
    if (is_plain_slide or not own.study_uid) and evidence.pixels and stated.pixels:
        return "" if set(evidence.pixels) & set(stated.pixels) else "slide" if is_slide else "study"
    return "study" if not is_plain_slide and differ((own.study_uid, stated.study_uid)) else ""


def _confirmed(result: Submission, reference: Reference, stated: _Stated) -> bool:
    own = {_folded(result.identity.patient_id), result.evidence.listed_patient} - {None}
    is_its_review = reference.review is not None and result.folder == reference.review
    return is_its_review or bool(own & {_folded(stated.patient_id), _folded(reference.case.columns.get("patient"))})


def _folded(name: str | None) -> str | None:
    return name and name.casefold()
