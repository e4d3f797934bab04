"""Result folders appear whole or not at all, and never cost anyone else's files."""

from __future__ import annotations

import contextlib
import ctypes
import fcntl
import hashlib
import os
import shutil
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import msgspec

from pcadtool.atomic import DRAFT, write_private
from pcadtool.errors import OutputError
from pcadtool.store.earlier import hidden_mark
from pcadtool.store.manifest import MANIFEST, Manifest, checksum, read_manifest
from pcadtool.store.marks import OUT_OF_DATE

_AT_FDCWD, _RENAME_EXCHANGE = -100, 2  # Linux's, which Python does not offer
SEEN = ".pcadtool-seen.json"


class TakenError(OutputError):
    """Another run wrote the folder after we had looked at it."""


def check_replaceable(folder: Path, command: str) -> None:
    if not os.path.lexists(folder) or (folder.is_dir() and not folder.is_symlink() and not any(folder.iterdir())):
        return
    manifest = None if folder.is_symlink() else read_manifest(folder)
    if manifest is None:
        raise OutputError(f"{folder} exists and is not a result of this version; move it, or choose another -o")
    if manifest.command != command and (manifest.command, command) != ("segment", "detect"):
        raise OutputError(f"{folder} holds a result of `{manifest.command}`; choose another -o")
    for name, expected in manifest.files.items():
        if checksum(folder / name) not in (None, expected):
            raise OutputError(f"{folder / name} was changed after it was written; move it away and run again")


def publish(
    folder: Path,
    files: Mapping[str, bytes],
    manifest: Manifest,
    *,
    in_place_of: Manifest | None,
    admit: Callable[[], object] = lambda: None,
) -> None:
    """Write a result in place of the one that the caller found there, keeping what others have put beside it.

    `admit` is called under the lock, just before the result appears, and may refuse it.
    """
    checksums = {name: hashlib.sha256(data).hexdigest() for name, data in files.items()}
    record = msgspec.json.format(msgspec.json.encode(replace(manifest, files=checksums)), indent=1)
    new, old = _scratch(folder)
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with locked(folder.parent) as parent:
            _recover(folder)
            if read_manifest(folder) != in_place_of:
                raise TakenError(f"{folder} was written by another run meanwhile; look at it, then run again")
            check_replaceable(folder, manifest.command)
            try:
                new.mkdir(mode=0o750)
                for name, data in {**files, MANIFEST: record}.items():
                    write_private(new / name, data)
                if folder.exists():
                    _carry_over(folder, new)
                admit()
                if folder.exists():
                    _swap(new, folder, old)
                else:
                    hidden_mark(folder).unlink(missing_ok=True)  # of a result that was deleted
                    new.rename(folder)
                os.fsync(parent)
            finally:
                _recover(folder)
    except OSError as error:
        raise OutputError(
            f"{folder} cannot be written ({error.strerror or error}); free some space or fix permissions"
        ) from error


def recover(folder: Path) -> None:
    """Undo what a killed run left half done."""
    if any(path.exists() for path in _scratch(folder)):
        with locked(folder.parent):
            _recover(folder)


def recover_all(out: Path, prefix: str) -> None:
    for name in os.listdir(out) if out.is_dir() else ():
        if name.startswith(f".{prefix}") and name.endswith((".pcadtool-new", ".pcadtool-old")):
            recover(out / name[1:].rpartition(".")[0])


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[int]:
    """Hold a folder against other runs. The kernel lets go when the process ends, however it ends."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        # NFS cannot lock a folder; there, different cases still never share a name.
        with contextlib.suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield descriptor
    finally:
        os.close(descriptor)


def _swap(new: Path, folder: Path, old: Path) -> None:
    """Exchange the folders in one step where the system can, so that a kill never leaves the name empty."""
    exchange = getattr(ctypes.CDLL(None), "renameat2", None)
    if exchange is None or exchange(_AT_FDCWD, bytes(new), _AT_FDCWD, bytes(folder), _RENAME_EXCHANGE):
        folder.rename(old)
        new.rename(folder)


def _scratch(folder: Path) -> tuple[Path, Path]:
    return folder.with_name(f".{folder.name}.pcadtool-new"), folder.with_name(f".{folder.name}.pcadtool-old")


def _recover(folder: Path) -> None:
    new, old = _scratch(folder)
    if old.exists() and not folder.exists():
        old.rename(folder)
    for leftover in (new, old):
        shutil.rmtree(leftover, ignore_errors=True)


def _carry_over(folder: Path, new: Path) -> None:
    manifest = read_manifest(folder)
    ours = {MANIFEST, SEEN, OUT_OF_DATE, *(manifest.files if manifest else ())}
    for path in folder.iterdir():
        if path.name in ours or path.name.startswith(DRAFT):
            continue
        if (new / path.name).exists():
            raise OutputError(f"{path} was not written by pcadtool; move it away and run again")
        if path.is_dir() and not path.is_symlink():
            shutil.copytree(path, new / path.name, symlinks=True)
        else:
            shutil.copy2(path, new / path.name, follow_symlinks=False)
