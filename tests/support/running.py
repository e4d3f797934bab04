"""Run the command as a user does, and the independent tools that check it."""

import contextlib
import hashlib
import io
import json
import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import pydicom
import pytest

from pcadtool.cli import main

COMMAND = [sys.executable, "-m", "pcadtool"]


class Run(NamedTuple):
    status: int
    out: str
    err: str


class Result(NamedTuple):
    folder: Path
    findings: dict


def run(*words):
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        status = main([str(word) for word in words])
    return Run(status, out.getvalue(), err.getvalue())


def heavy_imports(words, modules):
    """Return which of the modules a successful run loads."""
    command = [sys.executable, "-X", "importtime", "-m", "pcadtool", *words]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    return {line.rpartition("|")[2].strip() for line in lines} & modules


def results(out):
    return [Result(path.parent, json.loads(path.read_text())) for path in sorted(out.glob("[!.]*/findings.json"))]


def detect(source, out, *options):
    done = run("detect", source, "-o", out, *options)
    assert done.status == 0, done.err
    (result,) = results(out)
    return result


def refusal(source, out, *options, command="detect"):
    """Return the one line with which a case is refused."""
    done = run(command, source, "-o", out, *options)
    assert (done.status, done.out) == (1, ""), done
    assert not out.exists() or not list(out.iterdir())
    (line,) = done.err.splitlines()
    assert line.startswith("error: ")
    assert "; " in line, "a remedy follows the cause"
    return line


def write_study(datasets, folder, name=lambda d, n: f"{d.SeriesNumber}/{n}.dcm"):
    for number, dataset in enumerate(datasets):
        path = folder / name(dataset, number)
        path.parent.mkdir(parents=True, exist_ok=True)
        dataset.save_as(path, enforce_file_format=True)
    return folder


def snapshot(folder):
    files = [path for path in folder.rglob("*") if path.is_file()]
    return {path: (path.stat().st_mtime_ns, hashlib.sha256(path.read_bytes()).digest()) for path in files}


def tool(name):
    path = shutil.which(name, path=os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"], "/usr/sbin"]))
    if not path:
        pytest.skip(f"{name} is not installed")
    return path


def call(name, *words):
    done = subprocess.run([tool(name), *map(str, words)], capture_output=True, text=True, errors="replace", timeout=300)
    return Run(done.returncode, done.stdout, done.stderr)


def assert_valid_dicom(folder, sources=()):
    files = sorted(folder.glob("*.dcm"))
    assert files
    for done in [*(call("dciodvfy", path) for path in files), call("dcentvfy", *sources, *files)]:
        errors = [line for line in (done.out + done.err).splitlines() if "Error" in line]
        assert not errors, errors
    for path in files:  # dciodvfy does not check which relationships a report's SOP class allows
        if pydicom.dcmread(path, specific_tags=["Modality"]).get("Modality") in ("SR", "KO"):
            done = call("dsrdump", path)
            assert (done.status, "E: " in done.err) == (0, False), done.err


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.05)
    return value
