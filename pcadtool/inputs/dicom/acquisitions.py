"""What the chosen series' headers say about how they were acquired, for judging image quality."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from pcadtool.inputs.dicom.roles import SeriesChoice, fitted_from, high_b_frames
from pcadtool.inputs.dicom.series import Series
from pcadtool.mri.diffusion import HIGH_B
from pcadtool.mri.study import Acquisition


def acquisitions_of(choice: SeriesChoice) -> dict[str, Acquisition]:
    """Return a record per role. An image that will be computed has the settings of its diffusion series."""
    t2w, adc, hbv = map(choice.roles.get, ("t2w", "adc", "hbv"))
    found = {"t2w": _acquisition(t2w, [])} if t2w else {}
    if choice.dwi:
        found["adc"] = _acquisition(choice.dwi[0], choice.dwi)
        found["hbv"] = replace(found["adc"], b_values=(HIGH_B,))
    if adc:
        found["adc"] = _acquisition(adc, fitted_from(adc, choice.series))
    if hbv:
        found["hbv"] = _acquisition(hbv, [high_b_frames(hbv)])
    return found


def _acquisition(series: Series, diffusion: Sequence[Series]) -> Acquisition:
    image = series.attributes
    return Acquisition(
        slice_thickness_mm=image.number("SliceThickness") or None,
        pixel_mm=_acquired_pixel_mm(series),
        field_of_view_mm=round(max(_size_mm(series))),
        echo_ms=series.frames[0].echo_ms or None,
        repetition_ms=image.number("RepetitionTime") or None,
        field_strength_t=image.number("MagneticFieldStrength") or None,
        b_values=tuple(sorted(b_value for member in diffusion for b_value in member.b_values)),
    )


def _size_mm(series: Series) -> list[float]:
    return [count * size_mm for count, size_mm in zip(series.plane.shape, series.plane.pixel_mm, strict=True)]


def _acquired_pixel_mm(series: Series) -> tuple[float, float] | None:
    """Return the pixel size in the phase and the frequency direction. Scanners interpolate to finer ones."""
    image = series.attributes
    # The matrix has the frequency steps in one of its first two places, and the phase steps in one of the last two.
    matrix = image.numbers("AcquisitionMatrix")
    frequency = max(matrix[:2], default=0) or image.number("MRAcquisitionFrequencyEncodingSteps")
    phase = max(matrix[2:], default=0) or image.number("MRAcquisitionPhaseEncodingStepsInPlane")
    direction = image.text("InPlanePhaseEncodingDirection")
    if not frequency or not phase or direction not in ("ROW", "COL", "COLUMN"):
        return None
    height_mm, width_mm = _size_mm(series)
    phase_mm, frequency_mm = (width_mm, height_mm) if direction == "ROW" else (height_mm, width_mm)
    return phase_mm / phase, frequency_mm / frequency
