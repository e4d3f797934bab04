"""Say what kind of image a series holds. Coded attributes come first; descriptions are free text in any language."""

from __future__ import annotations

import enum
from collections.abc import Sequence

from pcadtool.inputs.dicom import vendors
from pcadtool.inputs.dicom.attributes import Attributes
from pcadtool.inputs.dicom.frames import Frame

_MIN_T2_ECHO_MS = 60.0
_MIN_T2_REPETITION_MS = 1000.0
_FINE_PIXEL_MM = 0.8  # finer than diffusion images and localisers
_MIN_DIAGNOSTIC_SLICES = 12  # more than a localiser has in one direction
_FAT_INVERSION_RANGE_MS = (50.0, 400.0)


class SeriesKind(enum.Enum):
    T2W = "T2-weighted"
    ADC = "ADC map"
    DWI = "diffusion-weighted"
    CALCULATED = "calculated high-b image"
    MULTI_ECHO = "multi-echo"
    GRADIENT_ECHO = "gradient echo"
    LOCALISER = "localiser"
    OTHER_MAP = "a map other than ADC"
    OTHER = "neither T2-weighted nor diffusion"


def kind_of(frames: Sequence[Frame], image_type: frozenset[str], has_b_values: bool) -> SeriesKind:
    """Classify frames of one image type. `has_b_values` is true if any frame of their series has b above 0."""
    first = frames[0].attributes
    coded, described = " ".join(sorted(image_type)), first.text("SeriesDescription")
    technique = first.words("ScanningSequence", "EchoPulseSequence")
    echo_planar = "EP" in technique or first.text("EchoPlanarPulseSequence") == "YES"
    gradient_echo = bool(technique & {"GR", "GRADIENT"})
    diffusion = has_b_values or bool(vendors.DIFFUSION.search(coded))
    if image_type & vendors.NOT_MAGNITUDE or first.integer("SamplesPerPixel") > 1:
        return SeriesKind.OTHER
    if "LOCALIZER" in image_type:
        return SeriesKind.LOCALISER
    if not diffusion and vendors.LOCALISER.search(described) and not _is_diagnostic(frames):
        return SeriesKind.LOCALISER
    if "ORIGINAL" in image_type and not (diffusion or echo_planar) and (gradient_echo or _is_surely_t2w(frames)):
        described = ""  # it may name the scan whose slices were copied

    several_b = len({frame.b_value for frame in frames} - {None}) > 1
    # A trace image inherits its protocol's name, which may mention ADC.
    suggested = "" if several_b or ("TRACEW" in image_type and "ADC" not in coded) else described
    diffusion = diffusion or bool(vendors.DIFFUSION.search(described))
    names_adc = bool(vendors.ADC.search(f"{coded} {suggested}"))
    names_adc |= not several_b and vendors.is_diffusion_coefficient(first, suggested)
    if (diffusion or echo_planar or names_adc) and vendors.OTHER_MAP.search(f"{coded} {suggested}"):
        return SeriesKind.OTHER_MAP
    if names_adc:
        return SeriesKind.ADC
    if diffusion or (echo_planar and not gradient_echo):
        calculated = vendors.CALCULATED_SEQUENCE.search(first.text("SequenceName")) or (
            not several_b and vendors.CALCULATED.search(f"{coded} {described}")
        )
        return SeriesKind.CALCULATED if calculated else SeriesKind.DWI
    if gradient_echo and "SE" not in technique:
        return SeriesKind.GRADIENT_ECHO
    if len({round(frame.echo_ms) for frame in frames if frame.echo_ms}) > 1:
        return SeriesKind.MULTI_ECHO
    if frames[0].echo_ms:
        return SeriesKind.T2W if _has_t2_timing(frames[0]) else SeriesKind.OTHER
    named_t2 = first.text("AcquisitionContrast") == "T2" or vendors.T2.search(f"{coded} {described}")
    return SeriesKind.T2W if named_t2 else SeriesKind.OTHER


def is_fat_suppressed(image: Attributes) -> bool:
    """The description decides only if the header lacks the attributes for scan options."""
    low_ms, high_ms = _FAT_INVERSION_RANGE_MS
    if low_ms < (image.number("InversionTime", "InversionTimes") or 0) < high_ms:
        return True
    keywords = ("ScanOptions", "SpectrallySelectedSuppression")
    if any(map(image.has, keywords)):
        return bool(vendors.FAT_SUPPRESSED.search(" ".join(image.words(*keywords))))
    return is_named_fat_suppressed(image)


def is_named_fat_suppressed(image: Attributes) -> bool:
    return bool(vendors.FAT_SUPPRESSED.search(vendors.NOT_FAT_SUPPRESSED.sub("", image.text("SeriesDescription"))))


def _has_t2_timing(frame: Frame) -> bool:
    repetition_ms = frame.attributes.number("RepetitionTime") or _MIN_T2_REPETITION_MS
    return (frame.echo_ms or 0) >= _MIN_T2_ECHO_MS and repetition_ms >= _MIN_T2_REPETITION_MS


def _is_surely_t2w(frames: Sequence[Frame]) -> bool:
    """Philips codes diffusion as plain spin echo, so timing alone is not enough."""
    first = frames[0].attributes
    return _has_t2_timing(frames[0]) and bool(
        vendors.TURBO_SPIN_ECHO.search(first.text("SequenceName") or first.text("PulseSequenceName"))
        or first.text("AcquisitionContrast") == "T2"
        or (
            not is_fat_suppressed(first)  # as diffusion always is
            and (_is_diagnostic(frames) or vendors.T2.search(first.text("SeriesDescription")))
        )
    )


def _is_diagnostic(frames: Sequence[Frame]) -> bool:
    parallel = sum(frame.plane.is_parallel(frames[0].plane) for frame in frames)
    return parallel >= _MIN_DIAGNOSTIC_SLICES and max(frames[0].plane.pixel_mm) <= _FINE_PIXEL_MM
