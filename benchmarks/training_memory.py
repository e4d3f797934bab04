"""The memory of `train` and `eval` at the size of PI-CAI and PANDA: `python -m benchmarks.training_memory [KIND...]`.

`train` runs at two smaller sizes, and the line through their peaks is extended. That overstates the need,
since the largest buffers have limits. Reading a case leaves nothing in memory, so a few generated cases are prepared
once and stored under many names. Cross-validation repeats such fits one by one, and keeps what `eval` keeps of each
case. `eval`'s statistics run at the full size, on copies of measured slides.
"""

import copy
import functools
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from pcadtool.cli import main
from pcadtool.evaluation.page import write_evaluation
from pcadtool.evaluation.report import Evaluation
from pcadtool.evaluation.rules import Rules
from pcadtool.evaluation.scoring import Scored, score
from pcadtool.evaluation.sources import find_references
from pcadtool.inputs.cases import read_cohort
from tests.support.layouts import write_panda
from tests.support.masks import write_cohort

SIZES = {"studies": (300, 600, 1500), "slides": (2000, 4000, 10_000)}
QUICK = {"studies": ["--set", "steps=2", "--set", "members=2"], "slides": ["--set", "steps=2"]}


def originals(kind, folder):
    if kind == "studies":
        return write_cohort(folder, 8)
    write_panda(folder)
    main(["import-cohort", "panda", str(folder / "panda"), "-o", str(folder / "panda.csv")])
    return folder / "panda.csv"


def train(kind, count, folder):
    from pcadtool.training.slides import default
    from pcadtool.training.trainers import TRAINERS

    default._THRESHOLD_SLIDES = 20  # each is scanned alone, and leaves one score
    cases = read_cohort(cohort := originals(kind, folder))
    header, *rows = cohort.read_text().splitlines()
    copies = [f"{n},{n},{rows[n % len(rows)].split(',', 2)[2]}" for n in range(count)]
    cohort.write_text("\n".join([header, *copies]))
    trainer = TRAINERS["default" if kind == "studies" else "slide-default"]
    once = functools.cache(lambda self, number, prepare=trainer.prepare: prepare(self, cases[number]))

    def prepare(self, case):
        arrays, facts = once(self, int(case.name) % len(cases))
        return arrays | {"copy": np.array([int(case.name)])}, facts

    trainer.prepare = prepare
    return main(["train", str(cohort), "-o", str(folder / "model"), *QUICK[kind]])


def evaluate(count, folder):
    cohort, rng = originals("slides", folder), np.random.default_rng(0)
    main(["detect", str(cohort), "-o", str(folder / "out")])
    cases, sides = score(folder / "out", find_references(cohort), Rules()).cases, (Scored(), Scored())
    for side in sides:
        for number in range(count):
            side.cases.append(case := copy.deepcopy(cases[number % len(cases)]))
            case.name, case.patient, case.score = str(number), str(number), rng.random()
            case.false_scores = [rng.random() for _ in range(3)]
            case.matches = case.matches and [*case.matches, *((False, score) for score in case.false_scores)]
    write_evaluation(Evaluation.of(sides[0], Rules(), ["centre"], sides[1]), folder / "scores")


def peak_gb(kind, count):
    child = subprocess.Popen(
        [sys.executable, "-m", __spec__.name, "child", kind, str(count)], stdout=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(child.pid, 0)
    assert status == 0
    return usage.ru_maxrss * 1024 / 1e9


if __name__ == "__main__":
    if sys.argv[1:2] == ["child"]:
        with tempfile.TemporaryDirectory() as scratch:
            kind, count = sys.argv[2], int(sys.argv[3])
            sys.exit(evaluate(count, Path(scratch)) if kind == "eval" else train(kind, count, Path(scratch)))
    for kind in sys.argv[1:] or [*SIZES, "eval"]:
        if kind == "eval":
            print(f"eval --compare: {peak_gb(kind, 10_000):.1f} GB for 10000 slides")
            continue
        small, large, full = SIZES[kind]
        low, high = peak_gb(kind, small), peak_gb(kind, large)
        extended = high + max(high - low, 0) / (large - small) * (full - large)
        print(f"{kind}: {low:.2f} GB for {small}, {high:.2f} GB for {large}, so at most {extended:.1f} GB for {full}")
