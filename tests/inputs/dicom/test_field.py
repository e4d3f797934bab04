"""Copies beside the original, ADC maps in other languages, and a slope that only Philips' private tags hold."""

import numpy as np
import pytest
from pydicom import Dataset

from pcadtool.errors import InputError
from tests.inputs.dicom.test_headers import roles
from tests.support import exports as x
from tests.support.running import write_study

USUAL = {"t2w": 3, "adc": 5, "hbv": 6}


@pytest.fixture(scope="module")
def few(pristine):
    return [dataset for role in USUAL for dataset in x.of(pristine, role)[:4]]


def fresh(few, role, number=None, **values):
    return x.clone(x.of(few, role), number or USUAL[role], **values)


@pytest.mark.parametrize("role", USUAL)
@pytest.mark.parametrize("mark", ["secondary", "burnt in", "named", "source", "ours"])
def test_a_later_copy_never_beats_the_original(role, mark, few, tmp_path):
    first, source = x.of(few, role)[0], Dataset()
    source.ReferencedSOPInstanceUID = first.SOPInstanceUID
    marks = {
        "secondary": {"ImageType": ["DERIVED", "SECONDARY", *first.ImageType[2:]]},
        "burnt in": {"BurnedInAnnotation": "YES"},
        "named": {"SeriesDescription": f"{first.SeriesDescription} annotated"},
        "source": {"SourceImageSequence": [source]},
        "ours": {"ManufacturerModelName": "pcadtool"},
    }
    copies = fresh(few, role, 900, AcquisitionTime="235900", **marks[mark])
    assert roles(write_study(few + copies, tmp_path)) == USUAL


def test_a_secondary_t2w_serves_if_it_is_the_only_one(few, tmp_path):
    images = x.without(few, "t2w") + fresh(few, "t2w", ImageType=["DERIVED", "SECONDARY"])
    assert roles(write_study(images, tmp_path)) == USUAL


@pytest.mark.parametrize(
    ("adc", "other"),
    [
        ("Coefficient de diffusion apparent (mm²/s)", "Coefficient de diffusion apparent exponentiel"),
        ("Scheinbarer Diffusionskoeffizient", "Exponentieller Diffusionskoeffizient"),
        ("Coeficiente de difusión aparente", "Coeficiente de difusión aparente exponencial"),
        ("Coefficiente di diffusione apparente", "Coefficiente di diffusione esponenziale"),
        ("Измеряемый коэффициент диффузии", "Экспоненциальный ИКД"),
        ("表观扩散系数", "指数表观扩散系数"),
        ("Diffusion coefficient", "Pseudo-diffusion coefficient"),
        ("Kart (10^-6 mm2/s)", "IVIM D* (mm2/s)"),
    ],
)
def test_adc_by_its_name_in_any_language_or_by_its_unit(adc, other, few, tmp_path):
    values = {"ImageType": ["DERIVED", "SECONDARY", "PROCESSED"], "SpecificCharacterSet": "ISO_IR 192"}
    maps = fresh(few, "adc", SeriesDescription=adc, **values) + fresh(few, "adc", 7, SeriesDescription=other, **values)
    assert roles(write_study(x.without(few, "adc") + maps, tmp_path)) == USUAL


@pytest.mark.parametrize(("standard", "private", "factor"), [(None, "0.7", 0.7), ("0.5", "0.7", 0.5), (None, "x", 0)])
def test_philips_private_slope_counts_where_there_is_no_other(standard, private, factor, few, tmp_path):
    adc = fresh(few, "adc", RescaleSlope=standard, RescaleIntercept=None)
    for dataset in adc:
        dataset.private_block(0x2005, "Philips MR Imaging DD 005", create=True).add_new(0x0A, "LO", private)
    source = write_study(x.without(few, "adc") + adc, tmp_path)
    if factor:
        np.testing.assert_allclose(x.load(source).adc.array, [factor * one.pixel_array for one in adc], rtol=1e-5)
    else:
        with pytest.raises(InputError, match="slope or intercept is not a number"):
            x.load(source)


def test_files_of_two_issuers_are_not_one_patient(few, tmp_path):
    images = [d for role, issuer in zip(USUAL, "ABB", strict=True) for d in fresh(few, role, IssuerOfPatientID=issuer)]
    with pytest.raises(InputError, match="disagree about IssuerOfPatientID"):
        x.load(write_study(images, tmp_path))
