"""Take a result, a failure or an owed case out of force. Nothing is deleted."""

from __future__ import annotations

import contextlib
import datetime
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from pcadtool.errors import InputError, UsageError
from pcadtool.results.identity import Evidence, Identity
from pcadtool.store import marks, stored
from pcadtool.store.manifest import read_manifest, result_folders
from pcadtool.store.owed import Owed, editing, read_owed


@dataclass(frozen=True)
class Holding:
    """A result folder or an owed case, with how it stands: current, out of date, failed, owed or retired."""

    identity: Identity
    status: str
    folder: Path | None = None
    owed: Owed | None = None


def retire(out: Path, case: str, reason: str, *, patient_id: str | None = None) -> list[Holding]:
    """Retire what a case has in OUT, and return that as it stood. An empty `reason` takes the retirement back."""
    why = reason and f"it was retired on {datetime.date.today().isoformat()}: {reason}"
    with editing(out) as owed:
        held = [one for one in _holdings(out, owed) if case in (one.identity.case, one.folder and one.folder.name)]
        held = held or [one for one in _reported(out) if one.identity.case == case]
        chosen = _choose([one for one in held if patient_id in (None, one.identity.patient_id)], case, out)
        for one in chosen:
            if why and one.status == "retired":
                continue
            if one.folder:
                marks.mark_retired(one.folder, why)
            elif one.owed:
                owed[:] = [*(other for other in owed if other != one.owed), replace(one.owed, retired=why)]
    return chosen


def _choose(held: list[Holding], case: str, out: Path) -> list[Holding]:
    """A corrected row leaves one name with two patients. Then the one whose case is amiss is meant."""
    if not held:
        raise UsageError(f"{out} has no such result, failure or owed case; summary.csv lists their names")
    if len({one.identity.patient_id for one in held}) > 1:
        blocked = {one.identity.patient_id for one in held if one.owed and one.owed.held_back}
        amiss = [one for one in held if one.folder and one.identity.patient_id not in blocked] if blocked else []
        amiss = amiss or [one for one in held if one.status != "current"]
        held = [one for one in amiss if one.status != "retired"] or amiss
    if len({one.identity.patient_id for one in held}) != 1:
        raise UsageError(f"{case} names cases of several patients; say whose with --patient")
    if len(folders := [one.folder.name for one in held if one.folder]) > 1:
        if case not in folders:
            raise UsageError(f"{case} has several results; name one of the folders {', '.join(folders)}")
        held = [one for one in held if one.folder is None or one.folder.name == case]
    return held


def _holdings(out: Path, owed: list[Owed]) -> Iterator[Holding]:
    repeated: list[Owed] = []
    for folder in result_folders(out):
        manifest = read_manifest(folder)
        if manifest and manifest.command in ("combine", "demo"):
            continue
        identity = manifest.identity if manifest else None
        with contextlib.suppress(InputError):
            identity = identity or stored.read_record(folder).identity
        status = "retired" if marks.retirement(folder) else "out of date" if marks.out_of_date(folder) else "current"
        yield Holding(identity or Identity(case=folder.name), status, folder=folder)
        repeated += read_owed(folder)
    for one in {(one.identity, one.evidence): one for one in (*repeated, *owed)}.values():
        yield Holding(one.identity, one.status, owed=one)


def _reported(out: Path) -> Iterator[Holding]:
    """Yield the slides of the patients' reports, whose results may be gone altogether."""
    for folder in result_folders(out):
        with contextlib.suppress(InputError):
            report = stored.load_patient(folder)
            for slide in report.findings.slides:
                identity = replace(report.identity, case=slide.case, specimen=slide.specimen)
                owed = Owed(identity=identity, evidence=Evidence(modality="SM"), message="its result is gone")
                yield Holding(identity, owed.status, owed=owed)
