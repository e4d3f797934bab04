"""What we write, as other people's tools read it."""

import json

import highdicom as hd
import numpy as np
import pydicom
import pytest
from pydicom.sr.codedict import codes as standard
from pydicom.sr.coding import Code

from pcadtool.inputs.volumes.files import read_volume_file
from pcadtool.outputs import codes
from pcadtool.results.schemes import SCHEMES
from tests.support import exports as x
from tests.support.running import assert_valid_dicom, call, detect, write_study


def test_objects_are_valid_and_belong_to_the_study(result, study, healthy_result, healthy_study):
    assert_valid_dicom(result.folder, sorted((study / "3").iterdir()))
    assert_valid_dicom(healthy_result.folder, sorted((healthy_study / "3").iterdir()))


@pytest.mark.parametrize("form", ["ascending", "descending", "enhanced"])
def test_dcmqi_reads_everything_back_in_place(form, datasets, phantom, tmp_path):
    rewritten = {
        "ascending": list,
        "descending": lambda d: x.reorient(d[::-1], mirror_columns=True),
        "enhanced": x.enhanced,
    }[form](datasets)
    folder = detect(write_study(rewritten, tmp_path / "in"), tmp_path / "out").folder
    zones, probability, detections = (
        read_volume_file(folder / f"{name}.nii.gz") for name in ("zones", "probability", "detections")
    )

    def read_back(program, name):
        (tmp_path / name).mkdir()
        assert (
            call(
                program, "--inputDICOM", folder / f"{name}.dcm", "--outputDirectory", tmp_path / name, "-t", "nrrd"
            ).status
            == 0
        )
        return [
            read_volume_file(path, labels=name != "probability") for path in sorted((tmp_path / name).glob("*.nrrd"))
        ]

    def labels(name):
        return np.max([volume.resample(zones.grid).array for volume in read_back("segimage2itkimage", name)], axis=0)

    assert np.array_equal(labels("anatomy"), zones.array)
    assert np.array_equal(labels("lesions") > 0, detections.array == detections.array.max())
    assert np.array_equal(labels("sections") > 0, zones.array > 0)
    (values,) = read_back("paramap2itkimage", "probability")
    assert values.grid.matches(probability.grid)
    assert np.array_equal(values.array, probability.array)
    centre = np.argwhere(values.array > values.array.max() / 2).mean(axis=0)
    assert np.linalg.norm(values.grid.to_patient(centre) - phantom.to_patient(phantom.tumours[0].centre_mm)) < 2


@pytest.mark.parametrize("form", [list, x.enhanced])
def test_frames_refer_to_the_images_that_they_lie_on(form, datasets, tmp_path):
    orientation = x.of(datasets, "t2w")[0].ImageOrientationPatient
    sources = form(datasets)
    folder = detect(write_study(sources, tmp_path / "in"), tmp_path / "out").folder
    by_uid = {dataset.SOPInstanceUID: dataset for dataset in sources}
    for name in ("lesions", "probability"):
        for group in pydicom.dcmread(folder / f"{name}.dcm").PerFrameFunctionalGroupsSequence:
            reference = group.DerivationImageSequence[0].SourceImageSequence[0]
            source = by_uid[reference.ReferencedSOPInstanceUID]
            if "ReferencedFrameNumber" in reference:
                source = source.PerFrameFunctionalGroupsSequence[
                    reference.ReferencedFrameNumber - 1
                ].PlanePositionSequence[0]
            assert group.PlanePositionSequence[0].ImagePositionPatient == source.ImagePositionPatient
        # OHIF compares these without any tolerance.
        shared = pydicom.dcmread(folder / f"{name}.dcm").SharedFunctionalGroupsSequence[0]
        assert shared.PlaneOrientationSequence[0].ImageOrientationPatient == orientation


def test_lesion_report_matches_the_findings(result, pristine, phantom, tmp_path):
    assert (
        call(
            "tid1500reader", "--inputDICOM", result.folder / "report.dcm", "--outputMetadata", tmp_path / "sr.json"
        ).status
        == 0
    )
    group, (lesion,) = json.loads((tmp_path / "sr.json").read_text())["Measurements"][0], result.findings["lesions"]
    values = [(item["quantity"]["CodeValue"], float(item["value"])) for item in group["measurementItems"]]
    assert values == [
        ("111047", round(100 * lesion["probability"], 1)),
        ("118565006", lesion["volume_ml"]),
        ("103339001", lesion["longest_diameter_mm"]),
        ("AXIALDIAMETER", lesion["axial_diameter_mm"]),
        ("130558", lesion["capsular_contact_mm"]),
        ("113041", lesion["adc_p10_um2_s"]),
        ("113041", lesion["adc_mean_um2_s"]),
    ]
    segmentation, report = pydicom.dcmread(result.folder / "lesions.dcm"), hd.sr.srread(result.folder / "report.dcm")
    assert group["TrackingUniqueIdentifier"] == segmentation.SegmentSequence[0].TrackingUID
    assert (report.VerificationFlag, report.PreliminaryFlag) == ("UNVERIFIED", "PRELIMINARY")
    outline = report.content.get_planar_roi_measurement_groups()[0].roi
    (image,) = (d for d in pristine if d.SOPInstanceUID == outline.ContentSequence[0].referenced_sop_instance_uid)
    points_mm = hd.spatial.ImageToReferenceTransformer.for_image(image)(outline.value)
    distances = np.linalg.norm(points_mm - phantom.to_patient(phantom.tumours[0].centre_mm), axis=1)
    assert 5 < distances.min() < distances.max() < 9.5


def test_biopsy_report_has_every_section(result):
    content = hd.sr.srread(result.folder / "biopsy.dcm").content
    groups = content.get_volumetric_roi_measurement_groups() + content.get_image_measurement_groups()
    words = {codes.PRESENT.value: "positive", codes.ABSENT.value: "negative", codes.NOT_EVALUATED.value: "not assessed"}
    words[codes.EQUIVOCAL.value] = "equivocal"
    stated = {g.tracking_identifier: words[g.get_qualitative_evaluations()[0].name.value] for g in groups}
    assert stated == {"Prostate": "positive"} | {s["name"]: s["status"] for s in result.findings["sections"]}
    targets = {g.tracking_identifier: g.roi.value[0] for g in content.get_planar_roi_measurement_groups()}
    assert targets["Lesion 1"] == pytest.approx(result.findings["lesions"][0]["target_lps_mm"], abs=0.01)


def test_a_negative_is_stated(healthy_result):
    assert healthy_result.findings["lesions"] == []
    for name in ("report.dcm", "biopsy.dcm"):
        text = call("dsrdump", "+Pl", "+Pc", healthy_result.folder / name).out
        assert "no clinically significant cancer detected" in text
        assert "373572006" in text
        assert "RADLEX" not in text, "only a reader gives a category"
    assert not pydicom.dcmread(healthy_result.folder / "lesions.dcm").pixel_array.any()
    assert "No clinically significant cancer detected" in (healthy_result.folder / "report.html").read_text()


def test_uids_follow_the_input_and_settings(study, datasets, result, tmp_path):
    def uids(folder):
        headers = [pydicom.dcmread(path) for path in folder.glob("*.dcm")]
        return {value for header in headers for value in (header.SOPInstanceUID, header.SeriesInstanceUID)}

    assert uids(detect(study, tmp_path / "same", "--secondary-capture").folder) == uids(result.folder)
    assert not uids(detect(study, tmp_path / "other", "--secondary-capture", "--sections", "grid").folder) & uids(
        result.folder
    )
    x.repaint(x.of(datasets, "adc")[:1], lambda pixels: pixels + 1)
    changed = detect(write_study(datasets, tmp_path / "in"), tmp_path / "changed", "--secondary-capture")
    assert not uids(changed.folder) & uids(result.folder)


def test_sector_codes_mean_what_their_names_say():
    meanings = {code.value: code.meaning.lower() for code in standard.cid6304.concepts.values()}
    names, _ = SCHEMES["pirads"]
    assert {codes.section_site(name).value for name in names} == set(meanings)
    for name in names[:38]:
        code = codes.section_site(name)
        assert set(code.meaning.lower().split()) - {"of", "prostate", "basal"} <= set(
            meanings[code.value].replace(",", "").split()
        )


def test_scores_have_the_codes_of_the_standards_context_groups():
    ours = [codes.T2W_SCORES["peripheral"], codes.T2W_SCORES["transition"], codes.DWI_SCORES, codes.DCE_SCORES]
    for group, table in zip((6329, 6330, 6331, 6332), ours, strict=True):
        listed = {(code.value, code.meaning) for code in getattr(standard, f"CID{group}").concepts.values()}
        assert {(code.value, code.meaning) for code in table.values()} <= listed


def test_other_codes_are_the_standards():
    known = {
        scheme: {code.value: code.meaning.lower() for code in getattr(standard, scheme).concepts.values()}
        for scheme in ("SCT", "DCM")
    }
    ours = [code for code in vars(codes).values() if isinstance(code, Code) and code.scheme_designator in known]
    unlisted = {code.value for code in ours if code.value not in known[code.scheme_designator]}
    assert unlisted <= {
        codes.PRESENT.value,
        codes.ABSENT.value,
        codes.NOT_EVALUATED.value,
        codes.INVOLVED.value,
        codes.VESICLE_INVASION.value,
    }  # SNOMED CT, outside DICOM's subset


def test_slices_with_a_series_each_are_listed_under_their_own(datasets, tmp_path):
    for number, dataset in enumerate(x.of(datasets, "t2w")):
        dataset.SeriesInstanceUID = f"1.2.3.{number}"
    folder = detect(write_study(datasets, tmp_path / "in"), tmp_path / "out").folder
    listed = {
        instance.ReferencedSOPInstanceUID: series.SeriesInstanceUID
        for series in pydicom.dcmread(folder / "probability.dcm").ReferencedSeriesSequence
        for instance in series.ReferencedInstanceSequence
    }
    assert listed == {dataset.SOPInstanceUID: dataset.SeriesInstanceUID for dataset in x.of(datasets, "t2w")}
    assert_valid_dicom(folder)
