"""Read what there is to combine: results, and the notes of the cases that failed."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pydicom import Dataset

from pcadtool.errors import PcadError, UsageError
from pcadtool.results.failures import FAILURES, Failure, read_failures
from pcadtool.results.identity import Identity
from pcadtool.results.manifest import MANIFEST, read_manifest
from pcadtool.results.mri import MriFindings
from pcadtool.results.patient import Reference
from pcadtool.results.provenance import Settings
from pcadtool.results.result import Record
from pcadtool.results.serial import FINDINGS
from pcadtool.results.slides import SlideFindings
from pcadtool.store.stored import read_header, read_record

_REPORTS = ("report", "biopsy")


@dataclass(frozen=True, kw_only=True)
class Entry:
    """A case with a result, or without one. `problem` says why it failed, or why its result is out of date."""

    identity: Identity
    settings: Settings
    modality: str
    problem: str = ""
    slide: Record[SlideFindings] | None = None
    mri: Record[MriFindings] | None = None
    header: Dataset = field(default_factory=Dataset)
    reports: tuple[Reference, ...] = ()
    written_ns: int = 0
    asked_for: bool = True  # false for a failure that is noted beside a result folder which was named alone

    @property
    def record(self) -> Record[SlideFindings] | Record[MriFindings] | None:
        return self.slide or self.mri

    @property
    def rank(self) -> tuple[bool, bool, int]:
        """Of two results of one case, a current one counts first, then a signed one, then the later."""
        return not self.problem, bool(self.record and self.record.review), self.written_ns


def gather(paths: Sequence[Path]) -> tuple[list[Entry], list[str]]:
    """Return the cases in result folders and in the folders that hold them, and a line for each unreadable result."""
    folders: dict[Path, None] = {}
    outs: dict[Path, bool] = {}
    for given in paths:
        path = given.resolve()
        if _is_result(path):
            folders[path] = None
            outs.setdefault(path.parent, False)
            continue
        children = sorted(path.iterdir()) if path.is_dir() else []
        found = [child.resolve() for child in children if not child.name.startswith(".") and _is_result(child)]
        # A shell's `out/*` brings summary.csv along.
        if not (found or (path / FAILURES).exists() or (path.is_file() and len(paths) > 1)):
            raise UsageError(f"{given} holds no result; give a folder that `detect` wrote, or the one above it")
        folders |= dict.fromkeys(found)
        outs[path] = True
    entries, errors = [], []
    for folder in folders:
        manifest = read_manifest(folder)
        if manifest and manifest.command not in ("detect", "review"):
            continue
        try:
            entries.append(_entry(folder))
        except (PcadError, PermissionError) as error:
            errors.append(
                str(error) if isinstance(error, PcadError) else f"{folder} cannot be read; fix its permissions"
            )
            identity = (manifest and manifest.identity) or Identity(case=folder.name)
            modality = manifest.evidence.modality if manifest and manifest.evidence else ""
            entries.append(_failed(Failure(identity=identity, modality=modality, message="its result cannot be read")))
    for out, asked_for in outs.items():
        entries += [_failed(failure, asked_for) for failure in read_failures(out)]
    return entries, errors


def _is_result(folder: Path) -> bool:
    """A folder that we may not look into could be one, so it must not be passed over."""
    if folder.is_dir() and not os.access(folder, os.X_OK):
        return folder.name != "lost+found"
    return (folder / MANIFEST).is_file() or (folder / FINDINGS).is_file()


def _entry(folder: Path) -> Entry:
    record, header = read_record(folder), read_header(folder)
    provenance, study_uid = record.provenance, record.identity.study_uid
    return Entry(
        identity=record.identity,
        settings=provenance.settings,
        modality=record.findings.modality,
        problem=record.out_of_date,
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


def _failed(failure: Failure, asked_for: bool = True) -> Entry:
    return Entry(
        identity=failure.identity,
        settings=failure.settings,
        modality=failure.modality,
        problem=failure.message or "no cause was noted",
        asked_for=asked_for,
    )
