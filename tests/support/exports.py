"""Rewrite a Siemens-style study, generated or real, as other scanners, archives and anonymisers would.

Each function takes a list of datasets, may change them, and returns the new list.
"""

import copy
import re
import struct
import tempfile
from pathlib import Path

import numpy as np
import pydicom
from pydicom import Dataset, uid

from pcadtool.inputs.cases import find_cases
from pcadtool.inputs.studies import load_study
from pcadtool.outputs.dicom import decimals
from tests.support.running import call


def load(source, **options):
    """Return the images of the one case in an input."""
    found = find_cases([source])
    assert not found.failures
    (case,) = found.cases
    return load_study(case, **options)[0]


def assert_same_images(found, expected):
    assert found.unrelated == expected.unrelated
    assert list(found.dwi) == list(expected.dwi)
    for volume, other in zip(found.volumes, expected.volumes, strict=True):
        np.testing.assert_allclose(volume.array, other.array, rtol=1e-5, atol=1e-3)
        corners = np.diag(other.grid.shape)
        np.testing.assert_allclose(volume.grid.to_patient(corners), other.grid.to_patient(corners), atol=1e-3)


def role(dataset):
    if "ADC" in dataset.ImageType:
        return "adc"
    if "DIFFUSION" in dataset.ImageType:
        return "hbv" if "CALC" in dataset.SeriesDescription else "dwi"
    return "t2w" if re.fullmatch("t2_tse_tra.*", dataset.SeriesDescription) else "other"


def of(datasets, *roles):
    return [dataset for dataset in datasets if role(dataset) in roles]


def without(datasets, *roles):
    return [dataset for dataset in datasets if role(dataset) not in roles]


def b_value(dataset):
    return dataset.DiffusionBValue if "DiffusionBValue" in dataset else float(dataset[0x0019100C].value)


def edit(datasets, **values):
    """Set attributes; None removes one."""
    for dataset in datasets:
        for keyword, value in values.items():
            dataset.pop(keyword, None)
            if value is not None:
                setattr(dataset, keyword, value)
    return datasets


def clone(datasets, number, **values):
    copies = edit(copy.deepcopy(datasets), SeriesNumber=number, SeriesInstanceUID=uid.generate_uid(), **values)
    for dataset in copies:
        dataset.SOPInstanceUID = dataset.file_meta.MediaStorageSOPInstanceUID = uid.generate_uid()
    return copies


def repaint(datasets, paint):
    for dataset in datasets:
        pixels = np.clip(np.rint(paint(dataset.pixel_array.astype(float))), 0, 65535).astype(np.uint16)
        dataset.set_pixel_data(np.ascontiguousarray(pixels), "MONOCHROME2", 16, generate_instance_uid=False)
    return datasets


def noise(datasets, scale=1500):
    rng = np.random.default_rng(0)
    return repaint(datasets, lambda pixels: rng.uniform(0, 2 * scale, pixels.shape))


def move(datasets, shift_mm):
    for dataset in datasets:
        dataset.ImagePositionPatient = decimals(np.array(dataset.ImagePositionPatient, float) + shift_mm)
    return datasets


def as_patient(datasets, number):
    """Return a copy that is another patient's study. Images belong to one patient, so a corner of each differs."""

    def marked(pixels):
        pixels = pixels.copy()
        pixels[..., 0, :2] = 1 + number % 100, 1 + number // 100
        return pixels

    copies = repaint(copy.deepcopy(datasets), marked)
    for dataset in edit(copies, PatientID=f"P{number}", PatientName=f"Other^Patient{number}"):
        for keyword in ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID"):
            setattr(dataset, keyword, uid.generate_uid(entropy_srcs=[dataset.get(keyword), str(number)]))
    return copies


def reorient(datasets, *, mirror_columns=False, mirror_rows=False, transpose=False):
    """Store the same anatomy in another pixel order. One mirror also reverses the slice normal."""
    for dataset in datasets:
        pixels = dataset.pixel_array
        corner = np.array(dataset.ImagePositionPatient, float)
        across, down = np.array(dataset.ImageOrientationPatient, float).reshape(2, 3)
        row_mm, column_mm = map(float, dataset.PixelSpacing)
        if mirror_columns:
            corner, across, pixels = corner + across * column_mm * (pixels.shape[1] - 1), -across, pixels[:, ::-1]
        if mirror_rows:
            corner, down, pixels = corner + down * row_mm * (pixels.shape[0] - 1), -down, pixels[::-1]
        if transpose:
            across, down, pixels, dataset.PixelSpacing = down, across, pixels.T, [column_mm, row_mm]
        dataset.ImagePositionPatient, dataset.ImageOrientationPatient = decimals(corner), decimals([across, down])
        repaint([dataset], lambda _, pixels=pixels: pixels)
    return datasets


def non_square_pixels(datasets):
    for dataset in of(datasets, "adc", "hbv", "t2w"):
        row_mm, column_mm = map(float, dataset.PixelSpacing)
        repaint([dataset], lambda p: np.stack([p[:, :-1], (p[:, :-1] + p[:, 1:]) / 2], -1).reshape(len(p), -1))
        dataset.PixelSpacing = [row_mm, column_mm / 2]
    return datasets


def shuffle_instances(datasets):
    for dataset, number in zip(datasets, np.random.default_rng(0).permutation(len(datasets)), strict=True):
        dataset.InstanceNumber = int(number)
    return datasets


def encode(datasets, syntax):
    for dataset in datasets:
        if syntax == uid.JPEG2000Lossless:
            from PIL import Image

            with tempfile.NamedTemporaryFile(suffix=".j2k") as stream:
                Image.fromarray(dataset.pixel_array).save(stream.name, irreversible=False)
                dataset.PixelData = pydicom.encaps.encapsulate([Path(stream.name).read_bytes()])
            dataset.BitsStored, dataset.HighBit, dataset["PixelData"].VR = 16, 15, "OB"
        elif syntax.is_compressed:
            dataset.compress(syntax, generate_instance_uid=False)
        dataset.file_meta.TransferSyntaxUID = syntax
    return datasets


def jpeg_lossless(datasets):
    """Compress with dcmtk. A rescale is added, which the decoder must not apply a second time."""
    edit(repaint(of(datasets, "adc"), lambda pixels: pixels * 2 + 100), RescaleSlope=0.5, RescaleIntercept=-50)
    compressed = []
    with tempfile.TemporaryDirectory() as folder:
        for dataset in of(datasets, "t2w", "adc", "hbv"):
            dataset.save_as(path := Path(folder, "image.dcm"), enforce_file_format=True)
            assert call("dcmcjpeg", "+e1", path, path).status == 0
            compressed.append(pydicom.dcmread(path))
    return compressed


def _item(**values):
    return [edit([Dataset()], **values)[0]]


def enhanced(datasets, *, file_per_volume=False):
    groups = {}
    for dataset in of(datasets, "t2w", "dwi", "adc", "hbv"):
        volume = b_value(dataset) if file_per_volume and role(dataset) == "dwi" else 0
        groups.setdefault((dataset.SeriesInstanceUID, volume), []).append(dataset)
    files = []
    for frames in groups.values():
        frames = [frames[index] for index in np.random.default_rng(0).permutation(len(frames))]
        first, file = frames[0], copy.deepcopy(frames[0])
        file.remove_private_tags()
        file.SOPClassUID = file.file_meta.MediaStorageSOPClassUID = uid.EnhancedMRImageStorage
        file.EchoPulseSequence, file.EchoPlanarPulseSequence = "SPIN", "NO" if role(first) == "t2w" else "YES"
        file.SharedFunctionalGroupsSequence = _item(
            PlaneOrientationSequence=_item(ImageOrientationPatient=first.ImageOrientationPatient),
            PixelMeasuresSequence=_item(PixelSpacing=first.PixelSpacing, SliceThickness=first.SliceThickness),
            MRTimingAndRelatedParametersSequence=_item(RepetitionTime=first.RepetitionTime),
            MREchoSequence=_item(EffectiveEchoTime=float(first.EchoTime)),
        )
        file.PerFrameFunctionalGroupsSequence = [
            _item(
                PlanePositionSequence=_item(ImagePositionPatient=frame.ImagePositionPatient),
                PixelValueTransformationSequence=_item(RescaleSlope=1 / (1 + n % 2), RescaleIntercept=0),
                MRDiffusionSequence=_item(DiffusionBValue=b_value(frame)) if role(frame) in ("dwi", "hbv") else None,
            )[0]
            for n, frame in enumerate(frames)
        ]
        pixels = np.stack([frame.pixel_array * (1 + n % 2) for n, frame in enumerate(frames)])
        file.set_pixel_data(pixels, "MONOCHROME2", 16, generate_instance_uid=False)
        classic = "ImagePositionPatient ImageOrientationPatient PixelSpacing SliceThickness RepetitionTime EchoTime"
        files += edit(
            [file], **dict.fromkeys([*classic.split(), "ScanningSequence", "SequenceName", "DiffusionBValue"])
        )
    return files


# manufacturer, tag, and the value as its VR and as the raw bytes that a PACS leaves
B_VALUE_CONVENTIONS = {
    "siemens": ("SIEMENS", 0x0019100C, "IS", lambda b: str(b), lambda b: f"{b:<4}".encode()),
    "ge": (
        "GE MEDICAL SYSTEMS",
        0x00431039,
        "IS",
        lambda b: [10**9 + b, 8, 0, 0],
        lambda b: f"{10**9 + b}\\8\\0\\0".encode(),
    ),
    "philips": ("Philips Medical Systems", 0x20011003, "FL", float, lambda b: struct.pack("<f", b)),
    "canon": ("CANON_MEC", 0x00204000, "LT", lambda b: f"b={b}(0.000,0.000,0.000)", None),
    "sequence-name": ("SIEMENS", 0x00180024, "SH", lambda b: f"*ep_b{b}t", None),
}


def vendor_b_values(datasets, vendor, *, raw=False):
    manufacturer, tag, vr, typed, as_bytes = B_VALUE_CONVENTIONS[vendor]
    for dataset in of(datasets, "dwi"):
        value = round(b_value(dataset))
        strip_b_values([dataset])
        dataset.Manufacturer = manufacturer
        dataset.add_new(tag, *(("UN", as_bytes(value)) if raw else (vr, typed(value))))
    return datasets


def strip_b_values(datasets):
    for dataset in datasets:
        dataset.remove_private_tags()
    return edit(datasets, DiffusionBValue=None, SequenceName=None)


def directional_images(datasets, *, keep_trace):
    """Add three directions whose geometric mean is the trace image; beside a trace, they are decoys."""
    traces = [dataset for dataset in of(datasets, "dwi") if b_value(dataset) > 100]
    added = []
    for axis, factor in enumerate((2, 1, 1) if keep_trace else (2, 1, 0.5)):
        copies = edit(clone(traces, traces[0].SeriesNumber), SeriesInstanceUID=traces[0].SeriesInstanceUID)
        added += edit(
            copies, DiffusionGradientOrientation=np.eye(3)[axis].tolist(), RescaleSlope=factor, RescaleIntercept=0
        )
    return [dataset for dataset in datasets if keep_trace or not any(dataset is trace for trace in traces)] + added


def split_b_values(datasets):
    dwi = of(datasets, "dwi")
    parts = [[dataset for dataset in dwi if b_value(dataset) == b] for b in sorted(set(map(b_value, dwi)))]
    return without(datasets, "dwi") + [dataset for n, part in enumerate(parts) for dataset in clone(part, 80 + n)]


def other_maps(datasets):
    adc = of(datasets, "adc")
    kinds = {"EADC": "eADC", "FA": "ep2d_diff_FA", "ADC": "Exponential Apparent Diffusion Coefficient"}
    for number, (kind, description) in enumerate(kinds.items(), 70):
        decoy = clone(adc, number, ImageType=["DERIVED", "PRIMARY", "DIFFUSION", kind], SeriesDescription=description)
        datasets = datasets + repaint(decoy, lambda pixels: 1000 * np.exp(-pixels / 1000))
    return datasets


def adc_units(datasets, slope, *, mapping=False):
    if mapping:  # the real-world mapping wins over the rescale, whatever its label says
        unit = _item(CodeValue="mm2/s", CodingSchemeDesignator="UCUM", CodeMeaning="mm2/s")
        item = _item(RealWorldValueSlope=slope, RealWorldValueIntercept=0.0, MeasurementUnitsCodeSequence=unit)
        edit(of(datasets, "adc"), RealWorldValueMappingSequence=item, RescaleSlope=3, RescaleIntercept=0)
    else:
        edit(of(datasets, "adc"), RescaleSlope=slope, RescaleIntercept=0, RescaleType="mm2/s")
    return datasets


def ge_adc(datasets):
    edit(
        of(datasets, "adc"),
        SeriesDescription="Apparent Diffusion Coefficient (mm2/s)",
        ImageType=["DERIVED", "SECONDARY", "PROCESSED"],
    )
    return datasets


def translate(datasets):
    words = {"t2w": "Próstata transversal", "adc": "Mapa", "hbv": "Calculada", "dwi": "Difusión", "other": "Otra"}
    for dataset in datasets:
        dataset.SeriesDescription = words[role(dataset)]
    return datasets


def rival_t2w(datasets):
    """Add T2w series that must lose, all of them noise: earlier, aborted, fat-suppressed, wide and coronal."""
    t2w = sorted(of(datasets, "t2w"), key=lambda dataset: dataset.ImagePositionPatient[2])
    late = {"AcquisitionTime": "235900"}
    rivals = clone(t2w, 1, AcquisitionTime="000100") + clone(t2w[:8], 60, **late) + clone(t2w[:5] + t2w[6:], 61, **late)
    rivals += clone(t2w, 62, ScanOptions="FS", **late) + clone(t2w, 63, PixelSpacing=[1.15, 1.15], **late)
    for number, dataset in enumerate(coronal := clone(t2w, 64, ImageOrientationPatient=[1, 0, 0, 0, 0, -1], **late)):
        dataset.ImagePositionPatient = [0, 3 * number, 0]
    return datasets + noise(rivals + coronal)


def anonymise(datasets):
    gone = "PatientName PatientID PatientBirthDate PatientSex StudyID StudyTime StudyDate AccessionNumber"
    return edit(
        datasets, **dict.fromkeys([*gone.split(), "ReferringPhysicianName", "Manufacturer", "SpecificCharacterSet"])
    )


def dynamic_series(datasets, *, series_per_phase):
    """Add an unfinished DCE scan, which detection must pass over."""
    tags = {"ScanningSequence": "GR", "RepetitionTime": 4, "EchoTime": 1.5, "ImageType": ["ORIGINAL", "PRIMARY", "M"]}
    phases = [
        clone(
            strip_b_values(copy.deepcopy(of(datasets, "adc"))),
            90 + n,
            SeriesDescription="dyn",
            TriggerTime=5000 * n,
            **tags,
        )
        for n in range(3)
    ]
    frames = [frame for phase in phases for frame in phase][:-4]
    return datasets + (
        frames if series_per_phase else edit(frames, SeriesNumber=90, SeriesInstanceUID=uid.generate_uid())
    )
