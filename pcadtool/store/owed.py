"""The cases that an output folder owes a result: those that have yet to run, and those that failed.

They have no folder, so a visible file in OUT lists them. Its name differs from one OUT to the next, so that merging two
loses neither. Each result of a patient's slides repeats the slides that he is owed, for those who copy only folders.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import msgspec

from pcadtool.atomic import replace_file
from pcadtool.errors import OutputError
from pcadtool.results.identity import Evidence, Identity
from pcadtool.results.provenance import Settings
from pcadtool.store import earlier
from pcadtool.store.folders import locked
from pcadtool.store.identity import Claim, answers
from pcadtool.store.manifest import results_in

LIST_PATTERN = "no-result-????????.json"
_IN_A_RESULT = "SLIDES-OWED.json"


@dataclass(frozen=True, kw_only=True)
class Owed:
    """A case without a result. An input that never became a case has no modality in its `evidence`.

    Parameters
    ----------
    message
        Why it failed; empty until it has.
    held_back
        It failed because its images are in another patient's signed result.
    retired
        When and why it was taken out of force.
    """

    identity: Identity
    evidence: Evidence = field(default_factory=Evidence)
    settings: Settings = field(default_factory=Settings)
    message: str = ""
    held_back: bool = False
    retired: str = ""

    @property
    def claim(self) -> Claim:
        return Claim(self.identity, self.evidence)

    @property
    def status(self) -> str:
        return "retired" if self.retired else "failed" if self.message else "owed"


def read_owed(folder: Path) -> list[Owed]:
    """Return what an output folder owes, or what a result says that its patient is owed."""
    found: list[Owed] = []
    for path in _lists(folder):
        try:
            entries = msgspec.json.decode(path.read_bytes(), type=list[dict[str, Any]])
            found += [msgspec.convert(earlier.owed_entry(entry), Owed) for entry in entries]
        except FileNotFoundError:  # another run has just renamed it, or owes nothing any more
            return read_owed(folder)
        except msgspec.DecodeError as error:
            raise OutputError(f"{path} is damaged; delete it, and run the failed cases again") from error
    return found


def last_change_s(out: Path) -> float:
    with contextlib.suppress(FileNotFoundError):
        return max((path.stat().st_mtime for path in _lists(out)), default=time.time())
    return time.time()


def record(out: Path, cases: Sequence[Owed]) -> list[Owed]:
    """Note cases that are about to run, or have failed, and return them as noted.

    One that was retired stays so until other files come for it.
    """
    noted = []
    with editing(out) as owed:
        by_name = _by_name(owed)
        for case in cases:
            namesakes = by_name[case.identity.case]
            old = [one for one in namesakes if answers(one.claim, case.claim)]
            same = next((one for one in old if case.evidence.files in ("", one.evidence.files)), None)
            noted.append(replace(case, retired=same.retired) if same else case)
            namesakes[:] = [*(one for one in namesakes if one not in old), noted[-1]]
        owed[:] = [one for namesakes in by_name.values() for one in namesakes]
    return noted


def record_unusable(out: Path, failures: Iterable[tuple[str, str]]) -> None:
    """Note the inputs that never became a case, with their messages, in place of those of the run before.

    Once mended, such an input has another name, so no result could strike it off.
    """
    with editing(out) as owed:
        retired = {one.identity.case: one.retired for one in owed if not one.evidence.modality}
        owed[:] = [one for one in owed if one.evidence.modality]
        owed += [Owed(identity=Identity(case=n), message=text, retired=retired.get(n, "")) for n, text in failures]


def settle(out: Path, claims: Sequence[Claim]) -> None:
    """Strike off the cases that have a result now."""
    if not claims or not _lists(out):
        return
    by_name = defaultdict(list)
    for claim in claims:
        by_name[claim.identity.case].append(claim)
    with editing(out, patients={claim.identity.patient_id for claim in claims}) as owed:
        owed[:] = [one for one in owed if not any(answers(one.claim, new) for new in by_name[one.identity.case])]


@contextlib.contextmanager
def editing(out: Path, patients: Iterable[str | None] = ()) -> Iterator[list[Owed]]:
    """Yield the list to change under lock. `patients` have new results, which must repeat it too."""
    try:
        out.mkdir(mode=0o750, parents=True, exist_ok=True)
        with locked(out):
            before = read_owed(out)
            yield (owed := list(before))
            own = out / f"no-result-{hashlib.sha256(os.fsencode(out.resolve())).hexdigest()[:8]}.json"
            others = [path for path in _lists(out) if path != own]
            old, new = _slides_by_patient([] if others else before), _slides_by_patient(owed)
            changed = {patient for patient in old.keys() | new.keys() if old[patient] != new[patient]}
            _repeat(out, {patient: new[patient] for patient in (changed | (new.keys() & patients))})
            if owed != before or others:
                _write(own, owed)
            for path in others:
                path.unlink()
    except OSError as error:
        raise OutputError(f"{out} cannot be written ({error.strerror}); free some space or fix permissions") from error


def _repeat(out: Path, slides: dict[str, list[Owed]]) -> None:
    for folder, manifest in results_in(out) if slides else ():
        patient = manifest.identity and manifest.identity.patient_id
        if manifest.evidence and manifest.evidence.modality == "SM" and patient and patient in slides:
            _write(folder / _IN_A_RESULT, slides[patient])


def _write(path: Path, owed: list[Owed]) -> None:
    if owed:
        replace_file(path, msgspec.json.format(msgspec.json.encode(owed), indent=1))
    else:
        path.unlink(missing_ok=True)


def _lists(folder: Path) -> list[Path]:
    named = (folder / earlier.HIDDEN_FAILURES, folder / _IN_A_RESULT)
    return [path for path in (*named, *sorted(folder.glob(LIST_PATTERN))) if path.is_file()]


def _by_name(owed: Iterable[Owed]) -> dict[str, list[Owed]]:
    groups = defaultdict(list)
    for one in owed:
        groups[one.identity.case].append(one)
    return groups


def _slides_by_patient(owed: Iterable[Owed]) -> dict[str, list[Owed]]:
    groups = defaultdict(list)
    for one in owed:
        if one.evidence.modality == "SM" and one.identity.patient_id:
            groups[one.identity.patient_id].append(one)
    return groups
