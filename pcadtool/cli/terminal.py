"""Lines, tables and progress. Text from users' files cannot steer the terminal."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any


def printable(text: object) -> str:
    return "".join(character if character.isprintable() else "?" for character in str(text))


def report(text: str) -> None:
    print(printable(text), flush=True)


def note(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


def report_error(text: str) -> None:
    note(f"error: {text}")


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    cells = [["" if cell is None else printable(cell) for cell in row] for row in rows]
    if not sys.stdout.isatty():  # nothing to wrap, and rich takes long over many rows
        widths = [max(map(len, column)) for column in zip(header, *cells, strict=True)]
        print("\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in (header, *cells)))
        return
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False)
    for name in header:
        table.add_column(name, overflow="fold")
    for row in cells:
        table.add_row(*map(Text, row))
    Console().print(table)


@contextlib.contextmanager
def progress() -> Iterator[Callable[[str, float], None]]:
    """Yield a function of a stage and its share done: bars on a terminal, else a line per stage."""
    tasks: dict[str, Any] = {}
    if not sys.stderr.isatty():

        def announce(stage: str, _done: float) -> None:
            if stage not in tasks:
                tasks[stage] = None
                note(stage)

        yield announce
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=sys.stdout.isatty()) as bars:

        def update(stage: str, done: float) -> None:
            if stage not in tasks:
                tasks[stage] = bars.add_task(stage, total=1)
            bars.update(tasks[stage], completed=done, visible=done < 1)

        yield update
