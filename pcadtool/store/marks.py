"""Whether a result is current. One that is not says so in a visible file of its own folder, which any copy takes along.

A result is void if it should never have been in force: it was retired, or its images are another patient's. What an
archive holds of it may then be withdrawn.
"""

from __future__ import annotations

import contextlib
from pathlib import Path

from pcadtool.atomic import replace_file
from pcadtool.store.earlier import hidden_mark

OUT_OF_DATE, RETIRED = "OUT-OF-DATE.txt", "RETIRED.txt"
_VOID = "\nstate: void"


def out_of_date(folder: Path) -> str:
    """Return why a result is not in force, or nothing."""
    return retirement(folder) or _read(folder / OUT_OF_DATE).removesuffix(_VOID) or _read(hidden_mark(folder))


def retirement(folder: Path) -> str:
    return _read(folder / RETIRED)


def is_void(folder: Path) -> bool:
    return bool(retirement(folder)) or _read(folder / OUT_OF_DATE).endswith(_VOID)


def mark_out_of_date(folder: Path, why: str, *, void: bool = False) -> None:
    """The result's own files stay as they are. A void result keeps its first reason."""
    if not is_void(folder):
        replace_file(folder / OUT_OF_DATE, f"{why}{_VOID * void}\n".encode(errors="replace"))


def mark_current(folder: Path) -> None:
    for mark in (folder / OUT_OF_DATE, hidden_mark(folder)):
        mark.unlink(missing_ok=True)


def mark_retired(folder: Path, why: str) -> None:
    """An empty `why` takes the retirement back."""
    if why:
        replace_file(folder / RETIRED, f"{why}\n".encode(errors="replace"))
    else:
        (folder / RETIRED).unlink(missing_ok=True)


def reveal_hidden_mark(folder: Path) -> None:
    if why := _read(hidden_mark(folder)):
        mark_out_of_date(folder, why)
        hidden_mark(folder).unlink()


def _read(mark: Path) -> str:
    with contextlib.suppress(FileNotFoundError, NotADirectoryError):
        return mark.read_text(encoding="utf-8", errors="replace").strip() or "it is out of date"
    return ""
