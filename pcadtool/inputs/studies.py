"""Load a case's images, from DICOM or from volumes."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pydicom
from pydicom import Dataset

from pcadtool.errors import IncompleteStudyError, InputError, PcadError
from pcadtool.geometry import Grid, Volume
from pcadtool.inputs import quantitative
from pcadtool.inputs.cases import Case
from pcadtool.inputs.discovery import DicomStudy
from pcadtool.inputs.roles import ROLE_NAMES, Choice, choose, choose_dwi, high_b_frames
from pcadtool.inputs.series import Frame, Kind, Series, read_series
from pcadtool.inputs.stacks import diffusion_stacks, read_trace, read_volume, stack_of
from pcadtool.inputs.volumes import read_volume_file
from pcadtool.mri.study import Study

EXTRAS = ("dce", "t1", "t2")
# What results take over from the images that they refer to.
REQUIRED_KEYWORDS = (
    *("PatientID", "PatientName", "PatientBirthDate", "PatientSex"),
    *("StudyID", "StudyDate", "StudyTime", "AccessionNumber", "ReferringPhysicianName"),
)
OPTIONAL_KEYWORDS = (
    *("SpecificCharacterSet", "IssuerOfPatientID", "StudyDescription", "PatientAge", "PatientSize", "PatientWeight"),
    *("PatientIdentityRemoved", "DeidentificationMethod", "DeidentificationMethodCodeSequence"),
    *("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID", "FrameOfReferenceUID", "PositionReferenceIndicator"),
    *("LossyImageCompression", "LossyImageCompressionRatio", "LossyImageCompressionMethod"),
)


@dataclass(frozen=True)
class Source:
    """The DICOM images that results refer to: a header and a frame per slice of `grid`."""

    grid: Grid
    slices: list[tuple[Dataset, Frame]]

    @property
    def headers(self) -> list[Dataset]:
        return list({id(header): header for header, _ in self.slices}.values())

    @property
    def identity(self) -> list[object]:
        """Return all that results take from these headers, for the fingerprint."""
        keywords = [keyword for keyword in REQUIRED_KEYWORDS + OPTIONAL_KEYWORDS if "Sequence" not in keyword]
        shared = [str(self.headers[0].get(keyword, "")) for keyword in keywords]
        return [*shared, [(frame.sop_uid, frame.index) for _, frame in self.slices]]


def load_study(
    case: Case, overrides: Mapping[str, int] | None = None, *, diffusion: bool = True, extras: Collection[str] = ()
) -> tuple[Study, Source | None]:
    """Read the pixels of the series that are needed, and of no others.

    `extras` may name `dce`, `t1` and `t2`, whose series are then read if the study has them.
    """
    case = case.scanned()
    if case.study:
        with _damage_as_refusal():
            return _from_dicom(case.study, overrides or {}, diffusion, extras)
    roles = ("t2w", "adc", "hbv") if diffusion else ("t2w",)
    paths = {role: path for role in roles if (path := case.path(role))}
    if not paths:
        raise InputError("the row names no images; fill in `study`, or `t2w`, `adc` and `hbv`")
    volumes = {role: read_volume_file(path) for role, path in paths.items()}
    sources = {role: {"name": f"the {role} volume"} for role in paths}
    return Study(volumes.get("t2w"), volumes.get("adc"), volumes.get("hbv"), sources=sources), None


def load_for_maps(study: DicomStudy, overrides: Mapping[str, int]) -> tuple[Study, list[Source]]:
    """Read every series that a map can be computed from. T2w is not needed."""
    with _damage_as_refusal():
        study.check_patient()
        series, _ = read_series(study)
        dwi = choose_dwi(series, overrides)
        images, used = _with_extras(Study(dwi=_read_dwi(dwi)), series, EXTRAS)
        images.sources.update({"dwi": _describe(dwi)} if dwi else {})
        return images, [source_of(member) for member in (*dwi, *used)]


@contextlib.contextmanager
def _damage_as_refusal() -> Iterator[None]:
    """pydicom parses a value only when it is used, so a damaged one can raise anything, anywhere."""
    try:
        yield
    except (PcadError, MemoryError):
        raise
    except Exception as error:
        raise InputError(f"a header is damaged ({type(error).__name__}); export the study again") from error


def _from_dicom(
    study: DicomStudy, overrides: Mapping[str, int], diffusion: bool, extras: Collection[str]
) -> tuple[Study, Source]:
    study.check_patient()
    series, unreadable = read_series(
        study, lambda s: s.kind is not Kind.GRADIENT_ECHO or bool(extras) or s.number in overrides.values()
    )
    choice = Choice()
    choose(series, overrides, choice, unreadable=unreadable, diffusion=diffusion)
    volumes: dict[str, Volume] = {}
    sources = {role: _describe([choice.roles[role]]) for role in ROLE_NAMES if role in choice.roles}
    for role, chosen in choice.roles.items():
        if role == "hbv" and chosen.kind is Kind.DWI and chosen.b_values:
            (b_value,) = sources[role]["b_values"] = high_b_frames(chosen).b_values
            volumes[role] = read_trace(diffusion_stacks(chosen)[b_value])
        else:
            volumes[role] = read_volume(chosen)
    if "adc" in volumes and "hbv" in volumes:
        _check_same_depth(choice.roles["adc"], choice.roles["hbv"])
    sources |= {"dwi": _describe(choice.dwi)} if choice.dwi else {}
    space = choice.roles["t2w"].attributes.text("FrameOfReferenceUID")
    unrelated = frozenset(
        role
        for role in ("adc", "hbv")
        if diffusion and (choice.roles.get(role) or choice.dwi[0]).attributes.text("FrameOfReferenceUID") != space
    )
    images = Study(volumes["t2w"], volumes.get("adc"), volumes.get("hbv"), _read_dwi(choice.dwi), unrelated, sources)
    return _with_extras(images, series, extras)[0], source_of(choice.roles["t2w"])


def _check_same_depth(adc: Series, hbv: Series) -> None:
    """A slice lost from the end leaves no gap, but one scan's images must agree on their number."""
    fewer, more = sorted((adc, hbv), key=lambda series: stack_of(series).grid.shape[0])
    if (
        adc.plane.is_parallel(hbv.plane)
        and adc.started == hbv.started
        and stack_of(fewer).grid.shape != stack_of(more).grid.shape
    ):
        raise IncompleteStudyError(f"{fewer.name} lacks slices that {more.name} has; export the series again")


def _read_dwi(members: Sequence[Series]) -> dict[float, Volume]:
    return {b_value: read_trace(stack) for member in members for b_value, stack in diffusion_stacks(member).items()}


def _with_extras(study: Study, series: Sequence[Series], extras: Collection[str]) -> tuple[Study, list[Series]]:
    """Return the study with the extras that it has, and the series that they came from."""
    scans = quantitative.gradient_echo_scans(series) if extras else []
    dynamic = quantitative.dynamic_scan(scans)
    spoiled = quantitative.t1_scans(scans, dynamic)
    if "dce" not in extras and len(spoiled) != 1:  # a lone reference gives T1 only together with the DCE
        dynamic = None
    echoes = quantitative.multi_echo_scan(series) if "t2" in extras else None
    used = {"dce": [dynamic] if dynamic else [], "t1": spoiled, "t2": [echoes] if echoes else []}
    return replace(
        study,
        dynamic=quantitative.read_dynamic(dynamic) if dynamic else None,
        spoiled=tuple(map(quantitative.read_spoiled, spoiled)),
        echoes=quantitative.read_echoes(echoes) if echoes else {},
        sources=study.sources | {role: _describe(members) for role, members in used.items() if members},
    ), [member for members in used.values() for member in members]


def source_of(series: Series) -> Source:
    stack = stack_of(series)
    # One series per object: of a scan with a series per phase, the first.
    frames = [min(frames, key=lambda frame: frame.attributes.number("SeriesNumber") or 0) for frames in stack.slices]
    headers = {}
    for file in dict.fromkeys(frame.file for frame in frames):
        with file.open() as stream:
            headers[file] = pydicom.dcmread(stream, stop_before_pixels=True, force=True)
    return Source(stack.grid, [(headers[frame.file], frame) for frame in frames])


def _describe(members: Sequence[Series]) -> dict[str, Any]:
    b_values = sorted(b_value for member in members for b_value in member.b_values)
    return {
        "name": ", ".join(member.name for member in members),
        "series_uids": [member.uid for member in members],
    } | ({"b_values": b_values} if any(b_values) else {})
