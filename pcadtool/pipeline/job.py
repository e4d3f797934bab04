"""What is asked for, and what became of a case. Light enough for the watcher's idle path."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

DONE, UNCHANGED, FAILED = "done", "unchanged", "failed"


@dataclass(frozen=True)
class Histology:
    section: Path
    outline: Path
    slice: int  # counted from 1 at the feet
    mirror: bool


@dataclass(frozen=True)
class Job:
    command: str  # detect, segment, maps or map-histology
    out: Path
    method: str | None = None
    models: tuple[Path, ...] = ()
    sections: str = "pirads"
    series: dict[str, int] = field(default_factory=dict)  # role -> series number
    zones: Path | None = None
    cohort_zones: bool = False
    mpp: float | None = None
    patient: str = ""  # these three identify a slide that is not DICOM
    accession: str = ""
    specimen: str = ""
    histology: Histology | None = None
    kinetics: bool = False
    secondary_capture: bool = False


@dataclass(frozen=True)
class Outcome:
    """`cause` tells a watcher whether to wait for files (incomplete), try again (system) or give up."""

    case: str
    status: str
    message: str
    folder: str = ""
    summary: dict[str, Any] = field(default_factory=dict)  # score, lesions, gland_volume_ml
    cause: str = ""
    seconds: dict[str, float] = field(default_factory=dict)  # by stage
