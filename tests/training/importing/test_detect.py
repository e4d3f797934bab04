"""An imported model in `detect`."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from msgspec.structs import replace

import pcadtool
from pcadtool.batch import executors, machine
from pcadtool.geometry import Volume
from pcadtool.inputs.studies import load_study
from pcadtool.models.loader import Model, load_model
from pcadtool.models.progress import reporting
from pcadtool.mri import zones
from pcadtool.mri.findings import NOT_REACHED
from pcadtool.mri.nnunet import inference, picai
from pcadtool.pipeline.case import one_case
from pcadtool.pipeline.job import Job
from tests.support.running import detect, heavy_imports, results, run

STORED = Path(__file__).parents[3] / "fixtures/model-nnunet"


def with_parameters(model, **changes):
    return Model(model.folder, replace(model.card, parameters=model.parameters | changes), model.files)


@pytest.fixture(scope="module")
def model(trained, tmp_path_factory):
    (trained / "LICENSE").write_text("CC BY-NC 4.0")
    out = tmp_path_factory.mktemp("imported") / "site"
    assert run("import-model", trained, "-o", out, "--float32").status == 0
    (trained / "LICENSE").unlink()
    return out


@pytest.fixture(scope="module")
def scans(study):
    return load_study(one_case([study]))[0]


def test_it_finds_the_tumour_and_says_what_it_is(model, study, phantom, tmp_path):
    done = run("detect", study, "-o", tmp_path, "--model", model, "--psa", "8")
    assert (done.status, done.err) == (0, "running site\n")
    ((folder, findings),) = results(tmp_path)
    (lesion,) = findings["lesions"]
    assert lesion["target_lps_mm"] == pytest.approx(phantom.to_patient(phantom.tumours[0].centre_mm), abs=4)
    assert (lesion["suspicion"], findings["risk"]) == (None, None)
    used = findings["models"]["detector"]
    assert (used["sha256"], used["outside"], "float32" in used["runtime"]) == (load_model(model).digest, True, True)
    for name in ("report.html", "report.txt"):
        assert "Licence: CC BY-NC 4.0" in " ".join((folder / name).read_text().split())


def test_a_stored_fast_model_looks_only_around_the_gland_and_says_that_it_is_unmeasured(study, result, scans, phantom):
    stored, gland, shares = load_model(STORED), pcadtool.load(result.folder).zones, []
    with reporting(lambda _stage, done: shares.append(done)):
        probability, reach, _ = inference.lesion_map(scans, stored, gland)
    assert shares == [0.5, 1]
    assert reach.array[gland.array > 0].all()
    assert not probability.array[~reach.array].any()
    assert reach.array.mean() < 0.6
    peak_mm = reach.grid.to_patient(np.unravel_index(probability.array.argmax(), reach.grid.shape))
    assert peak_mm == pytest.approx(phantom.to_patient(phantom.tumours[0].centre_mm), abs=5)
    assert "accuracy is unmeasured" in stored.card.limits


def test_picais_crop_leaves_the_rest_unassessed_and_its_candidates_give_the_score(study, monkeypatch):
    monkeypatch.setattr(picai, "_CENTRE", (6, 384, 384))
    monkeypatch.setattr(
        "pcadtool.pipeline.models.load_model", lambda path: with_parameters(load_model(path), picai=True)
    )
    found = pcadtool.detect(study, model=STORED)
    assert found.score == found.detections.array.max() == found.lesions[0].probability
    assert np.any((found.lesion_labels.array > 0) & (found.probability.array < found.threshold))
    assert {section.level for section in found.sections if section.reason == NOT_REACHED} >= {"base"}


@pytest.mark.parametrize(
    "labels", [("other", "peripheral", "transition"), ("other", "gland", "transition"), ("other", "gland", "gland")]
)
def test_a_model_of_the_gland_or_zones_stands_in_for_anatomy(labels, scans, result, monkeypatch):
    truth = pcadtool.load(result.folder).zones
    one_hot = np.stack([truth.array == value for value in range(3)]).astype(np.float32)
    one_hot[:, 0, :4, :4] = [[[0]], [[1]], [[0]]]  # a speck far away
    answer = inference.Prediction(one_hot, Volume(np.ones(truth.grid.shape, bool), truth.grid))
    monkeypatch.setattr(inference, "predict", lambda *_: answer)
    stored = with_parameters(load_model(STORED), labels=labels)
    imported = Model(stored.folder, replace(stored.card, method="nnunet-anatomy"), stored.files)
    assert np.mean(zones.find_zones(scans, None, lambda: imported).array != truth.array) < 1e-5
    one_hot[1:] *= 0.6
    with pytest.raises(pcadtool.PcadError, match="no prostate was recognised"):
        zones.find_zones(scans, None, lambda: imported)


def test_workers_and_time_follow_the_models_size(monkeypatch):
    sizes = {
        "pass_gflop": 950,
        "largest_tensor": 64 * 16 * 320 * 320,
        "patch": (16, 320, 320),
        "spacing_mm": (3, 0.5, 0.5),
    }
    large = with_parameters(load_model(STORED), folds=list("01234"), mirror_axes=(0, 1, 2), fast=False, **sizes)
    monkeypatch.setattr(machine, "core_count", lambda: 8)
    monkeypatch.setattr(machine, "memory_bytes", lambda: 8 * 2**30)
    job = Job("detect", models=(STORED,))
    assert (executors.default_workers(Job("detect")), executors.default_timeout_s(Job("detect"), 1)) == (8, 1800)
    monkeypatch.setattr("pcadtool.pipeline.models.load_model", lambda _: large)
    assert executors.default_workers(job) == 2
    assert executors.default_timeout_s(job, 2) > 320 * 7.5 * 3  # its own code takes 7.5 s a pass on two cores


@pytest.mark.slow
def test_a_watcher_and_a_dask_cluster_find_what_detect_finds(study, tmp_path):
    import distributed

    direct = detect(study, tmp_path / "direct", "--model", STORED).findings
    assert direct["lesions"]
    shutil.copytree(study, tmp_path / "inbox/study")
    watched = run("watch", tmp_path / "inbox", "-o", tmp_path / "watched", "--once", "--settle", 0, "--model", STORED)
    assert (watched.status, "model-nnunet" in watched.out) == (0, True), watched.err
    with distributed.LocalCluster(n_workers=1, threads_per_worker=1, dashboard_address="127.0.0.1:0") as cluster:
        detect(study, tmp_path / "cluster", "--model", STORED, "--scheduler", cluster.scheduler_address)
    for name in ("watched", "cluster"):
        ((_, findings),) = results(tmp_path / name)
        assert findings["score"] == pytest.approx(direct["score"], abs=0.001)
        assert (findings["sections"], findings["models"]) == (direct["sections"], direct["models"])


@pytest.mark.slow
def test_a_batch_shows_each_cases_progress_and_needs_no_torch(study, healthy_study, tmp_path):
    done = run("detect", study, healthy_study, "-o", tmp_path / "two", "--model", STORED)
    assert (done.status, done.err.count(": running model-nnunet")) == (0, 2), done.err
    assert not heavy_imports(["detect", study, "-o", tmp_path, "--model", STORED], {"torch", "onnx"})
    assert json.loads(next(tmp_path.glob("*/findings.json")).read_text())["lesions"]
