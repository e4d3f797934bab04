"""Account for every case of a run in the output folder, from before it starts until it has a result or has failed."""

from __future__ import annotations

import contextlib
import hashlib
import os
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from pcadtool.errors import OutputError, PcadError
from pcadtool.inputs.cases import SHARED_MAP, Case, sharing_maps
from pcadtool.pipeline.case import unchanged
from pcadtool.pipeline.claims import owed_of
from pcadtool.pipeline.job import FAILED, HELD_BACK, RETIRED, SHARED_IMAGES, Job, Outcome
from pcadtool.pipeline.staleness import outdate_after_failure
from pcadtool.store import marks, owed
from pcadtool.store.identity import Claim, disputed, other_patient
from pcadtool.store.manifest import read_manifest

_MOST_REWRITES = 100
_SAMPLE_BYTES = 65_536


class Account:
    def __init__(self, cases: Sequence[Case], job: Job) -> None:
        self.job, self.cases = job, {case.name: case for case in cases}
        self.expected = {case.name: owed_of(case, job) for case in cases}
        self.results: dict[str, tuple[Path, Claim]] = {}
        self.unsettled: list[Outcome] = []
        # A lone case that fails leaves nothing behind, unless a patient's report must hear of it.
        self.is_kept = (
            len(cases) > 1
            or any(one.evidence.modality == "SM" and one.identity.patient_id for one in self.expected.values())
            or (job.out.is_dir() and any(job.out.iterdir()))
        )

    def open(self) -> tuple[list[Outcome], list[Case]]:
        """Return the outcomes that are known without running, and the cases to run. Those are now on record as owed."""
        shared = sharing_images((case, self.expected[name].claim) for name, case in self.cases.items())
        one_map = sharing_maps(
            [case for case in self.cases.values() if case.name not in shared and self.job.command == "detect"]
        )
        others = [case for case in self.cases.values() if case.name not in (*shared, *one_map)]
        known = list(filter(None, (unchanged(case, self.job) for case in others if len(self.cases) > 1)))
        self._settle(known)
        if self.is_kept:
            owed.record(self.job.out, [one for name, one in self.expected.items() if name not in self.results])
        refused = [self.refuse(name) for name in shared]
        refused += [self._fail(Outcome(name, FAILED, SHARED_MAP, cause="input")) for name in one_map]
        return known + refused, [case for case in others if case.name not in self.results]

    def close(self, outcome: Outcome) -> Outcome:
        if outcome.status == FAILED:
            return self._fail(outcome)
        # Rewriting a list of thousands after each case would hold up a cluster. `combine` sees through a late entry.
        self.unsettled.append(outcome)
        if len(self.unsettled) > len(self.cases) // _MOST_REWRITES:
            self.flush()
        return outcome

    def flush(self) -> None:
        outcomes, self.unsettled = self.unsettled, []
        self._settle(outcomes)

    def refuse(self, name: str) -> Outcome:
        return self._fail(Outcome(name, FAILED, SHARED_IMAGES, cause="input"), in_doubt=True)

    def disputes(self) -> Iterator[Outcome]:
        """Fail the cases that turned out to have the same pixels, in files that differ."""
        names = list(self.results)
        for index in sorted(disputed([claim for _, claim in self.results.values()])):
            marks.mark_out_of_date(self.results[names[index]][0], f"it is out of date: {SHARED_IMAGES}")
            yield self.refuse(names[index])

    def _settle(self, outcomes: Sequence[Outcome]) -> None:
        claims = [self.expected[outcome.case].claim for outcome in outcomes]
        for outcome in outcomes:
            if outcome.status != RETIRED and (claim := Claim.of_manifest(read_manifest(Path(outcome.folder)))):
                self.results[outcome.case] = Path(outcome.folder), claim
                claims.append(claim)
        owed.settle(self.job.out, claims)

    def _fail(self, outcome: Outcome, *, in_doubt: bool = False) -> Outcome:
        case = self.cases[outcome.case]
        with contextlib.suppress(PcadError):
            case = case.scanned()
        failure = replace(owed_of(case, self.job), message=outcome.message, held_back=outcome.cause == HELD_BACK)
        outcome = replace(outcome, note=outdate_after_failure(failure.claim, self.job, in_doubt=in_doubt))
        with contextlib.suppress(OutputError):  # the disk may be full; the case is on record as owed
            if self.is_kept and (retired := owed.record(self.job.out, [failure])[0].retired):
                return Outcome(outcome.case, RETIRED, retired)
        return outcome


def sharing_images(cases: Iterable[tuple[Case, Claim]]) -> list[str]:
    """Return the names of the rows that give one image file, or copies of it, to several patients."""
    rows = [(case.name, path, claim) for case, claim in cases if (path := _main_image(case))]
    groups = [rows]
    keys: tuple[Callable[[Path], Hashable], ...] = (_size, _sample, _digest)  # the cheapest first
    for key in keys:
        split = defaultdict(list)
        for number, group in enumerate(groups):
            for row in group:
                with contextlib.suppress(OSError):  # running it will say what is wrong
                    split[number, key(row[1])].append(row)
        groups = [group for group in split.values() if other_patient(*(claim for _, _, claim in group))]
    return [name for group in groups for name, _, _ in group]


def _main_image(case: Case) -> Path | None:
    return case.path("slide") or case.path("t2w") or case.path("study")


def _size(path: Path) -> Hashable:
    return path.resolve() if path.is_dir() else path.stat().st_size


def _sample(path: Path) -> Hashable:
    if path.is_dir():
        return None
    with path.open("rb") as stream:
        return os.pread(stream.fileno(), _SAMPLE_BYTES, path.stat().st_size // 2)


def _digest(path: Path) -> Hashable:
    if path.is_dir():
        return None
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").digest()
