"""Each sequence against the technical parameters of PI-RADS v2.1, with its noise and movement."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import numpy as np

from pcadtool.geometry import Array, Volume, bounding_box
from pcadtool.mri.diffusion import HIGH_B, fitted_b_values
from pcadtool.mri.study import Acquisition, Study
from pcadtool.results.mri import Check, SequenceQuality

_TOLERANCE = 0.02  # headers hold 3.0000002 for 3
_T2W_SLICE_MM, _T2W_PIXEL_MM = 3.0, (0.7, 0.4)  # the coarser direction, then the finer
_DWI_SLICE_MM, _DWI_PIXEL_MM = 4.0, 2.5
_DWI_MAX_ECHO_MS, _DWI_MIN_REPETITION_MS = 90.0, 3000.0
_T2W_FIELD_MM, _DWI_FIELD_MM = (120.0, 200.0), (160.0, 220.0)
_MAX_LOW_B, _MIDDLE_B, _MIN_HIGH_B = 100.0, (800.0, 1000.0), 1400.0
_MEDIAN_DEVIATIONS = 0.6745  # the median size of standard normal noise


def judge_quality(
    study: Study, images: Mapping[str, Volume], gland: Volume, shifts_mm: Mapping[str, Array]
) -> dict[str, SequenceQuality]:
    """`images` are by role, on their own voxels, and `shifts_mm` is how far each was moved to fit the T2w."""
    return {
        role: SequenceQuality(
            checks=tuple(_checks(role, image, study)),
            signal_to_noise=signal_to_noise(image, gland),
            motion_mm=round(float(np.linalg.norm(shifts_mm[role])), 1) if role in shifts_mm else None,
        )
        for role, image in images.items()
    }


def signal_to_noise(image: Volume, gland: Volume) -> float | None:
    """Return the gland's median over the noise in its finest detail. A scanner's interpolation flatters it."""
    inside = gland.resample(image.grid).array > 0
    if not inside.any():
        return None
    box = bounding_box(inside)
    pixels = np.where(inside[box], image.array[box], 0)
    corners = np.stack([pixels[:, :-1, :-1], pixels[:, 1:, :-1], pixels[:, :-1, 1:], pixels[:, 1:, 1:]])
    first, below, beside, last = corners = corners[:, (corners > 0).all(axis=0)]
    noise = np.median(np.abs(first - below - beside + last)) / 2 / _MEDIAN_DEVIATIONS if corners.size else 0
    return round(float(np.median(corners) / noise), 1) if noise else None


def _checks(role: str, image: Volume, study: Study) -> Iterator[Check]:
    stated = study.acquisitions.get(role, Acquisition())
    spacing_mm, *stored_mm = image.grid.upright().spacing_mm.tolist()
    thickness_mm = stated.slice_thickness_mm
    finer_mm, coarser_mm = sorted(stated.pixel_mm or stored_mm)
    pixel = "pixel size" if stated.pixel_mm else "stored pixel size"
    slice_limit_mm = _T2W_SLICE_MM if role == "t2w" else _DWI_SLICE_MM
    yield _at_most("slice thickness", thickness_mm or spacing_mm, slice_limit_mm, "mm")
    yield _at_most("slice gap", thickness_mm and max(0.0, round(spacing_mm - thickness_mm, 1)), 0, "mm")
    yield _between("field of view", stated.field_of_view_mm, _T2W_FIELD_MM if role == "t2w" else _DWI_FIELD_MM, "mm")
    if role == "t2w":
        yield _at_most(f"{pixel} in the coarser direction", coarser_mm, _T2W_PIXEL_MM[0], "mm")
        yield _at_most(f"{pixel} in the finer direction", finer_mm, _T2W_PIXEL_MM[1], "mm")
        return
    yield _at_most(pixel, coarser_mm, _DWI_PIXEL_MM, "mm")
    yield _at_most("echo time", stated.echo_ms, _DWI_MAX_ECHO_MS, "ms")
    yield _at_least("repetition time", stated.repetition_ms, _DWI_MIN_REPETITION_MS, "ms")
    if role == "adc":
        b_values = stated.b_values if study.adc else fitted_b_values(study.dwi)
        yield _at_most("lowest b-value", min(b_values, default=None), _MAX_LOW_B, "s/mm²")
        yield _between("highest b-value", max(b_values, default=None), _MIDDLE_B, "s/mm²")
    else:
        yield _at_least("b-value", max(stated.b_values, default=None) if study.hbv else HIGH_B, _MIN_HIGH_B, "s/mm²")


def _at_most(name: str, value: float | None, limit: float, unit: str) -> Check:
    return _check(name, value, (0, limit), unit, f"at most {limit:g}")


def _at_least(name: str, value: float | None, limit: float, unit: str) -> Check:
    return _check(name, value, (limit, np.inf), unit, f"at least {limit:g}")


def _between(name: str, value: float | None, limits: tuple[float, float], unit: str) -> Check:
    return _check(name, value, limits, unit, "{:g} to {:g}".format(*limits))


def _check(name: str, value: float | None, limits: tuple[float, float], unit: str, requirement: str) -> Check:
    met = None if value is None else limits[0] * (1 - _TOLERANCE) <= value <= limits[1] * (1 + _TOLERANCE)
    return Check(name=name, value=value and round(value, 2), unit=unit, requirement=requirement, met=met)
