"""Which two runs are of one case."""

from dataclasses import replace

import pytest

from pcadtool.results.identity import Evidence, Identity, identifier
from pcadtool.store.identity import Claim, may_be_same_case, same_case


def claim(name="", birth_date="", **facts):
    identity = {key: facts.pop(key) for key in list(facts) if key in Identity.__annotations__}
    return Claim(Identity(**{"case": "HE1"} | identity), Evidence(**facts), name, birth_date)


OLD, NEW = {"pixels": ("old",)}, {"pixels": ("new",)}
STUDY = {"images_uid": "1.2", "patient_id": "A"}
FORMAT_1 = {"geometry": (9.0, 9.0)}


@pytest.mark.parametrize(
    ("old", "new", "same"),
    [
        (claim(**OLD), claim(**OLD), True),
        (claim(**OLD), claim(**NEW), False),
        (claim(**OLD), claim(patient_id="A", **OLD), True),
        (claim(patient_id="A", **OLD), claim(patient_id="B", **OLD), False),
        (claim(patient_id="A", **OLD), claim(patient_id="A", **NEW), False),  # another of the patient's slides
        (claim(patient_id="A", specimen="1", **OLD), claim(patient_id="A", specimen="1", **NEW), True),
        (claim(specimen="1", **OLD), claim(specimen="1", **NEW), False),
        (claim(listed=True, **OLD), claim(listed=True, **NEW), True),
        (claim(listed=True, **OLD), claim(**NEW), False),
        (claim(listed=True, patient_id="A", **OLD), claim(listed=True, **NEW), False),
        (claim(listed=True, accession="1", **OLD), claim(listed=True, accession="2", **NEW), False),
        (claim(**STUDY, **OLD), claim(**STUDY, **NEW), True),
        (claim(**STUDY, **OLD), claim(**STUDY | {"patient_id": "B"}, **NEW), False),
        (claim(listed=True, **STUDY, **OLD), claim(listed=True, **STUDY | {"images_uid": "1.3"}, **NEW), False),
        (claim(patient_issuer="X", **STUDY, **OLD), claim(patient_issuer="Y", **STUDY, **NEW), False),
        (claim(listed_patient="a", **STUDY, **OLD), claim(listed_patient="b", **STUDY, **NEW), False),
        (claim("doe", **STUDY, **OLD), claim("roe", **STUDY, **NEW), False),
        (claim("deo", **STUDY, **OLD), claim("doe", **STUDY, **OLD), True),  # a misspelling was corrected
        (claim("", "19500101", **STUDY, **OLD), claim("", "19600101", **STUDY, **NEW), False),
        (claim(study_date="2020-01-01", **STUDY, **OLD), claim(study_date="2021-01-01", **STUDY, **NEW), False),
        (claim(images_uid="1.2", **OLD), claim(images_uid="1.2", **NEW), False),
        (claim(images_uid="1.2", **OLD), claim(images_uid="1.2", pixels=("old", "late series")), True),
        (claim(**FORMAT_1), claim(**FORMAT_1, **NEW), False),
        (claim(patient_id="A", **FORMAT_1), claim(patient_id="A", **FORMAT_1, **NEW), True),
        (claim(patient_id="A", **FORMAT_1), claim(patient_id="A", geometry=(9.0, 8.0), **NEW), False),
        (claim(listed=True, **FORMAT_1), claim(listed=True, patient_id="A", **FORMAT_1, **NEW), True),
        (claim(listed=True, **FORMAT_1), claim(listed=True, geometry=(9.0, 8.0), **NEW), False),
    ],
)
def test_same_case(old, new, same):
    assert same_case(old, new) is same


def test_a_failure_outdates_only_what_could_be_its_own():
    old = claim(patient_id="A", place=1, **OLD)
    failed = replace(old, evidence=Evidence(place=1))
    assert may_be_same_case(old, failed)
    assert not may_be_same_case(old, claim(patient_id="B", place=1))
    assert not may_be_same_case(old, claim(place=1))
    assert not may_be_same_case(old, claim(patient_id="A", place=2))


@pytest.mark.parametrize("text", ["", " ", "ANON", "Anonymous", "anonymized", "0000", "UNKNOWN", "N/A", "XXXX"])
def test_placeholders_identify_nobody(text):
    assert identifier(text) is None


@pytest.mark.parametrize("text", ["A", "X", "1", "ANON12", "Anonymous-7", "anonymized3", "0001", "NA12"])
def test_short_and_anonymised_identifiers_count(text):
    assert identifier(text) == text
