"""Whether all is well with a watched folder, for monitoring."""

from __future__ import annotations

import datetime
import shutil
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from pcadtool.batch import outbox
from pcadtool.batch.pulse import Pulse, read_pulse
from pcadtool.batch.state import FAILED, NAME, UNSENT, WAITING, open_state
from pcadtool.batch.status import CaseStatus, read_status
from pcadtool.errors import OutputError

KINDS = ("watcher", "failed", "waiting", "unsent", "review", "disk")
_BYTES_PER_GB = 10**9


@dataclass(frozen=True)
class Limits:
    silence_s: float
    case_s: float  # a look that is under way may be silent for as long as one case may take
    wait_s: float
    free_gb: float


class Trouble(NamedTuple):
    kind: str
    text: str


@dataclass(frozen=True)
class Health:
    troubles: list[Trouble]
    cases: Sequence[CaseStatus]
    last_look_s: float
    free_bytes: dict[str, int]  # by the folder's role


def check(out: Path, inbox: Path | None, limits: Limits) -> Health:
    pulse, cases = read_pulse(out), []
    troubles = list(_of_watcher(out, pulse, limits))
    try:
        if (out / NAME).exists():
            cases = read_status(out)
            troubles += _of_cases(out, cases, limits)
    except OutputError as error:
        troubles.append(Trouble("watcher", str(error)))
    folders = {"out": out, "inbox": inbox}
    free = {role: shutil.disk_usage(path).free for role, path in folders.items() if path and path.is_dir()}
    for role, free_bytes in free.items():
        if (free_gb := free_bytes / _BYTES_PER_GB) < limits.free_gb:
            troubles.append(Trouble("disk", f"{folders[role]} has only {free_gb:.1f} GB free; make room"))
    return Health(troubles, cases, pulse.time_s if pulse else 0.0, free)


def write_prometheus(health: Health, path: Path) -> None:
    """The figures name no case, so the file may be read by anyone."""
    from prometheus_client import CollectorRegistry, Gauge, write_to_textfile

    registry = CollectorRegistry()
    for name, meaning, value in (
        ("healthy", "1 if `watch --check` passes", int(not health.troubles)),
        ("last_look_timestamp_seconds", "The watcher's last sign of life", health.last_look_s),
        ("check_timestamp_seconds", "When this file was written", time.time()),
    ):
        Gauge(f"pcadtool_{name}", meaning, registry=registry).set(value)
    troubles = dict.fromkeys(KINDS, 0) | Counter(trouble.kind for trouble in health.troubles)
    cases = dict.fromkeys((WAITING, "done", FAILED, UNSENT), 0) | Counter(case.status for case in health.cases)
    for name, meaning, label, values in (
        ("troubles", "The lines that `watch --check` prints", "kind", troubles),
        ("cases", "The cases that `watch --status` lists", "status", cases),
        ("free_bytes", "The room on the disk", "folder", health.free_bytes),
    ):
        gauge = Gauge(f"pcadtool_{name}", meaning, [label], registry=registry)
        for key, value in values.items():
            gauge.labels(key).set(value)
    write_to_textfile(str(path), registry)


def _of_watcher(out: Path, pulse: Pulse | None, limits: Limits) -> Iterator[Trouble]:
    if pulse is None:
        yield Trouble("watcher", f"nothing has been watched into {out}; start the watcher, or check -o")
    elif time.time() - pulse.time_s > limits.silence_s + limits.case_s * pulse.is_looking:
        remedy = "it may hang, so restart it" if pulse.is_looking else "start it"
        yield Trouble("watcher", f"the watcher has not looked for {_age(pulse.time_s)}; {remedy}")
    elif pulse.problem:
        yield Trouble("watcher", f"its last look broke off: {pulse.problem}")


def _of_cases(out: Path, cases: Sequence[CaseStatus], limits: Limits) -> Iterator[Trouble]:
    with open_state(out) as state:
        refused = outbox.refused_for_good(state)
        unsigned = [row["problem"] for row in state.execute("SELECT problem FROM reviews WHERE problem != ''")]
        summary_problem = state.fact("summary problem")
    for case in cases:
        is_overdue = time.time() - case.since_s > limits.wait_s
        if case.status == FAILED:
            yield Trouble(FAILED, f"{case.case}: {case.message}")
        elif (case.status in (WAITING, UNSENT) and is_overdue) or (case.status == UNSENT and case.folder in refused):
            yield Trouble(case.status, f"{case.case}, for {_age(case.since_s)}: {case.message}")
    yield from (Trouble("review", problem) for problem in unsigned)
    if summary_problem:
        yield Trouble("watcher", summary_problem)


def _age(since_s: float) -> str:
    return str(datetime.timedelta(seconds=max(round(time.time() - since_s), 0)))
