"""No case holds two examinations' files, and every file is part of a case, a named failure or a counted skip."""

import builtins
import copy
import os
import shutil
import subprocess
import tracemalloc
import zipfile
import zlib

import numpy as np
import pytest
from PIL import Image
from pydicom import uid

from pcadtool.errors import IncompleteStudyError, InputError
from pcadtool.inputs import studies
from pcadtool.inputs.cases import Case, find_cases, find_studies
from pcadtool.inputs.dicom import pixels, series
from pcadtool.inputs.files import index
from pcadtool.inputs.files.listing import ChangedInputError
from pcadtool.inputs.studies import load_study
from tests.support import exports as x
from tests.support.running import run, write_study

BLANK = {"PatientID": "", "PatientName": "", "PatientBirthDate": ""}


@pytest.fixture
def images(pristine):
    return copy.deepcopy(x.of(pristine, "t2w", "adc", "hbv"))


@pytest.fixture
def source(study, tmp_path):
    for number in "356":
        shutil.copytree(study / number, tmp_path / "Smith^John" / number)
    return tmp_path / "Smith^John"


def second(datasets, **values):
    """Return other pixels under the same UIDs."""
    return x.edit(x.repaint(copy.deepcopy(datasets), lambda pixels: pixels + 7), **values)


def darkest(case):
    """Return a value that only one examination's pixels have, for each image."""
    return [volume.array.min() for volume in load_study(case)[0].volumes]


@pytest.mark.parametrize(
    "mark",
    [
        {"PatientID": "other"},
        {"StudyDate": "20190304"},
        {"StudyTime": "235900"},
        {"FrameOfReferenceUID": "1.2.3"},
        {"DeviceSerialNumber": "2"},
    ],
    ids=lambda mark: min(mark),
)
def test_whole_examinations_under_one_uid_are_split(mark, images, tmp_path):
    first = x.edit(images, **BLANK)
    cases = find_cases([write_study(first + second(first, **mark), tmp_path)]).cases
    assert len({case.name for case in cases}) == 2
    assert {case.study.uid for case in cases} == {first[0].StudyInstanceUID}
    one, other = sorted(map(darkest, cases))
    assert np.subtract(other, one).tolist() == [7, 7, 7]


@pytest.mark.parametrize(
    ("marks", "expected"),
    [
        ({"StudyDate": "20190304"}, "differ in study date"),
        ({"StudyTime": "235900"}, "differ in study time"),
        ({"FrameOfReferenceUID": "1.2.3", "DeviceSerialNumber": "2"}, "frame of reference"),
    ],
)
def test_parts_of_two_examinations_are_refused(marks, expected, images, tmp_path):
    x.edit(images, **BLANK, DeviceSerialNumber="1")
    x.edit(x.of(images, "adc", "hbv"), **marks)
    with pytest.raises(InputError, match=f"two examinations share.*{expected}"):
        x.load(write_study(images, tmp_path))


def test_a_map_from_a_workstation_belongs_to_its_scan(images, study, tmp_path):
    x.edit(x.of(images, "adc"), Manufacturer="Workstation", AcquisitionDate="20300101")
    x.assert_same_images(x.load(write_study(images, tmp_path)), x.load(study))


def test_examinations_that_only_their_pixels_tell_apart_are_refused(images, tmp_path):
    with pytest.raises(InputError, match="different images have the same header"):
        x.load(write_study(images + second(images), tmp_path))


def test_examinations_that_only_their_series_numbers_tell_apart_are_refused(images, tmp_path):
    again = [d for number in (3, 5, 6) for d in x.clone([d for d in images if d.SeriesNumber == number], number)]
    with pytest.raises(InputError, match="series numbers repeat"):
        x.load(write_study(images + x.edit(again, AcquisitionTime="235900"), tmp_path))


@pytest.mark.parametrize("moment", ["after sorting", "after the headers"])
def test_a_file_overwritten_under_the_same_uids_and_times_is_noticed(moment, source, monkeypatch):
    (case,) = find_cases([source]).cases
    case.check_unchanged()

    def overwrite():
        victim = min((source / "5").iterdir())
        before = victim.stat()
        victim.write_bytes(victim.read_bytes()[:-2] + b"\1\1")
        while victim.stat().st_ctime_ns == before.st_ctime_ns or victim.stat().st_mtime_ns != before.st_mtime_ns:
            os.utime(victim, ns=(before.st_atime_ns, before.st_mtime_ns))

    if moment == "after sorting":
        overwrite()
    else:
        choose_in = studies.choose_in
        monkeypatch.setattr(studies, "choose_in", lambda *a, **k: (choose_in(*a, **k), overwrite()))
    with pytest.raises(ChangedInputError):
        load_study(case)
    with pytest.raises(ChangedInputError):
        case.check_unchanged()


def test_another_patient_is_noticed_where_the_file_system_keeps_no_times(images, tmp_path):
    (case,) = find_cases([write_study(images, tmp_path)]).cases
    for files in case.study.series.values():
        files[:] = [file._replace(stamp=None) for file in files]
    write_study(x.edit(images, PatientID="next"), tmp_path)
    with pytest.raises(ChangedInputError):
        load_study(case)


def test_a_row_with_a_study_and_a_slide_is_refused(study, slide_path):
    with pytest.raises(InputError, match="both `study` and `slide`"):
        Case("a", {"study": str(study), "slide": str(slide_path)}).scanned()


def zipped(path, members):
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)


def forbid(monkeypatch, owner, function, victim):
    """Permissions do not bind root, as whom the tests may run."""
    original = getattr(owner, function)

    def guarded(path, *arguments, **options):
        if str(path) == str(victim):
            raise PermissionError(13, "Permission denied")
        return original(path, *arguments, **options)

    monkeypatch.setattr(owner, function, guarded)


MIGHT_BE_A_CASE = {
    "broken zip": ("Jones.zip", lambda path, _: path.write_bytes(b"PK\3\4"), "zip cannot be opened"),
    "zip in a zip": ("Jones.zip", lambda path, _: zipped(path, {"Jones.zip": b"PK"}), "inside a zip"),
    "slide in a zip": ("Jones.zip", lambda path, _: zipped(path, {"Jones.svs": b"II"}), "inside a zip"),
    "another archive": ("Jones.7z", lambda path, _: path.write_bytes(b"7z"), "unpack it"),
    "damaged DICOM": ("Jones", lambda path, _: path.write_bytes(bytes(128) + b"DICM\2\0\1"), "damaged"),
    "DICOM of zeros": ("IM0001", lambda path, _: path.write_bytes(bytes(5000)), "damaged"),
    "unreadable file": ("Jones", lambda p, patch: (p.touch(), forbid(patch, builtins, "open", p)), "permissions"),
    "unreadable folder": ("Jones", lambda p, patch: (p.mkdir(), forbid(patch, os, "scandir", p)), "permissions"),
}


@pytest.mark.parametrize("form", MIGHT_BE_A_CASE)
def test_whatever_might_be_a_case_fails_under_a_private_name_that_finds_it(form, source, monkeypatch):
    name, make, expected = MIGHT_BE_A_CASE[form]
    make(source / name, monkeypatch)
    done = run("inspect", source)
    (line,) = done.err.splitlines()
    assert done.status == 1
    assert expected in line
    assert "the only axial ADC map" in done.out
    assert "Jones" not in line
    assert "Smith" not in line
    command = [str(source) if word == "INPUT" else word for word in line.split("`")[1].split()]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout == f"{source / name}\n"


def test_an_input_is_named_by_its_number(source, tmp_path):
    (tmp_path / "Jones.zip").write_bytes(b"PK\3\4")
    (tmp_path / "Jones").mkdir()
    found = find_cases([source, tmp_path / "Jones.zip", tmp_path / "Jones"])
    assert [name for name, _ in found.failures] == ["input-2", "input-3"]
    assert isinstance(found.failures[0][1], IncompleteStudyError)
    assert "Jones" not in repr(found.failures)


def test_strays_are_only_counted(source, result):
    (source / "VIEWER").mkdir()
    Image.new("RGB", (640, 480)).save(source / "VIEWER/start.tif")
    Image.new("RGB", (64, 64)).save(source / "hospital.tif")
    for name in ("DICOMDIR", "notes.txt", "._Jones.zip", "3/._1.dcm", "3/.DS_Store", "._slide.svs", "list.csv"):
        (source / name).write_bytes(b"\0\5\x16\7")
    shutil.copy(result.folder / "report.dcm", source)
    (source / "link").symlink_to("nowhere")
    found = find_cases([source])
    assert (len(found.cases), found.failures) == (1, [])
    assert found.skipped_note == (
        "passed over 1 broken link(s) or special file(s), 9 stray file(s), 1 DICOM file(s) other than MR images"
    )
    assert [file.path for file in found.cohorts] == [str(source / "list.csv")]


def test_an_untiled_tiff_beside_a_study_is_a_case(source):
    Image.new("RGB", (600, 400), "pink").save(source / "core.tif")
    done = run("inspect", source)
    assert done.status == 1
    assert done.err.startswith("error: core: the slide has no resolution")


def test_an_inbox_may_be_empty_and_its_logos_are_never_slides(tmp_path):
    Image.new("RGB", (64, 64)).save(tmp_path / "patch.tif")
    found = find_studies([tmp_path], inbox=True)
    assert (found.cases, found.failures) == ([], [])
    assert [case.name for case in find_studies([tmp_path]).cases] == ["patch"]


@pytest.mark.parametrize(("module", "function"), [(series, "frames_of"), (pixels, "_pixel_data"), (index, "identify")])
def test_our_own_bugs_are_not_called_damage(module, function, source, monkeypatch):
    monkeypatch.setattr(module, function, lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        x.load(source)


@pytest.mark.parametrize("element", [b"\x09\0\x10\x10OB", b"\x29\0\x10\x10OB", b"\xe0\x7f\x10\0OW"])
def test_a_deflated_bomb_is_refused_without_being_inflated(element, images, tmp_path):
    write_study(x.encode(images, uid.DeflatedExplicitVRLittleEndian), tmp_path)
    victim = min((tmp_path / "3").iterdir())
    content = victim.read_bytes()
    start = 144 + int.from_bytes(content[140:144], "little")
    plain = zlib.decompress(content[start:], -15)
    header = plain[: plain.index(b"\x10\0\x10\0PN" if element[0] == 9 else b"\xe0\x7f\x10\0OW")]
    packer = zlib.compressobj(wbits=-15)
    packed = packer.compress(header + element + b"\0\0" + (2**30).to_bytes(4, "little"))
    packed += packer.flush(zlib.Z_FULL_FLUSH)
    megabyte = packer.compress(bytes(2**20)) + packer.flush(zlib.Z_FULL_FLUSH)
    victim.write_bytes(content[:start] + packed + megabyte * 1024 + packer.flush())
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="past the limits"):
            load_study(Case("a", {"study": str(tmp_path)}))
        assert tracemalloc.get_traced_memory()[1] < 50 * 2**20
    finally:
        tracemalloc.stop()


@pytest.fixture
def identified(monkeypatch):
    """The files that sorting opens, with an index that keeps even a few new files."""
    files, identify = [], index.identify
    monkeypatch.setattr(index, "identify", lambda file: files.append(file.path) or identify(file))
    monkeypatch.setattr(index, "map_in_halves", lambda function, items, at_least: list(map(function, items)))
    monkeypatch.setattr(index, "MIN_FILES", 1)
    monkeypatch.setattr(index, "SETTLED_NS", -(10**9))
    return files


def test_only_changed_files_are_read_again(identified, source, images, tmp_path):
    first = find_cases([source], tmp_path / "out")
    identified.clear()
    assert find_cases([source], tmp_path / "out") == first
    assert not identified
    victim = min((source / "3").iterdir())
    x.edit(images, PatientID="the next patient")[0].save_as(victim, enforce_file_format=True)
    (case,) = find_cases([source], tmp_path / "out").cases
    assert identified == [str(victim)]
    with pytest.raises(InputError, match="disagree about PatientID"):
        load_study(case)


def test_the_index_does_not_depend_on_names_or_birth_dates(identified, images, tmp_path):
    stored = []
    for name, born in (("Smith", "19500101"), ("Jones", "19611231")):
        find_cases([write_study(x.edit(images, PatientName=name, PatientBirthDate=born), tmp_path / name)], tmp_path)
        assert name not in (tmp_path / index.NAME).read_text()
        stored.append(set(index._load(tmp_path / index.NAME).values()))
    assert len(stored[0]) == 3
    assert stored[0] == stored[1]


@pytest.mark.parametrize("content", ["", "[]", '{"version": 0}'])
def test_a_damaged_index_is_started_afresh(content, identified, source, tmp_path):
    (tmp_path / index.NAME).write_text(content)
    assert find_cases([source], tmp_path) == find_cases([source])
    assert index._load(tmp_path / index.NAME)


def test_dicom_slides_that_share_their_uids_are_each_a_case(images, tmp_path):
    (level,) = x.edit(images[:1], SOPClassUID=uid.VLWholeSlideMicroscopyImageStorage, **BLANK)
    for folder in "abc":
        write_study([level, level], tmp_path / folder)
    cases = find_cases([tmp_path]).cases
    assert [len(case.files) for case in cases] == [2, 2, 2]
    assert cases[0].name == level.SeriesInstanceUID
