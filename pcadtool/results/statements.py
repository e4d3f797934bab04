"""What readers say of a case and its lesions. A field that is null was not stated, which never means absent."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, fields
from typing import Any, Literal

from pcadtool.results.pirads import CATEGORIES, Scores

Presence = Literal["absent", "equivocal", "present"]
MAX_TEXT_LENGTH = 4000
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


@dataclass(frozen=True, kw_only=True)
class Signature:
    """`signed_at` is ISO 8601, with the time zone."""

    reader: str
    organisation: str
    signed_at: str


@dataclass(frozen=True, kw_only=True)
class Stated:
    """Statements about one thing. `authors` says, by the name of a field, who first gave it its present value."""

    authors: dict[str, Signature] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name, value in self.values.items():
            if name == "category" and value not in (None, *CATEGORIES):
                raise ValueError("give a PI-RADS category of 1 to 5")
            is_text = isinstance(value, str) and name != "outline"
            if is_text and (len(value) > MAX_TEXT_LENGTH or _CONTROL_CHARACTERS.search(value)):
                raise ValueError(f"give plain text of up to {MAX_TEXT_LENGTH} characters")

    @property
    def values(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self) if each.name != "authors"}


@dataclass(frozen=True, kw_only=True)
class AboutCase(Stated):
    """Statements about a whole study or slide. All but `comment` are for MRI.

    Parameters
    ----------
    category
        The PI-RADS category of a study without lesions.
    seminal_vesicles, nodes, bones
        Whether there is invasion of the vesicles, a suspicious lymph node, and a suspicious lesion of bone.
    """

    indication: str | None = None
    comment: str | None = None
    category: int | None = None
    seminal_vesicles: Presence | None = None
    nodes: Presence | None = None
    bones: Presence | None = None


@dataclass(frozen=True, kw_only=True)
class AboutLesion(Stated):
    """Statements about an MRI's lesion or a slide's region. They outlast a drop. The last four are for MRI.

    Parameters
    ----------
    kept
        False if it is dropped, and true if it is kept or accepted.
    outline
        The reader's own, as runs of voxels: "slice,row,column,length ...".
    zone, category
        These overrule the zone that was measured, and the category that follows from the scores.
    extension
        Beyond the prostate.
    """

    kept: bool | None = None
    outline: str | None = None
    zone: Literal["peripheral", "transition"] | None = None
    scores: Scores | None = None
    category: int | None = None
    extension: Presence | None = None
