"""Series as other scanners, archives and anonymisers write them."""

import copy
import struct
import zipfile
import zlib
from functools import partial

import inflate64
import numpy as np
import pydicom
import pytest
from pydicom import Dataset, uid

from pcadtool.errors import InputError
from pcadtool.inputs.cases import find_cases
from pcadtool.inputs.studies import load_study
from tests.support import exports as x
from tests.support import scans
from tests.support.running import call, write_study

NO_GEOMETRY = dict.fromkeys(("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing"))


@pytest.fixture
def images(pristine):
    return copy.deepcopy(x.of(pristine, "t2w", "adc", "hbv"))


@pytest.fixture
def raw(pristine):
    return copy.deepcopy(x.of(pristine, "t2w", "dwi"))


@pytest.fixture(scope="module")
def clean(study):
    return x.load(study)


@pytest.fixture(scope="module")
def clean_dwi(pristine, tmp_path_factory):
    return x.load(write_study(x.of(pristine, "t2w", "dwi"), tmp_path_factory.mktemp("dwi")))


def edited(datasets, role, **values):
    x.edit(x.of(datasets, role), **values)
    return datasets


def rival(datasets, role, **values):
    """Add a later series of noise, which would win but for `values`."""
    return datasets + x.noise(x.clone(x.of(datasets, role), 40, AcquisitionTime="235900", **values))


def filed_picture(datasets, **values):
    first = x.of(datasets, "t2w")[0]
    picture = x.clone([first], 3, ImageType=["DERIVED", "SECONDARY", "OTHER"], **values)
    return datasets + x.noise(x.edit(picture, SeriesInstanceUID=first.SeriesInstanceUID))


def exported_again(datasets, end=None):
    return datasets + [d for n in (3, 5, 6) for d in x.clone([d for d in datasets if d.SeriesNumber == n][:end], n)]


def negative(datasets):
    x.repaint(x.of(datasets, "t2w"), lambda pixels: 4095 - pixels)
    return edited(datasets, "t2w", PhotometricInterpretation="MONOCHROME1")


SAME = {
    **{
        f"a T2w named {name}": partial(edited, role="t2w", SeriesDescription=name)
        for name in ("AX T2 NO FS", "t2 before fatsat", "tse_tra_like_DWI", "T2 angled as ADC", "t2 from scout")
    },
    "a T2w named without FS, and no scan options": partial(
        edited, role="t2w", SeriesDescription="T2 w/o fat sat", ScanOptions=None
    ),
    "a rival named fat-suppressed": partial(rival, role="t2w", SeriesDescription="T2 SPAIR", ScanOptions=""),
    "an uncorrected T2w": lambda d: rival(
        edited(d, "t2w", ImageType=["ORIGINAL", "PRIMARY", "M", "DIS2D"]),
        "t2w",
        ImageType=["ORIGINAL", "PRIMARY", "M", "ND"],
    ),
    "an uncorrected ADC": partial(rival, role="adc", SeriesDescription="ep2d_ADC_ND"),
    "a captured copy of the T2w": partial(rival, role="t2w", SOPClassUID=uid.SecondaryCaptureImageStorage),
    "a planning picture without geometry": partial(filed_picture, **NO_GEOMETRY),
    "a planning picture on a slice": filed_picture,
    "exported twice": exported_again,
    "exported again in part": partial(exported_again, end=7),
    "an ADC as secondary capture": partial(edited, role="adc", SOPClassUID=uid.SecondaryCaptureImageStorage),
    "a series UID per slice": lambda d: [x.edit([one], SeriesInstanceUID=uid.generate_uid())[0] for one in d],
    "one instance UID for all": partial(x.edit, SOPInstanceUID="1.2.3"),
    "a series that is not needed and has no geometry": partial(rival, role="t2w", **NO_GEOMETRY),
    "MONOCHROME1 as a wish for display": partial(x.edit, PhotometricInterpretation="MONOCHROME1"),
    "MONOCHROME1 in JPEG Lossless": lambda d: x.edit(x.jpeg_lossless(d), PhotometricInterpretation="MONOCHROME1"),
}


@pytest.mark.parametrize("form", SAME)
def test_same_images(form, images, clean, tmp_path):
    x.assert_same_images(x.load(write_study(SAME[form](images), tmp_path)), clean)


def test_a_negative_is_turned_back_but_never_a_map(images, clean, tmp_path):
    x.repaint(x.of(images, "adc"), lambda pixels: 4095 - pixels)
    found = x.load(write_study(edited(negative(images), "adc", PhotometricInterpretation="MONOCHROME1"), tmp_path))
    np.testing.assert_array_equal(found.t2w.array, clean.t2w.array - clean.t2w.array.min())
    np.testing.assert_array_equal(found.adc.array, 4095 - clean.adc.array)


def with_commas(folder, *keywords):
    """Edit the saved bytes, since pydicom will not write such a number."""
    for path in folder.rglob("*.dcm"):
        dataset, content = pydicom.dcmread(path), bytearray(path.read_bytes())
        for element in filter(None, map(dataset.get_item, keywords)):
            content[element.value_tell : element.value_tell + element.length] = element.value.replace(b".", b",")
        path.write_bytes(content)
    return folder


def test_decimal_commas(images, clean, tmp_path):
    x.edit(x.repaint(x.of(images, "adc"), lambda pixels: 2 * pixels + 1), RescaleSlope=0.5, RescaleIntercept=-0.5)
    write_study(x.edit(images, PatientWeight=77.5), tmp_path)
    keywords = "RescaleSlope RescaleIntercept PixelSpacing ImagePositionPatient ImageOrientationPatient EchoTime"
    (case,) = find_cases([with_commas(tmp_path, "PatientWeight", *keywords.split())]).cases
    found, source = load_study(case)
    x.assert_same_images(found, clean)
    assert source.slices[0].header.PatientWeight == 77.5


def test_a_slope_that_is_no_number_is_refused(images, tmp_path):
    write_study(edited(images, "adc", RescaleSlope="0.7531"), tmp_path)
    for path in (tmp_path / "5").iterdir():
        path.write_bytes(path.read_bytes().replace(b"0.7531", b"0.7.31", 1))
    with pytest.raises(InputError, match="series 5: an image's rescale slope or intercept is not a number"):
        x.load(tmp_path)


@pytest.mark.parametrize("option", ["+tb", "+ti -F", "+te -e"], ids=["big endian", "no preamble", "undefined lengths"])
def test_as_dcmtk_rewrites_it(option, images, clean, tmp_path):
    for path in write_study(x.enhanced(images), tmp_path).rglob("*.dcm"):
        assert call("dcmconv", *option.split(), path, path).status == 0
    x.assert_same_images(x.load(tmp_path), clean)


def zip_with(method, pack, folder, path):
    """Write the members packed but marked as stored, and then state their true method, size and checksum."""
    with zipfile.ZipFile(path, "w") as archive:
        for number, file in enumerate(sorted(folder.rglob("*.dcm"))):
            content = file.read_bytes()
            archive.writestr(info := zipfile.ZipInfo(str(number)), pack(content))
            info.compress_type, info.file_size, info.CRC = method, len(content), zlib.crc32(content)
    return path


def deflate64(content):
    deflater = inflate64.Deflater()
    return deflater.deflate(content) + deflater.flush()


def test_deflate64_and_unknown_compression(images, clean, tmp_path):
    folder = write_study(images, tmp_path / "in")
    x.assert_same_images(x.load(zip_with(9, deflate64, folder, tmp_path / "a.zip")), clean)
    with pytest.raises(InputError, match="truncated or damaged"):
        x.load(zip_with(9, lambda content: deflate64(content[:-2] + b"\xff\xff"), folder, tmp_path / "b.zip"))
    ((_, error),) = find_cases([zip_with(98, bytes, folder, tmp_path / "c.zip")]).failures
    assert "compression method 98, which cannot be read; unpack it" in str(error)


@pytest.mark.parametrize(
    ("group", "creator", "element", "vr", "value"),
    [
        (0x0019, "SIEMENS MR HEADER", 0x0C, "IS", int),
        (0x0043, "GEMS_PARM_01", 0x39, "IS", lambda b: [10**9 + b, 8, 0, 0]),
        (0x2001, "PHILIPS IMAGING DD 001", 0x03, "FL", float),
        (0x0065, "Image Private Header", 0x09, "FD", float),
        (0x0065, "Image Private Header", 0x09, "UN", partial(struct.pack, "<d")),
    ],
)
def test_private_b_values_are_found_by_their_creator(group, creator, element, vr, value, raw, clean_dwi, tmp_path):
    for dataset in x.of(raw, "dwi"):
        b_value = round(x.b_value(dataset))
        x.edit(x.strip_b_values([dataset]), Manufacturer="An archive")
        dataset.private_block(group, "SOMEONE ELSE", create=True).add_new(element, "IS", 7)
        dataset.private_block(group, creator, create=True).add_new(element, vr, value(b_value))
    x.assert_same_images(x.load(write_study(raw, tmp_path)), clean_dwi)


def test_philips_scale_slopes_make_series_comparable(phantom, images, tmp_path):
    series = scans.t1_series(phantom)
    expected = x.load(write_study(images + series, tmp_path / "plain"), extras=["t1"])
    for dataset in series:
        factor = dataset.SeriesNumber - 18
        x.edit(x.repaint([dataset], lambda pixels, k=factor: k * pixels), RescaleSlope=1.7, RescaleIntercept=0)
        dataset.private_block(0x2005, "Philips MR Imaging DD 001", create=True).add_new(0x0E, "FL", factor)
    found = x.load(write_study(images + series, tmp_path / "scaled"), extras=["t1"])
    assert len(found.spoiled) == 3
    x.assert_same_images(found, expected)


def test_philips_private_sequences_give_the_scale_but_not_the_position(raw, clean_dwi, tmp_path):
    files = x.enhanced(raw)
    for groups in x.of(files, "dwi")[0].PerFrameFunctionalGroupsSequence:
        (hidden,) = x.edit([Dataset()], ImagePositionPatient=[0, 0, 0])
        scale = 1 / groups.PixelValueTransformationSequence[0].RescaleSlope
        hidden.private_block(0x2005, "Philips MR Imaging DD 001", create=True).add_new(0x0E, "FL", scale)
        groups.private_block(0x2005, "Philips MR Imaging DD 005", create=True).add_new(0x0F, "SQ", [hidden])
        groups.PixelValueTransformationSequence[0].RescaleSlope = 3
    x.assert_same_images(x.load(write_study(files, tmp_path)), clean_dwi)


def with_acquired_high_b(raw):
    """Add b = 1400 to the DWI series, as a copy of b = 800."""
    top = [dataset for dataset in x.of(raw, "dwi") if x.b_value(dataset) == 800]
    high = x.edit(x.clone(top, 4), SeriesInstanceUID=top[0].SeriesInstanceUID, DiffusionBValue=1400.0)
    return raw + high


@pytest.mark.parametrize("fault", ["lost", "truncated header", "moved"])
def test_a_fault_in_a_b_value_that_is_not_needed_refuses_nothing(fault, raw, images, clean_dwi, tmp_path):
    datasets = with_acquired_high_b(raw) + x.of(images, "adc")
    index = next(n for n, dataset in enumerate(datasets) if x.role(dataset) == "dwi" and x.b_value(dataset) == 400)
    if fault == "moved":
        x.move([dataset for dataset in x.of(datasets, "dwi") if x.b_value(dataset) == 400], [0, 0, 1.5])
    victim = write_study(datasets, tmp_path) / f"4/{index}.dcm"
    if fault == "lost":
        victim.unlink()
    elif fault == "truncated header":
        victim.write_bytes(victim.read_bytes()[:300])
    np.testing.assert_array_equal(x.load(tmp_path).hbv.array, clean_dwi.dwi[800].array)


def test_a_lost_end_slice_of_the_needed_b_value_is_refused(raw, images, tmp_path):
    with pytest.raises(InputError, match="series 4: slice 18 lacks an image with b = 1400"):
        x.load(write_study(with_acquired_high_b(raw)[:-1] + x.of(images, "adc"), tmp_path))


def test_misplaced_b_values_are_not_called_a_missing_slice(raw, tmp_path):
    x.move([dataset for dataset in x.of(raw, "dwi") if x.b_value(dataset) == 800], [0, 0, 1.5])
    with pytest.raises(InputError, match=r"b = 800 are positioned 1.5 mm apart from those with b = 400"):
        x.load(write_study(raw, tmp_path))


def test_a_study_split_across_uids_is_not_called_incomplete(images, tmp_path):
    for role in ("t2w", "adc", "hbv"):
        edited(images, role, StudyInstanceUID=uid.generate_uid())
    cases = find_cases([write_study(images, tmp_path)]).cases
    assert len(cases) == 3
    for case in cases:
        with pytest.raises(InputError, match="split across 3 Study Instance UIDs"):
            load_study(case)


@pytest.mark.parametrize("values", [{"ScanOptions": "FS"}, {"ScanOptions": None, "SeriesDescription": "T2 FS"}])
def test_a_fat_suppressed_t2w_is_never_used(values, images, tmp_path):
    with pytest.raises(InputError, match="no axial T2w"):
        x.load(write_study(edited(images, "t2w", **values), tmp_path))


def test_acquisition_parameters(raw, images, tmp_path):
    edited(raw, "t2w", AcquisitionMatrix=[0, 200, 100, 0], InPlanePhaseEncodingDirection="ROW", SliceThickness=4.5)
    x.repaint(x.of(raw, "t2w"), lambda pixels: pixels[:, :128])
    field_mm = 256 * raw[0].PixelSpacing[0]
    found = x.load(write_study(raw + x.of(images, "adc", "hbv"), tmp_path)).acquisitions
    assert found["t2w"].pixel_mm == pytest.approx((field_mm / 2 / 100, field_mm / 200))
    assert (found["t2w"].slice_thickness_mm, found["t2w"].echo_ms) == (4.5, raw[0].EchoTime)
    assert [found[role].b_values for role in ("t2w", "adc", "hbv")] == [(), (50, 400, 800), (1400,)]
