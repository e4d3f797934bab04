import json
import shutil

import numpy as np
import pytest

import pcadtool
from pcadtool.outputs.nifti import nifti
from tests.support.running import run


def scores(results, reference):
    done = run("eval", results, "--reference", reference, "--json")
    assert done.status == 0, done.err
    return json.loads(done.out)


@pytest.fixture(scope="module")
def reviewed(study, result, tmp_path_factory):
    """The reader has kept the model's lesion, and drawn its mirror image."""
    out = tmp_path_factory.mktemp("reviewed") / "out"
    folder = shutil.copytree(result.folder, out / result.folder.name)
    lesions = pcadtool.load(folder).lesion_labels
    both = np.uint8((lesions.array > 0) | (lesions.array[..., ::-1] > 0))
    (mask := out.parent / "mask.nii.gz").write_bytes(nifti(lesions.with_array(both)))
    done = run("review", study, "-o", out, "--reader", "Doe", "--lesions", mask)
    assert done.status == 0, done.err
    return folder


@pytest.mark.parametrize("named", ["its parent", "its SEG", "a cohort"])
def test_a_review_is_the_reference_for_what_the_model_said(named, reviewed, tmp_path):
    (tmp_path / "c.csv").write_text(f"case,lesions\na,{reviewed}\n")
    reference = {"its parent": reviewed.parent, "its SEG": reviewed / "lesions.dcm", "a cohort": tmp_path / "c.csv"}
    summary = scores(reviewed.parent, reference[named])
    assert summary["agreement_with_reader"] == {"cases": 1, "outlines_untouched": 1, "outlines_drawn": 1}
    assert summary["counts"]["lesion_sensitivity"] == {"found": 1, "lesions": 2}
    assert summary["dice_lesion"] == 0, "the untouched outline earns nothing"
    assert summary["dice_gland"] is None


def test_it_is_called_agreement(reviewed):
    text = run("eval", reviewed, "--reference", reviewed).out
    assert text.startswith("Agreement with the reader")
    assert "1 left untouched, 0 changed, 1 drawn anew" in text


def test_a_readers_outlines_are_never_scored_as_the_models(reviewed, result):
    mask = reviewed.parent.parent / "mask.nii.gz"
    assert scores(reviewed, mask) == scores(result.folder, mask)
    assert "its outlines are a reader's" in run("eval", reviewed / "lesions.dcm", "--reference", mask).err


def test_a_lesion_of_category_2_is_no_cancer(result, tmp_path):
    folder = shutil.copytree(result.folder, tmp_path / result.folder.name)
    assert run("review", folder, "--reader", "Doe", "--category", "1=2").status == 0
    summary = scores(folder, folder)
    assert (summary["specificity"], summary["false_positives_per_study"]) == (0, 1)
