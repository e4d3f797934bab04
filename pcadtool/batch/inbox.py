"""What an inbox holds: the cases that `detect` would find in it, and the rows of the cohorts among its files."""

from __future__ import annotations

import bisect
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from pcadtool.batch.state import IMAGES, ROW, UNUSABLE
from pcadtool.errors import IncompleteStudyError, InputError
from pcadtool.inputs.cohorts.table import IMAGE_COLUMNS, MAP_COLUMN, PATH_COLUMNS
from pcadtool.inputs.files.listing import File, private_name, walk

if TYPE_CHECKING:
    from pcadtool.inputs.cases import Case

_HEADER_BYTES = 65_536
_COHORT_HEADINGS = {"case", "study", "slide"}  # a table with none of them is some other program's


@dataclass(frozen=True)
class Arrival:
    name: str
    kind: str
    case: Case | InputError  # or why there is none
    stamps: dict[str, str]  # by path
    covers: Sequence[str] = ()  # the studies and slides that it accounts for
    row: Mapping[str, str] = field(default_factory=dict)
    saved_s: float = 0.0  # when its cohort was written


def listing(inbox: Path) -> dict[str, str]:
    """Return each file's size and times, without opening any."""
    if not os.access(inbox, os.R_OK | os.X_OK):
        raise InputError("the inbox is gone or cannot be read; check its mount and permissions")
    stamps: dict[str, str] = {}
    for entry in walk(inbox, lambda folder, _error: stamps.setdefault(folder, "")):
        try:
            status = entry.stat()
            stamps[entry.path] = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
        except OSError:
            stamps[entry.path] = ""
    return stamps


def changed_s(stamp: str) -> float:
    """Copying can preserve the modification time, but not the change time."""
    return int(stamp.rpartition(" ")[2] or 0) / 1e9


def arrivals_in(inbox: Path, cache: Path, listed: Mapping[str, str]) -> list[Arrival]:
    """Return every case, row and unusable input. What a row names belongs to that row."""
    from pcadtool.inputs.cases import find_studies

    found = find_studies([inbox], cache, inbox=True)
    cohorts = _Cohorts(inbox, listed, found.cases if found.cohorts else ())
    arrivals = [row for file in found.cohorts for row in cohorts.read(file)]
    covered = {name for row in arrivals for name in row.covers}
    for case in found.cases:
        if case.name not in covered:
            arrivals.append(Arrival(case.name, IMAGES, case, _stamps(case.files), [case.name]))
    for name, error in found.failures:
        files = found.failed_files[name]
        if os.path.isdir(files[0].path):  # what is written into an unreadable folder is no news
            arrivals.append(Arrival(name, UNUSABLE, error, {files[0].path: ""}))
        elif any(file.member or file.path not in cohorts.named for file in files):
            arrivals.append(Arrival(name, UNUSABLE, error, _stamps(files)))
    return arrivals


def _stamps(files: Iterable[File]) -> dict[str, str]:
    return {file.path: " ".join(map(str, file.stamp or ())) for file in files}


class _Cohorts:
    """Joins the rows of cohorts to the studies and slides that were found."""

    def __init__(self, inbox: Path, listed: Mapping[str, str], cases: Sequence[Case]) -> None:
        self.inbox, self.listed, self.paths = inbox, listed, sorted(listed)
        self.named: set[str] = set()
        self.cases: dict[str, dict[str, Case]] = defaultdict(dict)  # by path, and by name
        for case in cases:
            for file in case.files:
                self.cases[file.path][case.name] = case

    def read(self, cohort: File) -> list[Arrival]:
        from pcadtool.inputs.cases import SHARED_MAP, read_cohort, sharing_maps

        stamps = _stamps([cohort])
        try:
            if not _is_cohort(cohort):
                return []
            rows = read_cohort(Path(cohort.path))
            if not any(row.columns.keys() & IMAGE_COLUMNS for row in rows):
                raise InputError("a cohort names no images; add a `slide` or `study` column")
        except InputError as error:
            name, hint = private_name(cohort)
            problem = InputError(f"{str(error).replace(cohort.path, 'a cohort')} ({hint})")
            return [Arrival(name, UNUSABLE, problem, stamps)]
        arrivals, shared = [self._arrival(row, changed_s(stamps[cohort.path])) for row in rows], sharing_maps(rows)
        return [replace(one, case=InputError(SHARED_MAP)) if one.name in shared else one for one in arrivals]

    def _arrival(self, row: Case, saved_s: float) -> Arrival:
        paths = {column: self._as_listed(row.columns[column]) for column in PATH_COLUMNS if column in row.columns}
        row = replace(row, columns=row.columns | paths)
        self.named.update(paths.values())
        below = {column: self._below(path) for column, path in paths.items()}
        found = {column: self._cases_of(column, files) for column, files in below.items()}
        covers = [case.name for cases in found.values() for case in cases]
        images = [column for column in IMAGE_COLUMNS if column in paths]
        stamps = {path: self.listed[path] for column in images for path in below[column]}
        try:
            for column in (*images, *paths.keys() & {MAP_COLUMN}):
                if not paths[column]:
                    raise InputError(f"its `{column}` lies outside the inbox; copy it in, and correct the row")
                if not below[column]:
                    raise IncompleteStudyError(f"its `{column}` is not in the inbox; copy it in, or correct the row")
            if len(images) == 1 and len(found[images[0]]) == 1:
                (only,) = found[images[0]]
                case = replace(row, columns=row.columns | only.columns, study=only.study, files=only.files)
            else:
                case = row.scanned()
        except InputError as error:
            return Arrival(row.name, ROW, error, stamps, covers, row.columns, saved_s)
        stamps = _stamps(case.files) | {path: self.listed[path] for path in below.get(MAP_COLUMN, ())}
        return Arrival(row.name, ROW, case, stamps, covers, row.columns, saved_s)

    def _as_listed(self, path: str) -> str:
        """Return a path as the listing spells it, or nothing if it leads out of the inbox."""
        for spell in (os.path.normpath, os.path.realpath):
            if (spelt := Path(spell(path))).is_relative_to(inbox := spell(str(self.inbox))):
                return str(self.inbox / spelt.relative_to(inbox))
        return ""

    def _below(self, path: str) -> list[str]:
        if path in self.listed or not path:
            return [path] if path else []
        first, end = (bisect.bisect_left(self.paths, path + mark) for mark in ("/", chr(ord("/") + 1)))
        return self.paths[first:end]

    def _cases_of(self, column: str, paths: Sequence[str]) -> list[Case]:
        """A mask may pass for a slide, and is covered too."""
        cases = {name: case for path in paths for name, case in self.cases.get(path, {}).items()}
        return [case for case in cases.values() if bool(case.study) == (column == "study")]


def _is_cohort(table: File) -> bool:
    with table.open() as stream:
        start = stream.read(_HEADER_BYTES).decode("ascii", errors="ignore").replace("\0", "").lower()
    return any(cell.strip(' "') in _COHORT_HEADINGS for cell in re.split(r"[,;\t|\r\n]", start))
