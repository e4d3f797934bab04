"""Decode text that is not plain ASCII, with pydicom."""

from __future__ import annotations

import re
from collections.abc import Sequence

from pydicom import charset, valuerep

_ESCAPE_SEQUENCE = rb"\x1b[ -/]*[0-~]?"  # ISO 2022: it switches between character sets
_DELIMITERS = valuerep.TEXT_VR_DELIMS  # after these, the first character set is active again


def character_sets(stated: bytes) -> list[str]:
    """Return the known names in Specific Character Set. A misspelt one, such as "ISO IR 100", still counts."""
    names = [re.sub(r"^ISO.IR.", "ISO_IR ", name.strip("\0 ")) for name in stated.decode("latin-1").upper().split("\\")]
    return [name for name in names if name in charset.python_encoding]


def encodings_of(names: Sequence[str]) -> list[str]:
    return [charset.python_encoding[name] for name in names or [""]]


def decode(raw: bytes, encodings: Sequence[str]) -> str:
    """Never fail or warn: bytes that the character sets lack become U+FFFD."""
    text = ""
    for fragment in filter(None, re.split(rb"(?=\x1b)", raw)):
        escape = re.match(_ESCAPE_SEQUENCE, fragment)
        if escape and (encoding := charset.CODES_TO_ENCODINGS.get(escape[0])):
            if _is_valid(fragment, encoding, encodings[0]):
                # pydicom leaves the escape sequence of Chinese in the text.
                text += charset.decode_bytes(fragment, [encodings[0], encoding], _DELIMITERS).removeprefix(
                    escape[0].decode()
                )
                continue
        else:
            # Some archives write Korean or Chinese without switching to it. The default set is ASCII, so it is plain.
            unswitched = encodings[0] == charset.default_encoding and encodings[-1] in ("euc_kr", "iso_ir_58")
            encoding = encodings[-1 if unswitched else 0]
        text += fragment[escape.end() if escape else 0 :].decode(encoding, "replace")
    return text


def _is_valid(fragment: bytes, encoding: str, first_encoding: str) -> bool:
    """pydicom warns of invalid text, and can only be silenced for the whole process."""
    end = next((index for index, byte in enumerate(fragment) if byte in _DELIMITERS), len(fragment))
    try:
        fragment.decode(encoding)
        fragment[end:].decode(first_encoding)
    except UnicodeError:
        return False
    return True
