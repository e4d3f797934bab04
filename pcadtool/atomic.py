"""Write a file whole or not at all."""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import itertools
import os
from pathlib import Path

DRAFT = ".pcadtool-draft-"


def write_loose(path: Path, data: bytes, mark: bytes) -> Path:
    """Write a file among other people's. Replace one that holds `mark`, step aside from any other; return the path."""
    names = (path if number == 1 else path.with_stem(f"{path.stem}-{number}") for number in itertools.count(1))
    path = next(p for p in names if not os.path.lexists(p) or (p.is_file() and mark in p.read_bytes()))
    if not path.exists() or path.read_bytes() != data:
        path.parent.mkdir(parents=True, exist_ok=True)
        replace_file(path, data)
    return path


def write_unless_edited(path: Path, data: bytes) -> bool:
    """Write a file that users may edit, unless one is there that is not as this wrote it. Return whether it did."""
    record = path.with_name(f".pcadtool-{path.name}.sha256")
    if os.path.lexists(path) and (old := path.read_bytes()) != data:  # noqa: SIM102
        if not record.exists() or record.read_bytes() != hashlib.sha256(old).hexdigest().encode():
            return False
    path.parent.mkdir(parents=True, exist_ok=True)
    replace_file(path, data)
    replace_file(record, hashlib.sha256(data).hexdigest().encode())
    return True


def replace_file(path: Path, data: bytes) -> None:
    """Write a file whole or not at all. Runs take turns at one draft, so a killed run leaves none behind for long."""
    draft = path.with_name(f"{DRAFT}{path.name}")
    while True:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW, 0o640), "wb") as held:
            with contextlib.suppress(OSError):  # some shares cannot lock
                fcntl.flock(held, fcntl.LOCK_EX)
            try:
                if not os.path.samestat(os.fstat(held.fileno()), draft.stat()):
                    continue  # the run that we waited for has published it
            except FileNotFoundError:
                continue
            try:
                write_private(draft, data)
            except OSError:
                draft.unlink()
                raise
            draft.replace(path)
            return


def write_private(path: Path, data: bytes) -> None:
    """Write a file that the world cannot read, and see it onto the disk."""
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NOFOLLOW, 0o640), "wb") as stream:
        stream.write(data)
        stream.flush()
        os.fsync(stream.fileno())
