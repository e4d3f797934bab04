"""What is asked for, and what became of a case. Light enough for the watcher's idle path."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import SimpleITK as sitk

    from pcadtool.geometry import Array
    from pcadtool.results.provenance import Summary

DONE, UNCHANGED, FAILED, RETIRED = "done", "unchanged", "failed", "retired"
KILLED = "killed"  # as an outcome's cause: the case itself may be sound
HELD_BACK = "held back"  # likewise: its images are in another patient's signed result
SHARED_IMAGES = "this run gives its images to two patients; correct the wrong row or file, and run again"
SCHEMES = ("pirads", "sextant", "12-core", "grid", "ginsburg")
PLANS = ("transrectal", "transperineal")
EXPORTS = ("rtstruct", "stl", "overlay", "images", "features", "pdf")
RANGES = {
    "mpp": (0.01, 1000.0),
    "psa": (0.001, 10_000.0),
    "age": (18.0, 120.0),
    "cores": (1, 100),
    "threshold": (0.001, 1.0),
}


@dataclass(frozen=True)
class Histology:
    section: Path
    outline: Path
    slice: int  # counted from 1 at the feet
    mirror: bool


@dataclass(frozen=True)
class Job:
    command: str  # detect, segment, maps or map-histology
    out: Path = Path()
    method: str | None = None
    models: tuple[Path, ...] = ()
    probability: Path | sitk.Image | Array | None = None  # another model's map; only Python gives one from memory
    threshold: float | None = None
    sections: str = "pirads"
    series: dict[str, int] = field(default_factory=dict)  # role -> series number
    zones: Path | None = None
    cohort_zones: bool = False
    mpp: float | None = None
    histology: Histology | None = None
    kinetics: bool = False
    secondary_capture: bool = False
    plan: str | None = None
    export: tuple[str, ...] = ()
    # These describe a case. A cohort's cells win over them.
    patient: str = ""
    accession: str = ""
    specimen: str = ""
    psa: float | None = None
    age: float | None = None
    treated: bool = False
    biopsy_site: str = ""
    cores: int | None = None


@dataclass(frozen=True)
class Outcome:
    """What became of a case.

    Parameters
    ----------
    summary
        None for a failure, and for a retired case.
    cause
        Tells a watcher whether to wait for files (incomplete), try again (system) or give up (input).
    note
        What the user must be told besides: that the result was set aside, or an earlier one kept or outdated.
    """

    case: str
    status: str
    message: str
    folder: str = ""
    summary: Summary | None = None
    cause: str = ""
    note: str = ""
    seconds: dict[str, float] = field(default_factory=dict)  # by stage
