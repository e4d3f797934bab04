"""How long computations say how far they are, without printing."""

import contextlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar

Listener = Callable[[str, float], None]  # takes a stage's name, and the share of it that is done
PROGRESS: ContextVar[Listener] = ContextVar("progress", default=lambda _stage, _done: None)


@contextlib.contextmanager
def reporting(listener: Listener) -> Iterator[None]:
    token = PROGRESS.set(listener)
    try:
        yield
    finally:
        PROGRESS.reset(token)
