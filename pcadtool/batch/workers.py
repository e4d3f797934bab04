"""Run cases in child processes, so that a crash or a hang costs one case only."""

from __future__ import annotations

import contextlib
import gc
import logging
import multiprocessing
import os
import signal
import threading
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, as_completed
from concurrent.futures.process import BrokenProcessPool
from multiprocessing import resource_tracker
from typing import TYPE_CHECKING

from pebble import ProcessExpired, ProcessPool

from pcadtool.models.progress import PROGRESS, Listener, reporting
from pcadtool.pipeline.job import FAILED, KILLED, Job, Outcome

if TYPE_CHECKING:
    from multiprocessing.connection import Connection

    from pcadtool.inputs.cases import Case

_MAX_STAGE = 100  # characters
_SIGNALS_FROM_OUTSIDE = (signal.SIGKILL, signal.SIGTERM)
# Each thread of a Dask worker keeps its child, and so its loaded models, between cases.
_cluster_thread = threading.local()


def run_in_workers(cases: Sequence[Case], job: Job, workers: int, threads: int, timeout_s: float) -> Iterator[Outcome]:
    with _relayed_progress() as messages:
        pool = _pool(workers, threads, messages)
        try:
            futures: dict[Future[Outcome], Case] = {pool.schedule(_run, (c, job), {}, timeout_s): c for c in cases}
            for future in as_completed(futures):
                yield _outcome(future, futures[future], timeout_s)
        finally:
            pool.stop()
            pool.join()


@contextlib.contextmanager
def _relayed_progress() -> Iterator[Connection]:
    """Pass on what the workers say. Short messages cross a pipe whole, so a killed worker leaves no lock held."""
    receiver, sender = multiprocessing.Pipe(duplex=False)

    def relay(listener: Listener) -> None:
        while message := receiver.recv():
            with contextlib.suppress(OSError):  # a closed terminal must not leave the workers waiting
                listener(*message)

    thread = threading.Thread(target=relay, args=[PROGRESS.get()], daemon=True)
    thread.start()
    with receiver, sender:
        try:
            yield sender
        finally:
            sender.send(None)
            thread.join()


def run_in_cluster_worker(case: Case, job: Job, timeout_s: float) -> Outcome:
    # Dask's workers are daemons, which may have no children lest these outlive them. Ours end with their parent.
    multiprocessing.current_process().daemon = False
    if not hasattr(_cluster_thread, "pool") or not _cluster_thread.pool.active:
        _cluster_thread.pool = _pool(1, 1)
    return _outcome(_cluster_thread.pool.schedule(_run, (case, job), {}, timeout_s), case, timeout_s)


def _outcome(future: Future[Outcome], case: Case, timeout_s: float) -> Outcome:
    try:
        return future.result()
    except TimeoutError:
        message = f"no result after {timeout_s:g} s; check the input, or raise --timeout"
    except (ProcessExpired, BrokenProcessPool) as error:
        # A pool breaks when a worker dies outside a case.
        if not isinstance(error, ProcessExpired) or abs(error.exitcode) in _SIGNALS_FROM_OUTSIDE:
            message = "its worker was killed, perhaps for lack of memory; free some or raise the limit, and run again"
            return Outcome(case.name, FAILED, message, cause=KILLED)
        message = f"its worker crashed (status {error.exitcode}); check the input and the free memory"
    return Outcome(case.name, FAILED, message, cause="input")


def _pool(workers: int, threads: int, messages: Connection | None = None) -> ProcessPool:
    with _environment("PYTHONWARNINGS", "ignore"):  # or it complains, after a kill, of the locks that it clears away
        resource_tracker.ensure_running()
    # A fork would copy the locks of other threads, such as onnxruntime's, in whatever state they are.
    spawn = multiprocessing.get_context("spawn")
    return ProcessPool(workers, initializer=_prepare, initargs=[threads, messages], context=spawn)


@contextlib.contextmanager
def _environment(name: str, value: str) -> Iterator[None]:
    given = name in os.environ
    os.environ.setdefault(name, value)
    try:
        yield
    finally:
        if not given:
            os.environ.pop(name, None)


def _prepare(threads: int, messages: Connection | None) -> None:
    def end_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=end_with_parent, daemon=True).start()
    if messages:
        PROGRESS.set(lambda stage, done: messages.send((stage[:_MAX_STAGE], done)))
    os.setsid()  # signals for the command's process group are the parent's to handle
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    os.environ["OMP_NUM_THREADS"] = os.environ["ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS"] = str(threads)
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # idle BLAS threads spin on the cores that the networks need
    gc.set_threshold(1_000_000)  # as for the command; each case is swept when it ends
    warnings.simplefilter("ignore")  # libraries quote header values, names among them
    logging.disable()


def _run(case: Case, job: Job) -> Outcome:
    from pcadtool.pipeline.case import run_case

    listener = PROGRESS.get()
    with reporting(lambda stage, done: listener(f"{case.name}: {stage}", done)):
        outcome = run_case(case, job)
    gc.collect(0)
    return outcome
