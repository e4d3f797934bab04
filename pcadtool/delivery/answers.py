"""What an archive's answers mean, whichever protocol brought them."""

from __future__ import annotations

import enum
import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from pcadtool.errors import OutputError

if TYPE_CHECKING:
    from pydicom import Dataset

    from pcadtool.delivery.contents import Offer, Parcel

_DUPLICATE = (0x0111, 45070)  # the standard's, and Azure's
_CLASS_NOT_SUPPORTED, _OLD_DCMTK_CLASS_NOT_SUPPORTED = 0x0122, 0xA800
_PASSING = (0x0110, 0x0213, 45071)  # processing failure, resource limitation, and Azure's "is being stored just now"
# dcm4chee uses part of this range for refusals that last: a rejected object, or a missing or conflicting patient.
_OUT_OF_RESOURCES = set(range(0xA700, 0xA800)) - {*range(0xA770, 0xA77A), 0xA77B}
_MAX_COMMENT_LENGTH = 200
# How refusals begin. With the words of DICOM's attributes, these alone are known to be no names when capitalised.
_OPENINGS = "cannot conflicting duplicate failed invalid missing out refused rejected rejection subsequent unable"


class NotSentError(OutputError):
    """Part of a result is still owed. A `lasting` cause will not go away until someone acts."""

    def __init__(self, message: str, *, lasting: bool = False, retry_after_s: float = 0.0) -> None:
        super().__init__(message)
        self.lasting, self.retry_after_s = lasting, retry_after_s
        self.sent = 0  # this and `notes` describe the objects that did get through
        self.notes: tuple[str, ...] = ()


class UnreachableError(NotSentError):
    """The archive takes nothing at present, so there is no use in trying the next result now."""


class AnswerKind(enum.Enum):
    STORED = enum.auto()
    DECLINED = enum.auto()  # the archive takes no object of this kind
    LASTING = enum.auto()
    PASSING = enum.auto()
    SILENT = enum.auto()  # no answer came


@dataclass(frozen=True)
class Answer:
    kind: AnswerKind
    cause: str = ""
    code: int | None = None
    is_doubtful: bool = False  # the object may have been stored all the same


NO_ANSWER = Answer(AnswerKind.SILENT, "the connection broke or timed out", is_doubtful=True)


class ArchiveLink(Protocol):
    """A connection that opens when it is first needed, and again after it broke. It raises `UnreachableError`."""

    def takes(self, offer: Offer) -> bool | None:
        """Return None where only storing an object would tell."""

    def store(self, parcel: Parcel) -> Answer: ...

    def check(self) -> None: ...

    def close(self) -> None: ...


def refusal(code: int, label: str, comment: str, header: Dataset) -> Answer:
    """Judge a C-STORE failure status or a STOW-RS Failure Reason; the two share their numbers."""
    if code in _DUPLICATE:
        kind = AnswerKind.STORED
    elif code in (_CLASS_NOT_SUPPORTED, _OLD_DCMTK_CLASS_NOT_SUPPORTED):
        kind = AnswerKind.DECLINED
    else:
        kind = AnswerKind.PASSING if code in _PASSING or code in _OUT_OF_RESOURCES else AnswerKind.LASTING
    comment = _without_identifiers(comment, header)
    return Answer(kind, f"{label} 0x{code:04X}" + f' "{comment}"' * bool(comment), code)


def _without_identifiers(comment: str, header: Dataset) -> str:
    """Return an archive's explanation, fit for a log. It may quote our patient, or the one that the archive has."""
    from pydicom.datadict import dictionary_description, keyword_dict

    line = "".join(character if character.isprintable() else " " for character in comment[:_MAX_COMMENT_LENGTH])
    attributes = " ".join(f"{keyword} {dictionary_description(tag)}" for keyword, tag in keyword_dict.items())
    known = set(f"{_OPENINGS} {attributes}".casefold().split())
    ours = set(re.findall(r"\w+", f"{header.get('PatientName', '')} {header.get('PatientID', '')}".casefold()))

    def may_identify(word: str) -> bool:
        parts = re.findall(r"\w+", word)
        is_name = any(p.casefold() in ours or not (p.islower() or p.casefold() in known) for p in parts)
        return is_name or bool(re.search(r"[\^\d]", word))

    return " ".join("..." if may_identify(word) else word for word in line.split())
