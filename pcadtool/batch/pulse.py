"""The watcher's lock file, which also shows that it is alive. Its time is that of the last sign of life, and its
text says why the last look broke off."""

from __future__ import annotations

import contextlib
import fcntl
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

_NAME = ".pcadtool-watch.lock"


class Pulse(NamedTuple):
    time_s: float
    problem: str
    is_looking: bool


@contextlib.contextmanager
def taking_turn(out: Path) -> Iterator[bool]:
    """Yield whether this run may look. The kernel frees the lock when the process ends, however it ends."""
    with open(out / _NAME, "a") as lock:
        yield _try_lock(lock.fileno(), fcntl.LOCK_EX)


def beat(out: Path) -> int:
    """Return the time by the clock of the output folder's file system, in nanoseconds."""
    (out / _NAME).touch()
    return (out / _NAME).stat().st_mtime_ns


def end_look(out: Path, problem: str = "") -> None:
    with contextlib.suppress(OSError):  # then the watcher falls silent, which is noticed too
        if (out / _NAME).read_bytes() != (text := problem.encode(errors="replace")):
            (out / _NAME).write_bytes(text)  # in place, since the lock is on this very file
        beat(out)


def read_pulse(out: Path) -> Pulse | None:
    with contextlib.suppress(FileNotFoundError, NotADirectoryError), open(out / _NAME, errors="replace") as lock:
        return Pulse((out / _NAME).stat().st_mtime, lock.read(), not _try_lock(lock.fileno(), fcntl.LOCK_SH))
    return None


def _try_lock(descriptor: int, mode: int) -> bool:
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
