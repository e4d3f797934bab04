"""Decide which of a file's outlines are lesions. Every format comes through here."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from pcadtool.errors import InputError
from pcadtool.inputs.masks.words import Meaning, named_meaning

# Segmented property types and categories, in SNOMED CT and its retired SRT spelling.
_TYPES = {
    Meaning.PERIPHERAL: {"279706003", "T-D05E4"},
    Meaning.TRANSITION: {"399384005", "T-D0823", "279703006", "717025007"},
    Meaning.GLAND: {"41216001", "T-92000", "T-9200B", "181422007"},
    Meaning.LESION: {"52988006", "M-01100", "108369006", "M-8FFFF", "1187332001", "C110961", "4147007", "M-03000"},
}
_ABNORMAL = {"49755003", "M-01000"}
_ANATOMICAL = {"91723000", "123037004", "T-D000A", "T-D0005"}
_GENERIC_TYPE = re.compile(r"(?i)|.*\btissue|organ|(anatomical|body) structure")
# What editors call a new segment.
_DEFAULT_NAME = re.compile(r"(?i)(new)?[\W_]*(seg\w*?|label|mask|roi|voi|region|contour|structure|tissue)?[\W_]*\d*")
_MAX_LISTED = 8
CHOSEN = "lesion, by --lesion-segments"


class Code(NamedTuple):
    """A segment's coded category and type."""

    category: str = ""
    type: str = ""
    type_name: str = ""

    @property
    def meaning(self) -> Meaning:
        worded = named_meaning(self.type_name)
        if self.category in _ABNORMAL:
            return Meaning.BENIGN if worded is Meaning.BENIGN else Meaning.LESION
        if known := next((meaning for meaning, types in _TYPES.items() if self.type in types), None):
            return known
        if self.type in _ANATOMICAL or _GENERIC_TYPE.fullmatch(self.type_name):
            return Meaning.UNKNOWN
        return Meaning.OTHER if worded is Meaning.UNKNOWN and self.category in _ANATOMICAL else worded


@dataclass(frozen=True)
class Label:
    """What a file says of one outline. `number` is None where the format has none."""

    number: int | None
    name: str
    coded: Meaning = Meaning.UNKNOWN
    on_slide: bool = False
    empty: bool = False
    points_only: bool = False  # it marks a place and encloses nothing

    @property
    def meaning(self) -> Meaning:
        named = named_meaning(self.name, on_slide=self.on_slide)
        if self.coded is Meaning.UNKNOWN:
            return named
        if self.coded is Meaning.MARGIN:
            return Meaning.MARGIN if named in (Meaning.LESION, Meaning.MARGIN) else Meaning.OTHER
        if self.coded is not Meaning.LESION and named is Meaning.LESION:
            return Meaning.UNCLEAR
        if self.coded is Meaning.GLAND and named in (Meaning.PERIPHERAL, Meaning.TRANSITION):
            return named
        return self.coded

    def is_among(self, chosen: Sequence[str]) -> bool:
        return any(word.casefold() in (str(self.number), self.name.strip().casefold()) for word in chosen)

    def __str__(self) -> str:
        return f'"{self.name}"' if self.number is None else f"{self.number} ({self.name})"


class Decision(NamedTuple):
    """How one outline was taken. The text is for the user."""

    is_lesion: bool
    text: str


def read_labels(
    labels: Sequence[Label], chosen: Sequence[str], cancer: bool | None = None, *, lesion_sized: bool = False
) -> list[Decision]:
    """Say of each outline whether it is a lesion, or refuse where that would be a guess.

    Parameters
    ----------
    chosen
        The numbers or names of `--lesion-segments`, which overrule everything else.
    cancer
        The case's `label`, if it has one.
    lesion_sized
        The outlines without a name have been measured, and are neither the gland nor its zones.
    """
    drawn = [label for label in labels if not label.empty]
    areas = [label for label in drawn if not label.points_only]
    doubtful = [label for label in areas if label.meaning in (Meaning.UNKNOWN, Meaning.UNCLEAR)]
    suspects = doubtful + [label for label in drawn if label.meaning in (Meaning.LESION, Meaning.MARGIN)]
    unnamed = bool(areas) and all(label.meaning is Meaning.UNKNOWN for label in areas)
    if len(areas) > 1:
        unnamed &= lesion_sized and all(_DEFAULT_NAME.fullmatch(label.name.strip()) for label in areas)
    if chosen:
        picked = [label for label in labels if label.is_among(chosen)]
        # A mistyped name must not turn a cancer into a negative case.
        if not picked and suspects and cancer is not False:
            raise InputError(
                f"--lesion-segments names none of its segments, {_listed(drawn)}; "
                "correct the option, or give the case `label` 0"
            )
        suspects = [label for label in picked if not label.empty]
    elif unnamed and cancer is not False:
        picked = areas
    elif doubtful:
        raise InputError(
            f"it is unclear whether segment {_listed(doubtful)} is a lesion; "
            "name the lesions with --lesion-segments, or rename the segments"
        )
    else:
        picked = [label for label in labels if label.meaning is Meaning.LESION]
    if suspects and not any(label in areas for label in picked):
        raise InputError(
            f"segment {_listed(suspects)} marks a lesion by points, lines or a margin only; "
            "outline the lesion, or name its outline with --lesion-segments"
        )
    return [
        Decision(label in picked, f'"{label.name}": {_explained(label, label in picked, bool(chosen), len(areas))}')
        for label in labels
    ]


def chosen_values(chosen: Sequence[str]) -> set[str]:
    """Return the numbers and colours in `--lesion-segments`. Its names are for other masks."""
    return {word.casefold() for word in chosen if re.fullmatch(r"\d+|#\w{6}", word)}


def read_values(values: Sequence[str], chosen: Sequence[str], cancer: bool | None, *, on_slide: bool) -> list[Decision]:
    """Say of each value in a mask without names whether it is cancer. In MRI, several values are grades."""
    listed = ", ".join(values[:_MAX_LISTED]) + ", ..." * (len(values) > _MAX_LISTED)
    if wanted := chosen_values(chosen):
        # Public sets of slides share one table of values, and not every slide of cancer has its cancer outlined.
        shared_table = on_slide and list(values) != ["255"]
        if values and not wanted & set(values) and cancer is not False and not shared_table:
            raise InputError(
                f"--lesion-segments names none of its values, {listed}; correct the option, or give the case `label` 0"
            )
        return [Decision(value in wanted, f"value {value}: {_by_option(value in wanted)}") for value in values]
    if on_slide and (len(values) > 1 or (values and cancer is False)):
        found = f"the values {listed}" if len(values) > 1 else f"the value {listed}, though its `label` says benign"
        raise InputError(f"it holds {found}; say which values are cancer with --lesion-segments")
    return [Decision(True, f"value {value}: lesion") for value in values]


def tally(names: Iterable[Iterable[str]]) -> list[str]:
    """Return a line for each way in which a name was taken, given each case's names."""
    counts = Counter(text for case in names for text in dict.fromkeys(case))
    return [f"{text} ({count} case{'s' * (count > 1)})" for text, count in sorted(counts.items())]


def _explained(label: Label, picked: bool, by_option: bool, outlines: int) -> str:
    if label.empty or label.points_only:
        return "left out, as it outlines nothing"
    if by_option:
        return _by_option(picked)
    if label.meaning is Meaning.UNKNOWN:
        return "lesion, as the only outline" if outlines == 1 else "lesion, by its size"
    return f"{label.meaning.value}, by its {'code or type' if label.meaning is label.coded else 'name'}"


def _by_option(picked: bool) -> str:
    return CHOSEN if picked else "left out, by --lesion-segments"


def _listed(labels: Sequence[Label]) -> str:
    return ", ".join(map(str, labels[:_MAX_LISTED])) + ", ..." * (len(labels) > _MAX_LISTED)
