"""Whatever the source's character set, all text reads back as it was."""

import io

import pydicom
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydicom import FileMetaDataset, uid

from pcadtool.outputs.dicom import Context, person_name
from pcadtool.results.headers import item
from pcadtool.results.provenance import Provenance
from tests.support.running import call, detect, run, write_study

SETS = [None, "ISO_IR 100", "ISO_IR 101", "ISO_IR 144", "ISO_IR 13", "GB18030", "ISO_IR 192"]
SETS += [["", "ISO 2022 IR 87"], ["ISO 2022 IR 13", "ISO 2022 IR 87"], ["", "ISO 2022 IR 149"]]
WORDS = ["Doe", "s/mm²", "±", "Müller", "Łódź", "Иван", "佐藤", "ﾔﾏﾀﾞ", "홍길동", "^", " a"]
TEXTS = st.lists(st.sampled_from(WORDS), max_size=3).map(lambda words: "".join(words).strip("^ "))


def written(character_set, text, name=""):
    dataset = item(SOPClassUID=uid.Comprehensive3DSRStorage, SOPInstanceUID="1", ContentSequence=[item(TextValue=text)])
    dataset.add(person_name("VerifyingObserverName", name))
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    source = item(SpecificCharacterSet=character_set) if character_set else item()
    return pydicom.dcmread(io.BytesIO(Context(source, Provenance(fingerprint="")).encode(dataset)))


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(st.sampled_from(SETS), TEXTS, TEXTS)
def test_all_text_reads_back(character_set, text, name):
    read = written(character_set, text, name)
    assert (read.ContentSequence[0].TextValue, read.VerifyingObserverName) == (text, name)


@pytest.mark.parametrize(
    ("source", "text", "chosen"),
    [
        (None, "s/mm2", None),
        (None, "s/mm²", "ISO_IR 192"),
        ("ISO_IR 100", "s/mm²", "ISO_IR 100"),
        ("ISO_IR 144", "s/mm²", "ISO_IR 192"),
        ("ISO_IR 13", "佐藤", "ISO_IR 192"),
        (["", "ISO 2022 IR 87"], "佐藤", ["", "ISO 2022 IR 87"]),
        (["", "ISO 2022 IR 87"], "±", "ISO_IR 192"),
    ],
)
def test_the_sources_set_is_kept_where_it_has_the_text(source, text, chosen):
    assert written(source, text).get("SpecificCharacterSet") == chosen


@pytest.mark.slow
def test_a_japanese_reader_signs_a_study_in_katakana(datasets, tmp_path):
    for dataset in datasets:
        dataset.SpecificCharacterSet, dataset.PatientName = "ISO_IR 13", "ﾔﾏﾀﾞ^ﾀﾛｳ"
    study = write_study(datasets, tmp_path / "in")
    folder = detect(study, tmp_path / "out").folder
    assert run("review", study, "-o", tmp_path / "out", "--reader", "佐藤^花子", "--category", "1=4").status == 0
    assert {str(pydicom.dcmread(path).PatientName) for path in folder.glob("*.dcm")} == {"ﾔﾏﾀﾞ^ﾀﾛｳ"}
    dumped = call("dsrdump", "+U8", folder / "report.dcm").out
    assert "佐藤^花子" in dumped
    assert "ﾔﾏﾀﾞ^ﾀﾛｳ" in dumped
