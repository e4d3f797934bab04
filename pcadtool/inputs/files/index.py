"""Remember what each file held, so that a later run reads only the files that changed.

Paths can hold patients' names, so files are known by inode, size and times. The index only saves time:
a case's headers are checked against it when they are read, and a damaged index is started afresh.
"""

from __future__ import annotations

import contextlib
import json
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from pcadtool import __version__
from pcadtool.atomic import replace_file
from pcadtool.inputs.files.identity import Content, FileIdentity, identify
from pcadtool.inputs.files.listing import File
from pcadtool.threads import map_in_halves

NAME = ".pcadtool-index.json"
MIN_FILES = 200  # fewer repay neither an index nor a second core
SETTLED_NS = 2_000_000_000  # FAT's clock is this coarse: a younger file could change again and keep its times
_LASTING = set(Content) - {Content.DAMAGED, Content.UNREADABLE}


def identify_all(files: Sequence[File], cache: Path | None) -> list[FileIdentity]:
    """Identify each file, with the help of the index in the folder `cache`."""
    if cache is None or len(files) < MIN_FILES:
        return _identify(files)
    settled_ns = time.time_ns() - SETTLED_NS
    known = _load(cache / NAME)
    keys = [_key(file) for file in files]
    fresh = iter(_identify([file for file, key in zip(files, keys, strict=True) if key not in known]))
    identities = [known.get(key) or next(fresh) for key in keys]
    kept = {
        key: identity
        for file, key, identity in zip(files, keys, identities, strict=True)
        if file.inode and file.stamp and file.stamp.changed_ns < settled_ns and identity.content in _LASTING
    }
    if kept != known:
        with contextlib.suppress(OSError):  # writing the results will say what is wrong with the folder
            _save(kept, cache / NAME)
    return identities


def _identify(files: Sequence[File]) -> list[FileIdentity]:
    shared: dict[FileIdentity, FileIdentity] = {}  # a series' files have one identity, which is then held once
    return map_in_halves(lambda file: shared.setdefault(found := identify(file), found), files, at_least=MIN_FILES)


def _key(file: File) -> str:
    return " ".join(map(str, (file.inode, *(file.stamp or ()), file.packed.offset if file.packed else "")))


def _load(path: Path) -> dict[str, FileIdentity]:
    try:
        stored = json.loads(path.read_bytes())
        if stored["version"] != __version__:
            return {}
        groups = [(FileIdentity(Content(content), *map(str, rest)), keys) for (content, *rest), keys in stored["files"]]
        return {key: identity for identity, keys in groups for key in keys}
    except (OSError, ValueError, KeyError, TypeError):
        return {}


def _save(known: Mapping[str, FileIdentity], path: Path) -> None:
    groups: dict[FileIdentity, list[str]] = {}
    for key, identity in known.items():
        groups.setdefault(identity, []).append(key)
    path.parent.mkdir(mode=0o750, parents=True, exist_ok=True)
    replace_file(path, json.dumps({"version": __version__, "files": list(groups.items())}).encode())
