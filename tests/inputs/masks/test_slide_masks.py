import tracemalloc

import numpy as np
import pytest
import tifffile
from PIL import Image
from skimage.draw import polygon2mask

from pcadtool.errors import InputError
from pcadtool.inputs.masks.polygons import inside
from pcadtool.inputs.masks.slide_masks import read_slide_glands, read_slide_lesions
from pcadtool.slides.slide import Layout
from tests.support.masks import dice, write_geojson

LAYOUT = Layout((800, 400), (1.0, 1.0), None)
LEFT = np.tile(np.arange(800) < 400, (400, 1)).astype(np.uint8)
TUMOUR = ("Tumor", 0, 0, 400, 400)


def read(path, *chosen, label=None):
    return read_slide_lesions(path, LAYOUT, 8, chosen, label).volume.array[0]


def assert_left(mask):
    assert dice(mask, LEFT[::8, ::8]) > 0.98


@pytest.mark.parametrize(
    "kind", ["Benign glands", "Non-tumor", "HGPIN", "Necrosis", "Stroma", "Region*", ["Stroma", "Positive"], "Other"]
)
def test_qupaths_benign_classes_are_not_cancer(kind, tmp_path):
    assert_left(read(write_geojson(tmp_path / "o.geojson", [TUMOUR, (kind, 400, 0, 800, 400)])))
    assert not read(write_geojson(tmp_path / "o.geojson", [(kind, 400, 0, 800, 400)])).any()


def test_a_region_without_a_class(tmp_path):
    path, halves = tmp_path / "o.geojson", [(None, 0, 0, 400, 200), (None, 0, 200, 400, 400)]
    assert_left(read(write_geojson(path, [(None, 0, 0, 800, 400), (["Tumor", "Gleason 4"], 0, 0, 400, 400)])))
    assert_left(read(write_geojson(path, halves)))
    write_geojson(path, [*halves, ("Stroma", 500, 0, 800, 400)])
    with pytest.raises(InputError, match='unclear whether segment "unclassified"'):
        read(path)
    assert_left(read(path, "unclassified"))


@pytest.mark.parametrize("seed", range(5))
def test_polygons_are_filled_as_scikit_image_fills_them(seed):
    ring = np.random.default_rng(seed).uniform(-10, 50, (9, 2))
    assert np.array_equal(inside(ring, (30, 40)), polygon2mask((30, 40), ring))


def test_the_inner_of_two_regions_wins(tmp_path):
    features = [("Benign glands", 100, 100, 200, 200), TUMOUR, ("Tissue", 0, 0, 800, 400)]
    path = write_geojson(tmp_path / "o.geojson", features)
    assert [read(path)[18, column] for column in (5, 18, 80)] == [1, 0, 0]
    assert [read_slide_glands(path, LAYOUT, 8).array[0, 18, column] for column in (18, 80)] == [1, 0]


FORMS = {
    "red.tif": lambda path: tifffile.imwrite(path, LEFT[..., None] * np.uint8([1, 0, 0]), tile=(128, 128)),
    "planes.tif": lambda path: tifffile.imwrite(path, LEFT * np.uint8([0, 1, 0])[:, None, None], photometric="rgb"),
    "strips.tif": lambda path: tifffile.imwrite(path, LEFT * np.uint16(1000), rowsperstrip=7, compression="lzw"),
    "bits.tif": lambda path: tifffile.imwrite(path, LEFT > 0),
    "red.png": lambda path: Image.fromarray(LEFT[..., None] * np.uint8([2, 0, 0])).save(path),
    "overlay.png": lambda path: Image.fromarray(LEFT[..., None] * np.uint8([0, 0, 0, 9]) + np.uint8([9, 5, 0, 0])).save(
        path
    ),
    "small.png": lambda path: Image.fromarray(LEFT[::20, ::20]).save(path),
    "lossy.jpg": lambda path: Image.fromarray(np.roll(LEFT, 3, 1) * 255).save(path, quality=40),
}


@pytest.mark.parametrize("name", FORMS)
def test_pictures_as_tools_write_them(name, tmp_path):
    FORMS[name](tmp_path / name)
    assert_left(read(tmp_path / name))
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:60])
    with pytest.raises(InputError, match=f"{name}: it is not a readable mask"):
        read(tmp_path / name)


def test_values_that_may_be_benign_are_asked_about(tmp_path):
    Image.fromarray(LEFT + 1).save(both := tmp_path / "both.png")
    Image.fromarray(LEFT).save(benign := tmp_path / "benign.png")
    for path, label in ((both, None), (both, True), (benign, False)):
        with pytest.raises(InputError, match="say which values are cancer with --lesion-segments"):
            read(path, label=label)
    assert_left(read(both, "2", "3"))
    assert not read(benign, "2", "3", label=False).any()
    assert not read(benign, "2", "3", label=True).any()  # cancer without an outline
    Image.fromarray(LEFT * 255).save(plain := tmp_path / "plain.png")
    with pytest.raises(InputError, match="names none of its values"):
        read(plain, "2", "3", label=True)


def test_colours_are_chosen_by_their_code(tmp_path):
    Image.fromarray(np.uint8([[0, 255, 0], [255, 0, 0]])[LEFT]).save(path := tmp_path / "m.png")
    with pytest.raises(InputError, match="#00ff00, #ff0000"):
        read(path)
    assert_left(read(path, "#FF0000"))


def test_a_mask_of_a_whole_slides_size_is_read_in_tiles(tmp_path):
    tiles = (np.full((1024, 1024), column < 10, np.uint8) for _ in range(10) for column in range(20))
    options = {"shape": (10240, 20480), "dtype": "uint8", "tile": (1024, 1024), "compression": "zstd"}
    tifffile.imwrite(tmp_path / "m.tif", tiles, **options)
    tracemalloc.start()
    mask, peak = read(tmp_path / "m.tif"), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_left(mask)
    assert peak < 30e6


def test_a_mask_of_another_slide_is_refused(tmp_path):
    Image.fromarray(LEFT[:, :500]).save(tmp_path / "m.png")
    with pytest.raises(InputError, match="other proportions"):
        read(tmp_path / "m.png")
