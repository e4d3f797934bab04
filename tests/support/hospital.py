"""The manual's hospital set-up, on servers of the tests' own, and a soak of it."""

import contextlib
import copy
import json
import os
import random
import re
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
from tests.support.deploy import commands
from tests.support.orthanc import Storescp
from tests.support.running import COMMAND, results, run, write_study

MANUAL = Path(__file__).parents[2] / "docs/install.md"
_OBJECTS_AT_LEAST = 4  # that the archive is offered of each result
LATE, SIGNED, SAME_UID, FAILS, CORRECTED = range(5)
_PATIENCE_S = 900  # without any progress


def from_manual(language, mark):
    (block,) = [text for text in re.findall(rf"```{language}\n(.*?)```", MANUAL.read_text(), re.S) if mark in text]
    return block


def storescp_options():
    """Return the service's options, up to the folder and the port."""
    (words,) = commands("pcadtool-receive.service", "")
    return words[1 : words.index("--output-directory")]


def dcmtk(name):
    return shutil.which(name, path=os.defpath) or pytest.skip("dcmtk is not installed")  # not pynetdicom's


def push(datasets, scratch, title, port):
    """Send images as a scanner does."""
    shutil.rmtree(scratch, ignore_errors=True)
    command = [dcmtk("storescu"), "--call", title, "+sd", "+r", "127.0.0.1", str(port), write_study(datasets, scratch)]
    subprocess.run(command, check=True, env=os.environ | {"TCP_NODELAY": "1"}, timeout=_PATIENCE_S)


def soak(folder, *, studies, kills, seed, protocol="dicom"):
    """Push studies through storescp, `watch` and a flaky archive, killing the watcher. Return what happened."""
    for name in ("inbox", "saved"):
        (folder / name).mkdir(exist_ok=True)
    receiver = Storescp(folder / "inbox", *storescp_options())
    with contextlib.closing(receiver), Flaky(seed, protocol, stall_s=3) as archive:
        ward, rng = _Ward(folder, receiver.port, archive), random.Random(seed)
        for wave in range(kills):  # the watcher is killed in turn while it computes and while it sends
            numbers = range(studies * wave // kills, studies * (wave + 1) // kills)
            count, each = (lambda: len(archive.offered), _OBJECTS_AT_LEAST) if wave % 2 else (ward.written, 1)
            goal = count() + rng.randint(1, sum(number % 5 != FAILS for number in numbers) * each)
            ward.watch_until(lambda count=count, goal=goal: count() >= goal, numbers, rng.uniform(0, 0.3))
        ward.watch_until(ward.is_finished, ())
        return ward.conclude()


class _Ward:
    """Of every five studies, one each meets with these, in this order.

    Its ADC map and high-b image come a kill later, so that its first report, if there was time for one, is replaced.
    A reader signs it. It has its predecessor's Study Instance UID. It never gets its diffusion series, and fails.
    It comes under a wrong identifier, and again under the right one once it has a result.
    """

    def __init__(self, folder, port, archive):
        self.folder, self.out, self.port, self.archive = folder, folder / "out", port, archive
        self.phantom, self.uid = study_datasets(Phantom(pixel_mm=1.25)), None
        self.series, self.late, self.failing = {}, [], {}  # by patient; datasets; patients by Study Instance UID
        self.to_sign, self.signed, self.to_correct, self.checks = set(), set(), {}, 0
        self.env = os.environ | {"PCADTOOL_SEND_TIMEOUT": "2"}

    def push(self, datasets):
        push(datasets, self.folder / "scanner", "PCADTOOL", self.port)

    def arrive(self, number):
        patient, fate = f"P{number}", number % 5
        datasets = x.as_patient(x.of(self.phantom, "t2w", "adc", "hbv", *["dwi"] * (fate == LATE)), number)
        self.uid = self.uid if fate == SAME_UID else datasets[0].StudyInstanceUID
        x.edit(datasets, StudyInstanceUID=self.uid)
        if fate == FAILS:
            self.failing[self.uid] = patient
            return self.push(x.of(datasets, "t2w"))
        self.series[patient] = {dataset.SeriesInstanceUID for dataset in x.without(datasets, "dwi")}
        if fate == LATE:
            self.late.append(x.of(datasets, "adc", "hbv"))
            datasets = x.without(datasets, "adc", "hbv")
        elif fate == SIGNED:
            self.to_sign.add(patient)
        elif fate == CORRECTED:
            self.to_correct[f"WRONG{number}"], self.series[f"WRONG{number}"] = datasets, self.series[patient]
            datasets = x.edit(copy.deepcopy(datasets), PatientID=f"WRONG{number}", StudyInstanceUID=f"{self.uid[:50]}1")
        return self.push(datasets)

    def whole_results(self):
        """Return, by patient, the results that were made from all of his series."""
        found = {result.findings["patient_id"]: result for result in results(self.out)}
        return {who: one for who, one in found.items() if all(uid in str(one.findings) for uid in self.series[who])}

    def act_as_staff(self):
        if not (self.to_sign or self.to_correct) or not self.written():
            return
        settled = {case.folder for case in read_status(self.out) if case.status in ("done", "unsent")}
        for patient, (folder, findings) in self.whole_results().items():
            if patient in self.to_sign and str(folder) in settled:
                edits = {key: findings[key] for key in ("case", "patient_id", "revision")}
                edits |= {"format": 2, "reader": "Doe^Jane", "lesions": {"1": {"category": 4}}}
                (self.folder / f"saved/{patient}.json").write_text(json.dumps(edits))
                self.to_sign.remove(patient)
                self.signed.add(patient)
            elif patient in self.to_correct and str(folder) in settled:
                self.push(self.to_correct.pop(patient))

    def written(self):
        return len(list(self.out.glob("[!.]*/")))

    def is_idle(self):
        cases = read_status(self.out)
        failed = {case.case for case in cases if case.status == "failed"}
        return failed == self.failing.keys() and {case.status for case in cases} <= {"done", "failed", "out of date"}

    def is_finished(self):
        if self.written() < len(self.series) or self.to_sign or not self.is_idle():
            return False
        found = self.whole_results()
        is_signed = all(found[patient].findings["review"] for patient in self.signed & found.keys())
        return (
            found.keys() == self.series.keys()
            and is_signed
            and self.notified() >= self.failing.keys()
            and self.is_idle()
        )

    def notified(self):
        return {one.StudyInstanceUID for one in self.archive.stored if _is_notice(one)}

    def troubles(self, *options):
        done = run("watch", "-o", self.out, "--check", "--min-free", 0, *options)
        assert done.status == bool(done.out)
        self.checks += 1
        return done.out.splitlines()

    def check_is_right_after_a_kill(self):
        lines, log = self.troubles("--max-silence", 0, "--wait", 0), (self.folder / "log").read_text()
        assert lines[0].startswith("watcher: ")
        for uid in self.notified() & self.failing.keys():
            assert any(line.startswith(f"failed: {uid}") for line in lines), lines
        for folder, findings in results(self.out):
            if f"{folder}: " in log and not out_of_date(folder) and not self.archive.has_report(folder):
                assert any(findings["case"] in line for line in lines), lines

    def watch_until(self, condition, numbers, pause_s=0.0):
        words = [*COMMAND, "watch", self.folder / "inbox", "-o", self.out, "--reviews", self.folder / "saved"]
        words += ["--settle", "1", "--wait", "5", "--poll", "0.5", "--send", self.archive.target]
        log = self.folder / "log"
        with open(log, "a") as stream, subprocess.Popen(words, stdout=stream, stderr=stream, env=self.env) as watcher:
            try:
                while self.late:
                    self.push(self.late.pop())
                for number in numbers:
                    self.arrive(number)
                progress, deadline = None, 0
                while not condition():
                    if progress != (progress := (self.written(), len(self.archive.stored))):
                        deadline = time.monotonic() + _PATIENCE_S
                        assert not self.written() or not [
                            t for t in self.troubles() if t.startswith(("watcher", "review"))
                        ]
                    assert watcher.poll() is None, log.read_text()
                    assert time.monotonic() < deadline, read_status(self.out)
                    self.act_as_staff()
                    time.sleep(0.2)
                time.sleep(pause_s)
            finally:
                watcher.kill()
        self.check_is_right_after_a_kill()

    def withdraw(self, folder, patient):
        words = [*COMMAND, "send", folder, "--to", self.archive.target, "--withdraw"]
        assert any(subprocess.run(words, env=self.env, capture_output=True).returncode == 0 for _ in range(20))
        stored = [one for one in self.archive.stored if one.PatientID == patient]
        notes = "".join(str(one) for one in stored if one.Modality == "KO")
        assert all(one.SOPInstanceUID in notes for one in stored if one.Modality != "KO" and not _is_notice(one))

    def conclude(self):
        found = results(self.out)
        assert sorted(findings["patient_id"] for _, findings in found) == sorted(self.series)
        for folder, findings in found:
            assert is_intact(folder, read_manifest(folder))
            assert bool(findings["review"]) == (findings["patient_id"] in self.signed)
            if findings["patient_id"].startswith("WRONG"):
                assert out_of_date(folder)
                self.withdraw(folder, findings["patient_id"])
            else:
                assert (self.archive.has_report(folder), out_of_date(folder)) == (True, "")
        for uid, patient in self.failing.items():
            assert {(one.PatientID, _is_notice(one)) for one in self.archive.stored if one.StudyInstanceUID == uid} == {
                (patient, True)
            }
        assert sorted(line.split(": ")[1] for line in self.troubles("--wait", 0)) == sorted(self.failing)
        for uid in self.failing:
            assert run("retire", uid, "-o", self.out, "--reason", "it has no diffusion series").status == 0
        assert self.troubles("--wait", 0) == []
        assert "Traceback" not in (self.folder / "log").read_text()
        return {
            "reports": sum(not out_of_date(folder) for folder, _ in found),
            "replaced": sum(bool(findings["replaces"]) for _, findings in found),
            "signed": len(self.signed),
            "corrected": sum(patient.startswith("WRONG") for patient in self.series),
            "notices": len(self.failing),
            "checks": self.checks,
            "objects": len(self.archive.uids),
            **self.archive.faults,
        }


def _is_notice(dataset):
    return "notice" in dataset.get("SeriesDescription", "").lower()
