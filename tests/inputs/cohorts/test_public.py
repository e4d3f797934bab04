"""`import-cohort` on the sets' real tables. It reads no pixels, so empty files stand for the images."""

import csv
import json
import shutil
from collections import Counter, defaultdict

import pytest

from pcadtool.inputs.cases import read_cohort
from pcadtool.inputs.cohorts import cells
from tests.support.layouts import MARKSHEET, write
from tests.support.running import run


def touch(root, names):
    for folder in {name.rpartition("/")[0] for name in names}:
        (root / folder).mkdir(parents=True, exist_ok=True)
    for name in names:
        open(f"{root}/{name}", "w").close()


def table(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def count(cases, column):
    return Counter(case.columns.get(column) for case in cases)


def assert_folds_keep_patients_whole(cases):
    folds = defaultdict(set)
    for case in cases:
        folds[case.patient].add(case.columns["fold"])
    assert {len(own) for own in folds.values()} == {1}
    assert set(count(cases, "fold")) == set("01234")


def test_all_of_picai(data, tmp_path):
    marksheet, files = data / "layouts/picai/marksheet.csv", (data / "layouts/picai/files.txt").read_text()
    touch(tmp_path / "labels", [name for name in files.splitlines() if "human_expert" in name or "clinical" in name])
    shutil.copyfile(marksheet, tmp_path / "labels/clinical_information/marksheet.csv")
    names = [f"{row['patient_id']}_{row['study_id']}" for row in table(marksheet)]
    touch(tmp_path / "images", [f"{name[:3]}/{name}_{role}.mha" for name in names for role in ("t2w", "adc", "hbv")])
    done = run("import-cohort", "picai", tmp_path / "images", "--labels", tmp_path / "labels", "-o", tmp_path / "c.csv")
    assert "1500 cases of 1476 patients; 425 with cancer, 425 of them outlined" in done.out
    cases = read_cohort(tmp_path / "c.csv")
    cancers = [case for case in cases if case.flag("label")]
    assert Counter(case.path("lesions").parent.name for case in cancers) == {"resampled": 220, "Pooch25": 205}
    assert count(cancers, "isup") == {"2": 234, "3": 99, "4": 40, "5": 52}
    assert count(cases, "centre") == {"RUMC": 800, "PCNN": 350, "ZGT": 350}
    assert all(83 <= n <= 87 for n in count(cancers, "fold").values())
    assert_folds_keep_patients_whole(cases)
    assert not any(case.missing_files() for case in cases)
    assert sum(bool(cells.age_years(case.columns) and cells.psa_ng_ml(case.columns)) for case in cases) == 1460


def test_all_of_panda(data, tmp_path):
    shutil.copyfile(data / "layouts/panda/train.csv", tmp_path / "train.csv")
    names = [row["image_id"] for row in table(tmp_path / "train.csv")]
    touch(tmp_path, [f"train_images/{name}.tiff" for name in names])
    touch(tmp_path, [f"train_label_masks/{name}_mask.tiff" for name in names[:500]])
    twins = data / "layouts/panda/duplicates.csv"
    done = run("import-cohort", "panda", tmp_path, "--duplicates", twins, "-o", tmp_path / "c.csv")
    assert f"10616 cases of {10616 - 2121 + 631} patients; 7724 with cancer" in done.out
    assert done.err.count("has Gleason 4+3 but ISUP 2") == 1
    cases = read_cohort(tmp_path / "c.csv")
    assert Counter((case.columns["centre"], *case.lesion_segments(["9"])) for case in cases) == {
        ("karolinska", "2"): 5456,
        ("radboud", "3", "4", "5"): 5160,
    }
    assert count(cases, "gleason_pattern") == {"3": 2666, "4": 1126, "5": 127, None: 6697}
    assert_folds_keep_patients_whole(cases)
    assert len(table(tmp_path / "c-missing.csv")) == 10616 - 500


@pytest.fixture
def picai(tmp_path):
    """Study 1_10 is whole, 1_11 lacks its outline, 2_20 is benign, and 3_30 lacks an image."""
    rows = ["1,10,,60,5,2,YES,A", "1,11,,61,,3,YES,A", "2,20,,62,7,1,NO,B", "3,30,,63,8,0,NO,B"]
    labels, images = tmp_path / "labels", tmp_path / "-images"
    write(labels / "clinical_information/marksheet.csv", "\n".join([MARKSHEET, *rows]))
    write(labels / "additional_resources/ProstateX-mapping.json", '{"ProstateX-0000_07-07-2011": "1_11"}')
    touch(labels / "csPCa_lesion_delineations", ["human_expert/Pooch25/1_10.nii.gz", "AI/Bosma22a/1_11.nii.gz"])
    touch(
        images, [f"x/{n}_{role}.mha" for n in ("1_10", "1_11", "2_20", "3_30") for role in ("t2w", "adc", "hbv")][:-1]
    )

    def command(*folds):
        write(tmp_path / "splits.json", json.dumps([{"train": [], "val": fold.split()} for fold in folds]))
        options = ("--labels", labels, "--splits", tmp_path / "splits.json", "-o", tmp_path / "c.csv")
        return run("import-cohort", "picai", images, *options)

    return command


def test_what_is_missing_is_listed_and_the_official_folds_are_kept(picai, tmp_path):
    done = picai("2_20", "1_10 1_11")
    assert "1 case left out, for lack of hbv: 3_30" in done.err
    assert "1 case kept with its label, for lack of lesions: 1_11" in done.err
    moved = shutil.move(tmp_path, tmp_path.with_name("moved"))
    cases = read_cohort(moved / "c.csv")
    assert [(c.name, c.columns["fold"], c.columns["prostatex"], "lesions" in c.columns) for c in cases] == [
        ("1_10", "1", "yes", True),
        ("1_11", "1", "yes", False),
        ("2_20", "0", "no", False),
    ]
    assert not any(case.missing_files() for case in cases), "the cohort moves with its data"


def test_a_second_run_adds_what_has_arrived_but_keeps_a_users_changes(picai, tmp_path):
    picai("2_20", "1_10 1_11")
    touch(tmp_path / "-images", ["y/3_30_hbv.mha"])
    assert "no fold for 1 of the studies" in picai("2_20", "1_10 1_11").err
    assert "4 cases" in picai("2_20 3_30", "1_10 1_11").out
    assert [row["case"] for row in table(tmp_path / "c-missing.csv")] == ["1_11"]
    (tmp_path / "c.csv").write_text("mine")
    assert (picai("2_20 3_30", "1_10 1_11").status, (tmp_path / "c.csv").read_text()) == (2, "mine")


@pytest.mark.parametrize(
    ("before", "after", "cause"),
    [
        ("YES", "maybe", "'maybe' under `case_csPCa`"),
        ("center", "site", "no column `center`"),
        (",11,", ",10,", "repeated"),
    ],
)
def test_a_damaged_table_is_refused(before, after, cause, picai, tmp_path):
    marksheet = tmp_path / "labels/clinical_information/marksheet.csv"
    marksheet.write_text(marksheet.read_text().replace(before, after))
    done = picai("2_20", "1_10 1_11")
    assert (done.status, cause in done.err, (tmp_path / "c.csv").exists()) == (1, True, False)
