"""Read the headers of a study's series, and say what kind of image each holds."""

from __future__ import annotations

import enum
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pydicom

from pcadtool.errors import IncompleteStudyError, InputError, PcadError
from pcadtool.geometry import Array
from pcadtool.inputs import vendors
from pcadtool.inputs.attributes import Attributes, frame_attributes
from pcadtool.inputs.discovery import DicomStudy
from pcadtool.inputs.files import File


class Kind(enum.Enum):
    T2W = "T2-weighted"
    ADC = "ADC map"
    DWI = "diffusion-weighted"
    CALCULATED = "calculated high-b image"
    MULTI_ECHO = "multi-echo"
    GRADIENT_ECHO = "gradient echo"
    LOCALISER = "localiser"
    OTHER_MAP = "a map other than ADC"
    OTHER = "neither T2-weighted nor diffusion"


@dataclass(frozen=True)
class Plane:
    """Where a frame lies. Directions are DICOM's: along a row, then down a column."""

    position_mm: tuple[float, ...]
    orientation: tuple[float, ...]
    pixel_mm: tuple[float, ...]
    shape: tuple[int, int]

    @classmethod
    def of(cls, frame: Attributes) -> Plane:
        plane = cls(
            frame.numbers("ImagePositionPatient"),
            frame.numbers("ImageOrientationPatient"),
            frame.numbers("PixelSpacing"),
            (int(frame.get("Rows")), int(frame.get("Columns"))),
        )
        if (len(plane.position_mm), len(plane.orientation), len(plane.pixel_mm)) != (3, 6, 2):
            raise InputError("an image lacks its position, orientation or pixel spacing; export the original images")
        return plane

    @property
    def axes(self) -> Array:
        """Return the normal, then the directions in which the row and column index grow."""
        across, down = np.reshape(self.orientation, (2, 3))
        return np.array([np.cross(across, down), down, across])

    def is_parallel(self, other: Plane) -> bool:
        pairs = zip(self.orientation + self.pixel_mm, other.orientation + other.pixel_mm, strict=True)
        return self.shape == other.shape and all(abs(a - b) < 2e-3 for a, b in pairs)


@dataclass(frozen=True)
class Frame:
    file: File
    index: int
    sop_uid: str
    plane: Plane
    attributes: Attributes
    b_value: float | None
    echo_ms: float | None


@dataclass(frozen=True)
class Series:
    """Parallel frames of one kind. A DICOM series that mixes planes or kinds gives several."""

    uid: str
    kind: Kind
    frames: tuple[Frame, ...]
    damage: PcadError | None = None  # why one of the series' files could not be read

    @property
    def attributes(self) -> Attributes:
        return self.frames[0].attributes

    @property
    def plane(self) -> Plane:
        return self.frames[0].plane

    @property
    def number(self) -> int | None:
        number = self.attributes.number("SeriesNumber")
        return None if number is None else int(number)

    @property
    def name(self) -> str:
        return f"series {self.uid if self.number is None else self.number}"

    @property
    def description(self) -> str:
        return _description(self.attributes)

    @property
    def b_values(self) -> list[float]:
        return sorted({frame.b_value for frame in self.frames if frame.b_value is not None})

    @property
    def orientation(self) -> str:
        return ("sagittal", "coronal", "axial")[int(np.abs(self.plane.axes[0]).argmax())]

    @property
    def depth(self) -> int:
        return len({frame.plane.position_mm for frame in self.frames})

    @property
    def field_mm(self) -> float:
        return float(np.multiply(self.plane.shape, self.plane.pixel_mm).max())

    @property
    def started(self) -> str:
        """Return the date and time of acquisition as sortable digits, or '' if unknown."""
        return min(acquired(frame.attributes) for frame in self.frames)

    @property
    def fat_suppressed(self) -> bool:
        options = self.attributes.words("ScanOptions", "SpectrallySelectedSuppression")
        inversion_ms = self.attributes.number("InversionTime", "InversionTimes") or 0
        return 50 < inversion_ms < 400 or bool(vendors.FAT_SUPPRESSED.search(" ".join([*options, self.description])))

    def where(self, keep: Callable[[Frame], bool]) -> Series:
        return replace(self, frames=tuple(filter(keep, self.frames)))


def acquired(frame: Attributes) -> str:
    stamp = frame.text("FrameAcquisitionDateTime") or frame.text("AcquisitionDateTime")
    if stamp:
        return stamp
    for prefix in ("Acquisition", "Series"):
        if time := frame.text(f"{prefix}Time").replace(":", ""):
            return (frame.text(f"{prefix}Date") or frame.text("StudyDate") or "0" * 8) + time
    return ""


def read_series(study: DicomStudy, wanted: Callable[[Series], bool] = lambda _: True) -> tuple[list[Series], list[str]]:
    """Return the study's series in scanner order, and a line for each that is wholly unreadable.

    `wanted` sees each series' first file; the other files of an unwanted series stay unread.
    """
    found, unreadable = [], []
    for uid, files in study.series.items():
        first, _ = _read(uid, files[:1])
        if first and not any(map(wanted, first)):
            continue
        parts, damage = _read(uid, files)
        found += parts
        if not parts:
            unreadable.append(f"series {uid}: {damage}")
    return sorted(found, key=lambda series: (series.number or 0, series.uid, series.kind.name)), unreadable


def _read(uid: str, files: Sequence[File]) -> tuple[list[Series], PcadError | None]:
    frames: list[Frame] = []
    damage: PcadError | None = None
    for file in files:
        try:
            frames += _frames(file)
        except InputError as error:
            damage = error
        except Exception:  # a damaged header can raise anything
            damage = IncompleteStudyError("a file is truncated or damaged; export the series again")
    frames.sort(key=lambda frame: (frame.plane.position_mm, frame.sop_uid, frame.index))
    by_type: dict[frozenset[str], list[Frame]] = defaultdict(list)
    for frame in frames:
        by_type[frame.attributes.words("FrameType") or frame.attributes.words("ImageType")].append(frame)
    try:
        by_kind: dict[Kind, list[Frame]] = defaultdict(list)
        diffusion = any(frame.b_value for frame in frames)
        for image_type, alike in by_type.items():
            by_kind[_kind(alike, image_type, diffusion)] += alike
        return [
            Series(uid, kind, _fill_b_values(parallel) if kind in (Kind.DWI, Kind.CALCULATED) else parallel, damage)
            for kind, alike in by_kind.items()
            for parallel in _by_plane(alike)
        ], damage
    except Exception:  # pydicom parses values only when they are used
        return [], InputError("a header is damaged; export the series again")


def _frames(file: File) -> list[Frame]:
    with file.open() as stream:
        header = pydicom.dcmread(stream, stop_before_pixels=True, force=True)
    uid = str(header.SOPInstanceUID)
    return [
        Frame(
            file, index, uid, Plane.of(view), view, vendors.b_value(view), view.number("EffectiveEchoTime", "EchoTime")
        )
        for index, view in enumerate(frame_attributes(header))
    ]


def _by_plane(frames: Iterable[Frame]) -> list[tuple[Frame, ...]]:
    groups: list[list[Frame]] = []
    for frame in frames:
        group = next((g for g in groups if g[0].plane.is_parallel(frame.plane)), None)
        if group is None:
            groups.append([frame])
        else:
            group.append(frame)
    return [tuple(group) for group in groups]


def _description(frame: Attributes) -> str:
    return frame.text("SeriesDescription")


def _kind(frames: Sequence[Frame], image_type: frozenset[str], diffusion: bool) -> Kind:
    """Trust coded attributes first; descriptions are free text in any language."""
    first = frames[0].attributes
    coded, described = " ".join(image_type), _description(first)
    technique = first.words("ScanningSequence", "EchoPulseSequence")
    several_b = len({frame.b_value for frame in frames} - {None}) > 1
    # A trace image inherits its protocol's name, which may mention ADC.
    suggested = "" if several_b or ("TRACEW" in image_type and "ADC" not in coded) else described
    echo_planar = "EP" in technique or first.text("EchoPlanarPulseSequence") == "YES"
    diffusion = diffusion or bool(vendors.DIFFUSION.search(f"{coded} {described}"))

    if image_type & vendors.NOT_MAGNITUDE or (first.number("SamplesPerPixel") or 1) > 1:
        return Kind.OTHER
    if "LOCALIZER" in image_type or vendors.LOCALISER.search(described):
        return Kind.LOCALISER
    names_adc = bool(vendors.ADC.search(f"{coded} {suggested}"))
    if (diffusion or echo_planar or names_adc) and vendors.OTHER_MAP.search(f"{coded} {suggested}"):
        return Kind.OTHER_MAP
    if names_adc:
        return Kind.ADC
    if diffusion or (echo_planar and not technique & {"GR", "GRADIENT"}):
        calculated = vendors.CALCULATED_SEQUENCE.search(first.text("SequenceName")) or (
            not several_b and vendors.CALCULATED.search(f"{coded} {described}")
        )
        return Kind.CALCULATED if calculated else Kind.DWI
    if technique & {"GR", "GRADIENT"} and "SE" not in technique:
        return Kind.GRADIENT_ECHO
    if len({round(frame.echo_ms) for frame in frames if frame.echo_ms}) > 1:
        return Kind.MULTI_ECHO
    echo_ms, repetition_ms = frames[0].echo_ms, first.number("RepetitionTime")
    if echo_ms:
        return Kind.T2W if echo_ms >= 60 and (repetition_ms or 1000) >= 1000 else Kind.OTHER
    named_t2 = first.text("AcquisitionContrast") == "T2" or vendors.T2.search(f"{coded} {described}")
    return Kind.T2W if named_t2 else Kind.OTHER


def _fill_b_values(frames: tuple[Frame, ...]) -> tuple[Frame, ...]:
    """Give a b-value to frames without one, in the two cases where it is certain."""
    first = frames[0].attributes
    value = None
    if any(frame.b_value for frame in frames):
        value = 0.0 if vendors.omits_zero_b(first) else None
    elif len({frame.plane.position_mm for frame in frames}) == len({(f.sop_uid, f.index) for f in frames}):
        named = re.findall(vendors.B_VALUE_IN_DESCRIPTION, _description(first))
        value = float(named[0]) if len(named) == 1 else None
    return tuple(replace(frame, b_value=value) if frame.b_value is None else frame for frame in frames)
