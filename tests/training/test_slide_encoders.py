"""Heads on an encoder that the user names, and thresholds that are fitted to the user's slides."""

import json

import numpy as np
import pytest
import torch

from pcadtool.errors import ModelError, UsageError
from pcadtool.inputs.cases import read_cohort
from pcadtool.models.loader import bundled_model, load_model, onnx_function
from pcadtool.slides.colour import calibrated
from pcadtool.slides.scan import Judgement, scan
from pcadtool.training.run import Training, make_trainer
from pcadtool.training.slides import default, imported
from pcadtool.training.slides.thresholds import Scored, fitted_thresholds
from tests.slides.support import slide_of
from tests.support.running import detect, run
from tests.training.test_slides import cohort_of, drawn, findings_of


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    """A tiny random transformer, which sees 90 µm as 32 pixels."""
    from transformers import Dinov2Config, Dinov2Model

    torch.manual_seed(0)
    folder = tmp_path_factory.mktemp("encoder")
    sizes = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "image_size": 32, "patch_size": 8}
    Dinov2Model(Dinov2Config(**sizes, use_swiglu_ffn=True)).save_pretrained(folder)
    stated = {"image_mean": [0.7, 0.5, 0.7], "image_std": [0.2, 0.2, 0.2], "size": {"height": 32, "width": 32}}
    (folder / "preprocessor_config.json").write_text(json.dumps(stated))
    return folder


def copy_of(encoder, folder, *names):
    for name in names:
        (folder / name).write_bytes((encoder / name).read_bytes())
    return str(folder)


def test_heads_and_thresholds_are_fitted_on_a_named_encoder(encoder, tmp_path, monkeypatch):
    monkeypatch.setattr(default, "LEAST_SLIDES", 6)
    cohort = cohort_of(tmp_path, map(drawn, range(12)), "label", *"01" * 6)
    training = Training(make_trainer("slide-default", {"encoder": str(encoder), "encoder_mpp": "2.8"}), tmp_path / "c")
    examples = training.prepare([cohort])
    model = training.fit(examples)
    assert [model.parameters[key] for key in ("tile_px", "tile_cells", "threshold_slides")] == [32, 8, 12]
    assert (model.parameters["threshold"], model.parameters["equivocal"]) != (0.6, 0.25)
    benign, cancer = (findings_of(drawn(number, 400), model) for number in (20, 21))
    assert (cancer.status, cancer.threshold) == ("positive", model.parameters["threshold"])
    assert benign.score < 0.5
    assert training.trainer.measure(model, examples[1]).tiles[0][1] > 0.5
    training.start = bundled_model("slide-default")
    with pytest.raises(UsageError, match="another encoder"):
        training.fit(examples)


@pytest.mark.parametrize(("most_exact", "tolerance"), [(10**9, 1e-4), (0, 0.05)])
def test_the_graph_computes_what_the_encoder_does(most_exact, tolerance, encoder, monkeypatch):
    from transformers import AutoModel

    monkeypatch.setattr(imported, "_MOST_EXACT_WEIGHTS", most_exact)
    pixels = drawn(0, 32)[None] / np.float32(255)
    scaled = torch.tensor((pixels - [0.7, 0.5, 0.7]) / 0.2, dtype=torch.float32).permute(0, 3, 1, 2)
    expected = AutoModel.from_pretrained(encoder)(scaled).pooler_output.detach().numpy()
    found = onnx_function(imported.imported_encoder(str(encoder), "stated").graph)(pixels)
    assert found[:, :32] == pytest.approx(expected, abs=tolerance)


def test_no_code_or_pickle_of_an_encoder_is_run(encoder, tmp_path):
    name = copy_of(encoder, tmp_path, "config.json", "preprocessor_config.json")
    torch.save({}, tmp_path / "pytorch_model.bin")
    with pytest.raises(ModelError, match="safetensors"):
        imported.imported_encoder(name, "stated")
    copy_of(encoder, tmp_path, "model.safetensors")
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    classes = {"AutoConfig": "own.Config", "AutoModel": "own.Model"}
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "own", "auto_map": classes}))
    with pytest.raises(ModelError, match="no code of its own"):
        imported.imported_encoder(name, "stated")
    assert not (tmp_path / "ran").exists()


def test_unstated_colours_are_not_guessed(encoder, tmp_path):
    with pytest.raises(UsageError, match="normalisation=half"):
        imported.imported_encoder(copy_of(encoder, tmp_path, "config.json", "model.safetensors"), "stated")


def test_a_close_up_shows_the_cells_that_are_asked_for():
    """The tissue lies across blocks, away from the corner."""
    errors = []

    def method(pixels, wanted, source):
        row, column = np.argwhere(wanted)[wanted.sum() // 2]
        close = source.close_up(np.s_[row : row + 4, column : column + 4], 32)
        errors.append(np.abs(close.astype(int) - pixels[8 * row :, 8 * column :][:32, :32]).max())
        return Judgement(np.zeros(wanted.shape, np.float32), wanted)

    slide = slide_of(np.pad(drawn(1, 400), [(200, 100), (850, 100), (0, 0)], constant_values=255))
    scan(*calibrated(slide), method, lambda *_: None)
    assert errors == [0, 0]


def scored(cancer, scores, laboratory="A", tissue_mm2=5):
    return [Scored(cancer, score, tissue_mm2, laboratory) for score in scores]


def test_thresholds_allow_one_error_in_twenty():
    benign, cancers = scored(False, np.linspace(0.005, 0.795, 80)), scored(True, np.linspace(0.205, 0.995, 80))
    assert fitted_thresholds(benign + cancers)[:2] == (0.76, 0.24)
    assert fitted_thresholds(benign + scored(False, [0.855] * 4, "B") + cancers).positive == 0.86
    assert fitted_thresholds(scored(False, [0.095] * 20) + scored(True, [0.905] * 20))[:2] == (0.5, 0.1)


def test_a_large_cohort_is_thinned_to_a_fixed_number_of_views(tmp_path, monkeypatch):
    training = Training(make_trainer("slide-default", {}), tmp_path / "cache")
    examples = training.prepare([cohort_of(tmp_path, map(drawn, range(2)), "label", "0", "1")])
    monkeypatch.setattr(default, "_MAX_VIEWS", 40)
    assert len(default._views(examples * 10).late) == 40


@pytest.mark.slow
def test_an_encoder_from_hugging_face(tmp_path):
    cohort = cohort_of(tmp_path, map(drawn, range(2)), "label", "0", "1")
    done = run("train", cohort, "-o", tmp_path / "model", "--set", "encoder=facebook/dinov2-small")
    assert done.status == 0, done.err
    assert "dinov2-small at 0.5 µm" in load_model(tmp_path / "model").card.summary
    for case, status in zip(read_cohort(cohort), ("negative", "positive"), strict=True):
        found = detect(case.path("slide"), tmp_path / status, "--mpp", 1, "--model", tmp_path / "model")
        assert found.findings["status"] == status
