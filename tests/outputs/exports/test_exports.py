import collections
import copy
import csv
import dataclasses
import io

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import ndimage
from skimage import measure

import pcadtool
from pcadtool.contours import polygons
from pcadtool.geometry import AXIAL_AXES, Grid, Volume
from pcadtool.inputs.cases import find_cases
from pcadtool.inputs.studies import load_study
from pcadtool.inputs.volumes.files import read_volume_file
from pcadtool.outputs.exports.overlay import overlay
from pcadtool.outputs.exports.structures import keyholed, structures
from pcadtool.outputs.exports.surfaces import stl
from tests.support import exports
from tests.support.running import assert_valid_dicom, call, refusal, write_study

QUICK = settings(max_examples=60, deadline=None, derandomize=True, database=None)
EVERYTHING = {"plan": "transperineal", "export": "rtstruct,stl,overlay,images", "sections": "ginsburg"}


@pytest.fixture(scope="module")
def exported(study):
    return pcadtool.detect(study, **EVERYTHING)


@pytest.fixture(scope="module")
def folder(exported, tmp_path_factory):
    return exported.write(tmp_path_factory.mktemp("exported"))


def dice(a, b):
    return 2 * (a & b).sum() / (a.sum() + b.sum())


def corners_of(content):
    count = int.from_bytes(content[80:84], "little")
    assert len(content) == 84 + 50 * count
    return np.frombuffer(content[84:], [("numbers", "<f4", (4, 3)), ("", "<u2")])["numbers"][:, 1:].astype(float)


def is_closed(corners):
    """Every edge must be run along once in each direction."""
    faces = np.unique(corners.reshape(-1, 3), axis=0, return_inverse=True)[1].reshape(-1, 3)
    edges = collections.Counter(zip(faces.ravel().tolist(), np.roll(faces, 1, axis=1).ravel().tolist(), strict=True))
    return all(count == 1 == edges[b, a] for (a, b), count in edges.items())


def read_by_plastimatch(path, images, folder):
    words = ("--input", path, "--referenced-ct", images, "--output-prefix", folder, "--prefix-format", "nrrd")
    assert call("plastimatch", "convert", *words).status == 0
    return {path.stem.replace("_", " "): Volume.of(sitk.ReadImage(path)) for path in folder.iterdir()}


def test_the_dicom_is_valid(folder, study, tmp_path):
    for name in ("structures.dcm", "overlay-1.dcm", "overlay-9.dcm", "biopsy.dcm", "sections.dcm"):
        (tmp_path / name).write_bytes((folder / name).read_bytes())
    assert_valid_dicom(tmp_path, [next(study.rglob("*.dcm"))])


@pytest.mark.parametrize("mirrored", [False, True], ids=["feet first", "head first"])
def test_plastimatch_reads_the_structures_back(exported, pristine, tmp_path, mirrored):
    datasets, result = copy.deepcopy(pristine), exported
    if mirrored:
        study = write_study(exports.reorient(datasets, mirror_columns=True), tmp_path / "study")
        result = pcadtool.detect(study, export="rtstruct")
    assert (result.source.grid.axes[0, 2] < 0) == mirrored
    assert abs(result.source.grid.axes[0, 1]) > 0.2, "the stack is tilted"
    gland = result.maps.zones.array > 0
    inner = ndimage.binary_erosion(gland, np.ones((1, 9, 9)))
    rings = result.maps.zones.with_array(gland.astype(np.uint8) + inner)
    result = dataclasses.replace(result, maps=dataclasses.replace(result.maps, zones=rings))
    (tmp_path / "structures.dcm").write_bytes(structures(result))
    used = {piece.header.SOPInstanceUID for piece in result.source.slices}
    images = write_study([d for d in datasets if d.SOPInstanceUID in used], tmp_path / "t2w", lambda _, n: f"{n}.dcm")
    masks = read_by_plastimatch(tmp_path / "structures.dcm", images, tmp_path / "masks")
    expected = {"Prostate": gland, "Peripheral zone": gland & ~inner, "Transition zone": inner}
    for name, mask in (expected | {"Lesion 1": result.maps.lesion_labels.array == 1}).items():
        assert dice(masks[name].resample(rings.grid).array > 0, mask) > 0.99, name


def test_contours_lie_on_the_images_that_they_name(exported, folder, pristine):
    dataset, images = pydicom.dcmread(folder / "structures.dcm"), {image.SOPInstanceUID: image for image in pristine}
    points = {}
    for roi, drawn in zip(dataset.StructureSetROISequence, dataset.ROIContourSequence, strict=True):
        for contour in drawn.ContourSequence:
            image = images[contour.ContourImageSequence[0].ReferencedSOPInstanceUID]
            assert roi.ReferencedFrameOfReferenceUID == image.FrameOfReferenceUID
            points_mm = np.array(contour.ContourData, float).reshape(contour.NumberOfContourPoints, 3)
            off_plane_mm = np.abs((points_mm - image.ImagePositionPatient) @ exported.source.grid.axes[0]).max()
            if contour.ContourGeometricType == "POINT":
                points[roi.ROIName] = tuple(points_mm[0])
            assert off_plane_mm < (1.51 if contour.ContourGeometricType == "POINT" else 0.001)
    cores = {f"Core {core.label}": core.target_lps_mm for core in exported.findings.plan.cores}
    assert points == cores | {"Target 1": exported.lesions[0].target_lps_mm}


def test_enhanced_images_are_referred_to_by_frame(datasets, tmp_path):
    multiframe = exports.enhanced(datasets)
    result = pcadtool.detect(write_study(multiframe, tmp_path / "study"), export="rtstruct,overlay")
    (tmp_path / "structures.dcm").write_bytes(structures(result))
    (tmp_path / "overlay.dcm").write_bytes(overlay(result)[9])
    assert_valid_dicom(tmp_path)
    for contour in pydicom.dcmread(tmp_path / "structures.dcm").ROIContourSequence[0].ContourSequence:
        (reference,) = contour.ContourImageSequence
        (image,) = [image for image in multiframe if image.SOPInstanceUID == reference.ReferencedSOPInstanceUID]
        frame = image.PerFrameFunctionalGroupsSequence[reference.ReferencedFrameNumber - 1]
        offset_mm = np.array(contour.ContourData[:3], float) - frame.PlanePositionSequence[0].ImagePositionPatient
        assert abs(offset_mm @ result.source.grid.axes[0]) < 0.001


@QUICK
@given(arrays(bool, (9, 9), elements=st.sampled_from([True, True, True, False]), fill=st.nothing()))
def test_keyholes_enclose_exactly_the_mask(mask):
    centres = np.argwhere(np.ones_like(mask))[:, ::-1]
    covered = sum(measure.points_in_poly(centres, keyholed(*rings)).astype(int) for rings in polygons(mask))
    assert (covered == mask.ravel()).all()


@QUICK
@given(arrays(bool, (3, 4, 4), fill=st.nothing()).filter(np.any), st.sampled_from([-1, 1]))
def test_surfaces_are_closed_and_face_out(mask, handedness):
    grid = Grid.around([5, -20, 30], mask.shape, AXIAL_AXES * [[handedness], [1], [1]], [3, 0.5, 0.6])
    corners = corners_of(stl(Volume(mask, grid), "test"))
    assert is_closed(corners)
    assert np.linalg.det(corners - grid.centre_mm).sum() > 0


def test_surfaces_enclose_the_outlines_in_patient_millimetres(exported, folder):
    maps = exported.maps
    for name, mask in {"gland": maps.zones.array > 0, "lesion-1": maps.lesion_labels.array == 1}.items():
        corners = corners_of((folder / f"{name}.stl").read_bytes())
        volumes_mm3 = np.linalg.det(corners) / 6
        assert is_closed(corners)
        assert volumes_mm3.sum() == pytest.approx(mask.sum() * maps.zones.grid.voxel_mm3, rel=0.04)
        centre_mm = volumes_mm3 @ corners.sum(axis=1) / 4 / volumes_mm3.sum()
        assert centre_mm == pytest.approx(maps.zones.grid.to_patient(np.argwhere(mask).mean(axis=0)), abs=0.2)


def test_the_overlay_is_the_t2w_but_for_the_outlines(exported, folder):
    paths = sorted(folder.glob("overlay-*.dcm"), key=lambda path: int(path.stem.partition("-")[2]))
    copied, t2w = Volume.of(sitk.ReadImage(paths)), exported.images.t2w
    assert copied.grid.matches(t2w.grid)
    assert pydicom.dcmread(paths[0]).PatientPosition == "HFS"
    lesion, gland = exported.lesion_labels.array > 0, exported.zones.array > 0
    reach = np.ones((1, 5, 5))
    edges = [ndimage.binary_dilation(mask, reach) & ~mask for mask in (lesion, gland)]
    assert not ((copied.array != t2w.array) & ~edges[0] & ~edges[1]).any()
    white = copied.array == copied.array.max()
    assert white[ndimage.binary_dilation(lesion, np.ones((1, 3, 3))) & ~lesion].all()
    assert white[edges[1]].mean() > 0.15


def test_the_aligned_images_share_the_grid_of_the_masks(exported, folder, phantom):
    zones, t2w, adc, hbv = (read_volume_file(folder / f"{name}.nii.gz") for name in ("zones", "t2w", "adc", "hbv"))
    assert all(image.grid.matches(zones.grid) for image in (t2w, adc, hbv))
    assert (t2w.array == exported.images.t2w.array).all()
    assert (adc.array > 0).mean() > 0.5, "the whole field, not only the gland's surroundings"
    centre = tuple(np.rint(zones.grid.to_index(phantom.to_patient(phantom.tumours[0].centre_mm))).astype(int))
    assert adc.array[centre] == pytest.approx(phantom.tumours[0].adc_um2_s, rel=0.2)
    assert hbv.array[centre] > 1.5 * np.median(hbv.array[zones.array > 0])


def test_the_plan_is_the_same_in_every_file(exported, folder):
    cores = pcadtool.load(folder).findings.plan.cores
    assert cores == exported.findings.plan.cores
    rows = list(csv.DictReader(io.StringIO((folder / "plan.csv").read_text("utf-8-sig"))))
    assert [(row["core"], row["hole"], *(float(row[f"target_{axis}_mm"]) for axis in "xyz")) for row in rows] == [
        (core.label, core.hole, *core.target_lps_mm) for core in cores
    ]
    marked = [
        element.value
        for element in pydicom.dcmread(folder / "biopsy.dcm").iterall()
        if element.keyword == "GraphicData"
    ]
    assert np.array(marked[: len(cores)]) == pytest.approx(np.array([core.target_lps_mm for core in cores]), abs=1e-3)
    page = (folder / "report.html").read_text()
    assert "Diagram of the planned cores" in page
    assert "column D on the gland" in page
    assert all(f"<b>{core.label}</b>" in page for core in cores)


def test_our_overlay_is_not_taken_for_a_t2w_when_the_archive_returns_it(exported, folder, study):
    (case,) = find_cases([study, folder]).cases
    assert load_study(case, diffusion=False)[1].header.SeriesInstanceUID == exported.header.SeriesInstanceUID


def test_a_study_without_lesions_gets_systematic_cores_and_its_gland(healthy_study, tmp_path):
    folder = pcadtool.detect(healthy_study, plan="transrectal", export="rtstruct,stl").write(tmp_path)
    assert [row["kind"] for row in csv.DictReader((folder / "plan.csv").read_text().splitlines())] == [
        "systematic"
    ] * 12
    assert [path.name for path in folder.glob("*.stl")] == ["gland.stl"]
    names = [roi.ROIName for roi in pydicom.dcmread(folder / "structures.dcm").StructureSetROISequence]
    assert names[:4] == ["Prostate", "Peripheral zone", "Transition zone", "Core P1"]


def test_volumes_get_a_plan_and_surfaces_but_no_dicom(folder, tmp_path):
    cohort = tmp_path / "case.csv"
    cohort.write_text(f"case,t2w,adc,hbv\none,{folder}/t2w.nii.gz,{folder}/adc.nii.gz,{folder}/hbv.nii.gz\n")
    assert "DICOM" in refusal(cohort, tmp_path / "out", "--export", "stl,overlay")
    written = pcadtool.detect(cohort, plan="transrectal", export="stl").write(tmp_path / "out")
    assert {"plan.csv", "gland.stl", "lesion-1.stl"} <= {path.name for path in written.iterdir()}
