import io
import json
import os
import pickle
import re
import shutil
import subprocess
import sys
import zipfile

import numpy as np
import pytest
import SimpleITK as sitk
import torch

from pcadtool.demo.study import images
from pcadtool.errors import UsageError
from pcadtool.models.loader import load_model
from pcadtool.models.runtimes import Runtime
from pcadtool.mri.nnunet.inference import lesion_map
from pcadtool.mri.study import Study
from pcadtool.training.importing import checks
from pcadtool.training.importing.files import read_checkpoint, read_pickle
from pcadtool.training.importing.names import check_trainer
from tests.support import nnunet
from tests.support.running import run, snapshot

LFS_POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 359000000\n"


class RunsCode:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


@pytest.fixture
def folder(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "trained")


@pytest.fixture(scope="module")
def scans(phantom):
    volumes = images(phantom)
    middle = (slice(0, 20), slice(64, 192), slice(64, 192))
    return Study(volumes["t2w"].crop(middle), volumes["adc"], volumes["hbv"])


def imported(folder, out, *options):
    done = run("import-model", folder, "-o", out, "--float32", *options)
    assert done.status == 0, done.err
    return load_model(out)


def refused(folder, *options):
    out = folder.with_name("model")
    done = run("import-model", folder, "-o", out, "--float32", *options)
    assert done.status in (1, 2)
    assert not out.exists()
    (line,) = (line for line in done.err.splitlines() if line.startswith("error: "))
    assert "; " in line
    return line


def edit(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))


def edit_checkpoint(path, change):
    content = torch.load(path, weights_only=False)
    change(content)
    torch.save(content, path)


def test_the_data_sets_folder_is_enough_and_a_second_import_is_the_same(trained, tmp_path):
    before = snapshot(trained)
    first = imported(trained.parent, tmp_path / "model")
    assert (first.method, first.channels, sorted(first.files)) == (
        "nnunet",
        ["t2w", "adc", "hbv"],
        ["fold-0.onnx", "fold-1.onnx"],
    )
    assert imported(trained, tmp_path / "model").digest == first.digest
    assert sorted(imported(trained, tmp_path / "model", "--folds", "1").files) == ["fold-1.onnx"]
    assert snapshot(trained) == before
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


def test_names_that_are_not_plain_are_asked_for(folder, tmp_path):
    names = {"channel_names": {"0": "T2", "1": "CT", "2": "DWI"}, "labels": {"background": 0, "label1": 1}}
    edit(folder / "dataset.json", lambda dataset: dataset.update(names))
    assert "T2, CT, DWI; say what each is with --channels" in refused(folder)
    assert "--channels" in refused(folder, "--channels", "t2w,adc")
    assert "label1; say what each is with --labels" in refused(folder, "--channels", "t2w,adc,hbv")
    assert imported(folder, tmp_path / "m", "--channels", "t2w,adc,hbv", "--labels", "gland").method == "nnunet-anatomy"


def test_licence_and_credit_reach_the_card(folder, tmp_path):
    (folder / "LICENSE").write_text("  Apache License\n  Version 2.0\n\nTERMS AND CONDITIONS")
    assert imported(folder, tmp_path / "m").card.terms == "Apache License Version 2.0"
    edit(folder / "dataset.json", lambda dataset: dataset.update(licence="CC BY 4.0", reference="Doe et al."))
    card = imported(folder, tmp_path / "m").card
    assert (card.terms, card.credit) == ("CC BY 4.0", "Doe et al")


def configuration(**changes):
    return lambda f: edit(f / "plans.json", lambda plans: plans["configurations"]["base"].update(changes))


def architecture(**changes):
    return lambda f: edit(f / "plans.json", lambda p: p["configurations"]["base"]["architecture"].update(changes))


def checkpoint(change):
    return lambda f: edit_checkpoint(f / "fold_0/checkpoint_final.pth", change)


@pytest.mark.parametrize(
    ("damage", "said"),
    [
        (lambda f: (f / "fold_1/checkpoint_final.pth").write_text(LFS_POINTER), "git lfs pull"),
        (lambda f: os.truncate(f / "fold_1/checkpoint_final.pth", 9000), "is damaged"),
        (lambda f: (f / "fold_1/checkpoint_final.pth").unlink(), "name the finished ones with --folds"),
        (lambda f: (f / "plans.json").write_text("{"), "plans.json is damaged"),
        (lambda f: (f / "plans.json").write_text("{}"), "is not as nnU-Net writes it"),
        (lambda f: (f / "dataset.json").unlink(), "dataset.json is missing"),
        (configuration(previous_stage="3d_lowres"), "cascade"),
        (configuration(inherits_from="3d_fullres"), "is not as nnU-Net writes it"),
        (configuration(patch_size=[15, 63, 64]), "do not fit the plans"),
        (configuration(normalization_schemes=["Mine"] * 3), "normalisation is Mine"),
        (configuration(normalization_schemes=["NoNormalization"] * 3), "scaled before nnU-Net saw it"),
        (configuration(resampling_fn_data="resample_torch_fornnunet"), "resampling"),
        (architecture(network_class_name="os.system"), "not nnU-Net's plain or residual U-Net"),
        (checkpoint(lambda c: c["network_weights"].update({"encoder.attention.weight": torch.ones(1)})), "attention"),
        (checkpoint(lambda c: c["network_weights"]["decoder.transpconvs.0.weight"].fill_(np.nan)), "not numbers"),
        (checkpoint(lambda c: c.update(trainer_name="nnUNetTrainer_GeLU")), "--trust-trainer"),
        (checkpoint(lambda c: c.update(inference_allowed_mirroring_axes=None)), "give it with --orientation"),
    ],
)
def test_refusals_name_the_cause(folder, damage, said):
    damage(folder)
    assert said in refused(folder)


def test_nothing_in_a_checkpoint_or_a_plan_is_run(folder, tmp_path):
    checkpoint(lambda content: content.update(logging=RunsCode(tmp_path / "ran")))(folder)
    assert "mkdir, which is never done" in refused(folder)
    (folder / "plans.json").unlink()
    (folder / "plans.pkl").write_bytes(pickle.dumps({"plans": RunsCode(tmp_path / "ran")}))
    assert "mkdir, which is never done" in refused(folder)
    assert not (tmp_path / "ran").exists()


def test_a_checkpoint_from_before_numpy_2_is_read(folder):
    path = folder / "fold_0/checkpoint_final.pth"
    with zipfile.ZipFile(io.BytesIO(path.read_bytes())) as new, zipfile.ZipFile(path, "w") as old:
        for name in new.namelist():
            old.writestr(name, new.read(name).replace(b"numpy._core.", b"numpy.core."))
    assert b"numpy.core.multiarray" in path.read_bytes()
    assert read_checkpoint(path)["logging"]["train_losses"] == [0.5]


@pytest.mark.parametrize(
    "name",
    ["V2_Loss_FL_and_CE_checkpoints", "_250epochs_NoMirroring", "DA5Segord0", "DiceTopK10Loss", "VanillaAdam3en4"],
)
def test_trainers_that_change_only_the_training_are_known(name):
    check_trainer(f"nnUNetTrainer{name}")
    for change in ("_ReLU", "_GN", "_Mish", "_resample33", "_LReLU_slope_2en1"):
        with pytest.raises(UsageError):
            check_trainer(f"nnUNetTrainer{name}{change}")


@pytest.mark.parametrize("protocol", [3, 4, 5])
def test_numpys_numbers_are_read_from_pickles(protocol, tmp_path):
    matrix = np.arange(6).reshape(2, 3)
    content = {
        "a": matrix,
        "f": np.asfortranarray(matrix),
        "big": matrix.astype(">f8"),
        "s": [np.float32(1.5), np.True_],
    }
    (tmp_path / "plans.pkl").write_bytes(pickle.dumps(content, protocol))
    assert read_pickle(tmp_path / "plans.pkl") == dict.fromkeys(["a", "f", "big"], matrix.tolist()) | {"s": [1.5, True]}


def test_adc_reaches_the_network_in_its_training_unit_and_voxel_order_does_not_matter(scans, tmp_path):
    maps = []
    for unit in (1.0, 1e-6):
        model = imported(
            nnunet.write_v2(tmp_path / f"t{unit}", adc_unit=unit, patch=(12, 48, 48)), tmp_path / f"m{unit}", "--fast"
        )
        maps.append(lesion_map(scans, model).probability)
    flipped = type(scans.t2w).of(sitk.DICOMOrient(scans.t2w.to_image(), "RAS"))
    other = lesion_map(Study(flipped, scans.adc.with_array(scans.adc.array * 10), scans.hbv), model).probability
    assert np.ptp(maps[0].array) > 0.5
    assert np.allclose(maps[0].array, maps[1].array, atol=1e-4)
    assert other.grid.matches(maps[1].grid)
    assert np.abs(other.array - maps[1].array).max() < 0.01  # whole numbers are rounded on another scale


@pytest.mark.parametrize(("error", "allowed"), [(0.002, True), (0.2, False)])
def test_bfloat16_is_allowed_by_its_error_even_where_the_model_sees_nothing(error, allowed, tmp_path, monkeypatch):
    class Coarse(Runtime):
        def load(self, graph):
            exact = Runtime("onnxruntime", "CPU").load(graph)
            return lambda array: exact(array) + np.array([0, 4 * error]).reshape(2, 1, 1, 1)

    runtimes = {False: Runtime("onnxruntime", "CPU"), True: Coarse("OpenVINO", "CPU", "bfloat16")}
    monkeypatch.setattr(checks, "best_runtime", lambda bfloat16=False: runtimes[bfloat16])
    blind = nnunet.write_v2(
        tmp_path / "t", channels=["T2W"], schemes=["ZScore"], adjust=nnunet.marks_bright(0, 60, 0.3)
    )
    done = run("import-model", blind, "-o", tmp_path / "m", "--fast")
    assert float(re.search(r"by up to ([\d.]+),", done.out)[1]) == pytest.approx(error, rel=0.05)
    assert load_model(tmp_path / "m").parameters["bfloat16"] is allowed


def test_openvino_runs_without_its_telemetry():
    script = "import sys, pcadtool.models.runtimes as r\n"
    script += "print(r.best_runtime().library, 'openvino_telemetry' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["OpenVINO", "False"]


@pytest.mark.slow
def test_picais_own_test_case_decides(scans, tmp_path):
    clone = tmp_path / "clone"
    folder = nnunet.write_v1(clone, folds=5, patch=(20, 40, 40))
    originals = nnunet.scanner_images(scans)
    for name, image in zip(("t2", "adc", "hbv"), originals, strict=True):
        (place := clone / f"test/images/transverse-{name}-prostate-mri").mkdir(parents=True)
        sitk.WriteImage(image, place / "10032_1000032.mha")
    score = float(nnunet.run_v1(folder, originals, tmp_path)[1].max())
    (published := clone / "test/cspca-detection-map/10032_1000032.json").parent.mkdir()
    published.write_text(str(score - 0.002))
    assert "not the published" in refused(clone)
    published.write_text(str(score))
    card = imported(clone, tmp_path / "picai").card
    assert f"its published score is {score:.4f}" in card.summary
    assert (card.terms, card.channels) == ("CC BY-NC-SA 4.0", ("t2w", "adc", "hbv"))
    assert "PROSTATEx" in card.limits
