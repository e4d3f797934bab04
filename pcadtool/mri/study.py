"""The images of one MRI examination, free of their file format."""

from __future__ import annotations

from dataclasses import dataclass, field

from pcadtool.geometry import Array, Grid, Volume
from pcadtool.results.provenance import ImageSource, Scanner


@dataclass(frozen=True)
class SpoiledImage:
    """A spoiled gradient echo image with the settings that its T1 weighting follows from."""

    volume: Volume
    repetition_ms: float
    flip_deg: float


@dataclass(frozen=True)
class Dynamic:
    """A DCE scan. `signal` is (phase, slice, row, column)."""

    grid: Grid
    signal: Array
    times_s: Array
    repetition_ms: float
    flip_deg: float


@dataclass(frozen=True, kw_only=True)
class Acquisition:
    """What a sequence's headers state. `pixel_mm` is as acquired, in the phase and the frequency direction."""

    slice_thickness_mm: float | None = None
    pixel_mm: tuple[float, float] | None = None
    field_of_view_mm: float | None = None  # the longer side; the shorter is often cut to save time
    echo_ms: float | None = None
    repetition_ms: float | None = None
    field_strength_t: float | None = None
    b_values: tuple[float, ...] = ()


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
    dynamic, spoiled, echoes
        Read only on request. `echoes` is by echo time in ms.
    for_the_reader
        The UID and size of each series that may be shown and is not analysed. One that comes late renews the result.
    """

    t2w: Volume | None = None
    adc: Volume | None = None
    hbv: Volume | None = None
    dwi: dict[float, Volume] = field(default_factory=dict)
    unrelated: frozenset[str] = frozenset()
    sources: dict[str, ImageSource] = field(default_factory=dict)
    dynamic: Dynamic | None = None
    spoiled: tuple[SpoiledImage, ...] = ()
    echoes: dict[float, Volume] = field(default_factory=dict)
    for_the_reader: tuple[tuple[str, int], ...] = ()
    acquisitions: dict[str, Acquisition] = field(default_factory=dict)  # by role
    scanner: Scanner | None = None

    @property
    def volumes(self) -> list[Volume]:
        phases = [Volume(phase, self.dynamic.grid) for phase in self.dynamic.signal] if self.dynamic else []
        others = [*self.dwi.values(), *phases, *(image.volume for image in self.spoiled), *self.echoes.values()]
        return [volume for volume in (self.t2w, self.adc, self.hbv) if volume] + others

    @property
    def timings(self) -> list[object]:
        """Return the settings, besides the pixels, that maps depend on."""
        scans = [(scan.repetition_ms, scan.flip_deg) for scan in (*self.spoiled, self.dynamic) if scan]
        return [*self.dwi, *self.echoes, *scans, *(self.dynamic.times_s if self.dynamic else [])]

    def name(self, role: str) -> str:
        source = self.sources.get(role) or self.sources.get("dwi")
        return source.name if source else role
