"""An imported model in `detect`."""

import pytest

from pcadtool.models.loader import load_model
from tests.support.running import detect, heavy_imports, run


@pytest.fixture(scope="module")
def model(trained, tmp_path_factory):
    out = tmp_path_factory.mktemp("imported") / "site"
    assert run("import-model", trained, "-o", out, "--float32").status == 0
    return out


def test_it_finds_the_tumour_and_says_what_it_is(model, study, phantom, tmp_path):
    findings = detect(study, tmp_path, "--model", model, "--psa", "8").findings
    (lesion,) = findings["lesions"]
    assert lesion["target_lps_mm"] == pytest.approx(phantom.to_patient(phantom.tumours[0].centre_mm), abs=4)
    used = findings["models"]["detector"]
    assert (used["sha256"], used["outside"]) == (load_model(model).digest, True)
    assert "float32" in used["runtime"]
    assert findings["risk"] is None


@pytest.mark.slow
def test_it_needs_no_torch(model, study, tmp_path):
    assert not heavy_imports(["detect", study, "-o", tmp_path, "--model", model], {"torch", "onnx"})
