"""What each vendor's headers say, as tables. The manual's page on inputs gives the sources."""

from __future__ import annotations

import math
import re
import struct
from collections.abc import Iterator
from typing import NamedTuple

from pcadtool.inputs.dicom.attributes import Attributes


class Private(NamedTuple):
    """A private attribute. It is found by its creator, since archives and anonymisers rewrite Manufacturer."""

    group: int
    creator: str
    element: int
    manufacturers: str  # pattern; decides only when the creator has been removed
    binary: str = ""  # the struct format of a value that is not text

    def raw(self, frame: Attributes) -> bytes:
        if value := frame.private(self.group, self.creator, self.element):
            return value
        value = frame.unclaimed(self.group, self.element)
        return value if value and _is_made_by(frame, self.manufacturers) else b""

    def number(self, frame: Attributes) -> float | None:
        """Return the first value, also when an archive has left it as raw bytes."""
        value = self.raw(frame)
        if text := _NUMBERS_AS_TEXT.fullmatch(value):
            number = float(text[1].replace(b",", b"."))
        elif self.binary and len(value) == struct.calcsize(self.binary):
            (number,) = struct.unpack(frame.header.encoding.order + self.binary, value)
        else:
            return None
        return number if math.isfinite(number) else None


_NUMBERS_AS_TEXT = re.compile(rb" *([-+]?\d+(?:[.,]\d*)?(?:[eE][-+]?\d+)?) *(?:\\.*|\0)?")
_PRIVATE_B_VALUES = (
    Private(0x0019, "SIEMENS MR HEADER", 0x0C, "siemens"),
    Private(0x0043, "GEMS_PARM_01", 0x39, r"^ge\b|^gems|general electric"),
    Private(0x2001, "Philips Imaging DD 001", 0x03, "philips", "f"),
    Private(0x0065, "Image Private Header", 0x09, "uih|united imaging", "d"),
)
_PHILIPS_DIRECTION = Private(0x2001, "Philips Imaging DD 001", 0x04, "philips")
_PHILIPS_SCALE_SLOPE = Private(0x2005, "Philips MR Imaging DD 001", 0x0E, "philips", "f")
_PHILIPS_RESCALE = tuple(Private(0x2005, "Philips MR Imaging DD 005", element, "philips") for element in (0x0A, 0x09))
_CANON = "canon|toshiba"
_B_VALUE_IN_COMMENTS = re.compile(r"\bb=(\d+)", re.IGNORECASE)  # Canon: b=1500(0.4,0,0.9)
_B_VALUE_IN_SEQUENCE = re.compile(r"ep_b(\d+)(?:t|#\d+|[a-z]*)$", re.IGNORECASE)  # Siemens: *ep_b800t
_GE_B_VALUE_OFFSET = 1e9
MAX_B_VALUE = 10_000

# Siemens names calculated images after the range of b-values that it fitted: ep_b50_800.
CALCULATED_SEQUENCE = re.compile(r"ep_b\d+_\d+")


def _words(*alternatives: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![a-z])(?:{'|'.join(alternatives)})(?![a-z])", re.IGNORECASE)


# Searched in Image Type and, where that is silent, in Series Description.
OTHER_MAP = re.compile(
    _words("e_?adc", "e_?cda", "exp", r"e[xsk]+pon[ea]n\w+", "fa", "colfa", r"\w*aniso\w*", "tensor", "mosaic").pattern
    + "|экспон|指数|지수",
    re.IGNORECASE,
)
_DIFFUSION_WORD = r"(?:d[iy]f+[uü][sz]|диффуз|дифуз|[扩弥擴拡][散]|확산)"
_COEFFICIENT_WORD = r"(?:[ck]o[eë]f|czynnik|katsay|kerroin|коэф|коеф|[系係][数數]|계수)"
ADC = re.compile(r"adc(?:map)?(?![a-z])|ap+arent.diff|(?<![a-z])(?:cda|икд)(?![a-z])", re.IGNORECASE)
_DIFFUSION_COEFFICIENT = re.compile(
    rf"{_DIFFUSION_WORD}.{{0,20}}{_COEFFICIENT_WORD}|{_COEFFICIENT_WORD}.{{0,25}}{_DIFFUSION_WORD}", re.IGNORECASE
)
_ADC_UNIT = re.compile(r"(?:[mµμu]m|мм)\W?[2²]\W{0,2}/\s?(?:m?s|с)", re.IGNORECASE)  # noqa: RUF001
# Other diffusivities have the same unit, and like names.
_OTHER_DIFFUSIVITY = re.compile(r"ivim|dki|[ck]urt|pseudo|d\*|radial|eigen|lambda|fast|slow", re.IGNORECASE)
_ADC_CODE = b"113041"  # in DCM
CALCULATED = re.compile(r"calc|comput|synth|(?<![a-z])[cs]dwi", re.IGNORECASE)
DIFFUSION = re.compile(r"dif+us|diff|dwi|tracew|resolve", re.IGNORECASE)
T2 = re.compile(r"t2(?![*\d])", re.IGNORECASE)
FAT_SUPPRESSED = _words("s?fs", "fat", "fat.?sat", "spa?ir", "stir", "tirm")
NOT_FAT_SUPPRESSED = re.compile(
    rf"(?<![a-z])(?:no|non|not|without|w/?o|ohne|sans|sin|senza|zonder)[ _-]*(?:fat.?sat|{FAT_SUPPRESSED.pattern}|fs)"
    rf"|{FAT_SUPPRESSED.pattern}[ _-]*off",
    re.IGNORECASE,
)
TURBO_SPIN_ECHO = re.compile(r"tse|fse|spc", re.IGNORECASE)  # in Sequence Name
LOCALISER = _words(r"locali[sz]\w+", "loc", "scout", "survey")
NOT_MAGNITUDE = frozenset({"P", "PHASE", "PHASE MAP", "IMAGINARY", "PROJECTION IMAGE", "MIP", "SCREEN SAVE"})
B_VALUE_IN_DESCRIPTION = re.compile(r"(?<![a-z])b[ =_-]?(\d{1,4})(?![\d,/_-]*\d)", re.IGNORECASE)


def b_value(frame: Attributes) -> float | None:
    """Return the b-value in s/mm², or None: unknown is not zero."""
    for number in _stated_b_values(frame):
        if number is not None and (number := number % _GE_B_VALUE_OFFSET) <= MAX_B_VALUE:
            return float(round(number))
    return None


def _stated_b_values(frame: Attributes) -> Iterator[float | None]:
    yield frame.number("DiffusionBValue")
    for attribute in _PRIVATE_B_VALUES:
        yield attribute.number(frame)
    if (found := _B_VALUE_IN_COMMENTS.search(frame.text("ImageComments"))) and _is_made_by(frame, _CANON):
        yield float(found[1])
    if found := _B_VALUE_IN_SEQUENCE.search(frame.text("SequenceName")):
        yield float(found[1])


def _is_made_by(frame: Attributes, manufacturers: str) -> bool:
    """A header without a manufacturer matches any."""
    manufacturer = frame.text("Manufacturer").lower()
    return not manufacturer or bool(re.search(manufacturers, manufacturer))


def omits_zero_b(frame: Attributes) -> bool:
    """Say whether the scanner leaves the b-value out of its unweighted images."""
    return bool(re.search(_CANON, frame.text("Manufacturer").lower()))


def scale_slope(frame: Attributes) -> float | None:
    """Return the factor by which Philips has multiplied this series' signal to store it."""
    return _PHILIPS_SCALE_SLOPE.number(frame) or None


def private_rescale(frame: Attributes) -> tuple[bytes, bytes]:
    """Return the slope and intercept that Philips keeps in (2005,140A) and (2005,1409) when an export has no others."""
    slope, intercept = (attribute.raw(frame) for attribute in _PHILIPS_RESCALE)
    return slope, intercept


def is_diffusion_coefficient(image: Attributes, description: str) -> bool:
    """Recognise an ADC map that is not called so: by its coded quantity, its name in another language, or its unit."""
    if _ADC_CODE in image.raw("QuantityDefinitionSequence"):
        return True
    if _OTHER_DIFFUSIVITY.search(description):
        return False
    # People who name a b-value often write its unit upside down.
    units = image.text("RescaleType") + " " + description * (not B_VALUE_IN_DESCRIPTION.search(description))
    return bool(_DIFFUSION_COEFFICIENT.search(description) or _ADC_UNIT.search(units))


def distortion_correction(image: Attributes) -> tuple[bool, bool]:
    """Rank an image below others if it is the copy that Siemens keeps without correction: by code, then by name."""
    image_type = image.words("ImageType")
    coded = "ND" not in image_type or bool(image_type & {"DIS2D", "DIS3D"})
    return coded, not image.text("SeriesDescription").endswith("_ND")


def is_directional(frame: Attributes) -> bool:
    """Say whether a diffusion image is weighted along one direction, unlike a trace image."""
    if directionality := frame.text("DiffusionDirectionality"):
        return directionality in ("DIRECTIONAL", "BMATRIX")
    if letter := _PHILIPS_DIRECTION.raw(frame).strip(b"\0 "):
        return letter != b"I"
    return any(frame.numbers("DiffusionGradientOrientation")) or "#" in frame.text("SequenceName")


def spoiled_settings(frame: Attributes) -> tuple[float, float] | None:
    """Return the time between excitations in ms and the flip angle, if the header has both."""
    repetition_ms, flip_deg = frame.number("RepetitionTime"), frame.number("FlipAngle")
    # Siemens TurboFLASH states the time of a whole shot, whose lines its name counts: tfl3d1_16.
    shot = re.search(r"tfl\dd\d_([1-9]\d*)", frame.text("SequenceName"))
    return (repetition_ms / (int(shot[1]) if shot else 1), flip_deg) if repetition_ms and flip_deg else None
