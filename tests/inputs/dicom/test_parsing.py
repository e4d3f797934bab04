"""The header parser against pydicom, on damaged files, and inside another program."""

import contextlib
import io
import subprocess
import sys
import warnings
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pydicom
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from pydicom import DataElement, config, uid
from pydicom.data import get_charset_files
from pydicom.datadict import dictionary_VR, tag_for_keyword

from pcadtool.errors import InputError
from pcadtool.inputs.cases import find_cases
from pcadtool.inputs.dicom.attributes import Attributes
from pcadtool.inputs.dicom.copied import dataset_of
from pcadtool.inputs.dicom.frames import frames_of
from pcadtool.inputs.dicom.headers import read_header
from pcadtool.inputs.dicom.pixels import read_pixels
from pcadtool.inputs.dicom.tags import TAGS
from pcadtool.inputs.files.identity import Content, identify
from pcadtool.inputs.files.listing import File
from pcadtool.inputs.studies import load_study
from tests.support import exports as x
from tests.support.headers import Sample, check_damaged, check_valid
from tests.support.running import write_study


def test_tags_are_the_standards():
    assert {keyword: (tag_for_keyword(keyword), dictionary_VR(keyword)) for keyword in TAGS} == TAGS


def test_real_files_read_as_in_pydicom(data):
    compared = 0
    for folder in (data / "dicom").iterdir():
        for path in sorted(folder.rglob("*.dcm"))[:3]:
            header, expected = read_header(File(str(path))), pydicom.dcmread(path, force=True)
            tags = {int(tag) for tag in (*expected.file_meta.keys(), *expected.keys()) if tag.group < 0x7FE0}
            assert set(header.elements) == tags
            assert Attributes(header).text("SOPInstanceUID") == expected.SOPInstanceUID
            if identify(File(str(path))).content is Content.MR:
                np.testing.assert_array_equal(read_pixels(File(str(path)))[1].squeeze(), expected.pixel_array)
                compared += 1
    assert compared >= 8


@pytest.mark.parametrize("wrapping", ["whole", "meta only", "preamble only", "bare"])
@pytest.mark.parametrize("syntax", [uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian, uid.ExplicitVRBigEndian])
def test_random_headers_read_as_written_and_as_in_pydicom(syntax, wrapping):
    for seed in range(40):
        sample = Sample(seed, syntax, wrapping)
        check_valid(sample)
        check_damaged(sample)


@pytest.mark.parametrize("first", [b"", b"\x11\0\x10\0\4\0\0\0ACME"])
def test_a_length_that_spells_a_vr_in_a_nested_unknown_sequence(first, tmp_path):
    item, end = b"\xfe\xff\0\xe0" + b"\xff" * 4, b"\xfe\xff\x0d\xe0\0\0\0\0\xfe\xff\xdd\xe0\0\0\0\0"
    content = first + b"\x11\0\1\x10DA\0\0" + bytes(16_708) + b"\x11\0\2\x10" + b"\xff" * 4 + item + end
    unknown = b"\x09\0\1\x10UN\0\0" + b"\xff" * 4 + item + content + end
    (tmp_path / "a").write_bytes(b"\x08\0\x60\0CS\2\0MR" + unknown + b"\x10\0\x20\0LO\2\0P1")
    assert Attributes(read_header(File.at(tmp_path / "a"))).text("PatientID") == "P1"


@pytest.mark.parametrize("name", ["chrH31", "chrH32", "chrI2", "chrX1", "chrX2", "chrRuss", "chrKoreanMulti"])
def test_names_read_as_in_pydicom(name):
    (path,) = get_charset_files(f"{name}.dcm")
    header, expected = read_header(File(path)), str(pydicom.dcmread(path).PatientName)
    assert not expected.isascii()
    assert Attributes(header).text("PatientName").rstrip("=") == str(dataset_of(header).PatientName) == expected


@pytest.fixture(scope="module")
def samples(pristine):
    few = x.repaint(x.clone(x.of(pristine, "dwi")[:3], 4), lambda pixels: pixels[:4, :4])
    datasets = [*x.enhanced(few)]
    syntaxes = (uid.ImplicitVRLittleEndian, uid.DeflatedExplicitVRLittleEndian, uid.RLELossless)
    datasets += [x.encode([dataset], syntax)[0] for dataset, syntax in zip(few, syntaxes, strict=True)]
    streams = [io.BytesIO() for _ in datasets]
    for dataset, stream in zip(datasets, streams, strict=True):
        dataset.save_as(stream, enforce_file_format=True)
    return [stream.getvalue() for stream in streams]


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(st.integers(0, 3), st.integers(0, 2**32))
@example(which=0, seed=1216)  # a transfer syntax that ends in a full stop
def test_any_damage_is_an_input_error_and_never_a_warning(samples, tmp_path_factory, which, seed):
    rng, content = np.random.default_rng(seed), bytearray(samples[which])
    for place in rng.integers(132, len(content), rng.integers(1, 5)):
        content[place] = rng.choice([0, 255, rng.integers(256)])
    path = tmp_path_factory.getbasetemp() / "damaged.dcm"
    path.write_bytes(content[: rng.integers(len(content))] if rng.random() < 0.2 else content)
    file = File.at(path)
    with warnings.catch_warnings(action="error"), contextlib.suppress(InputError):
        identity = identify(file)
        header = read_header(file)
        str(dataset_of(header))
        frames = frames_of(file, header, identity)
        assert len(read_pixels(file)[1]) >= len(frames)


INVALID = {
    "SpecificCharacterSet": "ISO IR 100",
    "PatientName": "Müller^" + "J" * 80,
    "PatientBirthDate": "unknown",
    "PatientSex": "männlich",
    "AccessionNumber": "A" * 40,
    "StudyInstanceUID": "1.02.anonymous",
    "PatientSize": "1.83000000000000000001",
}


def with_invalid_values(datasets):
    for dataset in datasets:
        for keyword, value in INVALID.items():
            dataset.add(DataElement(keyword, dictionary_VR(keyword), value, validation_mode=config.IGNORE))
    return datasets


def test_invalid_values_are_read_quietly_from_several_threads(datasets, study, tmp_path, capfd):
    with warnings.catch_warnings(action="ignore"), zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        images = with_invalid_values(x.of(datasets, "t2w", "adc", "hbv"))
        for path in write_study(images, tmp_path / "in").rglob("*.dcm"):
            archive.write(path, path.name)

    def read(_):
        found, source = load_study(find_cases([tmp_path / "a.zip"]).cases[0])
        return found, {keyword: str(source.slices[0].header.get(keyword)) for keyword in INVALID}

    with warnings.catch_warnings(action="error"), ThreadPoolExecutor(4) as pool:
        loaded = list(pool.map(read, range(4)))
    for found, values in loaded:
        x.assert_same_images(found, x.load(study))
        assert values == INVALID | {"SpecificCharacterSet": "ISO_IR 100", "PatientSize": "1.83"}
    assert capfd.readouterr() == ("", "")


def test_reading_switches_nothing_and_inspect_needs_no_heavy_library(study):
    program = f"""
import sys
from pcadtool.cli import main
assert main(["inspect", {str(study)!r}]) == 0
assert not {{"pydicom", "scipy", "openslide"}} & set(sys.modules)
from pydicom import config
before = config.settings.reading_validation_mode
import pcadtool.inputs.studies, pcadtool.inputs.slides.files
assert config.settings.reading_validation_mode == before
"""
    subprocess.run([sys.executable, "-c", program], check=True, capture_output=True)


@pytest.mark.filterwarnings("ignore")  # for writing the input; the other process sees every warning
def test_the_api_says_nothing_about_invalid_values(datasets, tmp_path):
    images = with_invalid_values(x.of(datasets, "t2w", "adc", "hbv"))
    for dataset in images:  # and as anonymisers and workstations leave them
        x.edit([dataset], SeriesInstanceUID=uid.generate_uid(), SOPClassUID=uid.SecondaryCaptureImageStorage)
    source = write_study(images, tmp_path / "in")
    program = f"import pcadtool; pcadtool.detect({str(source)!r}).write({str(tmp_path / 'out')!r})"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    assert list(tmp_path.glob("out/*/report.dcm"))
