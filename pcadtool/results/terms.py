"""The words that all results share."""

from typing import Final, Literal

RESEARCH_NOTICE = "For research only. Not a medical device. Not verified by a physician."
REVIEWED_NOTICE = "For research only. Not a medical device."
OUR_MANUFACTURER = "pcadtool"

Point = tuple[float, float, float]  # DICOM patient coordinates in mm: towards the left, the back and the head
Status = Literal["positive", "equivocal", "negative", "not assessed"]
POSITIVE: Final = "positive"
EQUIVOCAL: Final = "equivocal"
NEGATIVE: Final = "negative"
NOT_ASSESSED: Final = "not assessed"
WORST_FIRST: tuple[Status, ...] = (POSITIVE, EQUIVOCAL, NOT_ASSESSED, NEGATIVE)


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"
