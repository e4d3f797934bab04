"""Find and read the series behind perfusion and relaxation maps."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from pcadtool.errors import IncompleteStudyError, InputError
from pcadtool.geometry import Array, Volume
from pcadtool.inputs.dicom import vendors
from pcadtool.inputs.dicom.frames import Frame
from pcadtool.inputs.dicom.kinds import SeriesKind
from pcadtool.inputs.dicom.series import Series
from pcadtool.inputs.dicom.stacks import Stack, read_planes, read_volume, stack_of
from pcadtool.mri.study import Dynamic, SpoiledImage

_MIN_PHASES = 5
_DAY_S = 86_400


def _clock_s(text: str) -> float | None:
    found = re.match(r"(\d\d):?(\d\d):?(\d\d(?:\.\d+)?)", text.replace(",", "."))
    return 3600 * int(found[1]) + 60 * int(found[2]) + float(found[3]) if found else None


def _scaled(value: float | None, factor: float | None) -> float | None:
    return None if value is None or not factor else value * factor / 1000


# The first clock that tells a slice's phases apart is used. Each gives seconds.
_CLOCKS: tuple[Callable[[Frame], float | None], ...] = (
    lambda frame: _clock_s(frame.acquired[8:]),
    lambda frame: _scaled(frame.attributes.number("TriggerTime"), 1),
    lambda frame: _scaled(
        frame.attributes.number("TemporalPositionIdentifier", "TemporalPositionIndex"),
        frame.attributes.number("TemporalResolution"),
    ),
    lambda frame: _clock_s(frame.attributes.text("ContentTime")),
)


def gradient_echo_scans(series: Sequence[Series]) -> list[Series]:
    """Join the axial gradient-echo series that share their settings: a DCE scan may have a series per phase."""
    scans: list[Series] = []
    for member in series:
        if member.kind is not SeriesKind.GRADIENT_ECHO or member.orientation != "axial" or _is_secondary(member):
            continue
        for settings in dict.fromkeys(vendors.spoiled_settings(frame.attributes) for frame in member.frames):
            part = member.where(lambda frame: vendors.spoiled_settings(frame.attributes) == settings)  # noqa: B023
            for index, scan in enumerate(scans):
                if scan.plane.is_parallel(part.plane) and vendors.spoiled_settings(scan.attributes) == settings:
                    scans[index] = replace(scan, frames=scan.frames + part.frames, damage=scan.damage or part.damage)
                    break
            else:
                scans += [part] if settings else []
    return scans


def dynamic_scan(scans: Sequence[Series]) -> Series | None:
    dynamic = [scan for scan in scans if len(scan.frames) > (_MIN_PHASES - 1) * scan.depth]
    return max(dynamic, key=lambda scan: len(scan.frames), default=None)


def t1_scans(scans: Sequence[Series], dynamic: Series | None) -> list[Series]:
    """Return the largest set of like images, taken before contrast, that gives T1 alone or with the DCE."""
    plain = [
        scan
        for scan in scans
        if scan is not dynamic
        and (scan.started <= dynamic.started if dynamic else not scan.attributes.text("ContrastBolusAgent"))
    ]
    sets = [[other for other in plain if _alike(other, scan)] for scan in plain]
    usable = [members for members in sets if len(members) > 1 or (dynamic and _alike(members[0], dynamic))]
    return max(usable, key=len, default=[])


def multi_echo_scan(series: Sequence[Series]) -> Series | None:
    return next((s for s in reversed(series) if s.kind is SeriesKind.MULTI_ECHO and s.orientation == "axial"), None)


def read_dynamic(scan: Series, interval_s: float = 0.0) -> Dynamic:
    """Read the finished phases, or as few as leave them `interval_s` apart at most.

    An unfinished last one is dropped; any other gap is refused.
    """
    stack = stack_of(scan)
    counts = [len(frames) for frames in stack.slices]
    for clock in _CLOCKS:
        stamps = [[clock(frame) for frame in frames] for frames in stack.slices]
        if all(None not in row and len(set(row)) == len(row) for row in stamps):
            break
    else:
        raise InputError(f"{scan.name}: nothing in the headers times its phases; export it with its acquisition times")
    times = [np.array(row, float) for row in stamps]
    times = [np.where(row < row.max() - _DAY_S / 2, row + _DAY_S, row) for row in times]  # past midnight
    orders = [np.argsort(row)[: min(counts)] for row in times]
    table = np.array([row[order] for row, order in zip(times, orders, strict=True)])
    elapsed = table - table[:, :1]
    if (
        max(counts) - min(counts) > 1
        or np.ptp(elapsed, axis=0).max() > np.diff(elapsed).min() / 2
        or (max(counts) > min(counts) and np.ptp(table[:, 0]) > 0.99 * np.diff(elapsed).min())
    ):
        raise IncompleteStudyError(f"{scan.name}: a phase lacks some of its slices; export the dynamic series again")
    step = max(int(interval_s // np.diff(elapsed).max()), 1)
    slices = [[frames[index] for index in order[::step]] for frames, order in zip(stack.slices, orders, strict=True)]
    signal: Array = np.array(read_planes(Stack(stack.name, stack.grid, slices), comparable=True)).swapaxes(0, 1)
    return Dynamic(stack.grid, signal, np.median(elapsed, axis=0)[::step], *_settings(scan))


def read_spoiled(scan: Series) -> SpoiledImage:
    stack = stack_of(scan)
    mean = np.stack([np.mean(repeats, axis=0) for repeats in read_planes(stack, comparable=True)])
    return SpoiledImage(Volume(mean, stack.grid), *_settings(scan))


def read_echoes(scan: Series) -> dict[float, Volume]:
    times_ms = sorted({frame.echo_ms for frame in scan.frames if frame.echo_ms})
    return {time: read_volume(scan.where(lambda frame: frame.echo_ms == time), comparable=True) for time in times_ms}  # noqa: B023


def _settings(scan: Series) -> tuple[float, float]:
    settings = vendors.spoiled_settings(scan.attributes)
    assert settings
    return settings


def _alike(first: Series, second: Series) -> bool:
    return (
        first.plane.is_parallel(second.plane)
        and abs((first.frames[0].echo_ms or 0) - (second.frames[0].echo_ms or 0)) < 0.5
    )


def _is_secondary(series: Series) -> bool:
    """Subtractions and the fat or phase images of a Dixon scan share its settings."""
    words = series.attributes.words("ImageType", "FrameType")
    return bool(words & {"SUB", "SUBTRACTION", "FAT", "F", "OPP_PHASE", "IN_PHASE", "IP", "OP"})
