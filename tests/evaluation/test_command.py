import csv
import json
import re
import shutil
from urllib.parse import unquote

import numpy as np
import pydicom
import pytest

from pcadtool.demo.study import Phantom, study_datasets
from pcadtool.geometry import Volume
from pcadtool.outputs.nifti import nifti
from pcadtool.store.manifest import MANIFEST
from pcadtool.store.marks import OUT_OF_DATE
from tests.support import exports as x
from tests.support.masks import ANATOMY, LESION, write_seg
from tests.support.running import run


def scores(*words, status=0):
    done = run("eval", *words, "--json")
    assert done.status == status, done.err
    return json.loads(done.out)


@pytest.fixture(scope="module")
def references(pristine, phantom, tmp_path_factory):
    """Named so that file order would pair them wrongly one way or the other."""
    folder, healthy = tmp_path_factory.mktemp("references"), Phantom(tumours=(), seed=1)
    tissue = phantom.tissue(phantom.t2w_grid)
    write_seg(folder / "a.dcm", x.of(pristine, "t2w"), [("g", ANATOMY, tissue.zones > 0), ("l", LESION, tissue.cancer)])
    write_seg(
        folder / "b.dcm",
        x.of(study_datasets(healthy), "t2w"),
        [("g", ANATOMY, healthy.tissue(healthy.t2w_grid).zones > 0)],
    )
    return folder


@pytest.fixture
def out(result, healthy_result, tmp_path):
    for name, found in (("z", result), ("a", healthy_result)):
        shutil.copytree(found.folder, tmp_path / "out" / name)
    return tmp_path / "out"


def test_results_pair_with_segs_by_uid(out, references):
    summary = scores(out, "--reference", references)
    assert (summary["cases"], summary["auroc"], summary["ap"], summary["froc_1fp"]) == (2, 1, 1, 1)
    assert summary["sbe"] > 0.9
    assert summary["dice_lesion"] > 0.6
    assert summary["dice_gland"] > 0.8


def test_one_reference_leaves_auroc_undefined(out, references):
    done = run("eval", out, "--reference", references / "a.dcm")
    assert re.search(r"AUROC\) +undefined", done.out)
    assert "it has no reference" in done.err
    assert done.status == 0


def test_a_result_is_not_scored_against_another_patient(out, references):
    done = run("eval", out / "z", "--reference", references / "b.dcm")
    assert (done.status, done.out) == (1, "")


@pytest.mark.parametrize("damage", ["missing", "findings.json", "detections.nii.gz", OUT_OF_DATE])
def test_a_missing_result_is_never_a_negative(damage, out, references, phantom):
    if damage == "missing":
        shutil.rmtree(out / "z")
    else:
        (out / "z" / damage).write_text("{")
    summary = scores(out, "--reference", references, status=1)
    assert list(summary["unscored"]) == [phantom.uid("study")]
    assert (summary["cases"], summary["auroc"], summary["ap"]) == (1, None, None)


def test_what_a_clinician_asks_comes_first_in_words(out, references):
    text = run("eval", out, "--reference", references).out
    assert text.splitlines()[3:6] == [
        "Per patient",
        "  1 with cancer: 1 positive, 0 negative",
        "  1 without: 0 positive, 1 negative",
    ]
    assert re.search(r"Sensitivity +100% .* 1 of 1", text)
    assert '"l": lesion, by its code or type (1 case)' in text
    assert "_" not in text


def as_patient(folder, patient):
    for path in (folder / "findings.json", folder / MANIFEST):
        content = json.loads(path.read_text())
        content.get("identity", content)["patient_id"] = patient
        path.write_text(json.dumps(content))


@pytest.mark.parametrize("cohort", [False, True])
def test_two_patients_with_one_case_name_and_study_uid_keep_their_own(cohort, out, references, tmp_path):
    shutil.copytree(out / "z", out / "z-1234abcd")
    as_patient(out / "z", "someone else")
    (out / "z" / "detections.nii.gz").write_text("not to be read")
    reference = references / "a.dcm"
    if cohort:
        (reference := tmp_path / "c.csv").write_text(f"case,lesions\nz,{references}/a.dcm\n")
    summary = scores(out, "--reference", reference)
    assert (summary["lesion_sensitivity"], summary["without_reference"]) == (1, ["a", "z"])
    shutil.rmtree(out / "z-1234abcd")
    assert "the result z is of another patient" in run("eval", out, "--reference", reference).err


def test_masks_of_two_patients_with_one_study_uid_are_not_merged(out, references, tmp_path):
    stranger = pydicom.dcmread(references / "a.dcm")
    stranger.StudyInstanceUID, stranger.PatientID = pydicom.dcmread(references / "b.dcm").StudyInstanceUID, "other"
    shutil.copytree(references, tmp_path / "masks")
    stranger.save_as(tmp_path / "masks/c.dcm")
    summary = scores(out, "--reference", tmp_path / "masks", status=1)
    assert (summary["cases"], summary["specificity"], len(summary["unscored"])) == (2, 1, 1)


def test_a_row_whose_mask_is_of_another_study_is_not_scored(out, references, tmp_path):
    (tmp_path / "c.csv").write_text(f"case,lesions\nz,{references}/a.dcm\n")
    shutil.rmtree(out / "z")
    (out / "a").rename(out / "z")
    done = run("eval", out, "--reference", tmp_path / "c.csv")
    assert (done.status, done.out) == (1, "")
    assert "is of another" in done.err


def test_results_are_no_reference_until_they_are_reviewed(out):
    assert "no reader has reviewed" in run("eval", out, "--reference", out).err


def test_another_tools_seg_misses_what_it_does_not_span(pristine, phantom, references, tmp_path):
    cancer = phantom.tissue(phantom.t2w_grid).cancer
    for name, mask, expected in (("hit", cancer, 1), ("miss", np.roll(cancer, 8, 0), 0)):
        path = write_seg(tmp_path / name / "seg.dcm", x.of(pristine, "t2w"), [("l", LESION, mask)], "FRACTIONAL", 0.8)
        summary = scores(path, "--reference", references / "a.dcm")
        assert (summary["ap"], summary["counts"]["ap"]["lesions"], summary["dice_lesion"]) == (expected, 1, expected)


def test_detection_maps_pair_by_name(phantom, tmp_path):
    grid, cancer = phantom.t2w_grid, phantom.tissue(phantom.t2w_grid).cancer
    for folder, name, values in (
        ("maps", "p_detection_map", cancer * 0.7),
        ("maps", "n_detection_map", cancer * 0.8),
        ("labels", "p", cancer * 3.0),
        ("labels", "n", cancer * 0.0),
    ):
        (tmp_path / folder).mkdir(exist_ok=True)
        (tmp_path / folder / f"{name}.nii.gz").write_bytes(nifti(Volume(values.astype(np.float32), grid)))
    summary = scores(tmp_path / "maps", "--reference", tmp_path / "labels")
    assert (summary["auroc"], summary["ap"], summary["froc_1fp_isup3"]) == (0, 0.5, 1)


def test_a_cohort_with_groups_a_comparison_and_a_page(out, references, tmp_path):
    (tmp_path / "c.csv").write_text(f"case;lesions;Site\n<b>one;{references}/a.dcm;x\n=two;{references}/b.dcm;y\n")
    summary = scores(
        out, "--reference", tmp_path / "c.csv", "--group-by", "site", "--compare", out, "-o", tmp_path / "page"
    )
    assert {name: group["ap"] for name, group in summary["groups"].items()} == {"x": 1, "y": None}
    assert summary["comparison"]["metrics"]["sbe"]["difference"] == 0
    assert [row["case"] for row in csv.DictReader((tmp_path / "page/cases.csv").open())] == ["<b>one", "'=two"]
    page = (tmp_path / "page/evaluation.html").read_text()
    assert (page.count("<svg"), page.count("<img"), "Worst cases" in page) == (4, 0, False), "both cases are right"
    assert run("eval", out, "--reference", tmp_path / "c.csv", "--group-by", "absent").status == 2


def test_the_page_shows_the_wrong_cases_and_the_threshold_and_folds_long_lists(out, references, tmp_path):
    absent = "".join(f"absent {n},,0\n" for n in range(6))
    (tmp_path / "c.csv").write_text(f"case,lesions,label\n<b>one,{references}/a.dcm\n{absent}")
    scores(out, "--reference", tmp_path / "c.csv", "--threshold", 1, "-o", tmp_path / "page", status=1)
    page = (tmp_path / "page/evaluation.html").read_text()
    assert "<b>one" not in page
    assert "Threshold: 1." in page
    assert re.search(r"<details>\s*<summary>Not scored: 6", page)
    assert (page.count("<img"), "ROC, by case" in page) == (1, False), "there is no ROC without benign cases"
    assert [(tmp_path / "page" / unquote(link)).exists() for link in re.findall('<a href="(.*?)"', page)] == [True]


def test_sections_are_judged_as_detect_judged_them(result):
    summary = scores(result.folder, "--reference", result.folder / "lesions.dcm")
    statuses = [section["status"] for section in result.findings["sections"]]
    assert summary["counts"]["section_sensitivity_strict"] == {
        "correct": statuses.count("positive"),
        "sections": statuses.count("positive") + statuses.count("equivocal"),
    }
