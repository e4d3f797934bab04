"""Whether two runs are of one patient, and of one case. Every command asks here."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from pcadtool.results.identity import Evidence, Identity
from pcadtool.store.manifest import Manifest

if TYPE_CHECKING:
    from pydicom import Dataset


@dataclass(frozen=True)
class Claim:
    """What a run, or a stored result, says about its case. Name and birth date are compared, never stored."""

    identity: Identity
    evidence: Evidence
    name: str = ""
    birth_date: str = ""

    @classmethod
    def of(cls, identity: Identity, evidence: Evidence, header: Dataset | None) -> Claim:
        from pcadtool.results.headers import text_of

        if header is None or evidence.images_uid is None:  # we made that header up
            return cls(identity, evidence)
        name = text_of(header, "PatientName").partition("=")[0].strip("^ ").casefold()
        return cls(identity, evidence, name, text_of(header, "PatientBirthDate"))

    @classmethod
    def of_manifest(cls, manifest: Manifest | None) -> Claim | None:
        """Return what is known of a result without opening it. Format 1 stated nothing there."""
        return (
            cls(manifest.identity, manifest.evidence) if manifest and manifest.identity and manifest.evidence else None
        )


def other_patient(*claims: Claim) -> bool:
    """Say whether any two name different patients. What only one of them states contradicts nothing."""
    stated = [(c.identity.patient_id, c.identity.patient_issuer, c.evidence.listed_patient) for c in claims]
    return any(len(set(filter(None, values))) > 1 for values in zip(*stated, strict=True))


def misfiled(first: Claim, second: Claim) -> bool:
    """Images belong to one patient, so if two patients share one, either claim is wrong."""
    return bool(first.evidence.digests & second.evidence.digests) and other_patient(first, second)


def disputed(claims: Sequence[Claim]) -> set[int]:
    """Return the indices of the claims that share an image with another patient's."""
    by_image = defaultdict(list)
    for index, claim in enumerate(claims):
        for digest in claim.evidence.digests:
            by_image[digest].append(index)
    return {a for group in by_image.values() for a in group if any(other_patient(claims[a], claims[b]) for b in group)}


def answers(owed: Claim, new: Claim) -> bool:
    """Say whether a run is of a case that was owed. Laboratories give the slides of every biopsy the same names."""
    old, now = owed.identity, new.identity
    if old.case != now.case or differ((owed.evidence.modality, new.evidence.modality)):
        return False
    if owed.evidence.modality == "SM" and differ((old.accession, now.accession), (old.specimen, now.specimen)):
        return False
    if owed.evidence.listed_patient and new.evidence.listed_patient:  # a row's `patient` yields to that of its images
        return owed.evidence.listed_patient == new.evidence.listed_patient
    return old.patient_id in (None, now.patient_id) and not other_patient(owed, new)


def same_case(old: Claim, new: Claim) -> bool:
    """Say whether both are of the same patient and the same study or slide."""
    if _unrelated(old, new):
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
    if _unrelated(old, failed) or _contradict(old, failed):
        return False
    ours, theirs = old.evidence, failed.evidence
    if ours.images_uid and theirs.images_uid:
        return ours.images_uid == theirs.images_uid and old.identity.patient_id == failed.identity.patient_id
    if old.identity.case.casefold() != failed.identity.case.casefold():
        return False
    if theirs.listed and (ours.listed or not ours.pixels):
        return True
    return old.identity.patient_id == failed.identity.patient_id and ours.place in (None, theirs.place)


def _unrelated(old: Claim, new: Claim) -> bool:
    return other_patient(old, new) or differ((old.evidence.modality, new.evidence.modality))


def _contradict(old: Claim, new: Claim) -> bool:
    """Careless anonymisers give everyone one identifier and one UID, but seldom the same day and hour."""
    keys = ("accession", "specimen", "study_date")
    stated = [(getattr(old.identity, key), getattr(new.identity, key)) for key in keys]
    return differ((old.name, new.name), (old.birth_date, new.birth_date), (_second(old), _second(new)), *stated)


def _second(claim: Claim) -> str | None:
    """Exports differ in whether they keep a time's colons and fractions."""
    time = claim.identity.study_time
    return time and time.replace(":", "").partition(".")[0].ljust(6, "0")


def differ(*pairs: tuple[object, object]) -> bool:
    """Say whether, in any pair, both are stated and are not equal."""
    return any(first and second and first != second for first, second in pairs)


def _same_geometry(old: Evidence, new: Evidence) -> bool:
    pairs = zip(old.geometry, new.geometry, strict=False)
    return len(old.geometry) == len(new.geometry) > 0 and all(abs(a - b) <= 0.01 for a, b in pairs)
