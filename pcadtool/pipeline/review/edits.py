"""What a reader asks for, from the command line or from the file that a report's page saves."""

from __future__ import annotations

import codecs
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import msgspec

from pcadtool.errors import InputError, UsageError
from pcadtool.results.terms import counted

EDITS_FORMAT = 2
Changes = dict[str, Any]  # new values of statements by their names, as in JSON; None takes one back
_MAX_FILE_BYTES = 2**23
_MAX_NAME_LENGTH = 64  # what DICOM has room for


class Edits(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Changes to a review's statements. Whatever they do not name stays as it is.

    `case`, `patient_id` and `revision` say which result a saved file was made for.
    """

    format: int = EDITS_FORMAT
    case: str = ""
    patient_id: str | None = None
    revision: str = ""
    reader: str = ""
    organisation: str = ""
    overall: Changes = {}
    lesions: dict[int, Changes] = {}
    sections: dict[int, Changes] = {}

    def with_more(self, other: Edits) -> Edits:
        """Add edits that win over these."""
        lesions, sections = (
            {number: own.get(number, {}) | more.get(number, {}) for number in own | more}
            for own, more in ((self.lesions, other.lesions), (self.sections, other.sections))
        )
        return msgspec.structs.replace(self, overall=self.overall | other.overall, lesions=lesions, sections=sections)


class _Format1(msgspec.Struct, kw_only=True):
    format: int = 1
    case: str = ""
    patient_id: str | None = None
    revision: str = ""
    drop: tuple[int, ...] = ()
    category: dict[int, int] = {}
    gleason: dict[int, str] = {}

    def converted(self) -> Edits:
        return Edits(
            case=self.case,
            patient_id=self.patient_id,
            revision=self.revision,
            lesions={n: {"category": c} for n, c in self.category.items()} | {n: {"kept": False} for n in self.drop},
            sections={number: {"gleason": score} for number, score in self.gleason.items()},
        )


@dataclass(frozen=True, kw_only=True)
class Request:
    """`mask` holds all the outlines, and `added` more of them. `lesion_segments` picks among a file's segments."""

    reader: str
    organisation: str = ""
    edits: Edits = field(default_factory=Edits)
    mask: Path | None = None
    added: Path | None = None
    lesion_segments: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not self.reader.strip(" ^="):
            raise UsageError("--reader is empty; give the name of the person who signs")
        for option, text in (("reader", self.reader), ("organisation", self.organisation)):
            if len(text) > _MAX_NAME_LENGTH or "\\" in text or not text.isprintable():
                raise UsageError(f"DICOM cannot hold this --{option}; use up to 64 characters and no backslash")
        if self.mask and self.added:
            raise UsageError("--lesions gives all the outlines, and --add more of them; give one of the two")
        if self.outlines and any("outline" in changes for changes in self.edits.lesions.values()):
            raise UsageError("--edits holds outlines of its own; sign it first, and give the mask afterwards")
        if self.outlines and not self.outlines.is_file():
            raise UsageError(f"--{'lesions' if self.mask else 'add'} names no file; check the path")
        if self.lesion_segments and not self.outlines:
            raise UsageError("--lesion-segments picks from a mask; give --lesions or --add too")

    @property
    def outlines(self) -> Path | None:
        return self.mask or self.added

    @classmethod
    def of(cls, edits: Edits, reader: str = "", organisation: str = "", **masks: Any) -> Request:
        """The reader whom the edits name signs them, unless another is given."""
        request = cls(reader=(reader or edits.reader).strip(), edits=edits, **masks)
        own = edits.organisation if request.reader == edits.reader.strip() else ""
        return replace(request, organisation=(organisation or own).strip())


def read_edits(path: Path) -> Edits:
    remedy = "save it again from report.html"
    try:
        with path.open("rb") as stream:
            content = stream.read(_MAX_FILE_BYTES).removeprefix(codecs.BOM_UTF8)
        earlier = msgspec.json.decode(content, type=_Format1)
        if earlier.format > EDITS_FORMAT:
            raise InputError(f"--edits has format {earlier.format}, newer than {EDITS_FORMAT}; upgrade pcadtool")
        edits = earlier.converted() if earlier.format == 1 else msgspec.json.decode(content, type=Edits)
    except OSError as error:
        raise UsageError(f"--edits cannot be read ({error.strerror}); check the path") from error
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(f"--edits is not a file of edits; {remedy}") from error
    if not edits.revision:
        raise InputError(f"--edits does not say which result it is for; {remedy}")
    return edits


def check_numbers(numbers: Iterable[int], present: Collection[int], noun: str) -> None:
    if unknown := sorted(set(numbers) - set(present)):
        listed = f" ({', '.join(map(str, sorted(present)))})" * bool(present)
        raise InputError(
            f"there is no {noun} {unknown[0]}: the result has {counted(len(present), noun)}{listed}; check the numbers"
        )
