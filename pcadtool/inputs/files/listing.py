"""List the files in folders and zips, without unpacking or changing anything."""

from __future__ import annotations

import contextlib
import hashlib
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, NamedTuple

from pcadtool.errors import IncompleteStudyError, InputError
from pcadtool.inputs import limits
from pcadtool.inputs.files import zips

_SLIDE_SUFFIXES = (
    ".svs",
    ".tif",
    ".tiff",
    ".ndpi",
    ".vms",
    ".vmu",
    ".scn",
    ".mrxs",
    ".svslide",
    ".bif",
    ".czi",
    ".isyntax",
)


class ChangedInputError(IncompleteStudyError):
    """A file is no longer the one that was sorted. It may now be another patient's."""

    def __init__(self, message: str = "a file was replaced or removed while it was in use; run again") -> None:
        super().__init__(message)


class DamagedFileError(IncompleteStudyError):
    """A file is cut short, perhaps because it is still being copied, or holds nonsense."""

    def __init__(self, message: str = "a file is truncated or damaged; export it again") -> None:
        super().__init__(message)


class Stamp(NamedTuple):
    """Shows whether a file has been replaced. Copying can preserve the modification time, but not the change time."""

    size: int
    modified_ns: int
    changed_ns: int

    @classmethod
    def of(cls, status: os.stat_result) -> Stamp:
        return cls(status.st_size, status.st_mtime_ns, status.st_ctime_ns)


class File(NamedTuple):
    """A file on disk, or a member of the zip at `path`. Reading fails if it has changed since `stamp`."""

    path: str
    member: str = ""
    stamp: Stamp | None = None
    inode: int = 0
    packed: zips.Packed | None = None

    @classmethod
    def at(cls, path: str | os.PathLike[str]) -> File:
        """Return the file as it is now; without a stamp if it is missing or out of reach."""
        path = os.fspath(path)
        try:
            status = os.stat(path)
        except OSError:
            return cls(path)
        return cls(path, "", Stamp.of(status), status.st_ino)

    @property
    def name(self) -> str:
        return self.member or self.path

    @property
    def folder(self) -> tuple[str, str]:
        return (self.path if self.member else "", self.name.rpartition("/")[0])

    @contextlib.contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        try:
            stream = open(self.path, "rb")
        except (FileNotFoundError, NotADirectoryError) as error:
            raise ChangedInputError from error
        except PermissionError as error:
            raise InputError("a file cannot be read; fix its permissions") from error
        with stream:
            try:
                yield zips.open_member(stream, self.packed) if self.packed else stream
            except zips.DAMAGE as error:
                raise DamagedFileError from error
            except OSError as error:
                if error.errno is None:  # not the disk's, but bzip2's
                    raise DamagedFileError from error
                raise
            finally:  # afterwards, so that a change during the reading is seen too
                if self.stamp and Stamp.of(os.fstat(stream.fileno())) != self.stamp:
                    raise ChangedInputError


def walk(
    root: Path,
    unreadable: Callable[[str, InputError], object] | None = None,
    irregular: Callable[[str], object] = lambda _: None,
) -> Iterator[os.DirEntry[str]]:
    """Yield the regular files below a folder. Links are followed, each folder once.

    A folder that cannot be listed is handed to `unreadable`; without that, it is an error.
    Broken links, pipes and devices are handed to `irregular`.
    """
    pending, seen, count = [str(root)], set(), 0
    while pending:
        folder = pending.pop()
        try:
            status = os.stat(folder)
            if (status.st_dev, status.st_ino) in seen:
                continue
            seen.add((status.st_dev, status.st_ino))
            with os.scandir(folder) as listing:
                entries = list(listing)
        except FileNotFoundError:
            continue  # moved away while we were listing
        except OSError as error:
            which = "the folder lost+found" if folder.endswith("/lost+found") else "a folder"
            problem = InputError(f"{which} cannot be read ({error.strerror}); fix its permissions or move it away")
            if not unreadable:
                raise problem from error
            unreadable(folder, problem)
            continue
        for entry in entries:
            if entry.is_symlink() and not os.path.exists(entry):
                irregular(entry.path)
            elif entry.is_dir():
                pending.append(entry.path)
            elif entry.is_file():
                count += 1
                if count > limits.MAX_FILES:
                    raise InputError(f"the folder holds over {limits.MAX_FILES:,} files; split it")
                yield entry
            else:
                irregular(entry.path)


def private_name(file: File) -> tuple[str, str]:
    """Return a name for a file or folder, and how to find it. Its own name could be a patient's."""
    noun = "zip" if is_zip(file.path) else "folder" if os.path.isdir(file.path) else "file"
    return f"{noun}-{file.inode}", f"`find -L INPUT -inum {file.inode}` shows the {noun}"


def is_slide(path: str) -> bool:
    return path.lower().endswith(_SLIDE_SUFFIXES)


def slide_name(path: str, taken: Callable[[str], object]) -> str:
    """Name a slide after its file. If another has that name, add a hash of the path."""
    stem = os.fsencode(Path(path).stem).decode(errors="replace")
    return f"{stem}-{hashlib.sha256(os.fsencode(path)).hexdigest()[:8]}" if taken(stem) else stem


def is_zip(path: str) -> bool:
    return path.lower().endswith(".zip")


def members(archive: File) -> list[File]:
    with archive.open() as stream:
        return [archive._replace(member=name, packed=packed) for name, packed in zips.members(stream)]
