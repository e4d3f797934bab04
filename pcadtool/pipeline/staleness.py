"""Know from the input files' sizes and times alone whether a stored result still describes them."""

from __future__ import annotations

import contextlib
import hashlib
import time
from dataclasses import astuple, dataclass, replace
from pathlib import Path

import msgspec

from pcadtool import __version__
from pcadtool.errors import PcadError
from pcadtool.inputs.cases import Case
from pcadtool.inputs.cohorts.table import PATH_COLUMNS
from pcadtool.outputs.folder import SEEN, mark_out_of_date, replace_file
from pcadtool.pipeline.claims import Claim, evidence_of, files_digest, may_be_same_case, stated_identity
from pcadtool.pipeline.job import Job, Outcome
from pcadtool.pipeline.models import models_in_use
from pcadtool.pipeline.publishing import namesakes
from pcadtool.results.failures import Failure
from pcadtool.results.identity import identifier, iso_date
from pcadtool.results.manifest import Manifest, is_intact, out_of_date
from pcadtool.results.provenance import Settings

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
        trusted = settled and not (job.zones or job.cohort_zones or job.histology)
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


def after_failure(case: Case, job: Job, outcome: Outcome) -> Outcome:
    """Mark the case's results that were made from other files as out of date, and say whose the failure is."""
    with contextlib.suppress(PcadError):
        case = case.scanned()
    claim, note = _failed_claim(case, job), ""
    with contextlib.suppress(OSError):  # the failure may be that OUT cannot be written
        for folder, manifest in namesakes(job.out, case.name):
            if manifest.command != job.command or not may_be_same_case(Claim.of_folder(folder, manifest), claim):
                continue
            stamped = [record.files for record in (_read(folder), manifest.evidence) if record]
            if claim.evidence.files and claim.evidence.files in stamped:
                continue
            mark_out_of_date(folder, _MARK, signed=bool(manifest.reader))
            note = f"{folder} is kept, and marked as out of date"
    settings = Settings(biopsy_site=case.columns.get("biopsy_site") or job.biopsy_site or None)
    failure = Failure(
        identity=claim.identity, modality=claim.evidence.modality, message=outcome.message, settings=settings
    )
    return replace(outcome, failure=failure, note=note)


def _failed_claim(case: Case, job: Job) -> Claim:
    """Return what is known of a case without reading its images."""
    identity, study = stated_identity(case, job), case.study
    if study:
        identity = replace(
            identity,
            patient_id=identifier(study.patient_id) or identity.patient_id,
            study_uid=study.uid,
            study_date=iso_date(study.date),
            study_time=study.time or None,
        )
    return Claim(identity, evidence_of(case, study.uid if study else None))


def _read(folder: Path) -> Seen | None:
    try:
        return msgspec.json.decode((folder / SEEN).read_bytes(), type=Seen)
    except (OSError, msgspec.DecodeError):
        return None


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode(errors="replace")).hexdigest()[:32]
