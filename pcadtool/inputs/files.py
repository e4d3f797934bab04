"""List the files in folders and zips, without unpacking or changing anything."""

from __future__ import annotations

import functools
import hashlib
import os
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, NamedTuple

from pcadtool.errors import IncompleteStudyError, InputError, reason
from pcadtool.inputs import limits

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


class File(NamedTuple):
    """A file on disk, or a member of the zip at `path`."""

    path: str
    member: str = ""

    @property
    def name(self) -> str:
        return self.member or self.path

    def open(self) -> IO[bytes]:
        if not self.member:
            return open(self.path, "rb")
        return _archive(self.path, os.stat(self.path).st_mtime_ns, os.getpid()).open(self.member)


def walk(root: Path) -> Iterator[os.DirEntry[str]]:
    """Yield the regular files below a folder. Links are followed, each folder once."""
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
            raise InputError(f"a folder in {root} cannot be read ({error.strerror}); fix its permissions") from error
        for entry in entries:
            if entry.is_symlink() and not os.path.exists(entry):
                continue  # dangling, or a loop of links
            if entry.is_dir():
                pending.append(entry.path)
            elif entry.is_file():
                count += 1
                if count > limits.MAX_FILES:
                    raise InputError(f"{root} holds over {limits.MAX_FILES:,} files; split it")
                yield entry


def is_slide(path: str) -> bool:
    return path.lower().endswith(_SLIDE_SUFFIXES)


def slide_name(path: str, taken: Callable[[str], object]) -> str:
    """Name a slide after its file. If another has that name, add a hash of the path."""
    stem = os.fsencode(Path(path).stem).decode(errors="replace")
    return f"{stem}-{hashlib.sha256(os.fsencode(path)).hexdigest()[:8]}" if taken(stem) else stem


def is_zip(path: str) -> bool:
    return path.lower().endswith(".zip")


def unpacked(path: str) -> list[File]:
    """Return the file itself, or the members of a zip."""
    if not is_zip(path):
        return [File(path)]
    try:
        members = _archive(path, os.stat(path).st_mtime_ns, os.getpid()).infolist()
    except (OSError, zipfile.BadZipFile, NotImplementedError, ValueError) as error:
        raise IncompleteStudyError(f"the zip cannot be opened ({reason(error)}); copy it again") from error
    sizes = [member.file_size for member in members]
    if (
        len(sizes) > limits.MAX_FILES
        or sum(sizes) > limits.MAX_ZIP_BYTES
        or max(sizes, default=0) > limits.MAX_ZIP_MEMBER_BYTES
    ):
        raise InputError(
            f"the zip is past the limits ({limits.MAX_FILES:,} files, {limits.MAX_ZIP_BYTES >> 30} GiB "
            f"unpacked, {limits.MAX_ZIP_MEMBER_BYTES >> 30} GiB a file); unpack or split it"
        )
    if any(member.flag_bits & 1 for member in members):
        raise InputError("the zip needs a password; unpack it first")
    return [File(path, member.filename) for member in members if not member.is_dir()]


@functools.lru_cache(maxsize=2)
def _archive(path: str, _mtime_ns: int, _process: int) -> zipfile.ZipFile:
    """Keep a zip open between members. A changed file or a forked process gets its own handle."""
    return zipfile.ZipFile(path)
