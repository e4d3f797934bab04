"""Which slides are one biopsy, and which MRI belongs to it. Only identifiers join; names never do."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from pydicom import Dataset

from pcadtool.errors import InputError
from pcadtool.results.headers import text_of
from pcadtool.results.identity import Evidence
from pcadtool.results.patient import MISSING, OWED
from pcadtool.results.terms import counted
from pcadtool.store.identity import differ
from pcadtool.store.patients import Entry


class Biopsy(NamedTuple):
    """`studies` are all the patient's MRI. `strays` lack an identifier, and could belong here.

    `listed` are all its slides as they came: `slides` has none twice, and none that was retired.
    """

    listed: list[Entry]
    slides: list[Entry]
    studies: list[Entry]
    strays: list[Entry]
    retired: list[Entry]

    @property
    def date(self) -> str | None:
        return next(filter(None, (slide.settings.biopsy_date for slide in self.slides)), None)


@dataclass(frozen=True)
class Choice:
    """`could_guide` is false if the cores may have been aimed by another MRI, so that its numbers tie nothing."""

    study: Entry
    reason: str
    could_guide: bool


def biopsies(entries: Sequence[Entry]) -> Iterator[Biopsy]:
    """Group the cases that have a patient identifier."""
    patients: dict[str, list[Entry]] = defaultdict(list)
    for entry in entries:
        if entry.identity.patient_id:
            patients[entry.identity.patient_id].append(entry)
    strays = [entry for entry in nameless(entries) if entry.modality != "MR"]
    for _, cases in sorted(patients.items()):
        # A case that names no issuer is of the only one there is. Among several, it stays apart.
        issuers = _stated(case.identity.patient_issuer for case in cases)
        groups: dict[tuple[str | None, ...], list[Entry]] = defaultdict(list)
        for case in cases:
            issuer = case.identity.patient_issuer if len(issuers) > 1 else None
            groups[(issuer,) if case.modality == "MR" else (issuer, *occasion(case))].append(case)
        for (issuer, *which), slides in groups.items():
            if which and any(slide.asked_for for slide in slides):
                accession = slides[0].identity.accession
                own = [s for s in strays if s.identity.accession == accession or _is_unnumbered_failure(s)]
                own += [case for case in cases if _is_unnumbered_failure(case) and occasion(case) != tuple(which)]
                studies = groups.get((issuer,), [])
                yield Biopsy(
                    listed=slides,
                    slides=_once_each([slide for slide in slides if not slide.retired]),
                    studies=[study for study in studies if not study.retired],
                    strays=[stray for stray in own if not stray.retired],
                    retired=[case for case in slides + studies if case.retired],
                )


def nameless(entries: Sequence[Entry]) -> list[Entry]:
    """Return the cases in force that have no patient identifier, unless their images have since come with one."""
    named = {digest for entry in entries if entry.identity.patient_id for digest in entry.evidence.digests}
    return [one for one in entries if not (one.identity.patient_id or one.retired or one.evidence.digests & named)]


def _is_unnumbered_failure(entry: Entry) -> bool:
    return entry.modality != "MR" and not entry.record and not entry.identity.accession


def occasion(slide: Entry) -> tuple[str | None, str | None]:
    """Return what tells a patient's biopsies apart: the accession number, or for want of one a date."""
    accession = slide.identity.accession
    return accession, None if accession else slide.settings.biopsy_date or slide.identity.study_date


def check(biopsy: Biopsy) -> None:
    """Refuse results that share their identifiers and still cannot be of one patient, or of one biopsy."""
    check_birth_dates((entry.identity.case, entry.header) for entry in biopsy.slides + biopsy.studies)
    if len(dates := _stated(slide.settings.biopsy_date for slide in biopsy.slides)) > 1:
        raise InputError(
            f"slides of one accession number have the biopsy dates {' and '.join(sorted(dates))}; "
            "correct `biopsy_date` or `accession` in the cohort, and run `detect` again"
        )


def check_birth_dates(headers: Iterable[tuple[str, Dataset]]) -> None:
    cases = {"".join(filter(str.isdigit, text_of(header, "PatientBirthDate"))): case for case, header in headers}
    if len(differing := [case for born, case in cases.items() if born]) > 1:
        raise InputError(
            f"{differing[0]} and {differing[1]} have one patient identifier but different birth dates; "
            "find out whose they are, and correct or retire the wrong one"
        )


def choose_mri(biopsy: Biopsy) -> Choice | None:
    """Take the last MRI up to the day of the biopsy or, failing that, the latest."""
    studies = [study for study in biopsy.studies if study.mri]
    if not studies:
        return None
    count, date = len({study.identity.study_uid or study.identity.case for study in studies}), biopsy.date
    before = [study for study in studies if date and study.identity.study_date and study.identity.study_date <= date]
    study = max(before or studies, key=lambda s: (s.identity.study_date or "", s.identity.study_time or "", s.rank))
    of_all = f"of {counted(count, 'MRI')}"
    if before:
        return Choice(study, f"the last {of_all} before the biopsy" if count > 1 else "the only MRI", True)
    if not study.identity.study_date:
        return Choice(study, f"the last analysed {of_all} without a date" if count > 1 else "the only MRI", count == 1)
    reason = f"the latest {of_all}" if count > 1 else "the only MRI"
    if date:
        return Choice(study, f"{reason}, made after the biopsy", False)
    return Choice(study, f"{reason}, as no biopsy date was given" if count > 1 else reason, count == 1)


def _once_each(slides: list[Entry]) -> list[Entry]:
    """Keep one entry of a slide that stands in several folders or under two names, or failed beside its result."""
    kept: list[Entry] = []
    for slide in sorted(sorted(slides, key=lambda slide: slide.identity.case), key=lambda s: s.rank, reverse=True):
        twin = next((one for one in kept if not one.problem and one.evidence.digests & slide.evidence.digests), None)
        if twin and twin.identity.case != slide.identity.case and _is_other_tissue(slide, twin):
            problem = f"it was given the images of {twin.identity.case}; correct its row, or retire it"
            kept.append(
                Entry(
                    identity=slide.identity, evidence=Evidence(), settings=slide.settings, gap=MISSING, problem=problem
                )
            )
        elif not twin and not any(_could_be_one(slide, other) for other in kept):
            kept.append(slide)
    return sorted(kept, key=lambda slide: slide.identity.case)


def _is_other_tissue(first: Entry, second: Entry) -> bool:
    sites = first.settings.biopsy_site, second.settings.biopsy_site
    return differ((first.identity.specimen, second.identity.specimen), sites)


def _could_be_one(first: Entry, second: Entry) -> bool:
    """A file's name may be anyone's, so its pixels count too, unless a row or a specimen says that it is a rescan."""
    if first.identity.case != second.identity.case or _is_other_tissue(first, second):
        return False
    if {first.gap, second.gap} == {None, OWED}:  # new images are on their way
        return False
    if not (first.slide and second.slide) or all(s.identity.specimen or s.evidence.listed for s in (first, second)):
        return True
    sizes = first.slide.findings.size_px, second.slide.findings.size_px
    return not differ((first.evidence.pixels, second.evidence.pixels), sizes)


def _stated(values: Iterable[str | None]) -> set[str]:
    return set(filter(None, values))
