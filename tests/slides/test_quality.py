"""Real tissue, spoiled as laboratories spoil it. The bundled model was fitted on it, so this shows no accuracy."""

import itertools

import numpy as np
import pydicom
import pytest
import tifffile
from PIL import Image, ImageCms
from scipy import ndimage
from skimage import data as examples

from pcadtool.errors import InputError
from pcadtool.inputs.cases import read_cohort
from pcadtool.inputs.slides.files import open_case, open_slide
from pcadtool.models.loader import bundled_model
from pcadtool.results.slides import Kind
from pcadtool.slides.colour import calibrated
from pcadtool.slides.findings import examine
from pcadtool.slides.quality import classify
from tests.slides.support import slide_of, tinted


def findings_of(slide):
    return examine(*calibrated(slide), bundled_model("slide-default")).findings


def kinds_of(pixels):
    return classify(pixels, np.asarray(Image.fromarray(pixels).reduce(8)))


@pytest.fixture(scope="module")
def patches(data):
    """Zurich's, by Gleason pattern."""
    found = {}
    for case in read_cohort(data / "slides/zurich.csv")[::4]:
        found.setdefault(case.columns.get("gleason_pattern"), []).append(open_case(case).read(0, 0, 120, 120, 1.4))
    return found


def on_glass(tissue):
    return np.pad(tissue, [(160, 160), (160, 160), (0, 0)], constant_values=255)


@pytest.fixture(scope="module")
def cancer(patches):
    return on_glass(np.vstack([np.hstack(patches[pattern][:3]) for pattern in "34"]))


@pytest.fixture(scope="module")
def clean(cancer):
    return findings_of(slide_of(cancer))


def test_ordinary_slides_are_not_flagged(data, clean):
    assert (clean.status, clean.quality.warnings, clean.quality.readable_percent) == ("positive", (), 100)
    for name in ("zurich", "tolkach", "rings"):
        for case in read_cohort(data / f"slides/{name}.csv")[::7]:
            assert set(np.unique(kinds_of(open_case(case).read(0, 0, 104, 104, 1.4)))) <= {Kind.GLASS, Kind.READABLE}


@pytest.mark.parametrize("lamp", [(223, 215, 213), (235, 215, 170), (150, 160, 175)])
def test_the_lamp_does_not_matter(lamp, cancer, clean):
    dim = findings_of(slide_of(tinted(cancer, lamp)))
    assert dim.quality.white == pytest.approx(lamp, abs=1)
    assert dim.sections[0].area_mm2 == pytest.approx(clean.sections[0].area_mm2, rel=0.02)
    assert (dim.score, dim.lesions[0].area_mm2) == pytest.approx((clean.score, clean.lesions[0].area_mm2), rel=0.05)


def test_glass_is_told_from_filler_and_from_pale_ink(cancer):
    pixels = np.pad(tinted(cancer, (220, 210, 200)), [(300, 300), (300, 300), (0, 0)], constant_values=255)
    assert calibrated(slide_of(pixels))[0].white == (220, 210, 200)
    pixels = cancer.copy()
    pixels[:130] = (250, 240, 120)
    assert calibrated(slide_of(pixels))[0].white == (255, 255, 255)


def test_black_filler_is_glass(cancer, clean):
    black = findings_of(slide_of(np.where(cancer.min(axis=-1, keepdims=True) == 255, 0, cancer)))
    assert (black.quality.readable_percent, black.score) == (100, pytest.approx(clean.score, abs=0.02))


@pytest.mark.parametrize(("offset_px", "inked"), [(0, False), (5, True)])
def test_black_within_a_slide_is_filler_only_if_it_follows_the_tiles(offset_px, inked, cancer):
    pixels = np.pad(cancer, [(512, 512), (512, 512), (0, 0)], constant_values=250)
    row, column = np.array(pixels.shape[:2]) // 512 * 256 + offset_px
    pixels[row : row + 256, column - 256 : column + 256] = 0
    assert (findings_of(slide_of(pixels)).quality.ink_mm2 > 0) == inked


def test_an_icc_profile_is_honoured(cancer):
    """This scanner's red and green primaries are exchanged, and its profile says so."""
    profile = bytearray(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
    red, green = profile.index(b"rXYZ"), profile.index(b"gXYZ")
    profile[red : red + 4], profile[green : green + 4] = b"gXYZ", b"rXYZ"
    slide = slide_of(cancer[..., [1, 0, 2]], icc_profile=bytes(profile))
    assert np.abs(slide.read(0, 0, *cancer.shape[:2], 1.4).astype(int) - cancer).max() <= 2
    assert findings_of(slide).quality.icc_profile_applied
    assert (slide_of(cancer, icc_profile=b"placeholder").read(0, 0, *cancer.shape[:2], 1.4) == cancer).all()


SPOILED = {
    "blur": (lambda pixels: ndimage.gaussian_filter(pixels, (2.9, 2.9, 0)), "out of focus"),
    "green": (lambda pixels: tinted(pixels, (40, 150, 90)), "ink"),
    "black": (lambda pixels: tinted(pixels, (60, 60, 60)), "ink"),
    "YCbCr as RGB": (lambda pixels: np.asarray(Image.fromarray(pixels).convert("YCbCr")), "not H&E"),
    "grey": (lambda pixels: np.asarray(Image.fromarray(pixels).convert("L").convert("RGB")), "not H&E"),
    "immunostain": (lambda _: on_glass(examples.immunohistochemistry()[::2, ::2]), "not H&E"),
}


@pytest.mark.parametrize("name", SPOILED)
def test_what_cannot_be_read_is_not_assessed(name, cancer):
    spoil, fault = SPOILED[name]
    findings = findings_of(slide_of(spoil(cancer)))
    assert (findings.status, findings.lesions) == ("not assessed", ())
    assert fault in findings.sections[0].faults


@pytest.mark.parametrize("ink", [(30, 50, 160), (20, 120, 80), (25, 25, 30), (200, 40, 70), (120, 40, 150)])
def test_pen_on_the_glass_is_no_tissue(ink):
    grain = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(320, 320)), 3)
    cover = np.clip((130 - np.hypot(*np.indices((320, 320)) - 160)) / 15, 0, 1) * np.clip(0.85 + 1.5 * grain, 0, 1)
    pixels = (255 - cover[..., None] * np.subtract(255, ink)).astype(np.uint8)
    assert set(np.unique(kinds_of(pixels))) == {Kind.GLASS, Kind.PEN}


def test_a_fold_is_found(data):
    pixels = open_slide(data / "slides/rings/P3_A8_12_16_1.jpg", 1.4).read(0, 0, 496, 496, 1.4).copy()
    assert not (kinds_of(pixels) == Kind.FOLD).any()
    pixels[200:264] = pixels[200:264] * (pixels[100:164] / 255)
    folded = kinds_of(pixels) == Kind.FOLD
    assert (folded[25:33].mean() > 0.6, folded[:23].any(), folded[35:].any()) == (True, False, False)


def test_a_small_focus_in_a_benign_core_is_reported(patches):
    core = np.vstack([np.hstack(np.roll(patches[None], shift, 0)) for shift in range(3)])
    assert findings_of(slide_of(on_glass(core))).status == "negative"
    core[110:230, 390:510] = patches["4"][0]
    assert findings_of(slide_of(on_glass(core))).status in ("positive", "equivocal")


@pytest.mark.parametrize(("pattern", "share"), [("3", 0), ("5", 100)])
def test_a_lone_patch_gets_a_verdict_and_a_grade(pattern, share, patches):
    (section,) = findings_of(slide_of(patches[pattern][0][:107, :107])).sections
    assert (section.status, section.high_grade_percent) == ("positive", pytest.approx(share, abs=20))


def test_another_organ_is_unlike_the_training_tissue(data):
    skin = open_slide(data / "slides/formats/CMU-1-Small-Region.svs")
    assert findings_of(skin).quality.unlike_training


@pytest.mark.parametrize("order", list(itertools.permutations(range(3)))[1:])
def test_exchanged_channels_are_not_assessed(order, cancer):
    findings = findings_of(slide_of(np.ascontiguousarray(cancer[..., order])))
    assert (findings.status, findings.sections[0].faults) == ("not assessed", ("not H&E",))
    assert "channels" in findings.quality.warnings[-1]


@pytest.mark.parametrize("gamma", [0.4, 2.2, 2.8])
def test_a_wrong_gamma_is_corrected(gamma, cancer, clean):
    findings = findings_of(slide_of(np.rint(255 * (cancer / 255) ** gamma).astype(np.uint8)))
    assert (findings.status, findings.quality.readable_percent) == ("positive", 100)
    assert findings.score == pytest.approx(clean.score, abs=0.05)
    assert np.sign(findings.quality.gamma - 1) == np.sign(1 - gamma)


def test_the_sharpest_focal_plane_is_read(cancer, tmp_path):
    with tifffile.TiffWriter(tmp_path / "stack.svs") as writer:
        for blur_px in (1, 0, 0.6):
            plane = ndimage.gaussian_filter(cancer, (blur_px, blur_px, 0))
            writer.write(plane, tile=(256, 256), metadata=None, description="Aperio Image Library\r\n|MPP = 1.4")
    assert (open_slide(tmp_path / "stack.svs").read(0, 0, *cancer.shape[:2], 1.4) == cancer).all()


@pytest.mark.parametrize(
    ("name", "options"),
    [("a.ome.tif", {"metadata": {"axes": "ZYXS"}}), ("a.tif", {"tile": (64, 64)}), ("a.tif", {"imagej": True})],
)
def test_other_stacks_are_refused_as_such(name, options, tmp_path):
    tifffile.imwrite(tmp_path / name, np.zeros((3, 128, 128, 3), np.uint8), photometric="rgb", **options)
    with pytest.raises(InputError, match="3 focal planes"):
        open_slide(tmp_path / name, 1.0)


def test_a_dicom_stack_is_refused_as_such(data, tmp_path):
    level = pydicom.dcmread(data / "slides/formats/sm_image.dcm")
    level.TotalPixelMatrixFocalPlanes = 3
    level.save_as(tmp_path / "level.dcm")
    with pytest.raises(InputError, match="3 focal planes"):
        open_slide(tmp_path / "level.dcm")
