"""Apply edits to a review's statements, and say what they changed."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, TypeVar

import msgspec

from pcadtool.errors import InputError
from pcadtool.pipeline.review.edits import Changes, Edits
from pcadtool.results.review import Statements
from pcadtool.results.section_statements import FEATURES
from pcadtool.results.statements import Signature, Stated

Kind = TypeVar("Kind", bound=Stated)
_WORDS = {"category": "PI-RADS category", "gleason": "diagnosis", "extension": "extraprostatic extension"}
_WORDS |= FEATURES | {"pattern_4_percent": "percent of pattern 4"}
_FREE_TEXT = ("comment", "indication")  # never printed, since it may name the patient


def amended(statements: Statements, edits: Edits, signature: Signature) -> Statements:
    """A statement that is made again keeps its first author."""
    lesions = {n: _amended(statements.lesion(n), new, signature, f"lesion {n}") for n, new in edits.lesions.items()}
    sections = {n: _amended(statements.section(n), new, signature, f"section {n}") for n, new in edits.sections.items()}
    return Statements(
        overall=_amended(statements.overall, edits.overall, signature, "the case"),
        lesions={number: stated for number, stated in sorted((statements.lesions | lesions).items()) if stated.authors},
        sections={n: stated for n, stated in sorted((statements.sections | sections).items()) if stated.authors},
    )


def changes_between(
    before: Statements, after: Statements, name_lesion: Callable[[int], str], name_section: Callable[[int], str]
) -> list[str]:
    """Return a line for each thing of which something else is stated now."""
    things: list[tuple[str, Stated, Stated]] = [
        *((name_lesion(n), before.lesion(n), after.lesion(n)) for n in sorted(before.lesions | after.lesions)),
        *((name_section(n), before.section(n), after.section(n)) for n in sorted(before.sections | after.sections)),
        ("the case", before.overall, after.overall),
    ]
    return [f"{name}: {words}" for name, old, new in things if (words := "; ".join(_differences(old, new)))]


def _amended(stated: Kind, changes: Changes, signature: Signature, subject: str) -> Kind:
    if unknown := sorted(set(changes) - set(stated.values)):
        raise InputError(f"the edits state {unknown[0][:40]!r} of {subject}, which is unknown; check them, or upgrade")
    try:
        new = msgspec.convert(msgspec.to_builtins(stated.values) | _tidied(changes), type(stated), str_keys=True)
    except msgspec.ValidationError as error:
        raise InputError(f"the edits of {subject} are not valid; {error}") from error
    old = stated.values
    authors = {
        name: stated.authors[name] if value == old[name] else signature
        for name, value in new.values.items()
        if value is not None
    }
    return replace(new, authors=authors)


def _tidied(changes: Changes) -> Changes:
    """An emptied text takes its statement back."""
    return {
        name: "\n".join(value.replace("\t", " ").strip().splitlines()) or None if isinstance(value, str) else value
        for name, value in changes.items()
    }


def _differences(before: Stated, after: Stated) -> Iterator[str]:
    for name, new in after.values.items():
        if new != (old := before.values[name]):
            yield _difference(name, old, new)


def _difference(name: str, old: Any, new: Any) -> str:
    if name == "kept":
        return {True: "kept", False: "dropped", None: "as the model has it"}[new]
    if name == "outline":
        return "outlined by the reader" if new else "the model's outline again"
    words = _WORDS.get(name, name.replace("_", " "))
    if new is None:
        return f"{words} taken back"
    if name in _FREE_TEXT:
        return f"{words} {'changed' if old else 'added'}"
    old, new = (", ".join(map(str, value)) if isinstance(value, tuple) else value for value in (old, new))
    return f"{words} {new}" + f" (was {old})" * (old is not None)
