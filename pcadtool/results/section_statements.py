"""What a pathologist says of one core of a slide."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Literal

from pcadtool.results.statements import Stated

BENIGN, ASAP = "benign", "asap"
Seen = Literal["absent", "present"]
FEATURES = {
    "cribriform": "cribriform growth",
    "intraductal": "intraductal carcinoma",
    "perineural_invasion": "perineural invasion",
    "high_grade_pin": "high-grade PIN",
}
PATTERN_4_PERCENT = {"3+3": (0, 0), "3+4": (1, 50), "4+3": (50, 99), "4+4": (95, 100)}  # any other score allows any
_SIGNS_OF_CANCER = ("stretches", "pattern_4_percent", "cribriform", "intraductal", "perineural_invasion")


@dataclass(frozen=True, kw_only=True)
class Stretch:
    """Cancer along one level of a core, measured from the end at which the page's ruler starts."""

    from_mm: float
    to_mm: float
    level: int = 1

    def __post_init__(self) -> None:
        if not (0 <= self.from_mm < self.to_mm and self.level >= 1):
            raise ValueError("let each stretch end after it starts, and count levels from 1")

    def __str__(self) -> str:
        return f"level {self.level}: " * (self.level > 1) + f"{self.from_mm:g}-{self.to_mm:g} mm"


@dataclass(frozen=True, kw_only=True)
class AboutSection(Stated):
    """A statement that the diagnosis rules out is kept, and counts again if the diagnosis is corrected.

    Parameters
    ----------
    gleason
        The diagnosis: a score such as "3+4", "benign", or "asap" for an atypical small acinar proliferation.
    stretches
        Where the cancer lies. They give its length in place of the regions.
    """

    gleason: str | None = None
    stretches: tuple[Stretch, ...] | None = None
    pattern_4_percent: int | None = None
    cribriform: Seen | None = None
    intraductal: Seen | None = None
    perineural_invasion: Seen | None = None
    high_grade_pin: Seen | None = None
    comment: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.gleason is not None and not re.fullmatch(rf"[345]\+[345]|{BENIGN}|{ASAP}", self.gleason):
            raise ValueError(f"give two patterns such as 3+4, {BENIGN} or {ASAP}")
        if self.pattern_4_percent not in (None, *range(101)):
            raise ValueError("give the share of pattern 4 as 0 to 100 percent")
        if self.stretches == ():
            raise ValueError("give at least one stretch, or null for none")

    @property
    def excludes_cancer(self) -> bool:
        return self.gleason in (BENIGN, ASAP)

    @property
    def signs_of_cancer(self) -> list[str]:
        """Return the names of the statements that only a cancer can have."""
        return [name for name in _SIGNS_OF_CANCER if getattr(self, name) not in (None, "absent", 0)]

    @property
    def ruled_out(self) -> list[str]:
        """Return the names of the statements that contradict the diagnosis."""
        if self.excludes_cancer:
            return self.signs_of_cancer
        low, high = PATTERN_4_PERCENT.get(self.gleason or "", (0, 100))
        misfits = {
            "pattern_4_percent": self.pattern_4_percent is not None and not low <= self.pattern_4_percent <= high,
            "cribriform": self.cribriform == "present" and not high,  # it is a form of pattern 4
        }
        return [name for name, misfit in misfits.items() if misfit]
