"""Choose the Specific Character Set of an object from all the text in it."""

from __future__ import annotations

import re
from collections.abc import Sequence

from pydicom import Dataset, charset, valuerep

_UTF_8 = "ISO_IR 192"


def choose_character_set(dataset: Dataset, preferred: str | Sequence[str] | None) -> None:
    """Keep the source's character set, which its archive is known to read, unless some text needs UTF-8."""
    encodings = charset.convert_encodings(preferred if isinstance(preferred, str | None) else list(preferred))
    texts = [
        text
        for element in dataset.iterall()
        if element.VR in valuerep.CUSTOMIZABLE_CHARSET_VR and not (text := str(element.value)).isascii()
        # A name that was read in this set is written as the very bytes that the archive has.
        if not (preferred and getattr(element.value, "encodings", None) == tuple(encodings))
    ]
    chosen = preferred if all(_is_encodable(text, encodings) for text in texts) else _UTF_8
    dataset.pop("SpecificCharacterSet", None)
    if chosen:
        dataset.SpecificCharacterSet = chosen


def _is_encodable(text: str, encodings: Sequence[str]) -> bool:
    if len(encodings) == 1:  # pydicom encodes each part of a name by itself
        return all(_encodes(part, encodings[0]) for part in re.split(r"[\^=]", text) if not part.isascii())
    # DICOM's default is ASCII, but pydicom takes it for Latin-1 and would write such letters without an escape.
    if charset.default_encoding in encodings and re.search(r"[\x80-\xff]", text):
        return False
    return all(letter.isascii() or any(_encodes(letter, encoding) for encoding in encodings) for letter in text)


def _encodes(text: str, encoding: str) -> bool:
    try:
        if encoder := charset.custom_encoders.get(encoding):  # Python's Japanese codecs hold more than DICOM's sets
            encoder(text)
        else:
            text.encode("ascii" if encoding == charset.default_encoding else encoding)
    except UnicodeError:
        return False
    return True
