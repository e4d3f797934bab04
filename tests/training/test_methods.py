"""The three published MRI methods."""

import numpy as np
import pytest
import torch
from scipy import ndimage
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import roc_auc_score

from pcadtool.demo.study import study_datasets
from pcadtool.geometry import Volume
from pcadtool.inputs.cases import find_cases, read_cohort
from pcadtool.inputs.masks.references import read_lesions, read_zones
from pcadtool.inputs.studies import EXTRAS, load_study
from pcadtool.models.loader import bundled_model, load_model, onnx_function
from pcadtool.mri import detection
from pcadtool.mri.anatomy import segment
from pcadtool.mri.features import texture
from pcadtool.mri.prepare import prepare
from pcadtool.outputs.nifti import nifti
from pcadtool.training.graphs import export_classifier
from pcadtool.training.mri import selection
from pcadtool.training.mri.autocontext import fit_autoencoder, ring
from pcadtool.training.mri.pca_vip import classifier
from pcadtool.training.run import Training, make_trainer, publish
from tests.support import exports as x
from tests.support import scans
from tests.support.masks import random_phantom
from tests.support.prepared import assert_finds
from tests.support.running import detect, refusal, run, write_study

METHODS = ("autocontext", "blob", "pca-vip")


def train(cohort, out, cache, method, *settings):
    done = run("train", cohort, "--method", method, "-o", out, "--cache", cache, *(f"--set={s}" for s in settings))
    assert done.status == 0, done.err
    return load_model(out)


@pytest.fixture(scope="module", params=["ProstateX-0000", "ProstateX-0014"])
def real(request, data):
    (case,) = (case for case in read_cohort(data / "mri/studies.csv") if case.name == request.param)
    study, _ = load_study(case)
    zones = segment(study.t2w, bundled_model("anatomy").network("anatomy"))
    return prepare(study, zones), zones, read_lesions(case.path("lesions"), zones.grid)


@pytest.mark.parametrize("method", METHODS)
def test_bundled_models_find_the_real_lesions(method, real):
    """They were fitted on these patients: this checks the path from DICOM to findings, not accuracy."""
    prepared, zones, truth = real
    findings, maps = detection.detect(prepared, zones, bundled_model(method), "pirads")
    cancer = truth.resample(maps.zones.grid).array > 0
    targets = np.rint(maps.zones.grid.to_index([lesion.target_lps_mm for lesion in findings.lesions])).astype(int)
    assert cancer[tuple(targets.T)].any()


def test_bayes_learns_a_class_that_no_gaussian_describes(tmp_path):
    """Both classes have the same mean and variance, but one has two humps."""
    rng, cancer = np.random.default_rng(0), np.arange(4000) % 2 == 0
    humps = rng.choice([-0.98, 0.98], 4000) + rng.normal(0, 0.2, 4000)
    rows = np.column_stack([np.where(cancer, humps, rng.normal(size=4000)), rng.normal(size=4000)]).astype(np.float32)
    export_classifier(classifier("bayes").fit(rows[:2000], cancer[:2000]), rows, tmp_path / "bayes.onnx")
    scores = onnx_function((tmp_path / "bayes.onnx").read_bytes())(rows[2000:])[:, 1]
    assert roc_auc_score(cancer[2000:], scores) > 0.78


def test_a_method_is_chosen_by_name_and_writes_every_file(study, tmp_path):
    found = detect(study, tmp_path, "--method", "blob")
    assert found.findings["models"]["detector"]["method"] == "blob"
    assert len(list(found.folder.glob("*.dcm"))) == 6


@pytest.mark.parametrize("features", ["learned", "haar"])
def test_autocontext_on_whole_volumes(features, cohort, cache, tmp_path):
    (half := cohort.with_name("half.csv")).write_text("\n".join(cohort.read_text().splitlines()[:5]))
    settings = (f"features={features}", "forests=2", "trees=8", "steps=30")
    model = train(half, tmp_path / "model", cache, "autocontext", *settings)
    assert (model.parameters["depth"], model.channels) == (3, ["t2w", "adc", "hbv"])
    assert_finds(model)


@pytest.fixture(scope="module")
def perfusion_cohort(tmp_path_factory):
    folder, lines = tmp_path_factory.mktemp("perfusion"), ["case,study,zones,lesions"]
    for number in (0, 1, 2, 4, 6, 8):
        phantom = random_phantom(number)
        extras = [*scans.dce(phantom)[: 14 * 16], *scans.t1_series(phantom), *scans.t2_series(phantom)]
        write_study(x.of(study_datasets(phantom), "t2w", "adc", "hbv") + extras, folder / str(number))
        tissue = phantom.tissue(phantom.t2w_grid)
        for name, mask in (("zones", tissue.zones), ("lesions", tissue.cancer)):
            (folder / f"{number}-{name}.nii.gz").write_bytes(nifti(Volume(mask, phantom.t2w_grid)))
        lines.append(f"{number},{number},{number}-zones.nii.gz,{number}-lesions.nii.gz")
    (folder / "cohort.csv").write_text("\n".join(lines[:-1]))
    return folder / "cohort.csv"


@pytest.fixture(scope="module")
def unseen(perfusion_cohort):
    """A case with every map that is not in the cohort, and where its tumour lies."""
    study, _ = load_study(find_cases([perfusion_cohort.with_name("8")]).cases[0], extras=EXTRAS)
    zones, phantom = read_zones(perfusion_cohort.with_name("8-zones.nii.gz"), study.t2w.grid), random_phantom(8)
    return prepare(study, zones), zones, phantom.to_patient(phantom.tumours[0].centre_mm)


def first_lesion(model, unseen):
    prepared, zones, centre_mm = unseen
    lesion = detection.detect(prepared, zones, model, "sextant").findings.lesions[0]
    assert np.linalg.norm(lesion.target_lps_mm - centre_mm) < 6.5
    return lesion


def test_blob_with_all_nine_features(perfusion_cohort, unseen, study, cache, tmp_path):
    model = train(perfusion_cohort, tmp_path / "model", cache, "blob")
    assert len(model.parameters["features"]) == 9
    assert (model.parameters["dimensions"], len(model.parameters["first"])) == (3, 2)
    assert first_lesion(model, unseen).kinetics
    assert "model model needs t2 and dce and t1" in refusal(study, tmp_path / "out", "--model", model.folder)


def test_pca_vip_with_dce(perfusion_cohort, unseen, cache, tmp_path, monkeypatch):
    training = Training(make_trainer("pca-vip", {"classifier": "bayes", "repeats": "2"}), cache)
    for example in (examples := training.prepare([perfusion_cohort])):  # texture is costly, so keep three slices
        arrays = example.arrays()
        middle = (arrays["lesions" if example.facts["positive"] else "zones"] > 0).sum(axis=(1, 2)).argmax()
        for name in arrays.keys() - {"grid"}:
            monkeypatch.setitem(arrays, name, arrays[name][middle - 1 : middle + 2])
        monkeypatch.setitem(arrays, "grid", np.vstack([arrays["zones"].shape, arrays["grid"][1:]]))
    model = training.fit(examples)
    publish(model, model.card, tmp_path / "model")
    report = model.card.selection["peripheral"]
    assert set(report["shares"]) == {"t2w", "adc", "dce"}
    assert sum(report["shares"].values()) == pytest.approx(1, abs=0.01)
    assert "mRMR" in (tmp_path / "model/training.html").read_text()
    selected = {name.split(".", 1)[1] for names in model.parameters["selected"].values() for name in names}
    for name in texture.FEATURES.keys() - selected - {"mean", "gradient_x", "gradient_y"}:
        monkeypatch.setitem(texture.FEATURES, name, lambda _: pytest.fail("an unselected feature was computed"))
    first_lesion(model, unseen)


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    labels = rng.random(300) < 0.4
    values = rng.normal(size=(300, 8))
    values[:, 2] += 2 * labels
    values[:, 5] = values[:, 2] + rng.normal(0, 0.3, 300)
    values[:, 7] += labels
    return values, labels


def test_vip_follows_its_formula(table):
    values, labels = table
    scaled = (values - values.mean(axis=0)) / values.std(axis=0)
    pca = PCA(3).fit(scaled)
    scores = pca.transform(scaled)
    explained = (scores.T @ (labels - labels.mean())) ** 2 / (scores**2).sum(axis=0)
    ours = selection.vip_by_dimension(values, labels)
    assert ours[2] == pytest.approx(np.sqrt(8 * explained @ pca.components_**2 / explained.sum()))
    assert (ours**2).sum(axis=1) == pytest.approx([8] * 8)
    assert set(np.argsort(-selection.pca_vip(values, labels)[0])[:2]) == {2, 5}


def test_mrmr_passes_over_a_copy(table):
    first, second = selection.mrmr(*table, 2)
    assert (first in (2, 5), second) == (True, 7)
    assert selection.mean_jaccard([[1, 2], [1, 2], [2, 3]]) == pytest.approx((1 + 2 / 3) / 3)


def test_left_out_auc_equals_refitting(table):
    values, labels = table
    groups, scores = np.arange(300) // 10, np.zeros(300)
    for group in range(30):
        fitted = LinearDiscriminantAnalysis("lsqr").fit(values[groups != group], labels[groups != group])
        scores[groups == group] = fitted.decision_function(values[groups == group]) - np.log(
            fitted.priors_[1] / fitted.priors_[0]
        )
    assert selection.left_out_auc(values, labels, groups) == pytest.approx(roc_auc_score(labels, scores), abs=1e-4)


def test_floating_selection_drops_an_early_choice():
    merits = {(0,): 5, (0, 1): 6, (0, 1, 2): 7, (1, 2): 9}
    assert sorted(selection.floating_forward(4, lambda subset: merits.get(tuple(sorted(subset)), 0))) == [1, 2]


def test_the_ring_is_balanced_and_two_pixels_off():
    cancer = np.hypot(*(np.indices((40, 40)) - 20)) < 6
    negatives = ring(cancer, np.ones_like(cancer))
    assert 1 <= negatives.sum() / cancer.sum() < 1.2
    assert 2 < ndimage.distance_transform_edt(~cancer)[negatives].min() < 2.5


def test_the_autoencoder_has_the_papers_layers_and_reconstructs():
    torch.manual_seed(0)
    inputs = torch.sigmoid(torch.randn(500, 5) @ torch.randn(5, 243) / 3)
    encoder = fit_autoencoder(inputs, 100)
    assert [tuple(layer.weight.shape) for layer in encoder] == [(243, 160), (160, 80), (80, 40)]
    values = encoder(inputs)
    for layer in reversed(encoder):
        values = layer.decode(values)
    assert (values - inputs).square().mean() < 0.1 * inputs.var(0).mean()
