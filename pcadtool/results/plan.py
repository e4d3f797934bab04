"""A biopsy plan: the cores to take. Points and directions are in patient coordinates (LPS)."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from pcadtool.results.terms import Point

TRANSRECTAL, TRANSPERINEAL = ROUTES = ("transrectal", "transperineal")
TARGETED, PERILESIONAL, SYSTEMATIC, UNASSESSED = KINDS = ("targeted", "perilesional", "systematic", "unassessed")

# The usual brachytherapy template, seen from the perineum.
HOLE_PITCH_MM = 5.0
COLUMNS = tuple("AaBbCcDdEeFfG")  # from the patient's right
ROWS = tuple(f"{1 + step / 2:g}" for step in range(13))  # from the back

_SAME_TRACK_MM = 0.5  # less than a needle is thick
_TRACK = ("target_lps_mm", "direction_lps", "start_lps_mm", "end_lps_mm", "depth_mm", "off_hole_mm")


@dataclass(frozen=True, kw_only=True)
class Core:
    """A straight core of tissue, centred on its target. Its number never comes to mean another track."""

    number: int
    kind: str
    site: str  # what it is taken for: a lesion or a section
    lesion: int | None
    side: str
    level: str
    sections: tuple[str, ...]  # those of the report that it crosses, the longest stretch first
    target_lps_mm: Point
    direction_lps: Point  # a unit vector, the way the needle advances
    start_lps_mm: Point
    end_lps_mm: Point
    length_mm: float
    in_gland_mm: float
    urethra_distance_mm: float  # of the needle's whole track
    hole: str | None = None
    depth_mm: float | None = None  # of the target, beyond the apex
    off_hole_mm: float | None = None  # from the hole's own track
    landmark: str = ""  # transrectal: where the target lies, by what ultrasound shows
    note: str = ""
    place: tuple[float, float] | None = None  # of its target: -1 to 1 from right to left, 0 to 1 from front to back
    lesion_distances_mm: dict[int, float] = field(default_factory=dict, hash=False)  # 0 where it passes through

    @property
    def label(self) -> str:
        """Return a name for the pot that cannot be mistaken for a lesion's number."""
        return f"P{self.number}"


@dataclass(frozen=True, kw_only=True)
class Plan:
    """The cores in the order in which to take them, and what was assumed to place them.

    Parameters
    ----------
    scheme
        Of the systematic cores.
    origin_lps_mm
        Transperineal: where the track of hole D1 meets the plane of the apex. Transrectal: the probe's pivot.
    axes_lps
        The gland's own directions: to the head, to the back and to the left.
    placement
        The assumed place of the template or probe, in words.
    notes
        What was asked for and could not be planned.
    """

    route: str
    scheme: str
    cores: tuple[Core, ...]
    urethra_lps_mm: tuple[Point, ...]
    origin_lps_mm: Point
    axes_lps: tuple[Point, Point, Point]
    placement: str
    notes: tuple[str, ...]

    @property
    def names(self) -> str:
        """Return the cores' names in short, such as "P1 to P5, P18"."""
        ranked = enumerate(sorted(core.number for core in self.cores))
        runs = [[number for _, number in run] for _, run in itertools.groupby(ranked, lambda pair: pair[1] - pair[0])]
        return ", ".join(f"P{run[0]}" + f" to P{run[-1]}" * (len(run) > 1) for run in runs)

    @property
    def summary(self) -> str:
        kinds = [core.kind for core in self.cores]
        words = {UNASSESSED: "for sections that were not assessed"}
        counts = ", ".join(f"{kinds.count(kind)} {words.get(kind, kind)}" for kind in KINDS if kind in kinds)
        return f"{len(kinds)} {self.route} cores: {counts}"


def named_after(plan: Plan, before: Sequence[Plan]) -> Plan:
    """Name a new plan's cores so that none clashes with a plan before it.

    A pot may already bear an earlier core's name. So that name goes only to the same track, taken for the same reason.
    """
    named = {core.number: core for each in before for core in each.cores}  # 0.3.0 reused names; the last one holds
    free = itertools.count(max(named, default=0) + 1)
    cores = [_as_before(core, named.values()) or replace(core, number=next(free)) for core in plan.cores]
    return replace(plan, cores=tuple(cores))


def _as_before(core: Core, earlier: Iterable[Core]) -> Core | None:
    """Return the core on the very track, and under the name, of an earlier one that it only repeats."""
    for old in earlier:
        apart_mm = max(math.dist(core.start_lps_mm, old.start_lps_mm), math.dist(core.end_lps_mm, old.end_lps_mm))
        if apart_mm < _SAME_TRACK_MM and (core.kind, core.site, core.hole) == (old.kind, old.site, old.hole):
            return replace(core, **{name: getattr(old, name) for name in ("number", *_TRACK)})
    return None
