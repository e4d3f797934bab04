"""How many cores this process may use, and how to use a second one."""

import contextlib
import os
import pickle
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")
# Read by the numerical libraries when they load.
THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS")


def core_count() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return max(min(cores, int(limit)), 1) if limit.isdigit() else cores


@contextlib.contextmanager
def beside(function: Callable[[], Result]) -> Iterator[Callable[[], Result]]:
    """Start pure-Python work on a second core, and yield the call that collects it.

    Threads would wait for each other's interpreter lock, so this forks. The function must have no side
    effects: without a spare core, or if the child fails, it simply runs here when it is collected.
    """
    if core_count() < 2 or sys.platform != "linux" or threading.active_count() > 1:
        yield function
        return
    reading, writing = os.pipe()
    if (child := os.fork()) == 0:
        try:
            os.close(reading)
            with open(writing, "wb") as pipe:
                pipe.write(pickle.dumps(function()))
        finally:
            os._exit(0)
    os.close(writing)

    def collect() -> Result:
        try:
            result: Result = pickle.load(answer)
        except (EOFError, pickle.UnpicklingError):
            return function()
        return result

    try:
        with open(reading, "rb") as answer:
            yield collect
    finally:
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)


def map_in_halves(function: Callable[[Item], Result], items: Sequence[Item], at_least: int) -> list[Result]:
    """Apply a function without side effects, on two cores if there are `at_least` the items that repay a fork."""
    if len(items) < at_least:
        return list(map(function, items))
    half = len(items) // 2
    with beside(lambda: list(map(function, items[half:]))) as second:
        return [*map(function, items[:half]), *second()]
