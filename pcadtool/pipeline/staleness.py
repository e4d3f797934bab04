"""Know from the input files' sizes and times alone whether a stored result still describes them."""

from __future__ import annotations

import contextlib
import hashlib
import time
from dataclasses import astuple, dataclass, replace
from pathlib import Path

import msgspec

from pcadtool import __version__
from pcadtool.atomic import replace_file
from pcadtool.inputs.cases import Case
from pcadtool.inputs.cohorts.table import MAP_COLUMN, PATH_COLUMNS
from pcadtool.pipeline.claims import files_digest
from pcadtool.pipeline.job import Job
from pcadtool.pipeline.models import models_in_use
from pcadtool.store.folders import SEEN
from pcadtool.store.identity import Claim, may_be_same_case
from pcadtool.store.manifest import Manifest, is_intact
from pcadtool.store.marks import is_void, mark_out_of_date, out_of_date
from pcadtool.store.publishing import namesakes
from pcadtool.store.stored import read_claim

_COARSEST_CLOCK_NS = 2_000_000_000  # FAT and some shares; a file this young could change again unnoticed
_MARK = (
    "it is out of date: a later run failed, on images that may have changed; "
    "mend the input, and run `pcadtool detect` again"
)


@dataclass(frozen=True)
class Seen:
    """Digests of what a run started from. `request` is empty when the files' times cannot be trusted."""

    files: str
    request: str

    @classmethod
    def of(cls, case: Case, job: Job) -> Seen:
        stamps = [file.stamp for file in case.files if file.stamp]
        settled = stamps and time.time_ns() - max(max(stamp[1:]) for stamp in stamps) > _COARSEST_CLOCK_NS
        # What the job and the row name besides the images is known by its path alone, so it is always read.
        trusted = settled and not (
            job.zones or job.cohort_zones or job.histology or job.probability or case.path(MAP_COLUMN)
        )
        row = {name: cell for name, cell in case.columns.items() if name not in PATH_COLUMNS}
        places = [(name, case.path(name)) for name in ("t2w", "adc", "hbv", "dwi")]
        roles = [(name, path.stat().st_ino) for name, path in places if path and path.exists()]
        request = [__version__, astuple(replace(job, out=Path(), models=())), models_in_use(job), case.name, row, roles]
        return cls(files_digest(case), _digest(request) if trusted else "")

    def store(self, folder: Path) -> None:
        if (known := _read(folder)) is None or known.files != self.files or self.request not in ("", known.request):
            with contextlib.suppress(OSError):  # it only saves time
                replace_file(folder / SEEN, msgspec.json.encode(self))


def already_done(case: Case, job: Job) -> tuple[Path, Manifest] | None:
    """Return the result that the very same request made of the very same files."""
    known = [(path, m, seen) for path, m in namesakes(job.out, case.name) if (seen := _read(path)) and seen.request]
    now = Seen.of(case.scanned(), job) if known else None
    for folder, manifest, seen in known:
        if seen == now and not manifest.reader and not out_of_date(folder) and is_intact(folder, manifest):
            return folder, manifest
    return None


def outdate_after_failure(claim: Claim, job: Job, *, in_doubt: bool = False) -> str:
    """Mark the case's results that were made from other files as out of date, and return a note if there are any.

    If it is `in_doubt` whose the images are, those of the same files are marked too.
    """
    note = ""
    with contextlib.suppress(OSError):  # the failure may be that OUT cannot be written
        for folder, manifest in namesakes(job.out, claim.identity.case):
            if manifest.command != job.command or is_void(folder):
                continue
            stamped = [record.files for record in (_read(folder), manifest.evidence) if record]
            is_unchanged = claim.evidence.files and claim.evidence.files in stamped and not in_doubt
            if not is_unchanged and may_be_same_case(read_claim(folder, manifest), claim):
                mark_out_of_date(folder, _MARK)
                note = f"{folder} is kept, and marked as out of date"
    return note


def _read(folder: Path) -> Seen | None:
    try:
        return msgspec.json.decode((folder / SEEN).read_bytes(), type=Seen)
    except (OSError, msgspec.DecodeError):
        return None


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode(errors="replace")).hexdigest()[:32]
