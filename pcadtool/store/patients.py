"""What patients have in some output folders: their results, and the cases that they are owed."""

from __future__ import annotations

import contextlib
import datetime
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from pydicom import Dataset

from pcadtool.errors import PcadError, UsageError
from pcadtool.results.identity import Evidence, Identity
from pcadtool.results.mri import MriFindings
from pcadtool.results.patient import FAILED, OUT_OF_DATE, OWED, Gap, Reference
from pcadtool.results.provenance import Settings
from pcadtool.results.result import Record
from pcadtool.results.serial import FINDINGS
from pcadtool.results.slides import SlideFindings
from pcadtool.results.terms import POSITIVE
from pcadtool.store.identity import Claim, answers, disputed
from pcadtool.store.manifest import could_be_result, read_manifest, result_folders
from pcadtool.store.marks import retirement
from pcadtool.store.owed import LIST_PATTERN, Owed, read_owed
from pcadtool.store.stored import read_header, read_record

_DISPUTED = "another patient has a result of the same images; take the wrong one out of force with `pcadtool retire`"
_REPORTS = ("report", "biopsy")


@dataclass(frozen=True, kw_only=True)
class Entry:
    """A case with a result, or without one.

    Parameters
    ----------
    gap, problem
        How and why it has no current result; None and empty if it has one.
    retired
        When and why it was taken out of force.
    asked_for
        False for what lies beside the result folders that were named.
    """

    identity: Identity
    evidence: Evidence
    settings: Settings = field(default_factory=Settings)
    gap: Gap | None = None
    problem: str = ""
    retired: str = ""
    slide: Record[SlideFindings] | None = None
    mri: Record[MriFindings] | None = None
    header: Dataset = field(default_factory=Dataset)
    reports: tuple[Reference, ...] = ()
    written_ns: int = 0
    asked_for: bool = True

    @property
    def record(self) -> Record[SlideFindings] | Record[MriFindings] | None:
        return self.slide or self.mri

    @property
    def modality(self) -> str:
        return self.evidence.modality

    @property
    def claim(self) -> Claim:
        return Claim(self.identity, self.evidence)

    @property
    def rank(self) -> tuple[bool, bool, float, bool, int]:
        """Of two results of one case, a current one counts first, then the last signed, then a positive one.

        A file's time decides last, since a copy may not have kept it.
        """
        record = self.record
        signed_s = (
            datetime.datetime.fromisoformat(record.review.signed_at).timestamp() if record and record.review else 0
        )
        return not self.problem, bool(record), signed_s, bool(record and record.verdict == POSITIVE), self.written_ns


def gather(paths: Sequence[Path], reports: Path) -> tuple[list[Entry], list[str]]:
    """Return the cases in result folders and in the folders that hold them, and a line for each unreadable result.

    A slide that is named alone brings along its patient's other slides from the same folder. `reports` is where the
    patients' reports go, and where a slide whose result is gone can be retired.
    """
    folders: dict[Path, None] = {}
    outs = {reports.resolve(): False}
    parents = set()
    for given in paths:
        path = given.resolve()
        if could_be_result(path):
            folders[path] = None
            parents.add(path.parent)
        elif (found := result_folders(path)) or read_owed(path):
            folders |= dict.fromkeys(folder.resolve() for folder in found)
            outs[path] = True
        elif not (path.is_file() and len(paths) > 1):  # a shell's `out/*` brings summary.csv along
            raise UsageError(f"{given} holds no result; give a folder that `detect` wrote, or the one above it")
        else:
            outs[path.parent] = outs.get(path.parent, False) or path.match(LIST_PATTERN)
    entries, errors, owed = [], [], []
    for folder in folders:
        manifest = read_manifest(folder)
        if manifest and manifest.command not in ("detect", "review"):
            continue
        try:
            owed += [(one, False) for one in read_owed(folder)]
            entries.append(_entry(folder))
        except (PcadError, PermissionError) as error:
            claim = Claim.of_manifest(manifest) or Claim(Identity(case=folder.name), Evidence())
            retired = "" if isinstance(error, PermissionError) else retirement(folder)
            entry = Entry(identity=claim.identity, evidence=claim.evidence, retired=retired)
            entries.append(replace(entry, gap=FAILED, problem="its result cannot be read"))
            if not retired:
                errors.append(
                    str(error) if isinstance(error, PcadError) else f"{folder} cannot be read; fix its permissions"
                )
    entries += list(_beside(entries, (f for out in parents for f in result_folders(out) if f not in folders)))
    for out, asked_for in (dict.fromkeys(parents, False) | outs).items():
        owed += [(one, asked_for) for one in read_owed(out)]
    entries = _in_force(entries)
    return entries + _still_owed(owed, entries), errors


def _beside(named: Sequence[Entry], folders: Iterable[Path]) -> Iterator[Entry]:
    """Yield the results that bear on the named ones: their patients' other slides, and rivals for their images."""
    patients = {entry.identity.patient_id for entry in named} - {None}
    digests = {digest for entry in named for digest in entry.evidence.digests}

    def bears(claim: Claim) -> bool:
        is_sibling = claim.evidence.modality == "SM" and claim.identity.patient_id in patients
        return is_sibling or bool(claim.evidence.digests & digests)

    for folder in folders:
        manifest = read_manifest(folder)
        claim = Claim.of_manifest(manifest)
        if (manifest and manifest.command != "detect") or (claim and not bears(claim)):
            continue
        entry = claim and Entry(
            identity=claim.identity, evidence=claim.evidence, gap=FAILED, problem="its result cannot be read"
        )
        with contextlib.suppress(PcadError, PermissionError):
            entry = _entry(folder)
        if entry and bears(entry.claim):
            yield replace(entry, asked_for=False)


def _in_force(entries: list[Entry]) -> list[Entry]:
    """A mark on one copy of a result holds for all, and images that two patients still share count for neither."""
    marked = {entry.record.provenance.revision: entry for entry in entries if entry.record and entry.problem}
    for index, entry in enumerate(entries):
        if entry.record and not entry.retired and (copy := marked.get(entry.record.provenance.revision)):
            entries[index] = replace(entry, gap=copy.gap, problem=copy.problem, retired=copy.retired)
    current = [index for index, entry in enumerate(entries) if not entry.problem]
    for number in disputed([entries[index].claim for index in current]):
        entries[current[number]] = replace(entries[current[number]], gap=OUT_OF_DATE, problem=_DISPUTED)
    return entries


def _still_owed(noted: list[tuple[Owed, bool]], results: Sequence[Entry]) -> list[Entry]:
    """Return each owed case once, unless it has its result after all. A copy of the note may be an old one."""
    kept: dict[str, list[Entry]] = defaultdict(list)
    current = defaultdict(list)
    for entry in results:
        if not entry.problem:
            current[entry.identity.case].append(entry)
    for owed, asked_for in sorted(noted, key=lambda n: (bool(n[0].retired), bool(n[0].message), n[1]), reverse=True):
        own = [entry for entry in current[owed.identity.case] if answers(owed.claim, entry.claim)]
        if any(owed.message or entry.evidence.files == owed.evidence.files for entry in own):
            continue
        namesakes = kept[owed.identity.case]
        for index, entry in enumerate(namesakes):
            if entry.identity == owed.identity and (
                not entry.retired or owed.evidence.files in ("", entry.evidence.files)
            ):
                namesakes[index] = replace(entry, asked_for=entry.asked_for or asked_for)
                break
        else:
            namesakes.append(
                Entry(
                    identity=owed.identity,
                    evidence=owed.evidence,
                    settings=owed.settings,
                    gap=FAILED if owed.message else OWED,
                    problem=owed.message or "it has not been analysed yet",
                    retired=owed.retired,
                    asked_for=asked_for,
                )
            )
    return [entry for namesakes in kept.values() for entry in namesakes]


def _entry(folder: Path) -> Entry:
    record, header = read_record(folder), read_header(folder)
    provenance, study_uid = record.provenance, record.identity.study_uid
    return Entry(
        identity=record.identity,
        settings=provenance.settings,
        evidence=replace(record.evidence, modality=record.findings.modality),
        gap=OUT_OF_DATE if record.out_of_date else None,
        problem=record.out_of_date,
        retired=retirement(folder),
        slide=record if isinstance(record.findings, SlideFindings) else None,
        mri=record if isinstance(record.findings, MriFindings) else None,
        header=header or Dataset(),
        reports=tuple(
            Reference(study_uid=study_uid, series_uid=provenance.uid(name, "series"), instance_uid=provenance.uid(name))
            for name in _REPORTS
            if header and study_uid
        ),
        written_ns=(folder / FINDINGS).stat().st_mtime_ns,
    )
