"""Choose a study's series and make every check that needs no pixels, alike for `detect` and `inspect`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from pcadtool.errors import IncompleteStudyError, InputError
from pcadtool.inputs.dicom.examinations import check_one_examination, check_one_patient
from pcadtool.inputs.dicom.kinds import SeriesKind
from pcadtool.inputs.dicom.roles import MissingSeriesError, SeriesChoice, choose, high_b_frames
from pcadtool.inputs.dicom.series import Series, read_series
from pcadtool.inputs.dicom.stacks import Stack, diffusion_stacks, stack_of
from pcadtool.inputs.files.identity import DicomStudy
from pcadtool.mri.diffusion import fitted_b_values


def choose_in(
    study: DicomStudy,
    overrides: Mapping[str, int],
    choice: SeriesChoice,
    *,
    diffusion: bool = True,
    gradient_echo: bool = False,
) -> None:
    """Fill `choice`. Gradient-echo series make up most of an export, and are read only on request."""
    choice.series, unreadable = read_series(
        study, lambda s: s.kind is not SeriesKind.GRADIENT_ECHO or gradient_echo or s.number in overrides.values()
    )
    check_one_patient(study, choice.series)
    try:
        choose(overrides, choice, diffusion=diffusion)
    except MissingSeriesError as error:
        if study.relatives:
            raise InputError(
                f"the examination is split across {study.relatives + 1} Study Instance UIDs, and this part has no "
                f"{error.lacking}; export or anonymise it again as one study"
            ) from error
        if unreadable:
            raise IncompleteStudyError(f"no {error.lacking} was found, and {unreadable[0]}") from error
        raise
    check_one_examination([*choice.roles.values(), *choice.dwi], choice.series)
    stacks = {
        role: (high_b_stack(series) if role == "hbv" else None) or stack_of(series)
        for role, series in choice.roles.items()
    }
    fitted_stacks(choice.dwi)
    if "adc" in stacks and "hbv" in stacks:
        _check_same_depth(choice.roles["adc"], choice.roles["hbv"], stacks["adc"], stacks["hbv"])


def high_b_stack(series: Series) -> Stack | None:
    """Return the high-b part of an acquired diffusion series; None for any other series."""
    if series.kind is not SeriesKind.DWI or not series.b_values:
        return None
    (stack,) = diffusion_stacks(series, high_b_frames(series).b_values).values()
    return stack


def fitted_stacks(members: Sequence[Series]) -> dict[float, Stack]:
    """Return the b-values to which ADC is fitted, from the series of one scan."""
    needed = fitted_b_values(b_value for member in members for b_value in member.b_values)
    return {b_value: stack for member in members for b_value, stack in diffusion_stacks(member, needed).items()}


def _check_same_depth(adc: Series, hbv: Series, *stacks: Stack) -> None:
    """A slice lost from the end leaves no gap, but one scan's images must agree on their number."""
    fewer, more = sorted(stacks, key=lambda stack: stack.grid.shape[0])
    if adc.plane.is_parallel(hbv.plane) and adc.started == hbv.started and fewer.grid.shape != more.grid.shape:
        raise IncompleteStudyError(f"{fewer.name} lacks slices that {more.name} has; export the series again")
