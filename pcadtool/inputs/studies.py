"""Load a case's images, from DICOM or from volumes."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pydicom
from pydicom import Dataset

from pcadtool.errors import IncompleteStudyError, InputError, PcadError
from pcadtool.geometry import Grid, Volume
from pcadtool.inputs.cases import Case
from pcadtool.inputs.discovery import DicomStudy
from pcadtool.inputs.roles import Choice, choose, high_b_frames
from pcadtool.inputs.series import Kind, Series, read_series
from pcadtool.inputs.stacks import diffusion_stacks, read_trace, read_volume, stack_of
from pcadtool.inputs.volumes import read_volume_file
from pcadtool.mri.study import Study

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
    """The DICOM images that results refer to: a header and a frame index per slice of `grid`."""

    grid: Grid
    slices: list[tuple[Dataset, int]]

    @property
    def headers(self) -> list[Dataset]:
        return list({id(header): header for header, _ in self.slices}.values())

    @property
    def identity(self) -> list[object]:
        """Return all that results take from these headers, for the fingerprint."""
        keywords = [keyword for keyword in REQUIRED_KEYWORDS + OPTIONAL_KEYWORDS if "Sequence" not in keyword]
        shared = [str(self.headers[0].get(keyword, "")) for keyword in keywords]
        return [*shared, [(str(header.SOPInstanceUID), frame) for header, frame in self.slices]]


def load_study(
    case: Case, overrides: Mapping[str, int] | None = None, *, diffusion: bool = True
) -> tuple[Study, Source | None]:
    """Read the pixels of the series that are needed, and of no others."""
    case = case.scanned()
    if case.study:
        try:
            return _from_dicom(case.study, overrides or {}, diffusion)
        except (PcadError, MemoryError):
            raise
        except Exception as error:  # pydicom parses values only when they are used
            raise InputError(f"a header is damaged ({type(error).__name__}); export the study again") from error
    roles = ("t2w", "adc", "hbv") if diffusion else ("t2w",)
    paths = {role: path for role in roles if (path := case.path(role))}
    if not paths:
        raise InputError("the row names no images; fill in `study`, or `t2w`, `adc` and `hbv`")
    volumes = {role: read_volume_file(path) for role, path in paths.items()}
    sources = {role: {"name": f"the {role} volume"} for role in paths}
    return Study(volumes.get("t2w"), volumes.get("adc"), volumes.get("hbv"), sources=sources), None


def _from_dicom(study: DicomStudy, overrides: Mapping[str, int], diffusion: bool) -> tuple[Study, Source]:
    study.check_patient()
    series, unreadable = read_series(
        study, lambda s: s.kind is not Kind.GRADIENT_ECHO or s.number in overrides.values()
    )
    choice = Choice()
    choose(series, overrides, choice, unreadable=unreadable, diffusion=diffusion)
    t2w = choice.roles["t2w"]
    volumes: dict[str, Volume] = {}
    sources = {role: _describe([chosen]) for role, chosen in choice.roles.items() if diffusion or role == "t2w"}
    for role in sources:
        chosen = choice.roles[role]
        if role == "hbv" and chosen.kind is Kind.DWI and chosen.b_values:
            (b_value,) = high_b_frames(chosen).b_values
            volumes[role] = read_trace(diffusion_stacks(chosen)[b_value])
            sources[role]["b_values"] = [b_value]
        else:
            volumes[role] = read_volume(chosen)
    if "adc" in volumes and "hbv" in volumes and choice.roles["adc"].plane.is_parallel(choice.roles["hbv"].plane):
        # A slice lost from the end leaves no gap, but one scan's images must agree on their number.
        fewer, more = sorted(("adc", "hbv"), key=lambda role: volumes[role].grid.shape[0])
        same_scan = choice.roles[fewer].started == choice.roles[more].started
        if same_scan and volumes[fewer].grid.shape != volumes[more].grid.shape:
            names = (choice.roles[role].name for role in (fewer, more))
            raise IncompleteStudyError("{} lacks slices that {} has; export the series again".format(*names))
    dwi = {b: read_trace(stack) for member in choice.dwi for b, stack in diffusion_stacks(member).items()}
    if dwi:
        sources["dwi"] = _describe(choice.dwi)
    space = t2w.attributes.text("FrameOfReferenceUID")
    unrelated = frozenset(
        role
        for role in ("adc", "hbv")
        if diffusion and (choice.roles.get(role) or choice.dwi[0]).attributes.text("FrameOfReferenceUID") != space
    )
    return Study(volumes["t2w"], volumes.get("adc"), volumes.get("hbv"), dwi, unrelated, sources), source_of(t2w)


def source_of(series: Series) -> Source:
    stack = stack_of(series)
    frames = [frames[0] for frames in stack.slices]
    headers = {}
    for file in dict.fromkeys(frame.file for frame in frames):
        with file.open() as stream:
            headers[file] = pydicom.dcmread(stream, stop_before_pixels=True, force=True)
    return Source(stack.grid, [(headers[frame.file], frame.index) for frame in frames])


def _describe(members: list[Series]) -> dict[str, Any]:
    b_values = sorted(b_value for member in members for b_value in member.b_values)
    return {
        "name": ", ".join(member.name for member in members),
        "series_uids": [member.uid for member in members],
    } | ({"b_values": b_values} if any(b_values) else {})
