import errno
import itertools
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from pcadtool.atomic import replace_file
from pcadtool.errors import OutputError
from pcadtool.outputs.tables import write_csv
from pcadtool.store import folders as folder
from pcadtool.store.manifest import Manifest, read_manifest

KILLED_AT = """
import os, sys
from pathlib import Path
from pcadtool.store.folders import publish
from pcadtool.store.manifest import Manifest, read_manifest
earlier = read_manifest(Path(sys.argv[1]))
steps = iter(range(int(sys.argv[2]), -1, -1))
sys.addaudithook(lambda event, _: event.startswith(("open", "os.", "shutil.")) and not next(steps) and os._exit(9))
publish(Path(sys.argv[1]), {"a": b"new", "b": b"new"}, Manifest(command="detect"), in_place_of=earlier)
"""


def publish(path, files, command="detect"):
    folder.publish(path, files, Manifest(command=command), in_place_of=read_manifest(path))


def contents(path):
    return {file.name: file.read_bytes() for file in path.iterdir() if not file.name.startswith(".")}


def test_a_kill_at_every_file_operation_leaves_one_whole_result(tmp_path):
    for step in itertools.count():
        case = tmp_path / str(step) / "case"
        publish(case, {"a": b"old", "b": b"old"})
        (case / "notes").write_bytes(b"mine")
        killed = subprocess.run([sys.executable, "-c", KILLED_AT, case, str(step)]).returncode
        assert case.is_dir(), "even before the next run"
        folder.recover(case)
        assert contents(case) in [{"a": age, "b": age, "notes": b"mine"} for age in (b"old", b"new")]
        assert os.listdir(case.parent) == ["case"]
        if not killed:
            break
    assert step > 15
    assert contents(case)["a"] == b"new"


def test_a_full_disk_keeps_the_old_result(tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    publish(tmp_path / "case", {"a": b"old"})
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OutputError, match="No space left"):
        publish(tmp_path / "case", {"a": b"new"})
    assert contents(tmp_path / "case") == {"a": b"old"}
    assert os.listdir(tmp_path) == ["case"]


def test_other_peoples_work_is_never_replaced(tmp_path):
    (tmp_path / "theirs").mkdir()
    (tmp_path / "theirs/a").write_bytes(b"theirs")
    publish(tmp_path / "edited", {"a": b"ours"})
    (tmp_path / "edited/a").write_bytes(b"theirs")
    for name in ("theirs", "edited"):
        with pytest.raises(OutputError, match="move it"):
            publish(tmp_path / name, {"a": b"new"})
        assert contents(tmp_path / name) == {"a": b"theirs"}


def test_segment_does_not_replace_a_detection(tmp_path):
    publish(tmp_path / "case", {"a": b""})
    with pytest.raises(OutputError, match="holds a result of `detect`"):
        publish(tmp_path / "case", {"b": b""}, "segment")


def test_csv_is_inert_and_steps_aside(tmp_path):
    (tmp_path / "summary.csv").write_text("theirs")
    for _ in range(2):
        path = write_csv(tmp_path / "summary.csv", ["case", "score"], [{"case": "=1+1", "score": -1.5}])
    assert (path.name, path.read_text()) == ("summary-2.csv", "case,score\n'=1+1,-1.5\n")
    assert (tmp_path / "summary.csv").read_text() == "theirs"


def test_a_killed_runs_draft_is_reused_and_writers_take_turns(tmp_path):
    (tmp_path / ".pcadtool-draft-table").write_bytes(b"left by a killed run")
    contents = [bytes([n]) * 100_000 for n in range(16)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda data: replace_file(tmp_path / "table", data), contents))
    assert os.listdir(tmp_path) == ["table"]
    assert (tmp_path / "table").read_bytes() in contents
