import io

import numpy as np
import pydicom
import pytest
import tifffile
from PIL import Image, ImageCms

from pcadtool.errors import InputError
from pcadtool.inputs.slides.files import open_slide

PIXELS = np.asarray(
    Image.fromarray(np.random.default_rng(0).integers(256, size=(9, 13, 3), dtype="u1")).resize((650, 450))
)
PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
MICRONS = {"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5}


def write_ome(path, metadata=MICRONS, planes=False, **options):
    options = {"tile": (128, 128), "photometric": "rgb", "compression": "zlib"} | options
    levels = [np.moveaxis(level, 2, 0) if planes else level for level in (PIXELS, PIXELS[::4, ::4])]
    with tifffile.TiffWriter(path, ome=True) as writer:
        writer.write(levels[0], subifds=1, metadata=metadata, **options)
        writer.write(levels[1], subfiletype=1, **options)
        writer.write(PIXELS[:40, :40], metadata={"Name": "label"})
    return path


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"compression": "jpeg"},
        {"tile": None, "rowsperstrip": 64},
        {"planes": True, "planarconfig": "separate"},
        {"planes": True, "photometric": "minisblack", "metadata": MICRONS | {"axes": "CYX"}},
        {"metadata": {"PhysicalSizeX": 500, "PhysicalSizeXUnit": "nm"}},
    ],
)
def test_ome_tiff_has_its_pyramid_and_pixel_size(options, tmp_path):
    slide = open_slide(write_ome(tmp_path / "s.ome.tif", **options))
    assert (slide.size_px, slide.pixel_um, list(slide.downsamples)) == ((650, 450), (0.5, 0.5), [1, 4])
    for level, pixels in enumerate((PIXELS, PIXELS[::4, ::4])):
        region = np.asarray(slide.read_level(level, (-10, 100), (700, 400)))
        expected = np.pad(pixels[100:], [(0, 500 - len(pixels)), (10, 690 - pixels.shape[1]), (0, 0)])
        assert np.abs(region[..., :3] - expected.astype(int)).mean() <= (options.get("compression") == "jpeg")
        assert np.count_nonzero(region[..., 3]) == pixels[100:].size // 3


def test_a_damaged_ome_tiff_or_one_without_a_pixel_size_is_refused(tmp_path):
    path = write_ome(tmp_path / "s.ome.tif", {})
    with pytest.raises(InputError, match="no resolution"):
        open_slide(path)
    content = path.read_bytes()
    path.write_bytes(content[:5000] + bytes(5000) + content[10000:])
    with pytest.raises(InputError, match="cannot be decoded"):
        open_slide(path, 0.5).read(0, 0, 450, 650, 0.5)


def test_a_tiff_that_was_cut_short_is_said_to_be_so(tmp_path):
    tifffile.imwrite(path := tmp_path / "s.tif", PIXELS, tile=(128, 128))
    path.write_bytes(path.read_bytes()[:-1000])
    with pytest.raises(InputError, match="cut short"):
        open_slide(path)


def test_the_colour_profile_is_passed_on(tmp_path):
    write_ome(tmp_path / "s.ome.tif", iccprofile=PROFILE)
    tifffile.imwrite(tmp_path / "s.tif", PIXELS, tile=(128, 128), iccprofile=PROFILE)
    Image.fromarray(PIXELS).save(tmp_path / "s.png", icc_profile=PROFILE)
    assert [open_slide(tmp_path / name, 0.5).icc_profile for name in ("s.ome.tif", "s.tif", "s.png")] == [PROFILE] * 3


@pytest.mark.parametrize("saved", [{"subsampling": 1}, {"subsampling": 0}, {"keep_rgb": True}])
def test_dicom_tiles_labelled_rgb_have_their_true_colours(saved, data, tmp_path):
    dataset, tile = pydicom.dcmread(data / "slides/formats/sm_image.dcm"), io.BytesIO()
    Image.fromarray(PIXELS[:256, :256]).save(tile, "JPEG", quality=95, **saved)
    dataset.update(dict.fromkeys(("Rows", "Columns", "TotalPixelMatrixRows", "TotalPixelMatrixColumns"), 256))
    dataset.NumberOfFrames, dataset.PixelData = 1, pydicom.encaps.encapsulate([tile.getvalue()])
    dataset.file_meta.TransferSyntaxUID = pydicom.uid.JPEGBaseline8Bit
    dataset["PixelData"].VR = "OB"
    dataset.save_as(tmp_path / "s.dcm")
    region = np.asarray(open_slide(tmp_path / "s.dcm").read_level(0, (0, 0), (256, 256)))
    assert np.abs(region[..., :3] - PIXELS[:256, :256].astype(int)).mean() < 2
