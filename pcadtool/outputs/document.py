"""A report for people, apart from its layout. report.txt, the PDF and an archive's pictures all show one of these."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from PIL import Image

from pcadtool.results.identity import Identity
from pcadtool.results.names import written_name
from pcadtool.results.statements import Signature


class Emphasis(str):
    """A paragraph that is printed in bold, such as the conclusion."""

    __slots__ = ()


@dataclass(frozen=True)
class TextTable:
    """The first column names each row."""

    headings: Sequence[str]
    rows: Sequence[Sequence[str]]


@dataclass(frozen=True)
class Illustration:
    """`draw` is called only when the picture is printed. Plain text leaves out the caption too."""

    draw: Callable[[], Image.Image]
    caption: str = ""


Block = str | TextTable | Illustration  # a string is a paragraph, and an empty one is left out


@dataclass(frozen=True)
class Chapter:
    """One with nothing to show is left out, and one that is `printed_only` stays out of plain text."""

    heading: str
    blocks: Sequence[Block]
    printed_only: bool = False


@dataclass(frozen=True, kw_only=True)
class Document:
    """It holds no patient's name: a PDF takes that from the DICOM header.

    Parameters
    ----------
    facts
        What stands under the title besides the identifiers, by label. Empty values are left out.
    notice
        Ends the text, and stands at the foot of every sheet.
    """

    title: str
    identity: Identity
    facts: Mapping[str, str | None] = field(default_factory=dict)
    chapters: Sequence[Chapter]
    notice: str

    @property
    def all_facts(self) -> dict[str, str]:
        identity = self.identity
        identifiers = {
            "Patient ID": identity.patient_id or "not given",
            "Accession": identity.accession,
            "Specimen": identity.specimen,
            "Study date": identity.study_date,
            "Case": None if identity.patient_id and identity.case == identity.study_uid else identity.case,
        }
        return {label: value for label, value in (identifiers | dict(self.facts)).items() if value}


def plain_text(document: Document) -> str:
    """Return text to paste into a report. Lines are neither wrapped nor aligned, which another font would undo."""
    parts = [[document.title.upper(), *(f"{label}: {value}" for label, value in document.all_facts.items())]]
    for chapter in document.chapters:
        lines = [line for block in chapter.blocks for line in _lines(block) if line]
        if lines and not chapter.printed_only:
            parts.append([chapter.heading.upper(), *lines] if chapter.heading else lines)
    return "\n\n".join("\n".join(map(printable, lines)) for lines in [*parts, [document.notice]]) + "\n"


def signed_by(signature: Signature) -> str:
    organisation = f", {signature.organisation}" * (signature.organisation != "unspecified")
    return f"Signed by {written_name(signature.reader)}{organisation}, {signature.signed_at[:16].replace('T', ' ')}."


def printable(text: str) -> str:
    """Turn control characters into spaces, but for line breaks."""
    return "".join(character if character.isprintable() or character == "\n" else " " for character in text)


def _lines(block: Block) -> Iterator[str]:
    if isinstance(block, str):
        yield block
    elif isinstance(block, TextTable):
        for name, *cells in block.rows:
            values = [f"{heading}: {cell}" for heading, cell in zip(block.headings[1:], cells, strict=True) if cell]
            yield f"- {'; '.join([name, *values])}"
