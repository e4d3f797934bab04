"""Choose the T2w, ADC, high-b and DWI series of a study from their headers."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pcadtool.errors import IncompleteStudyError, InputError
from pcadtool.inputs.dicom import vendors
from pcadtool.inputs.dicom.frames import is_capture
from pcadtool.inputs.dicom.kinds import SeriesKind, is_fat_suppressed, is_named_fat_suppressed
from pcadtool.inputs.dicom.originals import is_copy, is_underived, originality
from pcadtool.inputs.dicom.series import Series
from pcadtool.inputs.dicom.stacks import stack_of, unknown_b_values

ROLE_NAMES = {"t2w": "T2w image", "adc": "ADC map", "hbv": "high-b image", "dwi": "DWI"}
MIN_HIGH_B = 1000.0
USUAL_HIGH_B = 1400.0
_WIDE_FIELD_MM = 280.0
_WIDE_DIFFUSION_FIELD_MM = 364.0
_COARSE_PIXEL_MM = 1.2
_GLAND_DEPTH_MM = 60.0  # more coverage is no better
_MIN_SHARE_OF_DEPTH = 0.75  # a T2w that covers less of the deepest one was broken off
_BEST_HIGH_B = (1200.0, 2000.0)
MIN_B_TO_EXTRAPOLATE = 400.0
MIN_B_SPAN = 300.0  # to fit ADC
_SAME_ECHO_MS = 3.0

# A name for what is preferred, and a key by which the greater wins.
Preference = tuple[str, Callable[[Series], Any]]
_ORIGINAL: Preference = ("is not secondary or annotated", originality)
_UNDERIVED: Preference = ("is not derived", is_underived)
_CORRECTED: Preference = ("is corrected for distortion", lambda s: vendors.distortion_correction(s.attributes))


class MissingSeriesError(IncompleteStudyError):
    """No series suits a role."""

    def __init__(self, message: str, lacking: str = "") -> None:
        super().__init__(message)
        self.lacking = lacking


@dataclass
class SeriesChoice:
    """The series to read, and for `inspect` the reason for each. ADC and high b may be left to the DWI."""

    series: list[Series] = field(default_factory=list)  # all that the study has
    roles: dict[str, Series] = field(default_factory=dict)
    dwi: list[Series] = field(default_factory=list)
    reasons: dict[Series, str] = field(default_factory=dict)

    def explain(self, series: Series, reason: str) -> None:
        self.reasons[series] = reason


def choose(overrides: Mapping[str, int], choice: SeriesChoice, *, diffusion: bool = True) -> None:
    """Give roles to `choice.series`. The caller owns `choice`, so `inspect` can show it after a refusal."""
    for role, number in overrides.items():
        choice.roles[role] = _numbered(choice.series, role, number)
        choice.explain(choice.roles[role], f"named by --{role}")
    axial = [candidate for candidate in choice.series if candidate.orientation == "axial"]
    if "t2w" not in choice.roles:
        _choose_t2w(axial, choice)
    if diffusion:
        _choose_diffusion(axial, choice)


def _numbered(series: Sequence[Series], role: str, number: int) -> Series:
    matches = [candidate for candidate in series if candidate.number == number]
    if len({match.uid for match in matches}) != 1:
        problem = "several series have" if matches else "no series has"
        raise InputError(f"--{role} {number}: {problem} that number; `pcadtool inspect` lists them")
    suited = {"t2w": [SeriesKind.T2W], "adc": [SeriesKind.ADC], "hbv": [SeriesKind.CALCULATED, SeriesKind.DWI]}[role]
    match = max(matches, key=lambda part: (part.kind in suited, len(part.frames)))
    if match.orientation != "axial":
        raise InputError(f"--{role} {number}: the series is {match.orientation}; name an axial one")
    return match


def _choose_t2w(axial: Sequence[Series], choice: SeriesChoice) -> None:
    candidates = []
    for series in axial:
        if series.kind is not SeriesKind.T2W:
            continue
        if is_fat_suppressed(series.attributes):
            choice.explain(series, "fat-suppressed")
        elif series.field_mm > _WIDE_FIELD_MM and min(series.plane.pixel_mm) > _COARSE_PIXEL_MM:
            choice.explain(series, "as wide and coarse as a localiser")
        else:
            candidates.append(series)
    if not candidates:
        message = "there is no axial T2w series; add it to the export, or name it with --t2w"
        raise MissingSeriesError(message, "axial T2w series")
    preferences: list[Preference] = [
        ("is not named fat-suppressed", lambda s: not is_named_fat_suppressed(s.attributes)),
        ("is not named a localiser", lambda s: not vendors.LOCALISER.search(s.description)),
        ("is not a secondary capture", lambda s: not is_capture(s.attributes)),
        ("has a small field of view", lambda s: s.field_mm <= _WIDE_FIELD_MM),
        ("is not a reformat", lambda s: not s.attributes.words("ImageType") & {"MPR", "REFORMATTED"}),
        _ORIGINAL,
        ("is a 2D acquisition", lambda s: s.attributes.text("MRAcquisitionType") != "3D"),
        ("is complete", _is_complete),
        (
            "covers more",
            lambda s: _depth_mm(s) >= _MIN_SHARE_OF_DEPTH * min(_GLAND_DEPTH_MM, max(map(_depth_mm, candidates))),
        ),
        _CORRECTED,
        _UNDERIVED,
        ("is later", _later(candidates, by_number=True)),
    ]
    choice.roles["t2w"] = _best("t2w", candidates, preferences, choice)


def _choose_diffusion(axial: Sequence[Series], choice: SeriesChoice) -> None:
    acquired = [series for series in axial if series.kind is SeriesKind.DWI]
    known = [series for series in acquired if all(frame.b_value is not None for frame in series.frames)]
    for role in ("adc", "hbv"):
        # Naming a multi-b series asks for the image to be taken or computed from it.
        named = choice.roles.get(role)
        if (
            named
            and named.kind is SeriesKind.DWI
            and len(named.b_values) > 1
            and (role == "adc" or _high_b(named) is None)
        ):
            if named not in known:
                raise unknown_b_values(named)
            choice.dwi = [choice.roles.pop(role)]
            axial = [s for s in axial if (s.kind is SeriesKind.ADC) != (role == "adc")]
    sets = _acquisitions(known)

    maps = [series for series in axial if series.kind is SeriesKind.ADC]
    if "adc" not in choice.roles and maps:
        preferences: list[Preference] = [
            ("has a small field of view", lambda s: s.field_mm <= _WIDE_DIFFUSION_FIELD_MM),
            ("comes from a DWI series with several b-values", lambda s: any(_same_scan(s, dwi[0]) for dwi in sets)),
            ("is fitted to b-values up to 1000", lambda s: max(s.b_values, default=0) <= MIN_HIGH_B),
            ("is complete", _is_complete),
            _ORIGINAL,
            _CORRECTED,
            _UNDERIVED,
            ("is later", _later(maps)),
        ]
        choice.roles["adc"] = _best("adc", maps, preferences, choice)

    adc = choice.roles.get("adc")
    images = [s for s in axial if s.kind in (SeriesKind.CALCULATED, SeriesKind.DWI) and _high_b(s) is not None]
    if "hbv" not in choice.roles and images:
        preferences = [
            ("is a primary image", lambda s: s.kind is SeriesKind.CALCULATED or not _is_processed(s)),
            ("lies on the ADC map's grid", lambda s: adc is None or s.plane.is_parallel(adc.plane)),
            ("has b from 1200 to 2000", lambda s: _BEST_HIGH_B[0] <= (_high_b(s) or 0) <= _BEST_HIGH_B[1]),
            ("belongs to the ADC map's scan", lambda s: adc is not None and s.started == adc.started),
            ("has b nearer to 1400", lambda s: -abs((_high_b(s) or 0) - USUAL_HIGH_B)),
            ("is complete", lambda s: _is_complete(high_b_frames(s))),
            ("was acquired, not calculated", lambda s: s.kind is SeriesKind.DWI),
            _ORIGINAL,
            _CORRECTED,
            _UNDERIVED,
            ("is later", _later(images)),
        ]
        choice.roles["hbv"] = _best("hbv", images, preferences, choice)

    lacking = [ROLE_NAMES[role] for role in ("adc", "hbv") if role not in choice.roles]
    if not lacking or choice.dwi:
        return
    if adc and not sets:  # with the ADC known, one b-value is enough to extrapolate from
        sets = [
            [series] for series in known if max(series.b_values) >= MIN_B_TO_EXTRAPOLATE and not _is_processed(series)
        ]
    if sets:
        preferences = [
            ("belongs to the ADC map's scan", lambda s: adc is None or _same_scan(adc, s)),
            ("has trace images", lambda s: len(s.frames) <= 2 * len(s.b_values) * s.depth),
            ("is complete", _is_complete),
            _ORIGINAL,
            _CORRECTED,
            _UNDERIVED,
            ("is later", _later([members[0] for members in sets])),
        ]
        first = _best("dwi", [members[0] for members in sets], preferences, choice)
        choice.dwi = next(members for members in sets if members[0] is first)
        for series in choice.dwi:
            choice.explain(series, f"the {' and '.join(lacking)} will be computed from it")
    elif len(known) < len(acquired):
        raise unknown_b_values(next(series for series in acquired if series not in known))
    else:
        raise MissingSeriesError(
            f"there is no {' or '.join(lacking)}, and no axial DWI with two b-values to compute from; "
            "add the diffusion series to the export, or name them with --adc and --hbv",
            " or ".join(lacking),
        )


def choose_dwi(series: Sequence[Series], overrides: Mapping[str, int]) -> list[Series]:
    """Return the scan that ADC would be computed from, or nothing if the study has none."""
    choice = SeriesChoice()
    if "adc" in overrides:
        series = [_numbered(series, "adc", overrides["adc"])]
    with contextlib.suppress(IncompleteStudyError):
        _choose_diffusion([s for s in series if s.kind is SeriesKind.DWI and s.orientation == "axial"], choice)
    return choice.dwi


def fitted_from(adc: Series, series: Sequence[Series]) -> list[Series]:
    """Return the diffusion series behind the scanner's ADC map, if the export has them."""
    sets = _acquisitions([s for s in series if s.kind is SeriesKind.DWI and s.b_values and _same_scan(adc, s)])
    return max(sets, key=lambda members: members[0].started == adc.started, default=[])


def high_b_frames(series: Series) -> Series:
    """Return the part of a series that serves as the high-b image."""
    high_b = _high_b(series)
    return series if len(series.b_values) < 2 else series.where(lambda frame: frame.b_value == high_b)


def _high_b(series: Series) -> float | None:
    if series.kind is SeriesKind.CALCULATED and not series.b_values:
        return USUAL_HIGH_B
    return best_high_b(series.b_values)


def best_high_b(b_values: Iterable[float]) -> float | None:
    high = [b_value for b_value in b_values if b_value >= MIN_HIGH_B]
    return min(high, key=lambda b_value: abs(b_value - USUAL_HIGH_B), default=None)


def _acquisitions(dwi: Sequence[Series]) -> list[list[Series]]:
    """Join series that split one scan's b-values; keep the sets from which ADC can be fitted."""
    sets: list[list[Series]] = []
    for series in dwi:
        if _is_processed(series) and len(series.b_values) == 1:
            continue  # may be an unlabelled map
        for members in reversed(sets):
            if _same_scan(series, members[0]) and not any(set(series.b_values) & set(m.b_values) for m in members):
                members.append(series)
                break
        else:
            sets.append([series])
    spans = [[b_value for member in members for b_value in member.b_values] for members in sets]
    return [members for members, span in zip(sets, spans, strict=True) if max(span) - min(span) >= MIN_B_SPAN]


def _same_scan(first: Series, second: Series) -> bool:
    one_ms, other_ms = first.frames[0].echo_ms, second.frames[0].echo_ms
    same_echo = not one_ms or not other_ms or abs(one_ms - other_ms) < _SAME_ECHO_MS
    return same_echo and first.plane.is_parallel(second.plane)


def _is_processed(series: Series) -> bool:
    return series.attributes.words("ImageType") >= {"DERIVED", "SECONDARY", "PROCESSED"}


def _is_complete(series: Series) -> bool:
    try:
        stack_of(series)
    except InputError:
        return False
    return True


def _depth_mm(series: Series) -> float:
    return float(stack_of(series).grid.size_mm[0]) if _is_complete(series) else 0.0


def _later(candidates: Sequence[Series], *, by_number: bool = False) -> Callable[[Series], Any]:
    """Rank by time. `by_number` breaks ties, which suits a repeated T2w but not a second map of one scan."""
    timed = len(candidates) > 1 and all(series.started for series in candidates)
    return lambda series: (series.started if timed else "", (series.number or 0) if by_number else 0)


def _best(role: str, candidates: Sequence[Series], preferences: Sequence[Preference], choice: SeriesChoice) -> Series:
    reason = f"the only axial {ROLE_NAMES[role]}"
    rivals = list(candidates)
    not_a_copy: Preference = ("is not a copy", lambda s: not is_copy(s, rivals))
    for name, key in [not_a_copy, *preferences]:
        if len(candidates) == 1:
            break
        keys = [key(series) for series in candidates]
        for series, value in zip(candidates, keys, strict=True):
            if value < max(keys):
                choice.explain(series, f"another {ROLE_NAMES[role]} {name}")
                reason = f"the axial {ROLE_NAMES[role]} that {name}"
        candidates = [series for series, value in zip(candidates, keys, strict=True) if value == max(keys)]
    if len(candidates) > 1:
        names = ", ".join(series.name.removeprefix("series ") for series in candidates)
        option = "adc" if role == "dwi" else role
        raise InputError(
            f"{len(candidates)} series could be the {ROLE_NAMES[role]} ({names}); "
            f"name one with --{option}, or leave the others out of the export"
        )
    choice.explain(candidates[0], reason)
    return candidates[0]
