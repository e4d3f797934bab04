"""Run cases in a child process, so that a crash or a hang costs one case only."""

from __future__ import annotations

import contextlib
import gc
import os
import socket
import subprocess
import sys
import threading
import warnings
from multiprocessing.connection import Connection
from typing import TYPE_CHECKING

from pcadtool.pipeline.job import FAILED, Job, Outcome
from pcadtool.threads import THREAD_VARIABLES

if TYPE_CHECKING:
    from pcadtool.inputs.cases import Case

# Each thread, local or on a cluster, keeps its child, and so its loaded models, between cases.
_workers: dict[int, Worker] = {}


class Worker:
    def __init__(self, threads: int) -> None:
        ours, theirs = socket.socketpair()
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                env=os.environ
                | dict.fromkeys(THREAD_VARIABLES, str(threads))
                | {"PYTHONPATH": os.pathsep.join(sys.path)},
                start_new_session=True,  # Ctrl-C is the parent's to handle
            )
        self.connection = Connection(ours.detach())

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()


def run_isolated(case: Case, job: Job, threads: int, timeout_s: float) -> Outcome:
    thread = threading.get_ident()
    if thread not in _workers or _workers[thread].process.poll() is not None:
        _workers[thread] = Worker(threads)
    worker = _workers[thread]
    try:
        worker.connection.send((case, job))
        if worker.connection.poll(timeout_s):
            outcome: Outcome = worker.connection.recv()
            return outcome
        message = f"no result after {timeout_s:g} s; check the input, or raise --timeout"
    except (EOFError, OSError):
        message = f"its worker crashed (status {worker.process.wait()}); check the input and the free memory"
    worker.stop()
    return Outcome(case.name, FAILED, message, cause="input")


def stop_workers() -> None:
    while _workers:
        _workers.popitem()[1].stop()


def _serve(connection: Connection) -> None:
    def end_with_parent(parent: int = os.getppid()) -> None:
        while os.getppid() == parent:
            threading.Event().wait(0.2)
        os._exit(1)

    threading.Thread(target=end_with_parent, daemon=True).start()
    gc.set_threshold(1_000_000)  # as for the command; each case is swept when it ends
    warnings.simplefilter("ignore")  # libraries quote header values, names among them
    from pcadtool.pipeline.case import run_case

    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            connection.send(run_case(*connection.recv()))
            gc.collect(0)


if __name__ == "__main__":
    _serve(Connection(int(sys.argv[1])))
