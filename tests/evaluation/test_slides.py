import json
import shutil

import pytest
from PIL import Image

from pcadtool.demo import slide as demo
from tests.support.masks import write_geojson
from tests.support.running import detect, run

FIRST, SECOND = demo.CORES_PX


@pytest.fixture(scope="module")
def found(slide_path, tmp_path_factory):
    """Two cores, of which the first is positive."""
    return detect(slide_path, tmp_path_factory.mktemp("slide-result"), "--patient", "A", "--cores", 2)


def scores(found, folder, row, *options):
    (folder / "c.csv").write_text("case,patient,lesions,label,slide\n" + row)
    done = run("eval", found.folder, "--reference", folder / "c.csv", "--json", *options)
    return json.loads(done.out) if done.status == 0 else done.err


def called(summary, unit):
    return {
        (truth, status): n for truth, counts in summary["verdicts"][unit].items() for status, n in counts.items() if n
    }


@pytest.mark.parametrize(
    ("tumour", "label", "slide", "cores"),
    [
        (FIRST, "", "cancer", {("cancer", "positive"): 1, ("cancer_free", "negative"): 1}),
        (SECOND, "", "cancer", {("cancer", "negative"): 1, ("cancer_free", "positive"): 1}),
        (None, "0", "cancer_free", {("cancer_free", "negative"): 1, ("cancer_free", "positive"): 1}),
        (None, "1", "cancer", None),  # the label does not say which core
    ],
)
def test_slides_and_cores_are_counted(tumour, label, slide, cores, found, tmp_path):
    mask = write_geojson(tmp_path / "o.geojson", [("Tumor", *tumour)]) if tumour else ""
    summary = scores(found, tmp_path, f"cores,A,{mask},{label}")
    assert called(summary, "slide") == {(slide, "positive"): 1}
    assert (called(summary, "core") if "core" in summary["verdicts"] else None) == cores


def test_another_patients_slide_of_the_same_name_is_not_scored(found, tmp_path):
    assert "is of another patient" in scores(found, tmp_path, "cores,B,,0")
    Image.new("RGB", (300, 200)).save(tmp_path / "cores.png")
    assert "is of another slide" in scores(found, tmp_path, "cores,,,0,cores.png")


def test_values_that_no_mask_has_do_not_make_every_slide_benign(found, slide_path, tmp_path):
    mask = Image.new("L", [n // 16 for n in demo.SIZE_PX], 1)
    mask.paste(2, [n // 16 for n in FIRST])
    mask.save(tmp_path / "m.png")
    row = f"cores,A,m.png,,{slide_path}"
    assert "no mask has a value of --lesion-segments" in scores(found, tmp_path, row, "--lesion-segments", "3")
    summary = scores(found, tmp_path, row, "--lesion-segments", "2")
    assert (summary["core_sensitivity"], summary["core_specificity"]) == (1, 1)


def test_a_slide_with_only_a_label_is_shown_if_it_was_called_wrongly(found, slide_path, tmp_path):
    summary = scores(found, tmp_path, f"cores,A,,0,{slide_path}", "-o", tmp_path / "page")
    assert summary["thresholds"] == [found.findings["threshold"]]
    page = (tmp_path / "page/evaluation.html").read_text()
    assert (page.count("<img"), "ROC, by case" in page, "FROC" in page) == (1, False, False)


def test_a_pathologists_verdicts_are_the_reference_for_the_models(found, slide_path, tmp_path):
    folder = shutil.copytree(found.folder, tmp_path / "out" / found.folder.name)
    options = ("--patient", "A", "--cores", 2, "--reader", "Doe", "--gleason", "1=benign")
    assert run("review", slide_path, "-o", folder.parent, *options).status == 0
    summary = json.loads(run("eval", folder, "--reference", folder, "--json").out)
    assert called(summary, "core") == {("cancer_free", "negative"): 1, ("cancer_free", "positive"): 1}
    assert summary["agreement_with_reader"] == {"cases": 1, "cores_judged": 1, "cores_untouched": 1}
    row = f"cores,A,{write_geojson(tmp_path / 'o.geojson', [('Tumor', *FIRST)])}"
    assert scores(found._replace(folder=folder), tmp_path, row) == scores(found, tmp_path, row)
