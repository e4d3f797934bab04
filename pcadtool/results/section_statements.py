"""What a pathologist says of one core of a slide."""

from __future__ import annotations

import re
from dataclasses import dataclass

from pcadtool.results.statements import Stated

BENIGN = "benign"


@dataclass(frozen=True, kw_only=True)
class AboutSection(Stated):
    """`gleason` is a score such as "3+4", or "benign"."""

    gleason: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.gleason is not None and not re.fullmatch(rf"[345]\+[345]|{BENIGN}", self.gleason):
            raise ValueError(f"give two patterns such as 3+4, or {BENIGN}")
