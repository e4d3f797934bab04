"""Random histories of two patients' biopsies: misfiled and damaged slides, interrupted runs, signatures, retirements,
copied folders, and `combine` on all or some of the results.

The model knows only what was asked for, and which findings.json appeared last for each slide. Set PCADTOOL_HISTORIES to
a number for a longer search.
"""

import json
import os
import random
import shutil
import tempfile
from collections import Counter
from pathlib import Path

import pytest

from pcadtool.pipeline import case as pipeline
from tests.support.running import results, run
from tests.support.watching import slide, take_shortcuts

HISTORIES = int(os.environ.get("PCADTOOL_HISTORIES", 3))
SLIDES = {"cancer": 0, "benign-1": 1, "benign-2": 3}
GIVEN = ("all", "one", "copy of one", "copy without hidden files")


class History:
    def __init__(self, root, seen):
        self.root, self.seen = Path(tempfile.mkdtemp(dir=root)), seen
        self.out, self.reports = self.root / "out", self.root / "patients"
        self.owners = {}  # by slide, the patient whose result of it is the last
        self.revisions = set()
        self.missing, self.retired = set(), set()  # pairs of patient and slide

    def play(self, rng):
        cohort = {"benign-1": ("A", False), "benign-2": ("B", False), "cancer": (rng.choice("AB"), False)}
        for interrupt in (4, None):  # just before the cancer
            self.detect(cohort, interrupt)
            self.combine(rng.choice(GIVEN), 0)
        events = ["detect"] * 3 + ["interrupt"] * 2 + ["retire"] * 2 + ["sign", "move"]
        for event in rng.sample(events, len(events)):
            names, pick = rng.sample(list(SLIDES), rng.randint(1, 3)), rng.randrange(12)
            if event in ("detect", "interrupt"):
                cohort = {name: (rng.choice("AB"), rng.random() < 0.25) for name in names}
                self.detect(cohort, rng.randrange(2 * len(names)) if event == "interrupt" else None)
            elif event == "move":
                self.move(rng.choice(["*", "*/"]))
            else:
                getattr(self, event)(pick)
            self.combine(rng.choice(GIVEN), pick)

    def detect(self, cohort, interrupt):
        """`interrupt` counts the starts and ends of cases until the run is stopped."""

        def interrupted(case, job):
            if next(steps) == interrupt:
                raise KeyboardInterrupt
            outcome = run_case(case, job)
            if next(steps) == interrupt:
                raise KeyboardInterrupt
            return outcome

        steps, run_case = iter(range(99)), pipeline.run_case
        for name, (_, damaged) in cohort.items():
            path, data = self.root / f"{name}.tiff", slide(SLIDES[name])[: 1000 if damaged else None]
            if not path.exists() or path.read_bytes() != data:
                path.write_bytes(data)
        lines = [f"{name},{name}.tiff,{patient},H1" for name, (patient, _) in cohort.items()]
        (self.root / "cohort.csv").write_text("\n".join(["case,slide,patient,accession", *lines]))
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(pipeline, "run_case", interrupted)
            assert run("detect", self.root / "cohort.csv", "-o", self.out).status in (0, 1, 130)
        self.note_new_results()
        for name, (patient, damaged) in cohort.items():
            self.missing.discard((patient, name))
            if (damaged or self.owners.get(name) != patient) and (patient, name) not in self.retired:
                self.missing.add((patient, name))

    def note_new_results(self):
        for _, findings in results(self.out):
            if findings["revision"] not in self.revisions:
                self.revisions.add(findings["revision"])
                name, patient = findings["case"], findings["patient_id"]
                assert findings["size_px"][0] - 500 == SLIDES[name]
                if (earlier := self.owners.get(name)) not in (None, patient):
                    self.missing.add((earlier, name))
                    self.seen["corrected"] += 1
                self.owners[name] = patient
                self.retired.discard((patient, name))

    def sign(self, pick):
        folder, _ = (found := results(self.out))[pick % len(found)]
        self.seen["signed"] += run("review", folder, "--reader", f"Reader^{pick}").status == 0
        self.note_new_results()

    def retire(self, pick):
        cases = sorted(self.missing) or sorted((patient, name) for name, patient in self.owners.items() if patient)
        for patient, name in cases[pick % len(cases) :][:1] if cases else ():
            if run("retire", name, "-o", self.out, "--patient", patient, "--reason", "mistyped").status == 0:
                self.missing.discard((patient, name))
                self.retired.add((patient, name))
                self.owners |= {name: None} if self.owners.get(name) == patient else {}
                self.seen["retired"] += 1

    def move(self, pattern):
        """Go on in a copy. With the folders alone, a patient who has no result at all is lost, and has no report."""
        self.out = self.copy(pattern)
        self.missing = {case for case in self.missing if case[0] in {f["patient_id"] for _, f in results(self.out)}}

    def copy(self, pattern, ignore=None):
        target = Path(tempfile.mkdtemp(dir=self.root))
        for path in self.out.glob(f"[!.]{pattern}"):
            if path.is_dir():
                shutil.copytree(path, target / path.name, copy_function=shutil.copy, ignore=ignore)
            else:
                shutil.copy(path, target)
        return target

    def combine(self, given, pick):
        one, _ = (found := results(self.out))[pick % len(found)]
        if given == "copy of one":  # only an earlier report can know of the slides that were left behind
            self.combine("all", pick)
        source = {
            "all": lambda: self.out,
            "one": lambda: one,
            "copy of one": lambda: shutil.copytree(one, Path(tempfile.mkdtemp(dir=self.root), one.name)),
            "copy without hidden files": lambda: self.copy("*", shutil.ignore_patterns(".*")),
        }[given]()
        said = run("combine", source, "-o", self.reports)
        for path in self.reports.glob("*/patient.json"):
            if not path.with_name("OUT-OF-DATE.txt").exists() and (given == "all" or f"{path.parent}: " in said.out):
                self.check(json.loads(path.read_text()))

    def check(self, report):
        patient, conclusion = report["patient_id"], report["conclusion"]
        counted = {one["case"] for one in report["slides"] if one["counted"]}
        assert {self.owners[name] for name in counted} <= {patient}, "it rests on images that are another's"
        if "no cancer detected" in conclusion:
            assert self.owners.get("cancer") != patient
            assert not [case for case in self.missing if case[0] == patient]
        self.seen[conclusion.split()[0].rstrip(":")] += 1


@pytest.mark.slow
def test_no_report_rests_on_anothers_images_or_clears_a_patient_with_a_slide_positive_or_missing(tmp_path, monkeypatch):
    take_shortcuts(monkeypatch, signable=True)
    seen = Counter()
    for seed in range(HISTORIES):
        History(tmp_path, seen).play(random.Random(seed))
    assert (+seen).keys() >= {"corrected", "signed", "retired", "suspicious", "incomplete", "no"}, (
        "the search tried too little"
    )
