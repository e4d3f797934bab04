"""Turn the INPUT arguments into cases."""

from __future__ import annotations

import hashlib
import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from pcadtool.errors import InputError, UsageError
from pcadtool.inputs.cohorts import cells
from pcadtool.inputs.cohorts.table import IMAGE_COLUMNS, MAP_COLUMN, PATH_COLUMNS, read_rows
from pcadtool.inputs.files.identity import DicomStudy
from pcadtool.inputs.files.listing import ChangedInputError, File
from pcadtool.inputs.files.sorting import COHORT_SUFFIXES, Remainder, Sorter, slide_parts
from pcadtool.inputs.volumes.dwi import bval_beside
from pcadtool.inputs.volumes.files import is_volume, volume_stem

SHARED_MAP = "its `probability` is another row's too; give each case its own map"
_FILES_OF_A_BATCH = ("summary.csv", "lesions.csv", "index.html")  # which lie beside the cases' folders


@dataclass(frozen=True)
class Case:
    """One study, set of volumes or slide. `columns` is its cohort row.

    `files` are its images as they were when they were found. A cohort's row has them once it is `scanned`.
    """

    name: str
    columns: dict[str, str] = field(default_factory=dict)
    study: DicomStudy | None = None
    files: Sequence[File] = ()

    @property
    def patient(self) -> str:
        return self.columns.get("patient", self.name)

    @property
    def folder_name(self) -> str:
        """Return a safe name for the result folder. Any change adds a hash, which keeps names apart."""
        safe = re.sub(r"[^\w.+=,@() -]", "_", self.name).strip(". ").encode()[:120].decode(errors="ignore")
        if safe == self.name and safe.lower() not in _FILES_OF_A_BATCH:
            return safe
        return f"{safe}-{hashlib.sha256(self.name.encode(errors='replace')).hexdigest()[:8]}"

    def path(self, column: str) -> Path | None:
        return Path(self.columns[column]) if column in self.columns else None

    def flag(self, column: str) -> bool | None:
        """Read a yes-or-no cell such as `label`; None when it is empty."""
        return cells.flag(self.columns, column)

    def lesion_segments(self, option: Sequence[str]) -> Sequence[str]:
        """Return which outlines of its masks are lesions: as its row says, or else as `--lesion-segments` does."""
        cell = re.sub(r"^(\d+)\.0+$", r"\1", self.columns.get("lesion_segments", ""))  # pandas saves 2 as 2.0
        return [name.strip() for name in re.split("[,;]", cell) if name.strip()] or option

    def missing_files(self) -> list[str]:
        absent = [column for column in PATH_COLUMNS if (path := self.path(column)) and not os.path.exists(path)]
        return [f"its `{column}` file {self.columns[column]} does not exist; correct the path" for column in absent]

    def check_unchanged(self) -> None:
        if any(File.at(path).stamp != stamp for path, stamp in {(file.path, file.stamp) for file in self.files}):
            raise ChangedInputError

    def scanned(self) -> Case:
        """Return the case with its files listed: those of its `study`, its slide or its volumes."""
        if "slide" in self.columns and (others := (self.columns.keys() - {"slide"}) & set(IMAGE_COLUMNS)):
            raise InputError(f"its row has both `{min(others)}` and `slide`; give the MRI and the slide a row each")
        if self.study or self.files:
            return self
        if (slide := self.path("slide")) and os.path.isdir(slide):
            only = _only_case(slide, "slide")
            return replace(self, columns=self.columns | only.columns, files=only.files)
        if study := self.path("study"):
            only = _only_case(study, "study")
            return replace(self, study=only.study, files=only.files)
        files = [File.at(self.columns[column]) for column in IMAGE_COLUMNS if column in self.columns]
        if dwi := self.path("dwi"):
            files.append(File.at(bval_beside(dwi)))
        return replace(self, files=files + slide_parts(self.columns.get("slide", "")))


@dataclass
class Found(Remainder):
    """What the inputs hold."""

    cases: list[Case] = field(default_factory=list)


def read_cohort(path: Path) -> list[Case]:
    return [Case(row["case"], row) for row in read_rows(path)]


def sharing_maps(cases: Sequence[Case]) -> list[str]:
    """Return the names of the rows whose map is another row's too."""
    paths = {case.name: os.path.realpath(path) for case in cases if (path := case.path(MAP_COLUMN))}
    counts = Counter(paths.values())
    return [name for name, path in paths.items() if counts[path] > 1]


def is_cohort(path: Path) -> bool:
    return path.suffix.lower() in COHORT_SUFFIXES and not path.is_dir()


def find_cases(inputs: Sequence[Path], cache: Path | None = None) -> Found:
    """Return the cases of folders, zips, cohorts and lone T2w volumes.

    `cache` is a folder in which to remember what each file held, for the next run.
    """
    numbered = dict(enumerate(inputs, 1))
    if missing := [number for number, path in numbered.items() if not os.path.exists(path)]:
        raise UsageError(f"input {missing[0]} does not exist; check the path")
    found = _find(
        {number: path for number, path in numbered.items() if not is_cohort(path) and not is_volume(path)}, cache
    )
    for path in dict.fromkeys(inputs):
        if is_volume(path):
            found.cases.append(Case(volume_stem(path), {"t2w": str(path.absolute())}).scanned())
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


def find_studies(roots: Sequence[Path], cache: Path | None = None, *, inbox: bool = False) -> Found:
    """Return the MRI studies and the slides.

    An `inbox` may be empty, and what a file in it is taken for never depends on what else is there.
    """
    return _find(dict(enumerate(roots, 1)), cache, inbox=inbox)


def _find(roots: Mapping[int, Path], cache: Path | None, *, inbox: bool = False) -> Found:
    found = Found()
    studies, slides = Sorter(roots, found, inbox=inbox).sort(cache)
    for name, study in studies.items():
        found.cases.append(Case(name, study=study, files=[file for files in study.series.values() for file in files]))
    found.cases += [Case(name, {"slide": files[0].path}, files=files) for name, files in slides.items()]
    return found


def _only_case(path: Path, column: str) -> Case:
    if not os.path.exists(path):
        raise InputError(f"its `{column}` does not exist; correct the path in the cohort")
    found = find_studies([path])
    if found.failures:
        raise found.failures[0][1]
    cases = [case for case in found.cases if bool(case.study) == (column == "study")]
    if len(cases) != 1:
        plural = "studies" if column == "study" else "slides"
        raise InputError(f"its `{column}` holds {len(cases)} {plural}; give each its own row and folder")
    return cases[0]
