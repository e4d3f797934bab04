"""Masks as people really draw and save them, and our own files given back."""

import json
import struct

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk

from pcadtool import load
from pcadtool.errors import InputError
from pcadtool.geometry import Volume
from pcadtool.inputs.cases import find_cases
from pcadtool.inputs.masks.references import read_gland, read_lesion_mask, read_readers_lesions, read_zones
from pcadtool.inputs.masks.segment import StudyFacts
from pcadtool.inputs.masks.slide_masks import read_slide_equivocal, read_slide_lesions
from pcadtool.inputs.slides.files import open_slide
from pcadtool.outputs.nifti import nifti
from pcadtool.slides.scan import CELL_UM
from pcadtool.slides.slide import Layout
from tests.support import exports as x
from tests.support.masks import LESION, contours_of, dice, write_rtstruct, write_seg, write_slicer
from tests.support.running import detect, run, write_study


@pytest.fixture(scope="module")
def grid(phantom):
    return phantom.t2w_grid


def box(grid, *slices):
    mask = np.zeros(grid.shape, np.uint8)
    mask[slices] = 1
    return mask


@pytest.fixture(scope="module")
def lesion(grid):
    return box(grid, *np.s_[3:6, 80:95, 80:95])


def write_volume(path, array, grid):
    sitk.WriteImage(Volume(array, grid).to_image(), path)
    return path


@pytest.mark.parametrize("fault", ["mirrored", "shifted", "blank qform", "blank sform"])
@pytest.mark.parametrize("codes", [(1, 1), (1, 2), (2, 1)])
def test_a_qform_and_sform_that_disagree(fault, codes, lesion, grid, tmp_path):
    path = write_volume(tmp_path / "m.nii", lesion, grid)
    content = bytearray(path.read_bytes())
    struct.pack_into("<hh", content, 252, *codes)
    sform = np.frombuffer(content, "<f4", 12, 280).reshape(3, 4)
    if fault == "mirrored":
        sform[:, 3] += (grid.shape[2] - 1) * sform[:, 0]
        sform[:, 0] *= -1
    elif fault == "shifted":
        sform[2, 3] += 3
    elif fault == "blank sform":
        sform[:] = np.eye(3, 4)
    else:
        content[256:280] = bytes(24)
    path.write_bytes(content)
    if "blank" in fault:
        assert np.array_equal(read_lesion_mask(path, grid).volume.array, lesion)
    else:
        with pytest.raises(InputError, match="qform and sform disagree"):
            read_lesion_mask(path, grid)


@pytest.mark.parametrize("known_from", ["study", "map"])
def test_a_seg_whose_positions_contradict_its_references(known_from, lesion, grid, pristine, study, result, tmp_path):
    facts = StudyFacts(images=find_cases([study]).cases[0].study)
    facts = facts if known_from == "study" else StudyFacts(images=result.folder / "probability.dcm")
    path = write_seg(tmp_path / "m.dcm", x.of(pristine, "t2w"), [("a", LESION, lesion)])
    assert np.array_equal(read_lesion_mask(path, grid, facts=facts).volume.array, lesion)

    seg = pydicom.dcmread(path)
    sources = [f.DerivationImageSequence[0].SourceImageSequence[0] for f in seg.PerFrameFunctionalGroupsSequence]
    for source in sources:  # plainly stale
        source.ReferencedSOPInstanceUID = x.of(pristine, "t2w")[0].SOPInstanceUID
    seg.save_as(tmp_path / "stale.dcm")
    assert np.array_equal(read_lesion_mask(tmp_path / "stale.dcm", grid, facts=facts).volume.array, lesion)

    seg = pydicom.dcmread(path)
    x.move(
        [f.PlanePositionSequence[0] for f in seg.PerFrameFunctionalGroupsSequence], grid.axes[0] * grid.spacing_mm[0]
    )
    seg.save_as(path)
    with pytest.raises(InputError, match="do not lie where the images that they name do"):
        read_lesion_mask(path, grid, facts=facts)


@pytest.mark.parametrize("form", ["volume", "slicer", "rtstruct"])
def test_specks_are_left_out_and_named(form, lesion, grid, tmp_path):
    def write(mask):
        if form == "rtstruct":
            return write_rtstruct(tmp_path / "m.dcm", [("Lesion", "", contours_of(mask, grid))])
        if form == "slicer":
            return write_slicer(tmp_path / "m.nrrd", grid, [mask], [("Lesion", 0, 1)])
        return write_volume(tmp_path / "m.nii", mask, grid)

    speck = box(grid, *np.s_[9, 120:122, 120:122])
    path = write(lesion | speck | box(grid, *np.s_[4, 98:100, 80:82]))
    (found,), names = read_readers_lesions(path, grid)
    assert np.array_equal(found.array, lesion)
    assert np.array_equal(read_lesion_mask(path, grid).volume.array, lesion)
    assert names[-1] == "left out: 2 parts under 0.01 mL"
    assert np.array_equal(read_lesion_mask(write(speck), grid).volume.array, speck)


def test_our_own_small_lesions_and_splinters_are_kept(lesion, grid, tmp_path):
    first, second = lesion | box(grid, *np.s_[4, 97, 80]), box(grid, *np.s_[9, 120:122, 120:122])
    (tmp_path / "m.nii.gz").write_bytes(nifti(Volume(first + 2 * second, grid)))
    assert np.array_equal([one.array for one in read_readers_lesions(tmp_path / "m.nii.gz", grid)[0]], [first, second])


@pytest.mark.parametrize("form", ["volume", "slicer"])
def test_labels_without_names_are_lesions_if_they_have_a_lesions_size(form, lesion, grid, phantom, tmp_path):
    zones = Volume(phantom.tissue(grid).zones, grid)

    def read(labels, *chosen, facts=StudyFacts.of(zones)):  # noqa: B008
        path = write_volume(tmp_path / "m.nrrd", labels.astype(np.uint8), grid)
        if form == "slicer":
            write_slicer(path, grid, [labels], [(f"Segment_{n}", 0, n) for n in range(1, labels.max() + 1)])
        return [one.array for one in read_readers_lesions(path, grid, chosen=chosen, facts=facts).lesions]

    other, around = box(grid, *np.s_[8:10, 100:110, 100:110]), box(grid, *np.s_[2:7, 75:100, 75:100])
    assert np.array_equal(read(lesion + 2 * other), [lesion, other])
    for labels, cause in ((zones.array > 0, "size of a gland"), (zones.array, "unclear"), (around + lesion, "holds")):
        for facts in (StudyFacts.of(zones), StudyFacts()):
            with pytest.raises(InputError, match=f"{cause}.*--lesion-segments"):
                read(labels.astype(np.uint8), facts=facts)
    assert np.array_equal(read(around + lesion, "2"), [lesion])


def test_an_rtstructs_open_contours(lesion, grid, tmp_path):
    rings, path = contours_of(lesion, grid), tmp_path / "m.dcm"
    write_rtstruct(path, [("Lesion", "", [ring[:-1] for ring in rings])], "OPEN_PLANAR")
    assert np.array_equal(read_lesion_mask(path, grid).volume.array, lesion)
    write_rtstruct(path, [("Lesion", "", [*rings[1:], rings[0][:20]])], "OPEN_PLANAR")
    with pytest.raises(InputError, match="an open contour"):
        read_lesion_mask(path, grid)


def test_all_our_mri_files_can_be_given_back(study, pristine, grid, tmp_path):
    folder = detect(study, tmp_path / "out", "--export", "rtstruct,overlay").folder
    stored = load(folder)
    facts = StudyFacts.of(stored.zones, folder / "probability.dcm", stored.threshold)
    labels, zones = stored.lesion_labels.resample(grid).array, stored.zones.resample(grid).array
    assert stored.lesions
    for name in ("lesions.dcm", "structures.dcm", "detections.nii.gz"):
        lesions = read_readers_lesions(folder / name, grid, facts=facts).lesions
        assert len(lesions) == len(stored.lesions), name
        assert np.array_equal(np.any([one.array for one in lesions], axis=0), labels > 0), name
    for name in ("anatomy.dcm", "structures.dcm", "zones.nii.gz"):
        assert np.array_equal(read_zones(folder / name, grid).array, zones), name
        assert np.array_equal(read_gland(folder / name, grid).array, zones > 0), name

    # The overlay is never a T2w, not even once an archive has made it its own.
    overlay = x.edit([pydicom.dcmread(path) for path in folder.glob("overlay-*.dcm")], Manufacturer="Archive")
    source = write_study(overlay + x.of(pristine, "adc", "hbv"), tmp_path / "in")
    assert "no axial T2w" in run("inspect", source).err


LAYOUT = Layout((4000, 2000), (1.0, 1.0), None)
TISSUE = np.zeros((250, 500), bool)
TISSUE[50:100, 50:200] = TISSUE[150:200, 300:450] = True
FIRST, SECOND = (400, 400, 1600, 800), (2400, 1200, 3600, 1600)


def ring(corners, margin=0):
    left, top, right, bottom = np.add(corners, [-margin, -margin, margin, margin]).tolist()
    return [[left, top], [right, top], [right, bottom], [left, bottom], [left, top + 9], [left, top]]


def outlines(folder, *features):
    """Write (class, type, coordinates, name)."""
    content = [
        {
            "type": "Feature",
            "geometry": {"type": kind, "coordinates": coordinates},
            "properties": {"classification": name, "name": "".join(title)},
        }
        for name, kind, coordinates, *title in features
    ]
    (folder / "o.geojson").write_text(json.dumps(content))
    return folder / "o.geojson"


def on_tissue(path):
    return read_slide_lesions(path, LAYOUT, 8, tissue=TISSUE).volume.array[0]


@pytest.mark.parametrize(
    "second",
    [
        [("Tumor", "LineString", ring(SECOND, 30)[:-1])],
        [("Tumor", "MultiLineString", [ring(SECOND, 30)[:-2]])],
        [("Tumor", "LineString", ring(SECOND, 30) + ring(SECOND, 20)[:-1])],
        [("Tumor", "Polygon", [ring(SECOND, 250)])],
        [("Tumor", "Polygon", [ring((1700, 0, 4000, 2000))])],
        [("Tumor", "Polygon", [ring(SECOND, 30)]), ("Tissue", "Polygon", [ring(SECOND)])],
        [("Tumor", "Polygon", [ring(SECOND, 250)]), ("Region*", "Polygon", [ring(SECOND)])],
        [("Tumor", "Polygon", [ring(SECOND)]), ("Tumor", "LineString", [[2390, 1400], [3610, 1400]])],
    ],
)
def test_an_outline_means_the_tissue_inside_it(second, tmp_path):
    assert np.array_equal(on_tissue(outlines(tmp_path, ("Tumor", "Polygon", [ring(FIRST)]), *second)), TISSUE)


@pytest.mark.parametrize(
    ("second", "cause"),
    [
        ([("Tumor", "LineString", ring(SECOND, 30)[:3])], "open line"),
        ([("Tumor", "Point", [3000, 1400])], "a point"),
        ([("Tumor", "Polygon", [ring(SECOND, 250)]), ("Stroma", "Polygon", [ring(SECOND)])], "is filled by"),
        ([("Tumor", "Polygon", [ring((1700, 0, 4000, 1220))])], "mostly off the tissue"),
    ],
)
def test_a_cancer_is_never_lost_silently(second, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        on_tissue(outlines(tmp_path, ("Tumor", "Polygon", [ring(FIRST)]), *second))


def test_the_models_notes_are_neither_cancer_nor_holes(tmp_path):
    path = outlines(
        tmp_path,
        ("Tissue", "Polygon", [ring(FIRST)], "Core 1"),
        ("Tumor", "Polygon", [ring(FIRST)], "Region 1"),
        ("Ignore*", "Polygon", [ring(FIRST, -99)], "Not read: blurred"),
        ("Equivocal", "Polygon", [ring(SECOND)], "Region 2"),
        ("High grade", "Polygon", [ring(SECOND, -99)], "Region 2, like pattern 4 or 5"),
    )
    first = TISSUE & (np.arange(500) < 250)
    assert np.array_equal(on_tissue(path), first)
    assert np.array_equal(read_slide_equivocal(path, LAYOUT, 8).array[0], TISSUE & ~first)


def test_our_slide_files_can_be_given_back(slide_path, tmp_path):
    folder, slide = detect(slide_path, tmp_path).folder, open_slide(slide_path)
    stored = load(folder)
    masks = [read_slide_lesions(folder / name, slide, CELL_UM).volume for name in ("findings.geojson", "lesions.dcm")]
    area_mm2 = sum(region.area_mm2 for region in stored.lesions if region.status == "positive")
    assert masks[0].array.sum() * (CELL_UM / 1000) ** 2 == pytest.approx(area_mm2, rel=0.01)
    assert dice(masks[0].array, masks[1].array) > 0.97
