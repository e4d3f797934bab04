"""People's names, from DICOM's order to that in which they are written."""

from __future__ import annotations


def written_name(name: object) -> str:
    """Return "Doe^Jane^^Dr" as "Dr Jane Doe". Spellings in other scripts follow in brackets, the family name first."""
    alphabetic, *others = str(name).split("=")
    family, given, middle, prefix, *suffixes = [*alphabetic.split("^"), "", "", ""]
    parts = [prefix, given, middle, family, *suffixes]
    if any(_is_east_asian(letter) for letter in family):
        parts = [prefix, family, given, middle, *suffixes]
    spellings = [" ".join(" ".join(words).split()) for words in (parts, *(other.split("^") for other in others))]
    first, *rest = list(filter(None, spellings)) or [""]
    return f"{first} ({', '.join(rest)})" if rest else first


def _is_east_asian(letter: str) -> bool:
    """Chinese, Japanese and Korean scripts lie from the CJK radicals on."""
    return letter >= "\u2e80"
