"""Where in the prostate a biopsy was taken, read from the words on its pot.

A text is understood whole or not at all: "left over" and "not left" name no side.
"""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Literal

from pcadtool.results.schemes import SCHEMES

Side = Literal["right", "left"]
GlandLevel = Literal["base", "mid", "apex"]


@dataclass(frozen=True)
class Site:
    """What the text does not say, or says in two ways, is None.

    Parameters
    ----------
    part
        Words of `PARTS` in that order, such as "lateral" or "posterior medial peripheral".
    target
        The number that the radiologist gave a target. It is not one of our lesion numbers.
    sector
        A PI-RADS sector as MRI results name it, such as "Mid R PZpl".
    plan_core
        The row of `plan.csv` that the text names, 7 for "P7".
    targeted
        Whether the text speaks of a target or lesion, with or without a number.
    """

    text: str
    side: Side | None = None
    level: GlandLevel | None = None
    part: str | None = None
    target: int | None = None
    sector: str | None = None
    plan_core: int | None = None
    targeted: bool = False


SECTION_NAMES = {str(name): name for names, _ in SCHEMES.values() for name in names}
PARTS = ("anterior", "posterior", "medial", "lateral", "peripheral", "transition", "central", "stroma", "vesicle")
_SIDES: tuple[Side, ...] = ("right", "left")
_LEVELS: tuple[GlandLevel, ...] = ("base", "mid", "apex")
_SECTORS = {
    "AS": "anterior stroma",
    "TZa": "anterior transition",
    "TZp": "posterior transition",
    "PZa": "anterior peripheral",
    "PZpl": "posterior lateral peripheral",
    "PZpm": "posterior medial peripheral",
    "CZ": "central",
    "SV": "vesicle",
}
_SPELLINGS = {
    "right": "r rt rgt",
    "left": "l lt lft",
    "base": "basal basis bas",
    "mid": "middle midgland midzone",
    "apex": "apical apx",
    "anterior": "ant",
    "posterior": "post",
    "medial": "med paramedian parasagittal",
    "lateral": "lat",
    "anterior medial": "anteromedial",
    "anterior lateral": "anterolateral",
    "posterior medial": "posteromedial",
    "posterior lateral": "posterolateral",
    "peripheral": "pz",
    "transition": "tz transitional",
    "anterior stroma": "afs afms fibromuscular",
    "": "prostate prostatic gland lobe side zone sector region seminal horn far needle core cores biopsy biopsies bx "
    "of the at in from site systematic random mri mr fusion ginsburg target targeted lesion roi index nodule "
    "t2w weighted",
}
# What follows R or L. In AL and AM some laboratories mean the apex and others anterior, so only the side counts.
_INITIALS = {
    "base": "b",
    "mid": "m",
    "apex": "a",
    "lateral base": "lb bl",
    "lateral mid": "lm ml",
    "lateral apex": "la",
    "medial base": "mb bm",
    "medial mid": "mm",
    "medial apex": "ma",
    "posterior lateral": "pl",
    "posterior medial": "pm",
    "peripheral": "pz",
    "transition": "tz",
    "vesicle": "sv",
    "": "al am",
}
_MEANINGS = (
    {word: word for word in (*_SIDES, *_LEVELS, *PARTS)}
    | {name.lower(): meaning for name, meaning in _SECTORS.items()}
    | {word: meaning for meaning, words in _SPELLINGS.items() for word in words.split()}
    | {
        side[0] + initials: f"{side} {meaning}"
        for side in _SIDES
        for meaning, spellings in _INITIALS.items()
        for initials in spellings.split()
    }
)
_NO_COUNT = r"(?! (?:cores|biopsies)\b)(?!(?<=\D1) core\W*$)"  # "lesion 2 cores" may be two cores of a lesion
_TARGET = re.compile(rf"\b(?:(?:target|lesion|roi) ?(?:no\.? ?|# ?|-)?|t)(\d{{1,2}})\b{_NO_COUNT}")
_TARGET_WORDS = re.compile(r"\b(?:target|lesion|roi|nodule|fusion)")
_SEQUENCE = re.compile(r"\bt[12]\b")
# Beside these words, T2 is the kind of image and not target 2.
_IMAGING_WORDS = re.compile(r"\b(?:lesion|roi|nodule|mri?|weighted)\b|\bt[12] target")
_PLAN_CORE = re.compile(r"\b(?:p|plan (?:core )?)(\d{1,3})\b")
# The pot's own letter or number, a PI-RADS category and a number of cores. "L." and "R." are sides, unless one follows.
_ASIDES = re.compile(
    r"^(?:[a-z]\d* ?[:)]|[a-km-qs-z]\d*(?:\.| -)|[lr](?:\.| -)(?=.*(?:right|left)))|pi-?rads ?[1-5]?|\bx ?\d+\b|\b\d+\b"
)


def parse_site(text: str) -> Site:
    """Read a site such as "Right mid", "L apex", "RLB", "Target 1", "Mid R PZpl" or "P7"."""
    rest = " ".join(text.lower().replace("_", " ").split())
    if _IMAGING_WORDS.search(rest):
        rest = _SEQUENCE.sub(" ", rest)
    targets, plan_cores = ({int(number) for number in kind.findall(rest)} for kind in (_TARGET, _PLAN_CORE))
    targeted = bool(targets or _TARGET_WORDS.search(rest))
    rest = _ASIDES.sub(" ", _PLAN_CORE.sub(" ", _TARGET.sub(" ", rest)))
    words = re.findall(r"[^\s,;:.()\[\]/#\-\u2013\u2014]+", rest)
    if any(word not in _MEANINGS for word in words) or len(targets) > 1 or len(plan_cores) > 1:
        return Site(text)
    meant = {meaning for word in words for meaning in _MEANINGS[word].split()}
    if {"l", "r"} & set(words) and meant <= set(_SIDES):  # a letter alone may be the pot's
        meant -= {_MEANINGS[word] for word in words if len(word) == 1} - set(words)
    if "ginsburg" in words:  # its mid sector lies between front and back, and runs the length of the gland
        meant.discard("mid")
    sides, levels = [side for side in _SIDES if side in meant], [level for level in _LEVELS if level in meant]
    side, level = sides[0] if len(sides) == 1 else None, levels[0] if len(levels) == 1 else None
    part = " ".join(word for word in PARTS if word in meant) or None
    target, plan_core = min(targets, default=None), min(plan_cores, default=None)
    return Site(text, side, level, part, target, _sector(side, level, part), plan_core, targeted)


def _sector(side: Side | None, level: GlandLevel | None, part: str | None) -> str | None:
    name = next((name for name, meaning in _SECTORS.items() if meaning == part), None)
    if side and name == "SV":
        return f"{side[0].upper()} SV"
    if not (side and level and name) or (name == "CZ" and level != "base"):
        return None
    return f"{level.capitalize()} {side[0].upper()} {name}"
