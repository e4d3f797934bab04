from dataclasses import replace
from pathlib import Path

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from scipy.spatial.transform import Rotation

from pcadtool.errors import InputError
from pcadtool.geometry import Grid, Volume
from pcadtool.inputs.cases import find_cases
from pcadtool.inputs.cohorts.table import read_rows
from pcadtool.inputs.dicom.series import read_series
from pcadtool.inputs.dicom.stacks import stack_of
from pcadtool.inputs.masks.files import read_segments
from pcadtool.inputs.masks.references import (
    read_gland,
    read_lesion_mask,
    read_lesions,
    read_readers_lesions,
    read_zones,
)
from pcadtool.inputs.masks.zones import in_order
from pcadtool.inputs.volumes.files import read_volume_file
from tests.support import exports as x
from tests.support.masks import ANATOMY, LESION, TISSUE, contours_of, dice, write_rtstruct, write_seg, write_slicer


@pytest.fixture(scope="module")
def tissue(phantom):
    return phantom.tissue(phantom.t2w_grid)


@pytest.mark.parametrize("kind", ["BINARY", "FRACTIONAL", "LABELMAP"])
def test_seg_types_with_omitted_frames(kind, phantom, pristine, tissue, tmp_path):
    cancer = np.zeros_like(tissue.cancer)
    cancer[[3, 9], 100:110, 60:80] = True  # frames six slices apart
    gland = (tissue.zones > 0) & ~cancer if kind == "LABELMAP" else cancer  # else overlapping
    write_seg(tmp_path / "seg.dcm", x.of(pristine, "t2w"), [("a", ANATOMY, gland), ("b", LESION, cancer)], kind)
    assert np.array_equal(read_lesions(tmp_path / "seg.dcm", phantom.t2w_grid).array, cancer)
    assert np.array_equal(read_zones(tmp_path / "seg.dcm", phantom.t2w_grid).array, gland)


def test_seg_drawn_on_the_adc_map(phantom, pristine, tissue, tmp_path):
    write_seg(tmp_path / "seg.dcm", x.of(pristine, "adc"), [("b", LESION, phantom.tissue(phantom.dwi_grid).cancer)])
    assert dice(read_lesions(tmp_path / "seg.dcm", phantom.t2w_grid).array, tissue.cancer) > 0.8


@pytest.fixture
def write(phantom, pristine, tmp_path):
    """Write {name: mask} in any of the formats, with codes and types that say nothing."""
    grid = phantom.t2w_grid

    def write(form, masks):
        if form == "seg":
            return write_seg(tmp_path / "m.dcm", x.of(pristine, "t2w"), [(n, TISSUE, m) for n, m in masks.items()])
        if form == "rtstruct":
            structures = [(name, "ORGAN", contours_of(mask, grid)) for name, mask in masks.items()]
            return write_rtstruct(tmp_path / "m.dcm", structures, StudyInstanceUID=phantom.uid("study"))
        if form == "slicer":
            layer = np.max([mask * n for n, mask in enumerate(masks.values(), 1)], axis=0)
            return write_slicer(tmp_path / "m.seg.nrrd", grid, [layer], [(s, 0, n) for n, s in enumerate(masks, 1)])
        described = [(name, *((n, 1) if form == "layers" else (None, None))) for n, name in enumerate(masks)]
        return write_slicer(tmp_path / "m.seg.nrrd", grid, list(masks.values()), described)

    return write


@pytest.mark.parametrize("form", ["seg", "rtstruct", "slicer", "layers", "layers of Slicer 4.10"])
def test_every_format_takes_names_alike(form, write, phantom, tissue):
    grid, gland = phantom.t2w_grid, (tissue.zones > 0) | tissue.cancer
    path = write(form, {"Prostate": gland, "Target 1 R PZ": tissue.cancer})
    lesions = read_lesion_mask(path, grid)
    assert np.array_equal(lesions.volume.array, tissue.cancer)
    assert lesions.names == ('"Prostate": gland, by its name', '"Target 1 R PZ": lesion, by its name')
    assert np.array_equal(read_gland(path, grid).array, gland)

    path = write(form, {"Segment_1": gland, "Segment_2": tissue.cancer})
    with pytest.raises(InputError, match=r"m\..*unclear whether segment 1 \(Segment_1\).*--lesion-segments"):
        read_lesions(path, grid)
    assert np.array_equal(read_lesion_mask(path, grid, ["2"]).volume.array, tissue.cancer)


def test_slicers_terminology_is_a_code(phantom, tissue, tmp_path):
    tags = "TerminologyEntry:General list~SCT^49755003^Altered structure~SCT^4147007^Mass~^^~Anatomic codes~^^~^^|"
    segments, layers = [("Prostate", 0, 1), ("left", 1, 1)], [tissue.zones > 0, tissue.cancer]
    path = write_slicer(tmp_path / "m.nrrd", phantom.t2w_grid, layers, segments, Segment1_Tags=tags)
    assert np.array_equal(read_lesions(path, phantom.t2w_grid).array, tissue.cancer)


@pytest.mark.parametrize("slices", [(5, 6, 8), (4, 8), (4, 6), (3, 7, 11), (5,)])
@pytest.mark.parametrize("geometry", ["CLOSED_PLANAR", None])
def test_rtstruct_rings_keep_their_holes_and_their_slices(slices, geometry, phantom, tmp_path):
    grid = phantom.t2w_grid
    index, rows, columns = np.indices(grid.shape)
    radius = np.hypot(rows - 90, columns - 150)
    rings = np.isin(index, slices) & (radius < 20) & (radius > 8)
    path = write_rtstruct(tmp_path / "rt.dcm", [("Prostate", "GTV", contours_of(rings, grid))], geometry)
    assert np.array_equal(read_lesions(path, grid).array, rings)


@pytest.mark.parametrize(("tilt", "step_mm"), [(0, 1), (0, 2), (0.2, 3)])
def test_rtstruct_of_another_series_keeps_its_volume(tilt, step_mm, phantom, tissue, tmp_path):
    grid = phantom.t2w_grid
    axes = Rotation.from_rotvec([tilt, 0, 0]).apply(grid.axes)
    other = Grid.around(grid.centre_mm, (int(60 / step_mm), 128, 128), axes, (step_mm, 0.7, 0.7))
    gland = phantom.tissue(other).zones > 0
    path = write_rtstruct(tmp_path / "rt.dcm", [("Prostate", "", contours_of(gland, other))])
    assert dice(read_gland(path, grid).array, tissue.zones) > 0.93


@pytest.mark.parametrize("form", ["seg", "rtstruct", "slicer"])
def test_a_truncated_mask_is_not_a_negative_case(form, write, phantom, tissue):
    path = write(form, {"Prostate": tissue.zones > 0, "Lesion": tissue.cancer})
    content = path.read_bytes()
    for share in (0.02, 0.5, 0.9, 0.99):
        path.write_bytes(content[: int(len(content) * share)])
        with pytest.raises(InputError, match=path.name):
            read_lesions(path, phantom.t2w_grid)


def test_a_contour_through_voxel_centres_keeps_those_voxels(phantom, tmp_path):
    grid = phantom.t2w_grid
    square = grid.to_patient([(5, 80, 80), (5, 80, 89), (5, 89, 89), (5, 89, 80)])
    path = write_rtstruct(tmp_path / "rt.dcm", [("Lesion", "", [square, square])])
    assert read_lesions(path, grid).array.sum() == 100


def test_a_lesion_that_is_only_a_point_is_not_a_negative_case(phantom, tmp_path):
    path = write_rtstruct(tmp_path / "rt.dcm", [("Target 1", "", [phantom.t2w_grid.centre_mm[None]])], "POINT")
    with pytest.raises(InputError, match="by points"):
        read_lesions(path, phantom.t2w_grid)


@pytest.mark.parametrize("slices", [slice(None), slice(9, 10)])
def test_zones_in_the_other_order_are_put_right(slices, phantom, tissue, tmp_path):
    zones = np.zeros_like(tissue.zones)
    zones[slices] = tissue.zones[slices]
    assert set(zones.ravel()) == {0, 1, 2}
    for order in ([0, 1, 2], [0, 2, 1]):
        sitk.WriteImage(Volume(np.uint8(order)[zones], phantom.t2w_grid).to_image(), tmp_path / "z.mha")
        assert np.array_equal(read_zones(tmp_path / "z.mha", phantom.t2w_grid).array, zones)


def test_real_zones_are_never_exchanged(data):
    for row in read_rows(data / "mri/slices.csv"):
        zones = read_volume_file(Path(row["zones"]), labels=True)
        assert in_order(zones) is zones


def test_a_gland_with_a_peripheral_zone_has_the_rest_as_transition(write, phantom, tissue):
    path = write("layers", {"PZ": tissue.zones == 1, "Whole gland": tissue.zones > 0})
    assert np.array_equal(read_zones(path, phantom.t2w_grid).array, tissue.zones)


@pytest.fixture(scope="module")
def boxes(phantom):
    """A large lesion, a smaller one that touches it, and a speck apart."""
    masks = np.zeros((3, *phantom.t2w_grid.shape), bool)
    masks[0, 4:7, 80:95, 80:95] = masks[1, 4:6, 80:90, 95:101] = masks[2, 10, 120:123, 120:123] = True
    return masks


@pytest.mark.parametrize("form", ["seg", "rtstruct", "slicer", "nifti"])
def test_a_readers_lesions_come_apart_voxel_for_voxel(form, boxes, write, phantom, tmp_path):
    grid, path = phantom.t2w_grid, tmp_path / "m.nii"
    if form == "nifti":
        cropped = Volume(np.uint8(boxes[1] + 7 * (boxes[0] | boxes[2])), grid).crop(np.s_[2:12, 70:130, 60:130])
        sitk.WriteImage(sitk.DICOMOrient(cropped.to_image(), "RAS"), path)
    else:
        path = write(form, {"Lesion 1": boxes[1], "Lesion 2": boxes[0] | boxes[2]})
    lesions, _ = read_readers_lesions(path, grid, study_uid=phantom.uid("study"))
    assert np.array_equal([lesion.array for lesion in lesions], boxes)
    with pytest.raises(InputError, match=r"another study|not drawn on this study"):
        read_readers_lesions(path, replace(grid, origin_mm=grid.origin_mm + 0.2), study_uid="1.2.3")


def test_a_volumes_values_can_be_chosen(boxes, phantom, tmp_path):
    grid, path = phantom.t2w_grid, tmp_path / "m.mha"
    sitk.WriteImage(Volume(np.uint8(boxes[0] + 3 * boxes[1]), grid).to_image(), path)
    assert np.array_equal(read_lesion_mask(path, grid, ["3"]).volume.array, 3 * boxes[1])
    with pytest.raises(InputError, match="names none of its values, 1, 3"):
        read_lesion_mask(path, grid, ["2"])


def test_a_mask_elsewhere_is_refused(phantom, tissue, tmp_path):
    moved = Volume(tissue.cancer, phantom.t2w_grid).shifted(np.array([0, 0, 500]))
    sitk.WriteImage(moved.to_image(), tmp_path / "m.nii.gz")
    with pytest.raises(InputError, match="does not overlap its image"):
        read_lesions(tmp_path / "m.nii.gz", phantom.t2w_grid)


def test_dcmqi_segs_equal_their_nifti(data):
    for folder in sorted((data / "mri/references").iterdir()):
        zones = read_volume_file(folder / "zones.nii.gz", labels=True)
        assert np.array_equal(read_zones(folder / "seg.dcm", zones.grid).array, zones.array)
        lesions = read_lesions(folder / "lesions.nii.gz", zones.grid).array
        assert np.array_equal(read_lesions(folder / "seg.dcm", zones.grid).array, lesions > 0)


def test_real_rtstruct(data):
    folder = data / "dicom/rtstruct-sarcoma"
    (case,) = find_cases([folder]).cases
    grid = stack_of(read_series(case.study)[0][0]).grid
    (path,) = (p for p in folder.rglob("*.dcm") if pydicom.dcmread(p).Modality == "RTSTRUCT")
    segment = read_segments(path, grid)[0]
    polygons = [np.reshape(c.ContourData, (-1, 3)) for c in pydicom.dcmread(path).ROIContourSequence[0].ContourSequence]
    area_mm2 = sum(np.linalg.norm(np.cross(p, np.roll(p, 1, 0)).sum(axis=0)) / 2 for p in polygons)
    volume_mm3 = segment.mask().resample(grid).array.sum() * grid.voxel_mm3
    assert volume_mm3 == pytest.approx(area_mm2 * grid.spacing_mm[0], rel=0.03)
