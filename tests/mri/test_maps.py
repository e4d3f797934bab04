import numpy as np
import pydicom
import pytest
from scipy import ndimage, stats

from pcadtool.demo.study import images
from pcadtool.geometry import Volume
from pcadtool.inputs.volumes.files import read_volume_file
from pcadtool.mri import perfusion
from pcadtool.mri.study import Dynamic
from tests.support import exports as x
from tests.support import scans
from tests.support.running import assert_valid_dicom, call, detect, refusal, run, write_study


def maps(datasets, tmp_path):
    done = run("maps", write_study(datasets, tmp_path / "in"), "-o", tmp_path / "out")
    assert done.status == 0, done.err
    (folder,) = (tmp_path / "out").glob("[!.]*")
    return folder


def by_tissue(folder, name, phantom):
    values, index = read_volume_file(folder / f"{name}.nii.gz").array, scans.tissue_index(phantom)
    return np.array([np.median(values[index == tissue]) for tissue in range(4)])


def test_parker_input_function():
    minutes = np.linspace(0, 5, 50_001)
    curve = perfusion.parker_blood_mm(minutes)
    assert (curve.max(), minutes[curve.argmax()], curve[10_000], curve[-1]) == pytest.approx(
        (6.073, 0.1726, 0.887, 0.452), abs=1e-3
    )


def test_known_parameters_come_back(phantom, pristine, tmp_path):
    folder = maps(
        [*x.of(pristine, "dwi"), *scans.dce(phantom), *scans.t1_series(phantom), *scans.t2_series(phantom)], tmp_path
    )
    for name, true in (scans.TRUE | {"kep": scans.TRUE["ktrans"] / scans.TRUE["ve"]}).items():
        assert by_tissue(folder, name, phantom) == pytest.approx(true, rel=0.05), name
    adc, scanners = read_volume_file(folder / "adc.nii.gz").array, images(phantom)["adc"].array
    gland = phantom.tissue(phantom.dwi_grid).zones > 0
    assert np.median(adc[gland] / scanners[gland]) == pytest.approx(1, abs=0.02)
    washout, peak_s, ratio = (by_tissue(folder, name, phantom) for name in ("washout", "ttp", "ser"))
    assert (washout.argmax(), peak_s.argmin(), ratio.argmax()) == (3, 3, 3)
    assert_valid_dicom(folder)
    mapping = pydicom.dcmread(folder / "ktrans.dcm").SharedFunctionalGroupsSequence[0].RealWorldValueMappingSequence[0]
    assert mapping.MeasurementUnitsCodeSequence[0].CodeValue == "/min"
    assert mapping.QuantityDefinitionSequence[0].ConceptCodeSequence[0].CodeValue == "126312"
    assert call("paramap2itkimage", "--inputDICOM", folder / "ktrans.dcm", "--outputDirectory", tmp_path).status == 0
    assert np.array_equal(
        read_volume_file(tmp_path / "pmap.nrrd").array, read_volume_file(folder / "ktrans.nii.gz").array
    )


@pytest.mark.parametrize(
    ("clock", "series_per_phase"),
    [("AcquisitionTime", True), ("TriggerTime", False), ("TemporalPosition", False), ("ContentTime", True)],
)
def test_any_clock_a_proton_density_reference_and_an_unfinished_phase(clock, series_per_phase, phantom, tmp_path):
    dynamic = scans.dce(phantom, clock, series_per_phase=series_per_phase)[:-5]
    folder = maps(x.shuffle_instances(dynamic) + scans.t1_series(phantom, [(200, 8)]), tmp_path)
    for name in ("t1", "ktrans"):
        assert by_tissue(folder, name, phantom) == pytest.approx(scans.TRUE[name], rel=0.05)


def test_refusals(phantom, pristine, tmp_path):
    dynamic = scans.dce(phantom)
    cases = {
        "nothing in the headers times": scans.dce(phantom, "none"),
        "a phase lacks some of its slices": dynamic[:100] + dynamic[101:],
        "no contrast arrives": x.repaint(scans.dce(phantom), lambda pixels: pixels * 0 + 300),
        "no map can be computed": x.of(pristine, "t2w"),
    }
    for number, (cause, datasets) in enumerate(cases.items()):
        assert cause in refusal(write_study(datasets, tmp_path / str(number)), tmp_path / "out", command="maps")


def test_motion_between_phases_is_undone(phantom):
    still = images(phantom)["b50"]
    signal = np.stack(
        [ndimage.shift(still.array, (0, 1.5 * (phase > 3), 0), order=3) * (1 + phase / 10) for phase in range(8)]
    )
    gland = Volume(ndimage.binary_dilation(phantom.tissue(still.grid).zones, iterations=3), still.grid)
    moved = Dynamic(still.grid, signal, np.arange(8.0), 5, 20)
    before, after = (
        np.abs(d.signal[-1] / 1.7 - still.array)[gland.array].mean()
        for d in (moved, perfusion.correct_motion(moved, gland))
    )
    assert after < 0.3 * before


def test_detect_measures_perfusion_only_when_asked(phantom, pristine, study, tmp_path):
    source = write_study([*pristine, *scans.dce(phantom), *scans.t1_series(phantom)], tmp_path / "in")
    plain = detect(source, tmp_path / "plain").findings
    assert plain["lesions"][0]["kinetics"] is None
    assert "dce" not in plain["sources"]
    found = detect(source, tmp_path / "kinetics", "--kinetics")
    outline = read_volume_file(found.folder / "detections.nii.gz")
    true = Volume(scans.TRUE["ktrans"][scans.tissue_index(phantom)], scans.scan_grid(phantom)).resample(outline.grid)
    expected = np.median(true.array[outline.array == outline.array.max()])
    assert found.findings["lesions"][0]["kinetics"]["ktrans_per_min"] == pytest.approx(expected, rel=0.1)
    assert expected > 0.3
    assert "Ktrans" in (found.folder / "report.html").read_text()
    assert "Ktrans" in call("dsrdump", found.folder / "report.dcm").out
    assert_valid_dicom(found.folder)
    assert "no axial DCE" in detect(study, tmp_path / "out", "--kinetics").findings["notes"][0]


def test_real_ktrans_ranks_like_the_published_map(data, tmp_path):
    assert run("maps", data / "mri/studies/ProstateX-0000.zip", "-o", tmp_path).status == 0
    (path,) = tmp_path.glob("*/ktrans.nii.gz")
    published = read_volume_file(data / "mri/references/ProstateX-0000/ktrans.nii.gz")
    gland = (
        read_volume_file(data / "mri/references/ProstateX-0000/zones.nii.gz", labels=True)
        .resample(published.grid)
        .array
        > 0
    )
    assert (
        stats.spearmanr(read_volume_file(path).resample(published.grid).array[gland], published.array[gland])[0] >= 0.85
    )
