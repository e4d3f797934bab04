"""The images of one MRI examination, free of their file format."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from pcadtool.geometry import Volume


@dataclass(frozen=True)
class Study:
    """Each image lies on its own grid, in the scanner's units.

    Parameters
    ----------
    dwi
        Trace images by b-value in s/mm², present only when ADC or high b must be computed.
    unrelated
        Roles whose coordinates are not stated to be those of the T2w.
    sources
        What each image was read from, for the record and for messages.
    """

    t2w: Volume | None = None
    adc: Volume | None = None
    hbv: Volume | None = None
    dwi: dict[float, Volume] = field(default_factory=dict)
    unrelated: frozenset[str] = frozenset()
    sources: dict[str, dict[str, Any]] = field(default_factory=dict)

    def name(self, role: str) -> str:
        return str((self.sources.get(role) or self.sources.get("dwi", {})).get("name", role))
