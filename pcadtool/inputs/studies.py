"""Load a case's images, from DICOM or from volumes."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from pcadtool.errors import InputError
from pcadtool.geometry import Volume
from pcadtool.inputs.cases import Case
from pcadtool.inputs.dicom import quantitative
from pcadtool.inputs.dicom.acquisitions import acquisitions_of
from pcadtool.inputs.dicom.copied import dataset_of
from pcadtool.inputs.dicom.examinations import check_one_examination, check_one_patient
from pcadtool.inputs.dicom.roles import (
    MIN_B_SPAN,
    MIN_B_TO_EXTRAPOLATE,
    ROLE_NAMES,
    SeriesChoice,
    best_high_b,
    choose_dwi,
    high_b_frames,
)
from pcadtool.inputs.dicom.selection import choose_in, fitted_stacks, high_b_stack
from pcadtool.inputs.dicom.series import Series, read_series
from pcadtool.inputs.dicom.stacks import read_trace, read_volume, stack_of
from pcadtool.inputs.dicom.views import for_the_reader
from pcadtool.inputs.files.identity import DicomStudy
from pcadtool.inputs.scanner import scanner_of_image, scanner_of_volume
from pcadtool.inputs.volumes.dwi import read_dwi_file
from pcadtool.inputs.volumes.files import read_volume_file
from pcadtool.mri.study import Study
from pcadtool.results.headers import Source, SourceSlice
from pcadtool.results.provenance import ImageSource

EXTRAS = ("dce", "t1", "t2")


def load_study(
    case: Case, overrides: Mapping[str, int] | None = None, *, diffusion: bool = True, extras: Collection[str] = ()
) -> tuple[Study, Source | None]:
    """Read the pixels of the series that are needed, and of no others.

    `extras` may name `dce`, `t1` and `t2`, whose series are then read if the study has them.
    """
    case = case.scanned()
    if case.study:
        return _from_dicom(case.study, overrides or {}, diffusion, extras)
    roles = ("t2w", "adc", "hbv") if diffusion else ("t2w",)
    paths = {role: path for role in roles if (path := case.path(role))}
    dwi = case.path("dwi") if diffusion else None
    if not paths and not dwi:
        raise InputError("the row names no images; fill in `study`, or `t2w` with `dwi` or with `adc` and `hbv`")
    volumes = {role: read_volume_file(path) for role, path in paths.items()}
    sources = {role: ImageSource(name=f"the {role} volume") for role in paths}
    scanner = scanner_of_volume(paths["t2w"]) if "t2w" in paths else None
    study = Study(volumes.get("t2w"), volumes.get("adc"), volumes.get("hbv"), sources=sources, scanner=scanner)
    return _with_dwi_file(study, dwi) if dwi and not (study.adc and study.hbv) else study, None


def _with_dwi_file(study: Study, path: Path) -> Study:
    """Take from a 4D file what the other columns do not give, as from a DICOM series."""
    traces = read_dwi_file(path)
    if study.hbv is None and (high_b := best_high_b(traces)):
        source = ImageSource(name="the dwi volume", b_values=(high_b,))
        study = replace(study, hbv=traces[high_b], sources=study.sources | {"hbv": source})
    if study.adc and study.hbv:
        return study
    enough = max(traces) >= MIN_B_TO_EXTRAPOLATE if study.adc else max(traces) - min(traces) >= MIN_B_SPAN
    if not enough:
        lacking = "hbv" if study.adc else "adc"
        raise InputError(
            f"the {ROLE_NAMES[lacking]} cannot be computed from b = {', '.join(f'{b:.0f}' for b in traces)}; "
            f"fill in `{lacking}`, or give a `dwi` file with a low and a higher b-value"
        )
    source = ImageSource(name="the dwi volume", b_values=tuple(traces))
    return replace(study, dwi=traces, sources=study.sources | {"dwi": source})


def load_for_maps(study: DicomStudy, overrides: Mapping[str, int]) -> tuple[Study, list[Source]]:
    """Read every series that a map can be computed from. T2w is not needed."""
    series, _ = read_series(study)
    check_one_patient(study, series)
    dwi = choose_dwi(series, overrides)
    images, used = _with_extras(Study(dwi=_read_dwi(dwi)), series, EXTRAS)
    check_one_examination([*dwi, *used], series)
    images.sources.update({"dwi": _describe(dwi)} if dwi else {})
    fitted = [member.where(lambda frame: frame.b_value in images.dwi) for member in dwi]
    return images, [source_of(member) for member in (*fitted, *used) if member.frames]


def _from_dicom(
    study: DicomStudy, overrides: Mapping[str, int], diffusion: bool, extras: Collection[str]
) -> tuple[Study, Source]:
    choice = SeriesChoice()
    choose_in(study, overrides, choice, diffusion=diffusion, gradient_echo=bool(extras))
    volumes: dict[str, Volume] = {}
    sources = {role: _describe([choice.roles[role]]) for role in ROLE_NAMES if role in choice.roles}
    for role, chosen in choice.roles.items():
        if role == "hbv" and (stack := high_b_stack(chosen)):
            sources[role] = replace(sources[role], b_values=tuple(high_b_frames(chosen).b_values))
            volume = read_trace(stack)
        else:
            volume = read_volume(chosen)
        volumes[role] = volume if role == "adc" else _upright(volume, chosen)
    sources |= {"dwi": _describe(choice.dwi)} if choice.dwi else {}
    space = choice.roles["t2w"].attributes.text("FrameOfReferenceUID")
    unrelated = frozenset(
        role
        for role in ("adc", "hbv")
        if diffusion and (choice.roles.get(role) or choice.dwi[0]).attributes.text("FrameOfReferenceUID") != space
    )
    images = Study(volumes["t2w"], volumes.get("adc"), volumes.get("hbv"), _read_dwi(choice.dwi), unrelated, sources)
    images = replace(images, scanner=scanner_of_image(choice.roles["t2w"].attributes))
    images = replace(images, for_the_reader=for_the_reader(choice.series) if diffusion else ())
    images, used = _with_extras(replace(images, acquisitions=acquisitions_of(choice)), choice.series, extras)
    if used:
        check_one_examination([choice.roles["t2w"], *used], choice.series)
    return images, source_of(choice.roles["t2w"])


def _upright(volume: Volume, series: Series) -> Volume:
    """Undo a negative. MONOCHROME1 alone may only ask for an inverted display, so the values must be mostly bright."""
    if series.attributes.text("PhotometricInterpretation") != "MONOCHROME1":
        return volume
    darkest, middle, brightest = np.percentile(volume.array, [0, 50, 100]).tolist()
    return volume.with_array(brightest - volume.array) if middle > (darkest + brightest) / 2 else volume


def _read_dwi(members: Sequence[Series]) -> dict[float, Volume]:
    return {b_value: read_trace(stack, comparable=True) for b_value, stack in fitted_stacks(members).items()}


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
    headers = {file: dataset_of(header) for file, header in {f.file: f.attributes.header for f in frames}.items()}
    return Source(stack.grid, [SourceSlice(headers[f.file], f.index, f.plane.position_mm) for f in frames])


def _describe(members: Sequence[Series]) -> ImageSource:
    b_values = sorted(b_value for member in members for b_value in member.b_values)
    return ImageSource(
        name=", ".join(member.name for member in members),
        series_uids=tuple(member.uid for member in members),
        b_values=tuple(b_values) if any(b_values) else (),
    )
