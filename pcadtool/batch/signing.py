"""Sign the edits that readers save into a folder, which is never changed. Each file's content is tried once."""

from __future__ import annotations

import hashlib
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from pcadtool.batch.events import Event
from pcadtool.batch.inbox import changed_s, listing
from pcadtool.batch.state import State
from pcadtool.errors import InputError, OutputError, PcadError, as_expected_errors
from pcadtool.store.manifest import Manifest, results_in

_COPY_S = 10.0  # a file that cannot be read may still be on its way for so long
_MAX_BYTES = 2**24


def sign_saved(state: State, folder: Path, settle_s: float, stopping: Callable[[], bool]) -> Iterator[Event | Path]:
    """Yield the folders of the results that were signed, and an event for each file that was refused."""
    if not os.access(folder, os.R_OK | os.X_OK):
        raise InputError("the folder of --reviews is gone or cannot be read; check its mount and permissions")
    stamps = {
        path: stamp
        for path, stamp in listing(folder).items()
        if path.lower().endswith(".json") and not os.path.basename(path).startswith(".") and stamp
    }
    files = {state.token(path, stamp): path for path, stamp in stamps.items()}
    known = {row["file"]: row["problem"] for row in state.execute("SELECT file, problem FROM reviews")}
    # Of two files for one result, only the first can be signed, and the reader means the one that was saved last.
    for file in sorted(files.keys() - known.keys(), key=lambda f: -int(stamps[files[f]].split()[1])):
        if not stopping():
            is_settled = time.time() - changed_s(stamps[files[file]]) >= min(settle_s, _COPY_S)
            yield from _sign(state, file, Path(files[file]), is_settled=is_settled)
    if gone := [[file] for file, problem in known.items() if problem and file not in files]:
        with state:
            state.executemany("DELETE FROM reviews WHERE file = ?", gone)


def _sign(state: State, file: str, path: Path, *, is_settled: bool) -> Iterator[Event | Path]:
    from pcadtool.inputs.files.listing import File, private_name
    from pcadtool.pipeline.review.edits import Request, read_edits
    from pcadtool.pipeline.review.run import review_result

    content, problem, folder, case = "", "", None, None
    try:
        with as_expected_errors():
            try:
                edits = read_edits(path)
            except PcadError:
                if not is_settled:
                    return
                raise
            with path.open("rb") as stream:
                content = state.token(hashlib.sha256(stream.read(_MAX_BYTES)).hexdigest())
            if not state.execute("SELECT 1 FROM reviews WHERE content = ? AND problem = ''", [content]).fetchone():
                folder, manifest = _result_of(state.out, edits.revision)
                case = manifest.identity.case if manifest.identity else folder.name
                if not edits.reader.strip():
                    raise InputError("it names no reader; enter one on the page, and save it again")
                # A kill may have come between signing these very edits and noting that.
                if manifest.revision == edits.revision or state.fact("signing") != content:
                    with state:
                        state.set_fact("signing", content if manifest.revision == edits.revision else "")
                    review_result(folder, Request.of(edits))
    except PcadError as error:
        if isinstance(error, OutputError) and isinstance(error.__cause__, OSError):  # the next look tries again
            raise
        name, hint = private_name(File.at(path))
        cause = str(error).replace("--edits", "it").replace(str(path), "it")
        problem = f"{name} was not signed: {cause} ({hint.replace('INPUT', 'REVIEWS')})"
    if folder and not problem:
        yield folder
    with state:
        state.execute("INSERT OR REPLACE INTO reviews VALUES (?, ?, ?)", [file, content, problem])
        state.set_fact("signing", "")
    if problem:
        yield Event("failure", problem, case)


def _result_of(out: Path, revision: str) -> tuple[Path, Manifest]:
    """Return the result that edits were saved for, or the one that has replaced it."""
    for folder, manifest in results_in(out):
        if revision in (manifest.revision, manifest.replaces and manifest.replaces.revision):
            return folder, manifest
    raise InputError("it was saved for no result that is here now; open the current report, and save the edits again")
