"""Run one case, and turn whatever goes wrong into a failure that cannot pass for a result."""

from __future__ import annotations

import importlib
import os
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from pcadtool.errors import IncompleteStudyError, InputError, ModelError, OutputError, PcadError
from pcadtool.inputs.cases import Case
from pcadtool.outputs import folder as result_folder
from pcadtool.outputs.provenance import Provenance
from pcadtool.pipeline.job import DONE, FAILED, UNCHANGED, Job, Outcome

Files = dict[str, bytes]
Lap = Callable[[str], None]  # notes that a stage has ended
# By command, and whether the case is a slide.
_STEPS = {
    ("detect", False): "mri.detection",
    ("detect", True): "slides.detection",
    ("segment", False): "mri.segmentation",
    ("maps", False): "maps.mapping",
    ("map-histology", False): "histology.mapping",
}


@dataclass(frozen=True)
class Work:
    """A case that has been read. `compute` returns its files, and a summary with a `conclusion`."""

    provenance: Provenance
    compute: Callable[[Provenance, Lap], tuple[Files, dict[str, Any]]]


def run_case(case: Case, job: Job) -> Outcome:
    try:
        return _run(case, job)
    except PcadError as error:
        cause = (
            "incomplete"
            if isinstance(error, IncompleteStudyError)
            else "system"
            if isinstance(error, OutputError | ModelError)
            else "input"
        )
        return Outcome(case.name, FAILED, str(error), cause=cause)
    except (OSError, MemoryError) as error:
        problem = getattr(error, "strerror", None) or type(error).__name__
        return Outcome(
            case.name, FAILED, f"{problem}; check disk space, memory and permissions, then run again", cause="system"
        )
    except Exception as error:
        if os.environ.get("PCADTOOL_TRACEBACK"):
            raise
        # The exception's own text could quote a header, and so a patient's name.
        place = traceback.extract_tb(error.__traceback__)[-1]
        message = f"unexpected {type(error).__name__} in {place.name}; set PCADTOOL_TRACEBACK=1 and report it"
        return Outcome(case.name, FAILED, message, cause="input")


def _steps(case: Case, job: Job) -> Callable[[Case, Job], Work]:
    """Import only what this kind of case needs."""
    name = _STEPS.get((job.command, "slide" in case.columns))
    if name is None:
        raise InputError(f"`{job.command}` is for MRI; run `detect` on slides")
    module, function = name.split(".")
    steps: Callable[[Case, Job], Work] = getattr(importlib.import_module(f"pcadtool.pipeline.{module}"), function)
    return steps


def _run(case: Case, job: Job) -> Outcome:
    seconds: dict[str, float] = {}
    started = time.perf_counter()

    def lap(stage: str) -> None:
        seconds[stage] = time.perf_counter() - started - sum(seconds.values())

    folder = job.out / case.folder_name
    result_folder.recover(folder)
    work = _steps(case, job)(case, job)
    lap("read")
    earlier = result_folder.read_manifest(folder)
    same = earlier is not None and earlier["fingerprint"] == work.provenance.fingerprint
    if earlier and same and result_folder.is_intact(folder, earlier):
        return Outcome(case.name, UNCHANGED, earlier["summary"]["conclusion"], str(folder), earlier["summary"])
    result_folder.check_replaceable(folder, job.command)
    replaces = None
    if earlier and earlier["command"] == job.command:
        replaces = earlier["replaces"] if same else {"fingerprint": earlier["fingerprint"]} | earlier["summary"]
    files, summary = work.compute(replace(work.provenance, replaces=replaces), lap)
    lap("encode")
    record = {
        "command": job.command,
        "fingerprint": work.provenance.fingerprint,
        "replaces": replaces,
        "summary": summary,
    }
    result_folder.publish(folder, files, record)
    lap("write")
    return Outcome(case.name, DONE, summary["conclusion"], str(folder), summary, seconds=seconds)
