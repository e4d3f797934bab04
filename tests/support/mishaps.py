"""Stand-ins for a case's work in a worker process. They import little, so that their workers start at once."""

import logging
import os
import signal
import threading

from pcadtool.batch import workers
from pcadtool.pipeline.job import DONE, Outcome


def crash_or_run(case, job):
    if case.name == "crash":
        os.kill(os.getpid(), signal.SIGSEGV)
    return workers._run(case, job)


def hang(_case, job):
    (job.out / str(os.getpid())).touch()
    threading.Event().wait()


def tell_threads(case, _job):
    caps = [os.environ[name] for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS")]
    return Outcome(case.name, DONE, " ".join([str(os.getpid()), *caps]))


def be_killed(case, job):
    """A case named `N` is killed, as by the out-of-memory killer, the first N times that it runs."""
    with open(job.out / "started", "a") as log:
        print(case.name, file=log)
    if (job.out / "started").read_text().split().count(case.name) <= int(case.name):
        os.kill(os.getpid(), signal.SIGKILL)
    return Outcome(case.name, DONE, os.environ["OMP_NUM_THREADS"])


def log_a_name(case, _job):
    logging.getLogger("a library").error("invalid value Doe^John")
    return Outcome(case.name, DONE, "")
