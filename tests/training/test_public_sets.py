"""Run the commands of docs/public-sets.md on small generated copies of the sets."""

import csv
import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from pcadtool.inputs.cohorts.public import common
from tests.support import layouts
from tests.support.running import run

pytestmark = pytest.mark.slow
MRI, SLIDES = (Path(__file__).parents[2] / "docs/public-sets.md").read_text().split("## Slides")
# nnU-Net's own commands in one process, with one step of a narrow network, threads for workers and no last validation.
NNUNET = """
import multiprocessing.dummy, os, shlex, sys
from importlib.metadata import entry_points
from nnunetv2.training.nnUNetTrainer.nnUNetTrainer import nnUNetTrainer as Trainer

def briefly(self, start=Trainer.on_train_start):
    self.num_epochs, self.num_iterations_per_epoch, self.num_val_iterations_per_epoch = 1, 1, 1
    plan = self.configuration_manager.network_arch_init_kwargs
    plan["features_per_stage"] = [4] * plan["n_stages"]
    start(self)
    for layer in self.network.decoder.seg_layers:  # or its map would be refused as noise
        layer.bias.data[0] = 20

Trainer.on_train_start, Trainer.perform_actual_validation = briefly, lambda *_: None
multiprocessing.get_context = lambda _: multiprocessing.dummy
multiprocessing.dummy.DummyProcess.is_alive = lambda _: True
for line in sys.argv[1:]:
    sys.argv = shlex.split(line)
    if sys.argv[0] == "nnUNetv2_train":
        sys.argv += ["-device", "cpu"]
        os.environ["nnUNet_n_proc_DA"] = "0"
    entry_points(group="console_scripts")[sys.argv[0]].load()()
"""


def follow(text, monkeypatch, additions):
    """`additions` shortens or steadies the commands that begin with its keys."""
    lines, waiting = "".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL)).splitlines(), []
    for program, *words in (shlex.split(line, comments=True) for line in lines):
        if program == "export":
            for name, _, value in (word.partition("=") for word in words):
                monkeypatch.setenv(name, value)
        elif program != "pcadtool":
            waiting.append(shlex.join([program, *words]))
        else:
            if waiting:
                environment = os.environ | {"nnUNet_compile": "false", "nnUNet_n_proc_DA": "1"}
                done = subprocess.run([sys.executable, "-c", NNUNET, *waiting], capture_output=True, env=environment)
                assert done.returncode == 0, done.stderr.decode()[-3000:]
                waiting = []
            more = [word for start, own in additions.items() if " ".join(words).startswith(start) for word in own]
            done = run(*words, *more)
            assert done.status == 0, (words, done.err)


def figures(folder):
    return json.loads(Path(folder, "evaluation.json").read_text())


def table(path):
    return list(csv.DictReader(Path(path).read_text().splitlines()))


def test_from_picai_to_a_compared_imported_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    layouts.write_picai(tmp_path)
    layouts.write_prostate158(tmp_path)
    follow(MRI, monkeypatch, {"train": ("--set", "steps=2", "--set", "members=2")})
    assert [row["fold"] for row in table("ours.held-out/folds.csv")] == list("000111")
    used = [
        json.loads(path.read_text())["models"]["detector"]
        for path in sorted(Path().glob("ours.held-out/*/findings.json"))
    ]
    assert [model["name"] for model in used] == ["ours without fold 0"] * 3 + ["ours without fold 1"] * 3
    held_out = figures("picai-scores")
    assert (held_out["comparison"]["cases"], held_out["counts"]["lesion_sensitivity"]["lesions"]) == (6, 4)
    assert list(held_out["comparison"]["groups"]) == ["centre=RUMC", "centre=ZGT", "prostatex=no", "prostatex=yes"]
    assert held_out["comparison"]["metrics"]["lesion_sensitivity"]["second"] == 1, "the masks lie on their images"
    splits = json.loads(Path("preprocessed/Dataset501_PICAI/splits_final.json").read_text())
    assert splits == json.loads(Path("splits.json").read_text()), "nnU-Net took the official folds"
    external = figures("scores")
    assert (external["comparison"]["cases"], external["counts"]["auroc"]) == (3, {"cancer": 2, "cancer_free": 1})
    assert external["dice_transition"] > 0.7, "Prostate158's zones were exchanged"


def test_from_panda_to_held_out_figures(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(common, "FOLDS", 2)
    layouts.write_panda(tmp_path)
    follow(SLIDES, monkeypatch, {"train": ("--set", "steps=3")})
    rows = {row["case"]: (row["cancer"], row["lesions"]) for row in table("panda-scores/cases.csv")}
    assert rows == {
        "k-benign": ("0", "0"),
        "k-twin": ("0", ""),
        "k-cancer": ("1", "1"),
        "r-benign": ("0", "0"),
        "r-cancer": ("1", "1"),
        "r-unmarked": ("1", ""),
    }
    assert figures("panda-scores")["patients"] == 5
