import copy
import dataclasses
import shutil

import numpy as np
import pytest
import torch
from msgspec.structs import replace

from pcadtool.demo.study import Phantom
from pcadtool.errors import InputError, ModelError
from pcadtool.evaluation.measure import CaseMeasures
from pcadtool.geometry import Volume
from pcadtool.inputs.cases import Case
from pcadtool.models.account import account
from pcadtool.models.loader import BUNDLED, bundled_model, load_model, write_card
from pcadtool.mri import detection
from pcadtool.mri.methods import default
from pcadtool.outputs.nifti import nifti
from pcadtool.results.mri import TRANSITION
from pcadtool.training import descent, validation
from pcadtool.training.examples import Example, split_by_patient
from pcadtool.training.graphs import check_export
from pcadtool.training.mri import anatomy, unet
from pcadtool.training.mri.cases import unpack
from pcadtool.training.mri.detector import DetectorTrainer
from pcadtool.training.run import Training, make_trainer
from pcadtool.training.trainer import Fit
from tests.support.masks import dice
from tests.support.prepared import assert_finds, prepared_phantom
from tests.support.running import detect, refusal, run

QUICK = ("--set", "steps=2", "--set", "members=2")
DEPTH = 8  # in bfloat16, torch gives wrong gradients once a layer has fewer slices than its kernel


def train(cohort, out, cache, *options):
    done = run("train", cohort, "-o", out, "--cache", cache, *options)
    assert done.status == 0, done.err
    return load_model(out), done


def test_a_trained_model_finds_a_new_phantoms_lesion(slices, cohort, cache, tmp_path):
    options = ("--set", "steps=25", "--set", "members=2", "--folds", 2, "--group-by", "site", "--no-held-out")
    model, _ = train(slices, tmp_path / "model", cache, *options)
    figures = model.card.validation
    assert figures.figures["voxel_auc"].value > 0.95
    assert (figures.patients, set(figures.groups)) == (8, {"a", "b"})
    assert sum(tally.cancers for tally in figures.suspicion.values()) == 4 * figures.figures["lesion_sensitivity"].value
    assert str(tmp_path.parent) not in (model.folder / "card.json").read_text()
    assert_finds(model)
    # Calibration would hide a half that learnt nothing.
    prepared, _ = prepared_phantom(phantom := Phantom(pixel_mm=1))
    cancer = phantom.tissue(prepared.grid).cancer[prepared.search]
    for part in default.scores(prepared, [(model.network("trees-0"), model.network("network-0"))])[:2]:
        values = part[prepared.search]
        assert dice(values >= np.sort(values)[-cancer.sum()], cancer) > 0.5
    (first := cohort.with_name("one.csv")).write_text("\n".join(cohort.read_text().splitlines()[:2]))
    found = detect(first, tmp_path / "out", "--model", model.folder, "--cohort-zones").findings
    assert found["models"]["detector"]["sha256"] == model.digest


def test_the_seed_decides_the_model(slices, cache, tmp_path):
    trainer, start = make_trainer("default", {"steps": "2", "members": "2"}), bundled_model("default")
    examples = Training(trainer, cache).prepare([slices])

    def digest(name, seed):
        (tmp_path / name).mkdir()
        return Training(trainer, tmp_path / name, seed, start).fit(examples).digest

    assert digest("a", 0) == digest("b", 0) != digest("c", 1)


def test_an_adapted_model_is_compared_with_its_start_unasked(slices, cache, tmp_path, monkeypatch):
    compare = validation.against_start

    def blinded(adapted, start, metrics):
        for case in adapted:
            case.score = 0.5
        return compare(adapted, start, metrics)

    monkeypatch.setattr(validation, "against_start", blinded)
    monkeypatch.setattr("pcadtool.cli.train._COMPARISON_FOLDS", 2)
    model, done = train(slices, tmp_path / "model", cache, *QUICK, "--start-from", "bundled")
    contest = model.card.against_start.metrics["picai_score"]
    assert (model.card.against_start.winner, contest.start) == ("start", 1)
    assert "The starting model won" in done.out
    assert "worse than the model that it was adapted from" in account(model, "detector").limits


@pytest.mark.parametrize(("ours", "theirs", "winner"), [(1, -1, "adapted"), (-1, 1, "start"), (1, 1, "neither")])
def test_the_better_ranking_wins(ours, theirs, winner):
    adapted, start = (
        [CaseMeasures(str(n), str(n), {}, positive=n > 5, score=0.5 + sign * n / 30) for n in range(12)]
        for sign in (ours, theirs)
    )
    assert validation.against_start(adapted, start, ["dice_lesion", "auroc"]).winner == winner


def test_require_keeps_the_cases_that_have_the_image(slices, cache, tmp_path):
    (path := slices.with_name("mixed.csv")).write_text(
        slices.read_text().replace("c6-t2w.nii.gz", "").replace("c7-t2w.nii.gz", "")
    )
    assert len(Training(make_trainer("default", {}), cache).prepare([path])) == 8
    model, done = train(path, tmp_path / "model", cache, *QUICK, "--require", "t2w")
    assert (model.card.training.cases, model.card.training.required) == (6, ("t2w",))
    assert "lesion" in done.err, "it says how each mask value was taken"


def test_lesion_segments_choose_among_a_masks_values(slices, cache):
    header, row = slices.read_text().splitlines()[:2]
    row = row.replace("c0-lesions", "c0-zones").replace("c0,p0", "a,p0")
    (path := slices.with_name("zones-as-lesions.csv")).write_text(f"{header}\n{row}\n")
    prepared, cancer = unpack(Training(make_trainer("default", {}, ["1"]), cache).prepare([path, slices])[0])
    assert ((cancer > 0) == (prepared.zones == 1)).all()


@pytest.mark.usefixtures("_without_muon")
def test_anatomy_continues_from_the_bundled_weights_and_learns(slabs, cache, monkeypatch):
    """It is taught that the whole gland is transition zone, which the bundled model denies."""
    monkeypatch.setattr(anatomy, "_PATCH", (DEPTH, 48, 48))
    training = Training(make_trainer("anatomy", {"steps": "24"}), cache, start=bundled_model("anatomy"))
    examples = training.prepare([slabs])
    for arrays in (example.arrays() for example in examples):
        monkeypatch.setitem(arrays, "channels", arrays["channels"][[0, 1, 2, 2]])
        monkeypatch.setitem(arrays, "zones", (arrays["zones"] > 0) * np.uint8(TRANSITION))
    before, after = (
        training.trainer.measure(m, examples[0]).overlaps for m in (training.start, training.fit(examples))
    )
    assert after["gland"].dice > 0.85
    assert after["transition"].dice > before["transition"].dice + 0.05


@pytest.mark.usefixtures("_without_muon")
def test_the_3d_network_learns_and_needs_t2w(slabs, cache, tmp_path, monkeypatch):
    monkeypatch.setattr(unet, "_PATCH", (DEPTH, 40, 40))
    options = ("--method", "unet", "--set", "steps=60", "--set", "batch=2", "--start-from", "bundled")
    model, _ = train(slabs, tmp_path / "model", cache, *options)
    assert_finds(model)
    prepared, zones = prepared_phantom(Phantom(pixel_mm=1))
    with pytest.raises(InputError, match="model model needs t2w"):
        detection.detect(dataclasses.replace(prepared, t2w=None), zones, model, "sextant")


def test_all_problems_are_reported_at_once(cohort, phantom, tmp_path):
    header, *rows = cohort.read_text().splitlines()
    far = Volume(np.ones((3, 9, 9), np.uint8), phantom.t2w_grid.crop((slice(0, 3), slice(0, 9), slice(0, 9)))).shifted(
        np.array([0, 0, 900])
    )
    cohort.with_name("far.nii.gz").write_bytes(nifti(far))
    rows = [
        rows[0].replace("0-adc", "absent"),
        rows[1],
        rows[2].replace("2-lesions", "far"),
        rows[3].replace("3-lesions.nii.gz", ""),
    ]
    (path := cohort.with_name("bad.csv")).write_text("\n".join([header, *rows, rows[1].replace("c1,p1", "twin,p9")]))
    done = run("train", path, "-o", tmp_path / "model")
    assert done.status == 1
    for problem in (
        "c0: its `adc` file",
        "c2: far.nii.gz does not overlap",
        "c3: it has no reference",
        "twin: it has the images of c1",
        "one class only",
    ):
        assert problem in done.err
    assert not (tmp_path / "model").exists()


def test_wrong_calls(cohort, tmp_path):
    (tmp_path / "notes").write_text("mine")
    for options in (
        ("-o", tmp_path),
        ("-o", tmp_path / "m", "--set", "stps=1"),
        ("-o", tmp_path / "m", "--set", "steps=x"),
    ):
        assert run("train", cohort, *options).status == 2


def test_folds_keep_patients_whole_and_strata_even():
    examples = [
        Example(Case(str(n), {"patient": f"p{n // 3}"}), None, "", {"stratum": n % 12 == 0}) for n in range(120)
    ]
    folds = np.array(split_by_patient(examples, 5, seed=0))
    assert (np.ptp(folds.reshape(40, 3), axis=1) == 0).all()
    assert np.bincount(folds[::12]).tolist() == [2] * 5
    assert split_by_patient(examples[::-1], 5, seed=0) == folds[::-1].tolist()


def test_no_fold_model_sees_its_own_patients(slices, cache, monkeypatch):
    training = Training(make_trainer("default", {}), cache)
    examples = training.prepare([slices])
    monkeypatch.setattr(training.trainer, "prepare", lambda _: pytest.fail("the cache was not used"))
    assert [example.digest for example in training.prepare([slices])] == [example.digest for example in examples]
    monkeypatch.setattr(training, "fit", lambda seen, _: {example.case.patient for example in seen})
    for seen, held_out in training.fold_models(examples, 4):
        assert (len(seen), len(held_out)) == (6, 2)
        assert not seen & {example.case.patient for example in held_out}


def test_an_interrupted_fit_resumes_to_the_same_weights(tmp_path, monkeypatch):
    monkeypatch.setattr(descent, "_CHECKPOINT_STEPS", 20)
    initial = {}

    def fit(name, stop_at=None):
        steps = []

        def advance(done):
            steps.append(done)
            if len(steps) == stop_at:
                raise KeyboardInterrupt

        torch.manual_seed(0)
        network = torch.nn.Sequential(torch.nn.Conv3d(1, 16, 1), torch.nn.BatchNorm3d(16), torch.nn.Conv3d(16, 16, 2))
        initial.update(copy.deepcopy(network.state_dict()))
        batch = lambda rng: (torch.from_numpy(rng.random((4, 1, 2, 3, 3), np.float32)),)  # noqa: E731
        (tmp_path / name).mkdir(exist_ok=True)
        descent.descend(network, batch, lambda y: (y - 1).square().mean(), 30, Fit(tmp_path / name, 0, advance))
        return network.state_dict(), len(steps)

    with pytest.raises(KeyboardInterrupt):
        fit("resumed", stop_at=23)
    (resumed, steps), (straight, _) = fit("resumed"), fit("straight")
    assert steps == 10
    assert all(torch.equal(resumed[name], straight[name]) for name in straight)
    assert not torch.allclose(straight["2.weight"], initial["2.weight"], atol=0.01)


def test_a_wrong_export_is_caught():
    with pytest.raises(ModelError, match="does not reproduce"):
        check_export(BUNDLED / "anatomy/anatomy.onnx", np.zeros((1, 1, 2, 8, 8)), np.full((1, 2, 2, 8, 8), 0.5))


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda m: (m / "trees-0.onnx").write_bytes(b"junk"), "is damaged"),
        (lambda m: (m / "network-1.onnx").unlink(), "is damaged"),
        (lambda m: (m / "card.json").write_text("[1"), "is damaged"),
        (lambda m: (m / "card.json").unlink(), "has no readable card.json"),
        (lambda m: write_card(m, replace(load_model(m).card, format=99)), "has format 99"),
        (lambda m: write_card(m, replace(load_model(m).card, method="future", name="ours")), "unknown method future"),
    ],
)
def test_a_bad_model_is_refused_by_name(damage, cause, study, tmp_path):
    damage(folder := shutil.copytree(BUNDLED / "default", tmp_path / "ours"))
    line = refusal(study, tmp_path / "out", "--model", folder)
    assert cause in line
    assert "ours" in line


def test_a_default_model_of_format_2_still_weighs_the_glands_size(tmp_path):
    card = load_model(folder := shutil.copytree(BUNDLED / "default", tmp_path / "old")).card
    parameters = {"members": 1, "calibration": [0, 0, 0, -1.5, -1], "neighbour_sigma_mm": 2.5, "threshold": 0.5}
    write_card(folder, replace(card, format=2, parameters=parameters))
    prepared, zones = prepared_phantom(Phantom(pixel_mm=1))
    areas_mm2 = prepared.gland.sum(axis=(1, 2))
    odds = np.exp(-1) * (np.average(areas_mm2, weights=areas_mm2) / 1400) ** -1.5
    _, maps = detection.detect(prepared, zones, load_model(folder), "sextant")
    assert np.median(maps.probability.array[maps.zones.array > 0]) == pytest.approx(odds / (1 + odds), rel=1e-4)


def with_folds(slices, folds):
    header, *rows = slices.read_text().splitlines()
    lines = [f"{header},Fold", *(f"{row},{fold}" for row, fold in zip(rows, folds, strict=True))]
    (path := slices.with_name("folds.csv")).write_text("\n".join(lines))
    return path


def test_given_folds_are_used_as_they_are(slices, cache):
    training = Training(make_trainer("default", {}), cache)
    examples = training.prepare([with_folds(slices, [10, 10, "2.0", 2, "b", "b", 2, 10])])
    assert {fold.name: [e.case.name for e in fold.held_out] for fold in training.split(examples, "fold")} == {
        "b": ["c4", "c5"],
        "2": ["c2", "c3", "c6"],
        "10": ["c0", "c1", "c7"],
    }


@pytest.mark.parametrize(
    ("folds", "change", "cause"),
    [
        ("00001111", ("c7,p7", "c7,P0"), "c0 and c7 are of one patient, but in folds 0 and 1"),
        ("0000111 ", ("", ""), "c7 has no `fold`"),
        ("00000000", ("", ""), "all cases are in one fold"),
        ("00001111", ("Fold", "split"), "no such column"),
    ],
)
def test_wrong_folds_are_refused_before_any_image_is_read(folds, change, cause, slices, tmp_path):
    path = with_folds(slices, folds)
    path.write_text(path.read_text().replace(*change))
    done = run("train", path, "-o", tmp_path / "model", "--folds", "Fold")
    assert (done.status, cause in done.err, list(tmp_path.iterdir())) == (2, True, [])


def test_a_bad_case_is_listed_and_left_out_without_reading_the_others_again(slices, cache, tmp_path, monkeypatch):
    (path := slices.with_name("one-bad.csv")).write_text(slices.read_text().replace("c7-adc", "absent"))
    done = run("train", path, "-o", tmp_path / "model", "--cache", cache, *QUICK)
    assert (done.status, "case c7" in done.err, "--skip-bad-cases" in done.err) == (1, True, True)
    monkeypatch.setattr(DetectorTrainer, "prepare", lambda *_: pytest.fail("the cache was not used"))
    model, done = train(path, tmp_path / "model", cache, *QUICK, "--skip-bad-cases")
    assert (model.card.training.cases, model.card.training.left_out) == (7, 1)
    assert "warning: left out case c7" in done.err
