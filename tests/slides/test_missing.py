"""A core that has lost tiles, in the ways that converters leave them. The model's stand-in finds no cancer."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from pcadtool.demo import slide as demo
from pcadtool.inputs.slides.files import open_slide
from pcadtool.slides.colour import calibrated
from pcadtool.slides.findings import describe
from pcadtool.slides.marks import Thresholds
from pcadtool.slides.scan import Judgement, scan
from tests.slides.support import slide_of

GLASS = (244, 243, 245, 255)
FILLERS = {"absent": (0, 0, 0, 0), "black": (0, 0, 0, 255), "white": (255, 255, 255, 255), "glass": GLASS}
PLACES = {
    "hole": np.s_[256:448, 640:832],
    "notch": np.s_[256:640, 640:896],
    "right across": np.s_[128:640, 640:896],
    "end": np.s_[128:640, 1152:1536],
}


@pytest.fixture(scope="module")
def core():
    """RGBA, with wavy edges."""
    rows, columns = np.indices((704, 1536))
    inside = (abs(rows - 352 - 25 * np.sin(columns / 60)) < 165) & (abs(columns - 768 - 25 * np.sin(rows / 40)) < 620)
    tissue = np.asarray(demo.tissue(np.random.default_rng(0), (1536, 1536), cancer=False).convert("RGBA"))[:704]
    return np.where(inside[..., None], tissue, np.uint8(GLASS))


def findings_of(slide):
    def benign(_pixels, wanted, _stain):
        return Judgement(np.full(wanted.shape, -9, np.float32), np.zeros_like(wanted))

    slide, thumbnail = calibrated(slide)
    return describe(scan(slide, thumbnail, benign, lambda *_: None), Thresholds(0.6, 0.3, 0.1), slide, 1).findings


def painted(core, place, filler):
    pixels = core.copy()
    pixels[place] = FILLERS[filler]
    return pixels


@pytest.mark.parametrize(
    ("place", "filler"),
    [(place, filler) for place in PLACES for filler in FILLERS if filler != "glass" or place in ("hole", "notch")],
)
def test_lost_tiles_forbid_a_negative(place, filler, core):
    findings = findings_of(slide_of(painted(core, PLACES[place], filler)))
    assert findings.conclusion == "not assessed in 1 of 1 core (missing tiles)"
    if place == "hole":
        assert findings.quality.missing_mm2 == pytest.approx((192 * 1.4e-3) ** 2, rel=0.1)


def test_small_lost_tiles_add_up(core):
    pixels = core.copy()
    for row, column in np.ndindex(2, 8):
        pixels[256 + 128 * row :][:64, 256 + 128 * column :][:, :64] = 0
    assert findings_of(slide_of(pixels)).sections[0].faults == ("missing tiles",)


@pytest.mark.parametrize("lost_in", [0, 1])
def test_tiles_lost_in_one_level_only(lost_in, core):
    """The coarse level decides what is read, so a loss there leaves tissue unread too."""
    levels = [painted(core, PLACES["end"], "absent") if level == lost_in else core for level in (0, 1)]
    fine, coarse = slide_of(levels[0]), slide_of(np.asarray(Image.fromarray(levels[1]).reduce(16)))
    slide = replace(fine, downsamples=[1, 16], read_level=lambda n, *place: (fine, coarse)[n].read_level(0, *place))
    assert findings_of(slide).status == "not assessed"


@pytest.mark.parametrize("filler", FILLERS)
def test_a_sparse_scan_is_read(filler, core):
    pixels = core.copy()
    for row, column in np.ndindex(11, 24):
        if ((tile := pixels[64 * row :][:64, 64 * column :][:, :64]) == GLASS).all():
            tile[:] = FILLERS[filler]
    findings = findings_of(slide_of(pixels))
    assert (findings.status, findings.quality.readable_percent) == ("negative", 100)


def test_the_ragged_edges_of_an_excerpt_are_no_loss(data):
    for name in ("006f4d8d3556", "9a8507fd2386"):
        findings = findings_of(open_slide(data / f"slides/panda/{name}.tiff"))
        assert (findings.status, findings.quality.missing_mm2) == ("negative", 0)
