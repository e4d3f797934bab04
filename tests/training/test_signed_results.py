"""A reader's suspicion is not cancer."""

from types import SimpleNamespace

import pytest

from pcadtool.errors import InputError
from pcadtool.inputs.cases import Case, read_cohort
from pcadtool.training.mri.reviewed import cancer_numbers
from pcadtool.training.run import make_trainer
from tests.support.running import detect, run


def numbers(statuses, trust_reader=False, verdict="negative", **columns):
    """`statuses` has + for each positive lesion, and - for one of PI-RADS 1 or 2."""
    lesions = [SimpleNamespace(number=n) for n in range(1, len(statuses) + 1)]
    positive = [lesion for lesion, status in zip(lesions, statuses, strict=True) if status == "+"]
    findings = SimpleNamespace(lesions=lesions, positive_lesions=positive, status="positive" if positive else verdict)
    return cancer_numbers(findings, Case("c", columns), trust_reader)[0]


@pytest.mark.parametrize(
    ("statuses", "stated", "cancers"),
    [
        ("-+", {"isup": "3"}, [2]),
        ("+", {"label": "1"}, [1]),
        ("+", {"isup": "1"}, []),
        ("+", {"label": "0", "trust_reader": True}, []),
        ("--", {}, []),
        ("+++", {"cancer_lesions": "2 3"}, [2, 3]),
        ("+-+", {"trust_reader": True}, [1, 3]),
    ],
)
def test_which_lesions_are_cancer(statuses, stated, cancers):
    assert numbers(statuses, **stated) == cancers


@pytest.mark.parametrize(
    ("statuses", "stated", "cause"),
    [
        ("+", {}, "no biopsy result"),
        ("", {"verdict": "not assessed"}, "leaves it not assessed"),
        ("++", {"isup": "2"}, "several suspicious lesions"),
        ("+", {"cancer_lesions": "2"}, "no lesion of its review"),
        ("+", {"cancer_lesions": "1", "isup": "0"}, "benign biopsy"),
        ("+", {"isup": "3+4"}, "highest grade"),
        ("+", {"isup": "1", "label": "1"}, "contradicts"),
    ],
)
def test_what_is_not_proven_is_refused(statuses, stated, cause):
    with pytest.raises(InputError, match=cause):
        numbers(statuses, **stated)


def test_a_signed_result_is_a_reference_for_its_own_images_only(cohort, tmp_path):
    (first := cohort.with_name("reviewed.csv")).write_text("\n".join(cohort.read_text().splitlines()[:2]))
    folder = detect(first, tmp_path, "--cohort-zones").folder
    own, other = read_cohort(cohort)[:2]

    def is_cancer(case, lesions=folder, **columns):
        row = case.columns | {"lesions": str(lesions)} | columns
        return make_trainer("default", {}).prepare(Case(case.name, row))[1]["positive"]

    with pytest.raises(InputError, match="no reader has reviewed"):
        is_cancer(own, isup="2")
    done = run("review", first, "-o", tmp_path, "--reader", "Doe^Jane", "--category", "1=4")
    assert done.status == 0, done.err
    assert (is_cancer(own, isup="2"), is_cancer(own, isup="0")) == (True, False)
    with pytest.raises(InputError, match="no biopsy result"):
        is_cancer(own, folder / "reviewed-lesions.nii.gz")
    with pytest.raises(InputError, match="of other images"):
        is_cancer(other, isup="2")
    assert run("review", folder, "--reader", "Doe^Jane", "--category", "1=2").status == 0
    assert not is_cancer(own), "the reader suspects nothing now"
    assert run("retire", folder.name, "-o", tmp_path, "--reason", "wrong patient").status == 0
    with pytest.raises(InputError, match="retired"):
        is_cancer(own)
