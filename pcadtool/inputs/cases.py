"""Turn the INPUT arguments into cases."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from pcadtool.errors import InputError, UsageError
from pcadtool.inputs.cohort import PATH_COLUMNS, read_rows
from pcadtool.inputs.discovery import DicomStudy, Identity, group, identify
from pcadtool.inputs.files import File, is_slide, slide_name, unpacked, walk
from pcadtool.inputs.volumes import is_volume, volume_stem
from pcadtool.threads import map_in_halves

_PICTURES = (".png", ".jpg", ".jpeg")
_YES = ("1", "cancer", "yes", "true", "positive", "1.0", "1,0")
_NO = ("0", "benign", "no", "false", "negative", "0.0", "0,0")


@dataclass(frozen=True)
class Case:
    """One study, set of volumes or slide. `columns` is its cohort row."""

    name: str
    columns: dict[str, str] = field(default_factory=dict)
    study: DicomStudy | None = None

    @property
    def patient(self) -> str:
        return self.columns.get("patient", self.name)

    @property
    def folder_name(self) -> str:
        """Return a safe name for the result folder. Any change adds a hash, which keeps names apart."""
        safe = re.sub(r"[^\w.+=,@() -]", "_", self.name).strip(". ").encode()[:120].decode(errors="ignore")
        if safe == self.name and safe.lower() != "summary.csv":
            return safe
        return f"{safe}-{hashlib.sha256(self.name.encode(errors='replace')).hexdigest()[:8]}"

    def path(self, column: str) -> Path | None:
        return Path(self.columns[column]) if column in self.columns else None

    def flag(self, column: str) -> bool | None:
        """Read a yes-or-no cell such as `label`; None when it is empty."""
        word = self.columns.get(column, "").casefold()
        if word and word not in _YES + _NO:
            raise InputError(f"`{column}` is {word!r}; use one of {', '.join(_YES[:3] + _NO[:3])}")
        return word in _YES if word else None

    def missing_files(self) -> list[str]:
        absent = [column for column in PATH_COLUMNS if (path := self.path(column)) and not os.path.exists(path)]
        return [f"its `{column}` file {self.columns[column]} does not exist; correct the path" for column in absent]

    def scanned(self) -> Case:
        """Return the case with the files of its `study` column listed, or the slide in its `slide` folder found."""
        if (folder := self.path("slide")) and folder.is_dir():
            slides = [case for case in find_studies([folder]).cases if case.path("slide")]
            if len(slides) != 1:
                raise InputError(f"its `slide` folder holds {len(slides)} slides; give each its own row and folder")
            return replace(self, columns=self.columns | slides[0].columns)
        if self.study or not (path := self.path("study")):
            return self
        if not path.exists():
            raise InputError("its `study` does not exist; correct the path in the cohort")
        found = find_studies([path])
        if len(found.cases) != 1:
            several = InputError(f"its `study` holds {len(found.cases)} studies; give each its own row and folder")
            raise several if found.cases else found.failures[0][1]
        return replace(self, study=found.cases[0].study)


@dataclass
class Found:
    cases: list[Case] = field(default_factory=list)
    failures: list[tuple[str, InputError]] = field(default_factory=list)  # by input
    damaged_files: int = 0  # DICOM, but of no known study


def read_cohort(path: Path) -> list[Case]:
    return [Case(row["case"], row) for row in read_rows(path)]


def is_cohort(path: Path) -> bool:
    return path.suffix.lower() in (".csv", ".tsv") and not path.is_dir()


def find_cases(inputs: Sequence[Path]) -> Found:
    """Return the cases of folders, zips, cohorts and lone T2w volumes."""
    if missing := [path for path in inputs if not path.exists()]:
        raise UsageError(f"{missing[0]} does not exist; check the path")
    found = find_studies([path for path in inputs if not is_cohort(path) and not is_volume(path)])
    for path in dict.fromkeys(inputs):
        if is_volume(path):
            found.cases.append(Case(volume_stem(path), {"t2w": str(path.absolute())}))
        elif is_cohort(path):
            try:
                found.cases += read_cohort(path)
            except InputError as error:
                found.failures.append(("cohort", error))
    folders: set[str] = set()
    for case in found.cases:
        if case.folder_name.casefold() in folders:
            raise UsageError(f"two cases are named {case.name}; rename one, or give them separate output folders")
        folders.add(case.folder_name.casefold())
    return found


def find_studies(roots: Sequence[Path]) -> Found:
    """Return the MRI studies and the slides. The files of all roots are grouped together: a study may span several."""
    found = Found()
    slides: dict[str, tuple[File, Identity | None]] = {}

    def identified() -> Iterator[tuple[File, Identity | None]]:
        for root in roots:
            failures, images = len(found.failures), False
            pictures: dict[str, tuple[File, Identity | None]] = {}
            named_picture = File(str(root.absolute())) if root.suffix.lower() in _PICTURES else None
            others = []
            for file in _files(root, found):
                if is_slide(file.name) or file == named_picture:
                    pictures[file.name] = (file, None)
                else:
                    others.append(file)
            for file, identity in zip(others, map_in_halves(identify, others, at_least=200), strict=True):
                if identity and identity.slide:
                    pictures.setdefault(identity.series_uid, (file, identity))
                else:
                    images = images or bool(identity and identity.study_uid)
                    yield file, identity
            # A screenshot or an earlier result is a slide only when the input holds nothing else.
            sure = {key: slide for key, slide in pictures.items() if _is_scanned_slide(*slide)}
            chosen = sure if images or any(identity for _, identity in sure.values()) else _without_ours(pictures)
            slides.update(chosen)
            if not images and not chosen and len(found.failures) == failures:
                message = (
                    "it holds no DICOM MR images or slides; give a study or slide, or list volumes in a cohort CSV"
                )
                found.failures.append((str(root), InputError(message)))

    studies, damaged = group(identified())
    found.cases = [Case(study.uid, study=study) for study in studies]
    found.damaged_files = len(damaged)
    names: set[str] = set()
    for key, (file, identity) in slides.items():
        if file.member:
            found.failures.append((file.path, InputError("a slide cannot be read inside a zip; unpack it")))
            continue
        in_folder = identity and not any(Path(file.path) == root.absolute() for root in roots)
        name = key if in_folder else slide_name(file.path, lambda stem: stem.casefold() in names)
        names.add(name.casefold())
        found.cases.append(Case(name, {"slide": file.path}))
    return found


def _is_scanned_slide(file: File, identity: Identity | None) -> bool:
    if identity or not file.name.lower().endswith((".tif", ".tiff")):
        return not (identity and identity.ours)
    import openslide

    return not file.member and bool(openslide.OpenSlide.detect_format(file.path))


def _without_ours(slides: dict[str, tuple[File, Identity | None]]) -> dict[str, tuple[File, Identity | None]]:
    return {
        key: (file, identity) for key, (file, identity) in slides.items() if not (identity and identity.ours)
    } or slides


def _files(root: Path, found: Found) -> Iterable[File]:
    try:
        paths = sorted(entry.path for entry in walk(root.absolute())) if root.is_dir() else [str(root.absolute())]
    except InputError as error:
        found.failures.append((str(root), error))
        return
    for path in paths:
        try:
            yield from unpacked(path)
        except InputError as error:
            found.failures.append((path if path == str(root.absolute()) else f"a zip in {root}", error))
