"""Account for every file of the inputs: it belongs to a case, is a named failure, or is a counted skip."""

from __future__ import annotations

import itertools
import os
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pcadtool.errors import InputError
from pcadtool.inputs.dicom.examinations import Image, group
from pcadtool.inputs.dicom.headers import TooLargeError
from pcadtool.inputs.dicom.series import partition
from pcadtool.inputs.files.identity import Content, DicomStudy, FileIdentity, is_left_by_a_system
from pcadtool.inputs.files.index import identify_all
from pcadtool.inputs.files.listing import DamagedFileError, File, is_zip, members, private_name, slide_name, walk

COHORT_SUFFIXES = (".csv", ".tsv")
_PICTURES = (".png", ".jpg", ".jpeg")  # slides only when they are named
_STRAY, _OTHER_DICOM, _DAMAGED = "stray file(s)", "DICOM file(s) other than MR images", "damaged DICOM file(s)"
_PROBLEMS: dict[Content, Callable[[], InputError]] = {
    Content.DAMAGED: lambda: DamagedFileError("a DICOM file is truncated or damaged; export it again, or remove it"),
    Content.TOO_LARGE: TooLargeError,
    Content.UNREADABLE: lambda: InputError("a file cannot be read; fix its permissions, or remove it"),
    Content.ARCHIVE: lambda: InputError("an archive is inside a zip, or is not a zip; unpack it"),
}
_EMPTY = "it holds no DICOM MR images or slides; give a study or slide, or list volumes in a cohort CSV"


@dataclass(kw_only=True)
class Remainder:
    """The files that belong to no case. No name or message quotes a path, which could hold a patient's name."""

    failures: list[tuple[str, InputError]] = field(default_factory=list)  # files that may have held a case
    failed_files: dict[str, list[File]] = field(default_factory=dict)  # by the failure's name
    cohorts: list[File] = field(default_factory=list)  # tables that lie in folders, unread
    skipped: Counter[str] = field(default_factory=Counter)  # by what they are

    @property
    def skipped_note(self) -> str:
        counts = [f"{count:,} {what}" for what, count in self.skipped.items() if count]
        return f"passed over {', '.join(counts)}" if counts else ""


class Sorter:
    """Sorts the files of all roots together, since a study may span several. The roots' keys number the inputs."""

    def __init__(self, roots: Mapping[int, Path], remainder: Remainder, *, inbox: bool) -> None:
        self.remainder, self.inbox = remainder, inbox
        self.numbers = {str(root.absolute()): number for number, root in roots.items()}

    def sort(self, cache: Path | None) -> tuple[dict[str, DicomStudy], dict[str, list[File]]]:
        """Return the studies and the slides by case name. A slide's first file is the one to open."""
        listed, failed = {}, set()
        for root in self.numbers:
            failures = len(self.remainder.failures)
            listed[root] = self._list(root)
            failed |= {root} if len(self.remainder.failures) > failures else set()
        identities = iter(identify_all(list(itertools.chain(*listed.values())), cache))
        kept: dict[File, FileIdentity] = {}
        for root, files in listed.items():
            useful = self._sift(root, [(file, next(identities)) for file in files])
            if not useful and root not in failed and not self.inbox:
                self.remainder.failures.append((f"input-{self.numbers[root]}", InputError(_EMPTY)))
            kept.update(useful)

        def holding(*contents: Content) -> list[Image]:
            return [image for image in kept.items() if image[1].content in contents]

        damaged = holding(Content.DAMAGED)
        studies, unplaced = group(holding(Content.MR), damaged + holding(Content.UNREADABLE))
        lost = [image for image in unplaced if image[1].content is Content.DAMAGED]
        self.remainder.skipped[_DAMAGED] += len(damaged) - len(lost)  # a case fails if it needs their series
        refused = lost + holding(Content.TOO_LARGE, Content.UNREADABLE, Content.ARCHIVE)
        for alike in partition(refused, lambda image: (image[0].folder[0] or image[0].folder, image[1].content)):
            self._fail([file for file, _ in alike], _PROBLEMS[alike[0][1].content]())
        slides = holding(Content.SLIDE, Content.SMALL_PICTURE, Content.SLIDE_LEVEL, Content.OUR_SLIDE_LEVEL)
        return studies, self._name_slides(slides)

    def _list(self, root: str) -> list[File]:
        files, paths = [], [root]
        if os.path.isdir(root):
            try:
                entries = walk(
                    Path(root),
                    lambda folder, error: self._fail([File.at(folder)], error),
                    lambda _: self.remainder.skipped.update(["broken link(s) or special file(s)"]),
                )
                paths = sorted(entry.path for entry in entries)
            except InputError as error:
                self._fail([File.at(root)], error)
                return []
        for file in map(File.at, paths):
            try:
                files += members(file) if is_zip(file.path) and not is_left_by_a_system(file.path) else [file]
            except InputError as error:
                self._fail([file], error)
            except OSError:
                self._fail([file], _PROBLEMS[Content.UNREADABLE]())
        return files

    def _sift(self, root: str, images: list[Image]) -> list[Image]:
        """Count one input's strays, and return the rest."""
        if len(images) == 1 and images[0][0].name == root and root.lower().endswith(_PICTURES):
            return [(images[0][0], FileIdentity(Content.SLIDE))]
        passed_over = {Content.STRAY, Content.OTHER_DICOM}
        # A tiny picture or an earlier result is a slide only when the input holds nothing else.
        doubtful = {Content.SMALL_PICTURE, Content.OUR_SLIDE_LEVEL}
        contents = {identity.content for _, identity in images}
        if self.inbox or contents & {Content.MR, Content.SLIDE_LEVEL}:
            passed_over |= doubtful
        elif contents & {Content.SLIDE, Content.SMALL_PICTURE}:
            passed_over.add(Content.OUR_SLIDE_LEVEL)
        mirax = {file.path[: -len(".mrxs")] for file, _ in images if file.name.lower().endswith(".mrxs")}
        useful = []
        for file, identity in images:
            if identity.content not in passed_over:
                useful.append((file, identity))
            elif file.folder[1] not in mirax:
                dicom = identity.content in (Content.OTHER_DICOM, Content.OUR_SLIDE_LEVEL)
                self.remainder.skipped[_OTHER_DICOM if dicom else _STRAY] += 1
                if file.path.lower().endswith(COHORT_SUFFIXES) and not is_left_by_a_system(file.path):
                    self.remainder.cohorts.append(file)
        return useful

    def _name_slides(self, images: Sequence[Image]) -> dict[str, list[File]]:
        for in_one_zip in partition([file for file, _ in images if file.member], lambda file: file.path):
            self._fail(in_one_zip, InputError("a slide cannot be read inside a zip; unpack it"))
        slides = {}
        names: set[str] = set()

        def taken(name: str) -> bool:
            return name.casefold() in names

        on_disk = [image for image in images if not image[0].member]
        for levels in partition(on_disk, lambda image: (image[0].folder, image[1]) if image[1].slide else image[0]):
            file, identity = levels[0]
            name = slide_name(file.path, taken)
            if identity.slide and file.path not in self.numbers:
                name = slide_name(f"{file.path}/{identity.series_uid}.dcm", taken)
            names.add(name.casefold())
            slides[name] = [level for level, _ in levels] + slide_parts(file.path)
        return slides

    def _fail(self, files: list[File], error: InputError) -> None:
        name, hint = private_name(files[0])
        message = f"{error} ({hint}{f'; {len(files)} files in all' * (len(files) > 1)})"
        if number := self.numbers.get(files[0].path):
            name, message = f"input-{number}", message if len(self.numbers) > 1 else str(error)
        taken = self.remainder.failed_files
        name = next(free for n in itertools.count(1) if (free := name if n == 1 else f"{name}-{n}") not in taken)
        self.remainder.failures.append((name, type(error)(message)))
        taken[name] = files


def slide_parts(path: str) -> list[File]:
    """Return the files that MIRAX keeps in a folder beside its slide."""
    if not path.lower().endswith(".mrxs") or not os.path.isdir(folder := Path(path).with_suffix("")):
        return []
    return sorted(File.at(entry) for entry in walk(folder, lambda _folder, _error: None))
