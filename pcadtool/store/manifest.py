"""The record of what we wrote into a result folder. It is light enough for the watcher's idle path."""

from __future__ import annotations

import contextlib
import hashlib
import os
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from pcadtool.results.identity import Evidence, Identity
from pcadtool.results.provenance import Replaced, Summary

MANIFEST = ".pcadtool.json"
FORMAT = 3


@dataclass(frozen=True, kw_only=True)
class Manifest:
    """`files` holds each file's checksum. Format 1 had no `revision`, `identity`, `evidence` or `reader`."""

    format: int = FORMAT
    command: str
    fingerprint: str = ""
    revision: str = ""
    identity: Identity | None = None
    evidence: Evidence | None = None
    reader: str | None = None  # who signed it
    replaces: Replaced | None = None
    summary: Summary = field(default_factory=Summary)
    files: dict[str, str] = field(default_factory=dict)


def read_manifest(folder: Path) -> Manifest | None:
    """Return None for a folder that is not a result, or is one of a later release."""
    try:
        manifest = msgspec.json.decode((folder / MANIFEST).read_bytes(), type=Manifest)
    except (OSError, msgspec.DecodeError):
        return None
    return manifest if manifest.format <= FORMAT else None


def results_in(out: Path, prefix: str = "") -> Iterator[tuple[Path, Manifest]]:
    """Yield the results that lie directly in a folder, by name."""
    for name in sorted(os.listdir(out)) if out.is_dir() else ():
        if name.startswith(prefix) and not name.startswith(".") and (manifest := read_manifest(out / name)):
            yield out / name, manifest


def results_mentioning(out: Path, digests: Collection[str]) -> Iterator[tuple[Path, Manifest]]:
    """Yield the results whose manifests hold any of the digests. Among thousands, decoding each would take too long."""
    wanted = [digest.encode() for digest in digests]
    for name in sorted(os.listdir(out)) if wanted else ():
        with contextlib.suppress(OSError), open(os.path.join(out, name, MANIFEST), "rb", buffering=0) as stream:
            text = stream.read()
            if not name.startswith(".") and any(d in text for d in wanted) and (manifest := read_manifest(out / name)):
                yield out / name, manifest


def result_folders(out: Path) -> list[Path]:
    """Return all that could be results in a folder: also one that is damaged, or was copied without hidden files."""
    return [path for path in sorted(out.glob("[!.]*")) if could_be_result(path)]


def could_be_result(folder: Path) -> bool:
    if folder.is_dir() and not os.access(folder, os.X_OK):  # we may not look into it
        return folder.name != "lost+found"
    return any((folder / name).is_file() for name in (MANIFEST, "findings.json"))


def is_intact(folder: Path, manifest: Manifest) -> bool:
    return all(is_as_written(folder, manifest, name) for name in manifest.files)


def is_as_written(folder: Path, manifest: Manifest, name: str) -> bool:
    return name in manifest.files and checksum(folder / name) == manifest.files[name]


def checksum(path: Path) -> str | None:
    try:
        return hashlib.sha256(path.read_bytes()).hexdigest()
    except FileNotFoundError:
        return None
