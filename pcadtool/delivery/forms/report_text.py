"""What a Structured Report says, as paragraphs for people."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from pydicom import Dataset

from pcadtool.delivery.forms.common import name_of, point_text

_TRACKING_IDENTIFIER, _TRACKING_UID, _COMMENT, _DERIVATION = "112039", "112040", "121106", "121401"
# The language, the observer's type and device, the algorithm's name and parameters, and a region's purpose.
_FOR_MACHINES = ("121049", "121005", "121013", "121014", "121015", "111001", "111002", "111003", "130400")
_UNITS = {"1": "", "ml": "mL", "um2/s": "µm²/s", "mm2": "mm²"}


class Paragraph(NamedTuple):
    heading: str
    lines: list[str]


def paragraphs(report: Dataset) -> list[Paragraph]:
    """Return a paragraph for the document, and one for each thing in it. Groups about the same thing are joined."""
    found: dict[str, list[str]] = {}
    for key, paragraph in _containers(report, ""):
        found.setdefault(key, [paragraph.heading]).extend(line for line in paragraph.lines if line not in found[key])
    return [Paragraph(heading, lines) for heading, *lines in found.values() if lines]


def verification(report: Dataset) -> str:
    observers = report.get("VerifyingObserverSequence", ()) if report.VerificationFlag == "VERIFIED" else ()
    names = [
        f"{_person(one.VerifyingObserverName)} ({one.VerifyingOrganization}) on {_date(one.VerificationDateTime)}"
        for one in observers
    ]
    return f"Verified by {' and '.join(names)}." if names else "Not verified by a physician."


def _containers(container: Dataset, place: str) -> Iterator[tuple[str, Paragraph]]:
    children = container.get("ContentSequence", ())
    names = [child.TextValue for child in children if name_of(child).get("CodeValue") == _TRACKING_IDENTIFIER]
    uids = [child.UID for child in children if name_of(child).get("CodeValue") == _TRACKING_UID]
    heading = names[0] if names else name_of(container).CodeMeaning
    yield uids[0] if uids else place, Paragraph(heading, [line for child in children if (line := _line(child))])
    for number, child in enumerate(children):
        if child.ValueType == "CONTAINER":
            yield from _containers(child, f"{place}/{number}")


def _line(content: Dataset) -> str:
    name, value = name_of(content), _value(content)
    if not value or name.get("CodeValue") in (*_FOR_MACHINES, _TRACKING_IDENTIFIER):
        return ""
    details = ", ".join(line for child in content.get("ContentSequence", ()) if (line := _line(child)))
    label = "Point" if content.ValueType == "SCOORD3D" else name.CodeMeaning
    text = value if name.get("CodeValue") in (_COMMENT, _DERIVATION) else f"{label}: {value}"
    return f"{text} ({details})" if details else text


def _value(content: Dataset) -> str:
    match content.ValueType:
        case "TEXT":
            return str(content.TextValue)
        case "CODE":
            return str(content.ConceptCodeSequence[0].CodeMeaning)
        case "PNAME":
            return _person(content.PersonName)
        case "DATE" | "DATETIME":
            return _date(content.get("Date") or content.DateTime)
        case "NUM" if content.MeasuredValueSequence:
            measured = content.MeasuredValueSequence[0]
            unit = measured.MeasurementUnitsCodeSequence[0].CodeValue
            unit = "" if unit.startswith("{") else _UNITS.get(unit, unit)  # UCUM puts mere remarks in braces
            return f"{float(measured.NumericValue):.10g} {unit}".strip()
    return point_text(content)


def _person(name: object) -> str:
    family, *others = str(name).split("=")[0].split("^")
    given, middle, prefix, suffix = [*others, "", "", "", ""][:4]
    return " ".join(filter(None, (prefix, given, middle, family, suffix)))


def _date(value: object) -> str:
    text = str(value)
    return f"{text[:4]}-{text[4:6]}-{text[6:8]}"
