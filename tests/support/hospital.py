"""The manual's hospital set-up, on servers of the tests' own, and a soak of it."""

import contextlib
import os
import random
import re
import shlex
import shutil
import subprocess
import time
from pathlib import Path

import pytest

from pcadtool.batch.status import read_status
from pcadtool.demo.study import Phantom, study_datasets
from pcadtool.store.manifest import is_intact, read_manifest
from pcadtool.store.marks import out_of_date
from tests.support import exports as x
from tests.support.archive import Flaky
from tests.support.orthanc import Storescp
from tests.support.running import COMMAND, results, write_study

MANUAL = Path(__file__).parents[2] / "docs/unattended.md"
_OBJECTS_AT_LEAST = 4  # that the archive is offered of each result
_PATIENCE_S = 900  # without any progress


def from_manual(language, mark):
    (block,) = [text for text in re.findall(rf"```{language}\n(.*?)```", MANUAL.read_text(), re.S) if mark in text]
    return block


def storescp_options():
    """Return the manual's options, up to the folder and the port."""
    words = shlex.split(from_manual("sh", "storescp"))
    return words[1 : words.index("--output-directory")]


def dcmtk(name):
    return shutil.which(name, path=os.defpath) or pytest.skip("dcmtk is not installed")  # not pynetdicom's


def push(datasets, scratch, title, port):
    """Send images as a scanner does."""
    shutil.rmtree(scratch, ignore_errors=True)
    command = [dcmtk("storescu"), "--call", title, "+sd", "+r", "127.0.0.1", str(port), write_study(datasets, scratch)]
    subprocess.run(command, check=True, env=os.environ | {"TCP_NODELAY": "1"}, timeout=_PATIENCE_S)


def soak(folder, *, studies, kills, seed, protocol="dicom"):
    """Push studies through storescp, `watch` and a flaky archive, killing the watcher. Return what happened.

    Every fifth study has its predecessor's Study Instance UID. Every fifth gets its ADC map and high-b image a kill
    later than the rest, so that its first report, if there was time for one, is replaced.
    """
    rng, inbox, out = random.Random(seed), folder / "inbox", folder / "out"
    phantom = study_datasets(Phantom(pixel_mm=1.25))
    series, late, uid = {}, [], None

    def arrive(number):
        nonlocal uid
        datasets = x.as_patient(x.of(phantom, "t2w", "adc", "hbv", *["dwi"] * (number % 5 == 0)), number)
        uid = uid if number % 5 == 2 else datasets[0].StudyInstanceUID
        x.edit(datasets, StudyInstanceUID=uid)
        series[f"P{number}"] = {dataset.SeriesInstanceUID for dataset in x.without(datasets, "dwi")}
        if number % 5 == 0:
            late.append(x.of(datasets, "adc", "hbv"))
            datasets = x.without(datasets, "adc", "hbv")
        push(datasets, folder / "scanner", "PCADTOOL", receiver.port)

    def written():
        return len(list(out.glob("[!.]*/")))

    def is_idle():
        return {case.status for case in read_status(out)} == {"done"}

    def is_finished():
        if written() < studies or not is_idle():
            return False
        newest = {findings["patient_id"]: str(findings) for _, findings in results(out)}
        return all(uid in newest.get(patient, "") for patient, uids in series.items() for uid in uids) and is_idle()

    def watch_until(condition, numbers, pause_s=0.0):
        words = [*COMMAND, "watch", inbox, "-o", out, "--settle", "1", "--poll", "0.5", "--send", archive.target]
        env = os.environ | {"PCADTOOL_SEND_TIMEOUT": "2"}
        with open(folder / "log", "a") as log, subprocess.Popen(words, stdout=log, stderr=log, env=env) as watcher:
            try:
                while late:
                    push(late.pop(), folder / "scanner", "PCADTOOL", receiver.port)
                for number in numbers:
                    arrive(number)
                progress, deadline = None, 0
                while not condition():
                    if progress != (progress := (written(), len(archive.stored))):
                        deadline = time.monotonic() + _PATIENCE_S
                    assert watcher.poll() is None, (folder / "log").read_text()
                    assert time.monotonic() < deadline, read_status(out)
                    time.sleep(0.2)
                time.sleep(pause_s)
            finally:
                watcher.kill()

    receiver = Storescp(inbox, *storescp_options())
    with contextlib.closing(receiver), Flaky(seed, protocol, stall_s=3) as archive:
        for wave in range(kills):  # the watcher is killed in turn while it computes and while it sends
            numbers = range(studies * wave // kills, studies * (wave + 1) // kills)
            count, each = (lambda: len(archive.offered), _OBJECTS_AT_LEAST) if wave % 2 else (written, 1)
            goal = count() + rng.randint(1, len(numbers) * each)
            watch_until(lambda count=count, goal=goal: count() >= goal, numbers, rng.uniform(0, 0.3))
        watch_until(is_finished, ())
    found = results(out)
    assert sorted(findings["patient_id"] for _, findings in found) == sorted(series)
    for result, _ in found:
        assert is_intact(result, read_manifest(result))
        assert (archive.has_report(result), out_of_date(result)) == (True, "")
    assert "Traceback" not in (folder / "log").read_text()
    replaced = sum(bool(findings["replaces"]) for _, findings in found)
    return {"reports": len(found), "replaced": replaced, "objects": len(archive.uids), **archive.faults}
