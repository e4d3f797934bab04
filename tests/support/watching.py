"""Small inputs and shortcuts, for tests that run many cases to see where their results go."""

import functools
import hashlib
import io
import itertools
import json
import os
import re
import signal
import sqlite3
import sys
import tempfile

import numpy as np
import onnxruntime

from pcadtool.batch.executors import Executor
from pcadtool.cli import main
from pcadtool.demo import slide as demo
from pcadtool.demo.study import Phantom, study_datasets
from pcadtool.outputs import table
from pcadtool.pipeline import case as pipeline
from pcadtool.results.result import SlideResult
from tests.support import exports as x
from tests.support.running import run

_answers = {}


def take_shortcuts(monkeypatch, signable=False):
    """Run cases in this process, write no page and no DICOM but the report, and let no network answer twice.

    A `signable` slide keeps its map too, which a review opens.
    """
    infer = onnxruntime.InferenceSession.run

    def remembered(session, names, feed):
        key = (session, *((array.shape, hashlib.sha1(np.ascontiguousarray(array)).digest()) for array in feed.values()))
        if key not in _answers:
            _answers[key] = infer(session, names, feed)
        return [array.copy() for array in _answers[key]]

    monkeypatch.setattr(onnxruntime.InferenceSession, "run", remembered)
    monkeypatch.setattr(Executor, "_attempt", lambda _, cases, job, _i: (pipeline.run_case(c, job) for c in cases))
    kept = [
        writer
        for writer in table.WRITERS
        if not writer.name.endswith((".dcm", "report.html"))
        or writer.name in ("report.dcm", "patient.dcm", "notice.dcm")
        or (signable and (writer.kind, writer.name) == (SlideResult, "probability.dcm"))
    ]
    monkeypatch.setattr(table, "WRITERS", kept)


def run_killed(step, out, *words):
    """Run a command in a fork that is killed before its `step`th change to OUT or to the watcher's state.

    Return its exit status, which is negative if it got that far, and the lines that it printed.
    """
    with tempfile.TemporaryFile("w+", buffering=1) as said:
        if (child := os.fork()) == 0:
            status, steps, connect = 70, itertools.count(1), sqlite3.connect

            def count(counts):
                if counts and next(steps) == step:
                    os.kill(os.getpid(), signal.SIGKILL)

            def traced(*arguments, **options):
                connection = connect(*arguments, **options)
                connection.set_trace_callback(lambda sql: count(sql.startswith(("COMMIT", "VACUUM", "PRAGMA"))))
                return connection

            try:
                sys.stdout, sys.stderr, sqlite3.connect = said, said, traced
                sys.addaudithook(lambda event, about: count(_is_change(event, about) and str(out) in str(about[0])))
                status = main([*map(str, words), "-o", str(out)])
            finally:
                os._exit(status)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        said.seek(0)
        return status, said.read().splitlines()


def _is_change(event, about):
    writes = event == "open" and about[2] & (os.O_WRONLY | os.O_RDWR)
    return writes or event in ("os.rename", "os.mkdir", "os.remove", "shutil.rmtree")


@functools.cache
def small_study():
    """Return the three series that a detection needs. They are shared, so change only copies."""
    return x.of(study_datasets(Phantom(pixel_mm=1.25)), "t2w", "adc", "hbv")


@functools.cache
def slide(number):
    """Return a TIFF of 0.25 mm². Its width tells its number, and the even ones hold cancer."""
    size = (500 + number, 500)
    return demo.slide_file(np.asarray(demo.tissue(np.random.default_rng(number), size, cancer=number % 2 == 0)))


def encoded(dataset):
    dataset.save_as(stream := io.BytesIO(), enforce_file_format=True)
    return stream.getvalue()


def news(done):
    """Return a look's status and log without the line that opens it."""
    return done._replace(out=re.sub(r"\A\S+ INFO start: .*\n", "", done.out))


def status(out, *options):
    return json.loads(run("watch", "-o", out, "--status", "--json", *options).out)["cases"]


def statuses(out):
    return [case["status"] for case in status(out)]
