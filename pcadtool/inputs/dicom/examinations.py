"""Group MR files into examinations. A Study Instance UID is not enough: careless anonymisers reuse it."""

from __future__ import annotations

import hashlib
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence

from pcadtool.errors import InputError
from pcadtool.inputs.dicom.attributes import Attributes
from pcadtool.inputs.dicom.kinds import SeriesKind
from pcadtool.inputs.dicom.series import Series, partition, read_series
from pcadtool.inputs.files.identity import DicomStudy, FileIdentity
from pcadtool.inputs.files.listing import File

Image = tuple[File, FileIdentity]

# What tells examinations apart, the surest first.
_MARKS: dict[str, Callable[[FileIdentity], str]] = {
    "patient ID": lambda identity: identity.patient_id,
    "issuer of patient ID": lambda identity: identity.patient_issuer,
    "study date": lambda identity: identity.date,
    "study time": lambda identity: identity.time,
    "acquisition date": lambda identity: identity.day,
    "device": lambda identity: identity.device,
    "frame of reference": lambda identity: identity.space,
}
_PATIENT: dict[str, Callable[[Attributes], str]] = {
    "PatientName": lambda image: image.text("PatientName").partition("=")[0].strip("^ ").casefold(),
    "IssuerOfPatientID": lambda image: image.text("IssuerOfPatientID"),
    "PatientBirthDate": lambda image: image.text("PatientBirthDate"),
}
_DIFFUSION = {SeriesKind.ADC, SeriesKind.DWI, SeriesKind.CALCULATED}
_MAX_STUDY_TIME_SPREAD_MIN = 60  # some scanners restate the study's time for each series
_SEPARATE = "put each examination in a folder of its own, and run them apart"


def group(images: Iterable[Image], damaged: Iterable[Image]) -> tuple[dict[str, DicomStudy], list[Image]]:
    """Return the examinations by case name, and the damaged files that cannot be placed in one.

    A damaged file in a folder that holds a single series is taken to be of that series,
    so that a truncated end slice is refused instead of being left out.
    """
    studies = {}
    in_folder: dict[tuple[str, str], set[tuple[str, str]]] = defaultdict(set)
    for same_uid in partition(images, lambda image: image[1].study_uid):
        for marks, part in _split(same_uid):
            study = _study(part)
            name = f"{study.uid}-{hashlib.sha256(repr(marks).encode()).hexdigest()[:8]}" if marks else study.uid
            studies[name] = study
            for file, identity in part:
                in_folder[file.folder].add((name, identity.series_uid))
    unplaced = []
    for file, identity in damaged:
        if len(neighbours := in_folder[file.folder]) == 1:
            ((name, series_uid),) = neighbours
            studies[name].series[series_uid].append(file)
        else:
            unplaced.append((file, identity))
    _count_relatives(studies.values())
    return dict(sorted(studies.items())), unplaced


def check_one_patient(study: DicomStudy, series: Sequence[Series]) -> None:
    images = [copy.attributes for member in series for frame in member.frames for copy in (frame, *frame.copies)]
    stated = {keyword: set(map(read, images)) for keyword, read in _PATIENT.items()}
    for keyword, values in {"PatientID": {identity.patient_id for identity in study.identities}, **stated}.items():
        if len(values - {""}) > 1:
            raise InputError(
                f"the files of this study disagree about {keyword}; "
                "correct them in the archive and export the study again"
            )


def check_one_examination(used: Sequence[Series], series: Sequence[Series]) -> None:
    """Refuse series that may stem from two examinations, of which too little is present to split them."""
    identities = {frame.identity for member in used for frame in member.frames}
    stated = {name: set(map(mark, identities)) - {""} for name, mark in _MARKS.items()}
    differing = [name for name, values in stated.items() if len(values) > 1]
    minutes = [
        60 * int(time[:2]) + int(time[2:4]) for time in stated["study time"] if time[:4].isdecimal() and time[3:]
    ]
    far_apart = (
        "study date" in differing or max(minutes, default=0) - min(minutes, default=0) > _MAX_STUDY_TIME_SPREAD_MIN
    )
    # A workstation's map of a later day shares the scan's frame of reference; a patient who moved gets only a new one.
    if far_apart or (len(stated["frame of reference"]) != 1 and set(differing) - {"frame of reference"}):
        raise InputError(
            f"two examinations share this Study Instance UID: its series differ in {', '.join(differing)}; {_SEPARATE}"
        )
    repeated = {
        member.number
        for member, other in itertools.product(used, series)
        if member.kind is other.kind and member.number == other.number and _is_rival(member, other, used)
    }
    if len(repeated) > 1:
        raise InputError(f"two examinations share this Study Instance UID: its series numbers repeat; {_SEPARATE}")


def _is_rival(member: Series, other: Series, used: Sequence[Series]) -> bool:
    return other.uid not in {series.uid for series in used} and other.b_values == member.b_values


def _study(images: Sequence[Image]) -> DicomStudy:
    study = DicomStudy(images[0][1].study_uid, identities={identity for _, identity in images})
    for file, identity in images:
        study.series.setdefault(identity.series_uid, []).append(file)
    return study


def _split(images: list[Image], marks: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], list[Image]]]:
    """Yield each examination with the values of `_MARKS` that set it apart.

    One examination's series can differ in any mark, so split only if several parts have T2w and diffusion.
    """
    identities = {identity for _, identity in images}
    for name, mark in _MARKS.items():
        if len(set(map(mark, identities))) == 1 or (name == "frame of reference" and _is_one_visit(identities)):
            continue
        parts = partition(images, lambda image: mark(image[1]))  # noqa: B023
        if sum(map(_is_whole, parts)) > 1:
            for part in parts:
                yield from _split(part, (*marks, mark(part[0][1])))
            return
    yield marks, images


def _is_one_visit(identities: set[FileIdentity]) -> bool:
    """When a patient is positioned again, the frame of reference changes but the series numbers go on."""
    numbers = {identity.series_uid: identity.series_number for identity in identities}
    return all(identity.patient_id for identity in identities) and len(set(numbers.values())) == len(numbers)


def _is_whole(images: Sequence[Image]) -> bool:
    try:
        kinds = {series.kind for series in read_series(_study(images), lambda _: False)[0]}
    except (InputError, OSError):
        return False  # reading the case will say why
    return SeriesKind.T2W in kinds and bool(kinds & _DIFFUSION)


def _count_relatives(studies: Iterable[DicomStudy]) -> None:
    """Note where one examination lies under several Study Instance UIDs, so that a refusal can say so."""
    for same_visit in partition(studies, lambda study: (study.patient_id, study.date, study.time)):
        numbers = [number for study in same_visit for number in {each.series_number for each in study.identities}]
        spaces = {identity.space for study in same_visit for identity in study.identities}
        known = (same_visit[0].patient_id and same_visit[0].date) or (len(spaces) == 1 and "" not in spaces)
        if known and len(set(numbers)) == len(numbers):
            for study in same_visit:
                study.relatives = len({other.uid for other in same_visit}) - 1
