import dataclasses
import json
import re
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jsonschema
import numpy as np
import pytest
import SimpleITK as sitk
from scipy import ndimage

import pcadtool
from pcadtool.demo.study import images
from pcadtool.inputs.volumes.files import read_volume_file
from pcadtool.results.serial import json_schema
from tests.support.running import run, write_study

ROOT = Path(__file__).parents[1]
SCHEMA = ROOT / "docs/findings.schema.json"


@pytest.fixture(scope="module")
def computed(study):
    return pcadtool.detect(study, secondary_capture=True)


def test_python_writes_what_the_command_writes(computed, result, study, tmp_path):
    folder = computed.write(tmp_path)
    assert folder == tmp_path / result.folder.name
    assert json.loads((folder / "findings.json").read_text()) == result.findings
    assert ", unchanged" in run("detect", study, "-o", tmp_path, "--secondary-capture").out
    with pytest.raises(dataclasses.FrozenInstanceError):
        computed.lesions[0].volume_ml = 0


def test_switches_given_as_words_mean_what_they_say(computed, study, tmp_path):
    found = pcadtool.detect(study, treated="no", kinetics="no", cohort_zones=np.nan, secondary_capture=np.True_)
    assert pcadtool.load(found.write(tmp_path)).provenance == computed.provenance
    with pytest.raises(pcadtool.PcadError, match="kinetics is 'perhaps'; give True or False"):
        pcadtool.detect(study, kinetics="perhaps")


def test_a_loaded_result_equals_the_computed_one(computed, result, tmp_path):
    loaded = pcadtool.load(result.folder)
    assert (loaded.identity, loaded.findings, loaded.provenance) == (
        computed.identity,
        computed.findings,
        computed.provenance,
    )
    for name in ("probability", "zones", "detections", "lesion_labels"):
        assert np.array_equal(getattr(loaded, name).array, getattr(computed, name).array)
    assert np.array_equal(loaded.maps.section_labels.array, computed.maps.section_labels.array)
    assert loaded._repr_png_()[:4] == computed._repr_png_()[:4] == b"\x89PNG"
    assert (loaded.write(tmp_path) / "report.dcm").read_bytes() == (result.folder / "report.dcm").read_bytes()
    with pytest.raises(pcadtool.PcadError, match="use `review`"):
        dataclasses.replace(loaded, findings=dataclasses.replace(loaded.findings, lesions=())).write(tmp_path / "x")


def test_each_detection_holds_one_value(result):
    values = read_volume_file(result.folder / "detections.nii.gz").array
    regions, count = ndimage.label(values > 0, np.ones((3, 3, 3)))
    assert count
    assert all(np.ptp(values[regions == number]) == 0 for number in range(1, count + 1))


def test_threads_keep_their_cases_apart(computed, phantom, healthy_study, slide_path, tmp_path, capfd):
    volumes = images(phantom)
    in_memory = pcadtool.Images(*(volumes[role].to_image() for role in ("t2w", "adc", "hbv")))
    with ThreadPoolExecutor(3) as pool:
        folders = pool.map(
            lambda source: pcadtool.detect(source).write(tmp_path), [in_memory, healthy_study, slide_path]
        )
    first, second, slide = map(pcadtool.load, folders)
    assert first.score == pytest.approx(computed.score, abs=0.005)
    assert second.lesions == ()
    assert slide.probability.to_image().GetDimension() == 3
    assert slide._repr_png_()
    assert capfd.readouterr() == ("", "")
    for folder in (first.folder, second.folder, slide.folder, *ROOT.glob("fixtures/result-*")):
        jsonschema.validate(json.loads((folder / "findings.json").read_text()), json.loads(SCHEMA.read_text()))


def test_the_published_schema_is_current_and_can_fail(result):
    assert json.loads(SCHEMA.read_text()) == json.loads(json.dumps(json_schema())), "run `make schema`"
    for change in ({"score": "high"}, {"modality": "CT"}, {"sections": [{"status": "fine"}]}):
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate(result.findings | change, json_schema())


def test_invalid_header_values_raise_no_warning(datasets, tmp_path):
    with warnings.catch_warnings(action="ignore"):
        for dataset in datasets:
            dataset.PatientName, dataset.PatientID, dataset.StudyID = "Doe", "7" * 70, "8" * 20
            dataset.PatientAge, dataset.StudyDate = "65", "2020-01-01"
            for keyword in ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID", "FrameOfReferenceUID"):
                setattr(dataset, keyword, f"{dataset.get(keyword)}.01")
        write_study(datasets, tmp_path / "in")
    with warnings.catch_warnings(record=True, action="always") as caught:
        folder = pcadtool.detect(tmp_path / "in", secondary_capture=True).write(tmp_path / "out")
        assert pcadtool.load(folder).identity.patient_id == "7" * 70
        pcadtool.detect(tmp_path / "in", sections="grid").write(tmp_path / "out")
    assert [str(warning.message) for warning in caught] == []
    for name in ("lesions", "probability", "report"):
        written = (folder / f"{name}.dcm").read_bytes()
        assert all(text.encode() in written for text in ("7" * 70, "Doe", datasets[0].StudyInstanceUID))


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda study: pcadtool.detect(study / "absent"), "does not exist"),
        (lambda study: pcadtool.detect(study / "3"), "no ADC map"),
        (lambda study: pcadtool.detect(study, sections="13-core"), "choose from"),
        (lambda study: pcadtool.detect(study, psa=float("nan")), "give a number"),
        (lambda _: pcadtool.detect(None), "not a path"),
        (lambda _: pcadtool.detect(pcadtool.Images(*[sitk.Image(9, 9, sitk.sitkFloat32)] * 3)), "not a 3D"),
        (lambda study: pcadtool.load(study), "no readable findings.json"),
    ],
)
def test_failures_are_ours(call, cause, study):
    with pytest.raises(pcadtool.PcadError, match=cause):
        call(study)


def test_the_manuals_examples_run_and_change_no_global_state(study, phantom, tmp_path):
    (tmp_path / "study").symlink_to(study)
    for role, volume in images(phantom).items():
        sitk.WriteImage(volume.to_image(), tmp_path / f"{role}.nii.gz")
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)
    assert len(examples) >= 3
    before = """
import gc, logging, os, pydicom, SimpleITK
def state():
    itk = SimpleITK.ProcessObject
    return [dict(os.environ), gc.get_threshold(), vars(pydicom.config.settings).copy(), logging.root.level,
            itk.GetGlobalDefaultNumberOfThreads(), itk.GetGlobalWarningDisplay()]
def my_model(t2w, adc, hbv):
    return SimpleITK.Cast(hbv > 0.8 * SimpleITK.GetArrayFromImage(hbv).max(), SimpleITK.sitkFloat32) * 0.9
before = state()
os.register_at_fork(before=lambda: os._exit(3))
"""
    script = "\n".join([before, *examples, "assert state() == before"])
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
