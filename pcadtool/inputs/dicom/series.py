"""Read the headers of a study's files, and gather their frames into series."""

from __future__ import annotations

import functools
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from pcadtool.errors import InputError
from pcadtool.inputs.dicom import vendors
from pcadtool.inputs.dicom.attributes import Attributes
from pcadtool.inputs.dicom.frames import Frame, Plane, frames_of, is_picture
from pcadtool.inputs.dicom.headers import read_header
from pcadtool.inputs.dicom.kinds import SeriesKind, kind_of
from pcadtool.inputs.files.identity import Content, DicomStudy, identity_of
from pcadtool.inputs.files.listing import ChangedInputError, DamagedFileError, File

Item = TypeVar("Item")
MIN_SLICES = 3


@dataclass(frozen=True, eq=False)
class Series:
    """Parallel frames of one kind. A DICOM series that mixes planes or kinds gives several."""

    uid: str
    kind: SeriesKind
    frames: tuple[Frame, ...]
    damage: InputError | None = None  # why one of the series' files could not be read
    unread_files: int = 0  # of a series that was not wanted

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
        return self.attributes.text("SeriesDescription")

    @property
    def b_values(self) -> list[float]:
        return sorted({frame.b_value for frame in self.frames if frame.b_value is not None})

    @functools.cached_property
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
        return min(frame.acquired for frame in self.frames)

    def where(self, keep: Callable[[Frame], bool]) -> Series:
        return replace(self, frames=tuple(filter(keep, self.frames)))


def read_series(study: DicomStudy, wanted: Callable[[Series], bool] = lambda _: True) -> tuple[list[Series], list[str]]:
    """Return the study's series in scanner order, and a line for each that is wholly unreadable.

    `wanted` sees each series' first file; the other files of an unwanted series stay unread.
    """
    found: list[Series] = []
    unreadable = []
    lone: list[Frame] = []
    for uid, files in study.series.items():
        frames, damage = _read(study, files[:1])
        if len(files) == len(frames) == 1:
            lone += frames
            continue
        if frames and not any(map(wanted, first := _parts(frames))):
            found += [replace(part, unread_files=len(files) - 1) for part in first]
            continue
        others, later_damage = _read(study, files[1:])
        found += _parts(frames + others, damage := damage or later_damage)
        if damage and not frames + others:
            unreadable.append(f"series {uid} cannot be read: {damage}")
    # Some anonymisers give every slice a Series Instance UID of its own.
    for slices in partition(lone, lambda f: (f.identity.series_number, f.attributes.raw("SeriesDescription"))):
        found += _parts(slices)
    found = [series for alike in partition(found, _label) for series in _without_twins(alike)]
    return sorted(found, key=lambda series: (series.number or 0, series.uid, series.kind.name)), unreadable


def partition(items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    parts = defaultdict(list)
    for item in items:
        parts[key(item)].append(item)
    return list(parts.values())


def _read(study: DicomStudy, files: Sequence[File]) -> tuple[list[Frame], InputError | None]:
    frames, damage = [], None
    for file in files:
        try:
            header = read_header(file)
            if (identity := identity_of(header)).content is Content.DAMAGED:
                raise DamagedFileError
            if identity not in study.identities:
                raise ChangedInputError
            frames += frames_of(file, header, identity)
        except ChangedInputError:
            raise
        except InputError as error:
            damage = error
    return frames, damage


def _parts(frames: Sequence[Frame], damage: InputError | None = None) -> list[Series]:
    """Divide one DICOM series by kind and plane."""
    ordered = sorted(frames, key=lambda frame: (frame.plane.position_mm, frame.sop_uid, frame.index))
    # Anonymisers reuse SOP Instance UIDs, so the UID alone does not make a copy.
    alike = partition(ordered, lambda frame: (frame.sop_uid, frame.attributes.raw("InstanceNumber"), frame.slot))
    frames = [replace(first, copies=tuple(copies)) if copies else first for first, *copies in alike]
    has_b_values = any(frame.b_value for frame in frames)
    by_kind: dict[SeriesKind, list[Frame]] = defaultdict(list)
    for typed in partition(
        frames, lambda frame: frame.attributes.raw("FrameType") or frame.attributes.raw("ImageType")
    ):
        first = typed[0].attributes
        filed_picture = len(typed) < MIN_SLICES <= len(frames) - len(typed) and is_picture(first)
        image_type = first.words("FrameType") or first.words("ImageType")
        by_kind[SeriesKind.OTHER if filed_picture else kind_of(typed, image_type, has_b_values)] += typed
    return [
        Series(
            min(frame.identity.series_uid for frame in parallel),
            kind,
            _fill_b_values(parallel) if kind in (SeriesKind.DWI, SeriesKind.CALCULATED) else parallel,
            damage,
        )
        for kind, same_kind in by_kind.items()
        for parallel in _by_plane(same_kind)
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


def _fill_b_values(frames: tuple[Frame, ...]) -> tuple[Frame, ...]:
    """Give a b-value to frames without one, in the two cases where it is certain."""
    first = frames[0].attributes
    value = None
    if any(frame.b_value for frame in frames):
        value = 0.0 if vendors.omits_zero_b(first) else None
    elif len({frame.plane.position_mm for frame in frames}) == len(frames):
        named = re.findall(vendors.B_VALUE_IN_DESCRIPTION, first.text("SeriesDescription"))
        value = float(named[0]) if len(named) == 1 else None
    return tuple(replace(frame, b_value=value) if frame.b_value is None else frame for frame in frames)


def _label(series: Series) -> Hashable:
    return series.number, series.description, series.kind


def _without_twins(alike: Sequence[Series]) -> list[Series]:
    """Fold a series that was exported again under new UIDs, wholly or in part, into the fuller export."""
    kept: list[Series] = []
    for series in sorted(alike, key=lambda series: (-len(series.frames), bool(series.damage), series.uid)):
        for index, fuller in enumerate(kept):
            if frames := _with_copies(fuller.frames, series.frames):
                kept[index] = replace(fuller, frames=frames)
                break
        else:
            kept.append(series)
    return kept


def _with_copies(frames: Sequence[Frame], twins: Sequence[Frame]) -> tuple[Frame, ...]:
    """Pair each twin with a frame, or return nothing if one of them has no match."""

    def key(frame: Frame) -> Hashable:
        return frame.slot, frame.attributes.raw("InstanceNumber")

    unpaired = {key(twin): twin for twin in twins}
    if len(unpaired) < len(twins):
        return ()
    paired = [
        replace(frame, copies=(*frame.copies, twin, *twin.copies))
        if (twin := unpaired.pop(key(frame), None))
        else frame
        for frame in frames
    ]
    return () if unpaired else tuple(paired)
