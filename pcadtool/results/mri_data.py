"""What an MRI's review needs in place of the input and the model, as the parts of one file."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np
from pydicom import DataElement, Dataset, config
from pydicom.datadict import dictionary_VR
from pydicom.multival import MultiValue

from pcadtool.geometry import Volume
from pcadtool.results import arrays
from pcadtool.results.headers import IMAGE_KEYWORDS, PATIENT_KEYWORDS, REQUIRED_KEYWORDS, Source, SourceSlice
from pcadtool.results.mri import SEQUENCE_NAMES, Calibration, Enhancement, MriBasis, MriImages
from pcadtool.results.result import MriResult, computed

# The patient is not among these. The result's own DICOM objects name him, and that is enough.
_SLICE_KEYWORDS = (
    *IMAGE_KEYWORDS,
    *("SOPClassUID", "SeriesNumber", "InstanceNumber", "NumberOfFrames", "PatientPosition", "InstitutionName"),
)
_LEVELS = 2**12 - 1  # for images that are not in whole numbers; scanners store no more


class _Slice(msgspec.Struct):
    header: dict[str, str]
    frame: int
    position_mm: tuple[float, ...]


class _Facts(msgspec.Struct):
    calibration: Calibration
    scales: dict[str, float]
    slices: list[_Slice]
    times_s: tuple[float, ...] = ()
    early: int = 0
    outside: bool = False


def pack(result: MriResult) -> bytes:
    basis, images, source = computed(result.maps.basis), computed(result.images), result.source
    facts = _Facts(result.calibration, {}, [_slice_of(each) for each in source.slices] if source else [])
    facts.outside = basis.outside
    parts: dict[str, Any] = {
        "zones": result.zones,
        **{name: getattr(basis, name) for name in ("outlines", "probability", "adc")},
        **_named("blind", basis.blind),
        **_named("kinetics", basis.kinetics),
        **_named("planes", images.planes),
        **{f"grids/{n}": Volume(np.zeros(grid.shape, bool), grid) for n, grid in enumerate(images.input_grids)},
    }
    for role in SEQUENCE_NAMES:
        if image := getattr(images, role):
            parts[f"images/{role}"], facts.scales[role] = _in_whole_numbers(image)
    if phases := images.enhancement:
        parts |= _named("phases", {str(n): Volume(phase, phases.grid) for n, phase in enumerate(phases.signal)})
        facts.times_s, facts.early = phases.times_s, phases.early
    return arrays.pack(parts | {"facts.json": msgspec.json.encode(facts)})


def restored(loaded: MriResult, content: bytes, patient: Dataset | None) -> MriResult:
    """Return a loaded result with its images, their headers and its basis. `patient` is one of its DICOM headers."""
    parts = arrays.unpack(content)
    facts, zones = msgspec.json.decode(parts["facts.json"], type=_Facts), parts["zones"]
    images = {
        role: image.with_array(image.array * np.float32(facts.scales[role]))
        for role, image in _group("images", parts).items()
    }
    enhancement = None
    if phases := list(_group("phases", parts).values()):
        signal = np.stack([phase.array for phase in phases])
        enhancement = Enhancement(grid=phases[0].grid, signal=signal, times_s=facts.times_s, early=facts.early)
    basis = MriBasis(
        **{name: parts[name] for name in ("outlines", "probability", "adc")},
        blind=_group("blind", parts),
        kinetics=_group("kinetics", parts),
        outside=facts.outside,
    )
    slices = [SourceSlice(_header(each, computed(patient)), each.frame, each.position_mm) for each in facts.slices]
    return replace(
        loaded,
        maps=replace(loaded.maps, grid=zones.grid, zones=zones.resample(loaded.maps.zones.grid), basis=basis),
        images=MriImages(
            t2w=images.get("t2w"),
            adc=images["adc"],
            hbv=images["hbv"],
            planes=_group("planes", parts),
            enhancement=enhancement,
            input_grids=tuple(empty.grid for empty in _group("grids", parts).values()),
        ),
        source=Source(zones.grid, slices) if slices else None,
        calibration=facts.calibration,
    )


def _named(group: str, volumes: Mapping[str, Volume]) -> dict[str, Volume]:
    return {f"{group}/{name}": volume for name, volume in volumes.items()}


def _group(group: str, parts: Mapping[str, Any]) -> dict[str, Volume]:
    return {name.partition("/")[2]: part for name, part in parts.items() if name.startswith(f"{group}/")}


def _in_whole_numbers(image: Volume) -> tuple[Volume, float]:
    """Return the image in 16 bits, and the size of one step."""
    with np.errstate(invalid="ignore"):
        if np.array_equal(whole := image.array.astype(np.int16), image.array):
            return image.with_array(whole), 1.0
    values = np.nan_to_num(image.array)
    step = float(np.abs(values).max()) / _LEVELS or 1.0
    return image.with_array(np.rint(values / step).astype(np.int16)), step


def _slice_of(source: SourceSlice) -> _Slice:
    values = {keyword: value for keyword in _SLICE_KEYWORDS if (value := source.header.get(keyword)) is not None}
    texts = {k: "\\".join(map(str, value if isinstance(value, MultiValue) else [value])) for k, value in values.items()}
    return _Slice(texts, int(source.frame), tuple(map(float, source.position_mm)))


def _header(stored: _Slice, patient: Dataset) -> Dataset:
    header = Dataset()
    for keyword in ("SpecificCharacterSet", *REQUIRED_KEYWORDS, *PATIENT_KEYWORDS):
        if keyword in patient:
            header.add(patient[keyword])
    for keyword, text in stored.header.items():
        header.add(DataElement(keyword, dictionary_VR(keyword), text, validation_mode=config.IGNORE))
    return header
