"""Choose the cores: those of the lesions first, then the systematic ones, then any that unassessed sections need."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from pcadtool.errors import InputError
from pcadtool.geometry import Array, Volume
from pcadtool.mri.planning import systematic
from pcadtool.mri.planning.gland import LEFT, UP, Gland
from pcadtool.mri.planning.lesions import CORES_PER_LESION, MAX_TARGETED, MAX_TRIED, LesionCores
from pcadtool.mri.planning.needles import CORE_LENGTH_MM, STEP_MM, Needles
from pcadtool.mri.planning.routes import Transperineal, Transrectal
from pcadtool.results.plan import (
    HOLE_PITCH_MM,
    PERILESIONAL,
    SYSTEMATIC,
    TARGETED,
    TRANSPERINEAL,
    TRANSRECTAL,
    UNASSESSED,
    Core,
    Plan,
)
from pcadtool.results.schemes import LEVELS, level_of
from pcadtool.results.terms import Point

_ROUTES = {TRANSPERINEAL: Transperineal, TRANSRECTAL: Transrectal}
MAX_LESIONS = 20
_MIDLINE_MM = 1.0  # a core on the midline could not be said to come from either side
_SAMPLED_MM = 4.0  # of a core in a section
_MAX_ASTRAY_MM = 16.0  # of a systematic core from its aim, when its own section has no room


class _Choice(NamedTuple):
    order: tuple[int, int, int]
    kind: str
    site: str
    needle: Needles
    lesion: int | None = None
    note: str = ""


def plan_cores(
    zones: Volume,
    lesion_labels: Array,
    section_labels: Array,
    section_names: Sequence[str],
    *,
    route: str,
    scheme: str | None,
    unassessed: Collection[str] = (),
) -> Plan:
    """Plan from outlines alone, all on the upright grid of `zones`.

    Parameters
    ----------
    section_labels, section_names
        The report's sections inside the gland, as 1 + the index of their name.
    scheme
        That of the report's sections. One that places no cores gets those of the 12-core scheme.
    """
    scheme = scheme if scheme and scheme in systematic.SCHEMES else systematic.DEFAULT_SCHEME
    planner = _Planner(zones, route)
    planner.add_lesions(lesion_labels)
    planner.add_systematic(list(systematic.aims(zones, planner.gland, scheme)))
    for number, name in enumerate(section_names, 1):
        if name in unassessed:
            planner.add_unassessed(number, name, section_labels == number)
    gland = planner.gland
    up, back, left = (_point(axis, 6) for axis in gland.axes)
    return Plan(
        route=route,
        scheme=scheme,
        cores=tuple(
            planner.describe(number, choice, section_labels, section_names)
            for number, choice in enumerate(sorted(planner.choices, key=lambda choice: choice.order), 1)
        ),
        urethra_lps_mm=tuple(map(_point, gland.to_patient(gland.urethra_mm[::2]))),
        origin_lps_mm=_point(gland.to_patient(planner.route.origin_mm)),
        axes_lps=(up, back, left),
        placement=planner.route.placement,
        notes=tuple(planner.notes),
    )


class _Planner:
    def __init__(self, zones: Volume, route: str) -> None:
        self.gland = Gland(zones)
        if self.gland.length_mm < CORE_LENGTH_MM:
            raise InputError(
                f"the outlined gland is {self.gland.length_mm:.0f} mm long, shorter than a core; "
                "give images of the whole gland, or leave out --plan"
            )
        self.route = _ROUTES[route](self.gland)
        targets_mm = self.route.lattice()
        self.free = Needles.at(targets_mm[self.gland.read(self.gland.mask, targets_mm)], self.gland, self.route)
        self.taken = self.free[[]]
        self.choices: list[_Choice] = []
        self.notes: list[str] = []

    def take(self, choice: _Choice) -> None:
        self.choices.append(choice)
        self.taken += choice.needle
        self.free = self.free[self.free.apart_from(choice.needle)]

    def add_lesions(self, labels: Array) -> None:
        """Lesions take turns, so that one lesion's outer cores never block another's middle."""
        numbers = [int(number) for number in np.unique(labels[labels > 0])]
        if len(numbers) > MAX_LESIONS:
            raise InputError(
                f"there are {len(numbers)} lesions, and a plan takes at most {MAX_LESIONS}; "
                "drop some in a review, or leave out --plan"
            )
        lesions = {number: LesionCores(labels, number, self.gland, self.route) for number in numbers}
        for turn in range(CORES_PER_LESION):
            for number, lesion in lesions.items():
                site, kind, note = f"Lesion {number}", TARGETED, ""
                if turn == 0:
                    needle = lesion.first(self.taken)
                    if number not in self.gland.read(labels, needle.targets_mm):
                        note = "Aimed beside the lesion, because the urethra is in the way."
                        self.notes.append(
                            f"Lesion {number} cannot be reached by this route without nearing the urethra."
                        )
                elif turn >= MAX_TARGETED or not (needle := lesion.next(self.taken, inside=True)):
                    needle, kind = lesion.next(self.taken, inside=False), PERILESIONAL
                if needle:
                    self.take(_Choice((0, number, turn), kind, site, needle, number, note))

    def add_systematic(self, aims: Sequence[systematic.Aim]) -> None:
        """Sections take turns too. A core leaves its section only when that is full."""
        left_out = []
        aside = np.abs(self.free.targets_mm[:, LEFT] - self.gland.midline_mm) > _MIDLINE_MM
        self.free = self.free[aside & (self.free.outside_mm < CORE_LENGTH_MM / 2)]
        for index, aim in sorted(enumerate(aims), key=lambda pair: pair[1].turn):
            targets_mm = self.free.targets_mm
            choices = self.free[self.gland.read(aim.section, targets_mm)]
            if not choices:
                close = np.linalg.norm(targets_mm - aim.point_mm, axis=1) <= _MAX_ASTRAY_MM
                choices = self.free[close & self.gland.read(aim.side, targets_mm)]
            if choices:
                needle = choices[[int(choices.cost_mm2(aim.point_mm).argmin())]]
                astray = not self.gland.read(aim.section, needle.targets_mm).any()
                note = "Beside its section, which has no room for it." * astray
                self.take(_Choice((1, index, 0), SYSTEMATIC, aim.site, needle, note=note))
            else:
                left_out.append(aim.site)
        if left_out:
            sites = ", ".join(f"{left_out.count(site)} in {site}" for site in dict.fromkeys(left_out))
            self.notes.append(f"Systematic cores were left out, for want of room: {sites}.")

    def add_unassessed(self, number: int, name: str, section: Array) -> None:
        """Add a core unless one already samples the section."""
        if (self._length_in(section, self.taken) >= _SAMPLED_MM).any():
            return
        choices, points_mm = self.free, self.gland.points_of(section)
        if not self._length_in(section, choices).any():  # a thin section can lie between the holes
            choices = Needles.at(points_mm[:: 1 + len(points_mm) // MAX_TRIED], self.gland, self.route)
            choices = choices[choices.apart_from(self.taken)]
        if (lengths_mm := self._length_in(section, choices)).any():
            choices = choices[lengths_mm >= min(lengths_mm.max(), _SAMPLED_MM)]
            needle = choices[[int(choices.cost_mm2(points_mm.mean(axis=0)).argmin())]]
            self.take(_Choice((2, number, 0), UNASSESSED, name, needle))
        elif not self._length_in(section, self.taken).any():
            why = "the urethra or other cores are in the way" if section.any() else "it is not in the outlined gland"
            self.notes.append(f"{name} was not assessed and has no core, because {why}.")

    def describe(self, number: int, choice: _Choice, section_labels: Array, section_names: Sequence[str]) -> Core:
        gland, needle = self.gland, choice.needle
        (target_mm,), (direction,) = needle.targets_mm, needle.directions
        crossed = np.bincount(gland.read(section_labels, needle.points_mm[0]))[1:]
        slice_mm = gland.grid.spacing_mm[0]
        level = level_of((target_mm[UP] - gland.apex_mm + 1e-3) // slice_mm, round(gland.length_mm / slice_mm))
        hole, depth_mm, off_hole_mm = self.route.hole(target_mm) or (None, None, None)
        beyond = "The target lies beyond the template's edge." * ((off_hole_mm or 0) > HOLE_PITCH_MM * 0.75)
        in_gland_mm = CORE_LENGTH_MM - float(needle.outside_mm[0])
        share = f"Only {in_gland_mm:.0f} mm of it lies" if in_gland_mm else "None of it lies"
        outside = f"{share} in the outlined gland; check what else is in its way." * (in_gland_mm < CORE_LENGTH_MM / 2)
        return Core(
            number=number,
            kind=choice.kind,
            site=choice.site,
            lesion=choice.lesion,
            side="left" if gland.leftward_mm(target_mm) >= 0 else "right",
            level=LEVELS[level],
            sections=tuple(section_names[index] for index in np.argsort(-crossed, kind="stable") if crossed[index]),
            target_lps_mm=_point(gland.to_patient(target_mm)),
            direction_lps=_point(direction @ gland.axes, 4),
            start_lps_mm=_point(gland.to_patient(target_mm - direction * CORE_LENGTH_MM / 2)),
            end_lps_mm=_point(gland.to_patient(target_mm + direction * CORE_LENGTH_MM / 2)),
            length_mm=CORE_LENGTH_MM,
            in_gland_mm=in_gland_mm,
            urethra_distance_mm=round(float(needle.urethra_mm[0]), 1),
            hole=hole,
            depth_mm=depth_mm,
            off_hole_mm=off_hole_mm,
            landmark="" if hole else gland.landmark(target_mm),
            note=" ".join(filter(None, (choice.note, outside, beyond))),
        )

    def _length_in(self, mask: Array, needles: Needles) -> Array:
        return np.asarray(STEP_MM * self.gland.read(mask, needles.points_mm).sum(axis=1))


def _point(values: Array, digits: int = 2) -> Point:
    x, y, z = (round(float(value), digits) + 0.0 for value in values)
    return x, y, z
