"""What each vendor's headers say, as tables. The manual's page on inputs gives the sources."""

from __future__ import annotations

import contextlib
import re
import struct
from typing import NamedTuple

from pcadtool.inputs.attributes import Attributes


class BValueRule(NamedTuple):
    manufacturers: str  # pattern; private tags mean other things on other scanners
    tag: int
    pattern: str = r"^\s*([-+.\de]+)"  # finds the number in the value's text
    binary: str = ""  # struct format, when a PACS has turned the value into raw bytes


# The first rule that gives a value wins.
B_VALUE_RULES = (
    BValueRule("", 0x0018_9087, binary="<d"),  # Diffusion b-value
    BValueRule("siemens", 0x0019_100C),
    BValueRule(r"^ge\b|^gems|general electric", 0x0043_1039),  # first value; 10^9 may be added
    BValueRule("philips", 0x2001_1003, binary="<f"),
    BValueRule("canon|toshiba", 0x0020_4000, r"\bb=(\d+)"),  # Image Comments: b=1500(0.4,0,0.9)
    BValueRule("", 0x0018_0024, r"ep_b(\d+)(?:t|#\d+|[a-z]*)$"),  # Sequence Name: *ep_b800t
)
_MAX_B_VALUE = 10_000

# Siemens names calculated images after the range of b-values that it fitted: ep_b50_800.
CALCULATED_SEQUENCE = re.compile(r"ep_b\d+_\d+")


def _words(*alternatives: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![a-z])(?:{'|'.join(alternatives)})(?![a-z])", re.IGNORECASE)


# Searched in Image Type and, where that is silent, in Series Description.
OTHER_MAP = _words("e_?adc", "exp", r"exponenti\w+", "fa", "colfa", r"\w*aniso\w*", "tensor", "mosaic")
ADC = re.compile(r"adc(?:map)?(?![a-z])|apparent.diff|(?<![a-z])cda(?![a-z])", re.IGNORECASE)
CALCULATED = re.compile(r"calc|comput|synth|(?<![a-z])[cs]dwi", re.IGNORECASE)
DIFFUSION = re.compile(r"dif+us|diff|dwi|tracew|resolve", re.IGNORECASE)
T2 = re.compile(r"t2(?![*\d])", re.IGNORECASE)
FAT_SUPPRESSED = _words("s?fs", "fat", "fat.?sat", "spa?ir", "stir", "tirm")
LOCALISER = _words(r"locali[sz]\w+", "loc", "scout", "survey")
NOT_MAGNITUDE = frozenset({"P", "PHASE", "PHASE MAP", "IMAGINARY", "PROJECTION IMAGE", "MIP", "SCREEN SAVE"})
B_VALUE_IN_DESCRIPTION = re.compile(r"(?<![a-z])b[ =_-]?(\d{1,4})(?![\d,/_-]*\d)", re.IGNORECASE)


def b_value(frame: Attributes) -> float | None:
    """Return the b-value in s/mm², or None: unknown is not zero."""
    manufacturer = frame.text("Manufacturer").lower()
    for rule in B_VALUE_RULES:
        if manufacturer and not re.search(rule.manufacturers, manufacturer):
            continue
        value = frame.get(rule.tag)
        with contextlib.suppress(ValueError, struct.error):
            if isinstance(value, bytes) and rule.binary:
                (number,) = struct.unpack(rule.binary, value)
            elif found := re.search(rule.pattern, frame.text(rule.tag), re.IGNORECASE):
                number = float(found[1])
            else:
                continue
            if 0 <= (number := number % 1e9) <= _MAX_B_VALUE:
                return float(round(number))
    return None


def omits_zero_b(frame: Attributes) -> bool:
    """Say whether the scanner leaves the b-value out of its unweighted images."""
    return bool(re.search("canon|toshiba", frame.text("Manufacturer").lower()))


def is_directional(frame: Attributes) -> bool:
    """Say whether a diffusion image is weighted along one direction, unlike a trace image."""
    if directionality := frame.text("DiffusionDirectionality"):
        return directionality in ("DIRECTIONAL", "BMATRIX")
    if "philips" in frame.text("Manufacturer").lower() and (letter := frame.text(0x2001_1004)):
        return letter != "I"
    return any(frame.numbers("DiffusionGradientOrientation")) or "#" in frame.text("SequenceName")


def spoiled_settings(frame: Attributes) -> tuple[float, float] | None:
    """Return the time between excitations in ms and the flip angle, if the header has both."""
    repetition_ms, flip_deg = frame.number("RepetitionTime"), frame.number("FlipAngle")
    # Siemens TurboFLASH states the time of a whole shot, whose lines its name counts: tfl3d1_16.
    shot = re.search(r"tfl\dd\d_([1-9]\d*)", frame.text("SequenceName"))
    return (repetition_ms / (int(shot[1]) if shot else 1), flip_deg) if repetition_ms and flip_deg else None
