"""The scoring rules of PI-RADS v2.1 (Turkbey et al., Eur Urol 2019;76:340). Only a reader gives scores."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

SUSPICIOUS_FROM = 3  # the lowest category that makes a lesion positive
SCORE_5_FROM_MM = 15.0
SIZE_RULE = "PI-RADS v2.1 scores 5, not 4, from 15 mm or with definite extension."
CATEGORIES = range(1, 6)
LIKELIHOODS = {1: "highly unlikely", 2: "unlikely", 3: "equivocal", 4: "likely", 5: "highly likely"}


@dataclass(frozen=True, kw_only=True)
class Scores:
    """A lesion's scores. `dwi` is null where diffusion is inadequate, and `dce` where enhancement is not stated."""

    t2w: int
    dwi: int | None
    dce: Literal["+", "-"] | None = None

    def __post_init__(self) -> None:
        if self.t2w not in CATEGORIES or self.dwi not in (None, *CATEGORIES):
            raise ValueError("give T2w and DWI scores of 1 to 5")

    def __str__(self) -> str:
        enhancement = {"+": "positive", "-": "negative", None: "not stated"}[self.dce]
        return f"T2w {self.t2w}, DWI {self.dwi or 'inadequate'}, DCE {enhancement}"

    def dominant(self, zone: str) -> int:
        """Return the score of the sequence that decides in a zone."""
        return self.dwi if self.dwi and zone == "peripheral" else self.t2w

    def category(self, zone: str) -> int:
        score = self.dominant(zone)
        if self.dwi is None or zone == "peripheral":
            return 4 if (score, self.dce) == (3, "+") else score
        return score + 1 if (score == 2 and self.dwi >= 4) or (score == 3 and self.dwi == 5) else score


def size_reminder(score: int | None, diameter_mm: float, *, extends: bool) -> str:
    """Scores 4 and 5 differ only by size and invasion. Return a sentence if the lesion's speak for the other one."""
    if score == 4 and (extends or diameter_mm >= SCORE_5_FROM_MM):
        why = "extends beyond the prostate" if extends else f"measures {diameter_mm:.1f} mm"
        return f"It {why}: {SIZE_RULE}"
    if score == 5 and not extends and diameter_mm < SCORE_5_FROM_MM:
        return f"It measures {diameter_mm:.1f} mm: PI-RADS v2.1 scores 5 below 15 mm only with extension or invasion."
    return ""
