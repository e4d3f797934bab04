"""Find the results and the references that `eval` is given."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from pcadtool.errors import InputError
from pcadtool.inputs.cases import Case, is_cohort, read_cohort
from pcadtool.inputs.dicom.attributes import Attributes
from pcadtool.inputs.dicom.headers import NotDicomError, read_header
from pcadtool.inputs.dicom.tags import TAGS
from pcadtool.inputs.files.listing import File, walk
from pcadtool.inputs.volumes.files import is_volume, volume_stem
from pcadtool.results.identity import Evidence, Identity, identifier
from pcadtool.results.result import MriResult, SlideResult
from pcadtool.results.serial import FINDINGS
from pcadtool.store import stored
from pcadtool.store.manifest import MANIFEST, read_manifest
from pcadtool.store.marks import out_of_date

_MAP_SUFFIXES = ("_detection_map", "_detections", "_label", "_lesions")


@dataclass(frozen=True)
class Reference:
    """A case's masks, or `review`: the folder of a result that a reader has signed."""

    case: Case
    lesions: list[Path] = field(default_factory=list)
    zones: list[Path] = field(default_factory=list)
    gland: list[Path] = field(default_factory=list)
    review: Path | None = None
    problem: str = ""


@dataclass(frozen=True)
class Submission:
    """What is scored: a folder of ours, or another tool's files for one case. `name` is unique; a case's is not."""

    name: str
    identity: Identity
    evidence: Evidence = field(default_factory=Evidence)
    folder: Path | None = None
    files: list[Path] = field(default_factory=list)
    problem: str = ""


def find_references(path: Path) -> list[Reference]:
    if is_cohort(path):
        return [_of_row(case) for case in read_cohort(path)]
    files = _files(path)
    if folders := [file.parent for file in files if file.name == FINDINGS]:
        return _reviews(path, folders)
    studies, damaged = _dicom_masks(files)
    references = [
        Reference(Case(name, {"patient": identity.patient_id or name}), paths, paths, review=_review_of(paths[0]))
        for name, (identity, paths) in studies.items()
    ] or [
        Reference(Case(name), paths, review=_review_of(paths[0]), problem=_ambiguity(paths))
        for name, paths in _volumes(files).items()
    ]
    references += [Reference(Case(file.name), problem="the reference is damaged; copy it again") for file in damaged]
    if not references:
        raise InputError(f"{path} holds no SEG, RTSTRUCT, label volume or review; name masks or a cohort CSV")
    return references


def find_results(path: Path) -> list[Submission]:
    files = _files(path)
    folders = sorted({file.parent for file in files if file.name in (FINDINGS, MANIFEST)})
    ours = [_ours(folder) for folder in folders if any((folder / n).exists() for n in (FINDINGS, "zones.nii.gz"))]
    if ours:
        return [replace(one, name=name) for one, name in zip(ours, _unique([o.name for o in ours]), strict=True)]
    studies, damaged = _dicom_masks(files)
    results = [Submission(name, identity, files=paths) for name, (identity, paths) in studies.items()] or [
        Submission(name, Identity(case=name), files=paths, problem=_ambiguity(paths))
        for name, paths in _volumes(files).items()
    ]
    results = [replace(one, problem=one.problem or _not_the_models(one.files)) for one in results]
    problem = "the result is damaged; copy it again"
    return results + [Submission(file.name, Identity(case=file.name), problem=problem) for file in damaged]


def mask_identity(path: Path) -> Identity | None:
    """Return whose a SEG or RTSTRUCT is, with no study if it is damaged DICOM, and None for any other file."""
    damaged = Identity(case=path.name)
    try:
        header = Attributes(read_header(File(str(path)), TAGS["StudyInstanceUID"][0]))
    except NotDicomError:
        return damaged if path.suffix == ".dcm" else None
    except (InputError, OSError):
        return damaged
    if header.text("Modality") not in ("SEG", "RTSTRUCT"):
        return None if header.text("Modality") or path.name == "DICOMDIR" else damaged
    uid = header.text("StudyInstanceUID")
    return Identity(case=uid, patient_id=identifier(header.text("PatientID")), study_uid=uid) if uid else damaged


def _of_row(case: Case) -> Reference:
    lesions, zones, gland = ([path] if (path := case.path(column)) else [] for column in ("lesions", "zones", "gland"))
    return Reference(case, lesions, zones, gland, _review_of(lesions[0]) if lesions else None)


def _review_of(path: Path) -> Path | None:
    """Return the reviewed result that a path names: its folder, or one of the files that `review` wrote."""
    folder = stored.result_folder(path)
    return folder if folder and (path == folder or _is_signed(folder)) else None


def _is_signed(folder: Path) -> bool:
    return bool((manifest := read_manifest(folder)) and manifest.reader)


def _not_the_models(files: Iterable[Path]) -> str:
    """Our own files may be named one by one, as another tool's are."""
    for file in files:
        if _review_of(file):
            return "its outlines are a reader's; name the result's folder to score what the model said"
        if why := out_of_date(file.parent):
            return _stale(why)
    return ""


def _reviews(path: Path, folders: Sequence[Path]) -> list[Reference]:
    signed = list(filter(_is_signed, folders))
    if not signed:
        raise InputError(f"{path} holds results that no reader has reviewed; name masks, or use --compare")
    results = [_ours(folder) for folder in signed]
    return [
        Reference(
            Case(name, {"patient": one.evidence.listed_patient or one.identity.patient_id or name}),
            review=one.folder,
            problem=one.problem,
        )
        for one, name in zip(results, _unique([one.name for one in results]), strict=True)
    ]


def _ours(folder: Path) -> Submission:
    manifest, name = read_manifest(folder), folder.absolute().name
    try:
        if manifest and manifest.command != "detect":
            identity, evidence = stored.read_identity(folder, manifest)
        else:
            record = stored.read_record(folder)
            identity, evidence = record.identity, record.evidence
            if manifest and evidence.modality == "SM":  # format 1 does not say whether the slide was DICOM
                evidence = stored.read_identity(folder, manifest)[1]
    except InputError as error:
        return Submission(name, (manifest and manifest.identity) or Identity(case=name), problem=str(error))
    return Submission(name, identity, evidence, folder, problem=_stale(why) if (why := out_of_date(folder)) else "")


def load_signed(folder: Path) -> MriResult | SlideResult:
    """Return a result that may serve as a reference: one that is signed, and still in force."""
    review = stored.load_detection(folder)
    if not review.review:
        raise InputError("its reference is a result that no reader has reviewed; name a mask, or run `review`")
    if review.out_of_date:
        raise InputError(_stale(review.out_of_date))
    return review


def _stale(why: str) -> str:
    return f"its result is marked as out of date ({why.splitlines()[0].rstrip('.')}); run the case again"


def _unique(names: Sequence[str]) -> list[str]:
    seen: Counter[str] = Counter()
    unique = []
    for name in names:
        seen[name] += 1
        unique.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return unique


def _files(path: Path) -> list[Path]:
    path = path.parent if path.name == FINDINGS else path
    files = [Path(entry.path) for entry in walk(path)] if path.is_dir() else [path]
    return sorted(file for file in files if not file.name.startswith("._") and ".pcadtool-" not in file.parent.name)


def _dicom_masks(files: Iterable[Path]) -> tuple[dict[str, tuple[Identity, list[Path]]], list[Path]]:
    """Return each study's masks by name, and the damaged files. Anonymisers give one UID to several patients."""
    studies: dict[Identity, list[Path]] = defaultdict(list)
    damaged: list[Path] = []
    for file in files:
        if identity := mask_identity(file):
            (studies[identity] if identity.study_uid else damaged).append(file)
    for nameless in [identity for identity in studies if not identity.patient_id]:
        if len(named := [one for one in studies if one.study_uid == nameless.study_uid and one.patient_id]) == 1:
            studies[named[0]] += studies.pop(nameless)
    return dict(zip(_unique([identity.case for identity in studies]), studies.items(), strict=True)), damaged


def _volumes(files: Iterable[Path]) -> dict[str, list[Path]]:
    """Name volumes by their stem, or by their folder when they are called `detections` or `lesions`."""
    named = defaultdict(list)
    volumes = list(filter(is_volume, files))
    in_folders = [file for file in volumes if f"_{volume_stem(file)}" in _MAP_SUFFIXES]
    for file in in_folders or volumes:
        name = file.absolute().parent.name if in_folders else volume_stem(file).removesuffix(".seg")
        for suffix in _MAP_SUFFIXES:
            name = name.removesuffix(suffix)
        named[name].append(file)
    return named


def _ambiguity(paths: Sequence[Path]) -> str:
    return f"{len(paths)} volumes have this name; keep one" if len(paths) > 1 else ""
