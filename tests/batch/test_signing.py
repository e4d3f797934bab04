"""`watch --reviews`: edits that readers save into a folder."""

import json
import os
import shutil
from pathlib import Path

import pytest

from pcadtool.batch import outbox
from tests.support.archive import Pacs
from tests.support.running import results, run, snapshot, write_study
from tests.support.watching import news, small_study, statuses, take_shortcuts

OUT, SAVED = Path("out"), Path("saved")
SILENT = (0, "", "")


@pytest.fixture(autouse=True)
def _result(monkeypatch, tmp_path):
    take_shortcuts(monkeypatch)
    monkeypatch.chdir(tmp_path)
    SAVED.mkdir()
    write_study(small_study(), Path("inbox"))
    look()
    shutil.rmtree("inbox")
    Path("inbox").mkdir()


def look(*options):
    return news(run("watch", "inbox", "-o", OUT, "--once", "--settle", 0, "--reviews", SAVED, *options))


def check():
    return run("watch", "-o", OUT, "--check", "--min-free", 0)


def save(name, category, **more):
    ((_, findings),) = results(OUT)
    whose = {key: findings[key] for key in ("case", "patient_id", "revision")}
    edits = {"format": 2, "reader": "Doe^Jane", "lesions": {"1": {"category": category}}} | whose | more
    (SAVED / name).write_text(json.dumps(edits))
    return SAVED / name


def signed():
    ((_, findings),) = results(OUT)
    return findings["review"] and (findings["review"]["reader"], findings["lesions"][0]["category"])


def test_the_last_saved_edits_are_signed_once_and_sent():
    os.utime(save("abandoned.json", 1), (0, 0))
    path = save("Roe^John.json", 5)
    before = snapshot(SAVED)
    with Pacs("http") as pacs:
        done = look("--send", pacs.target)
        assert [line.split()[2] for line in done.out.splitlines()] == ["signature:", "delivery:"]
        assert (signed(), pacs.has_report(results(OUT)[0].folder)) == (("Doe^Jane", 5), True)
        assert (done.err.count("was not signed"), "Doe" in done.out + done.err, snapshot(SAVED)) == (1, False, before)
        shutil.copy(path, SAVED / "copy.json")
        assert look("--send", pacs.target) == SILENT
    assert check().out.startswith("review: ")
    (SAVED / "abandoned.json").unlink()
    assert (look(), check(), statuses(OUT)) == (SILENT, SILENT, ["done"])


def test_a_file_that_cannot_be_signed_is_told_once_and_changes_nothing():
    (folder, _), whole = results(OUT)[0], save("Roe cut.json", 4).read_text()
    before = snapshot(folder)
    (SAVED / "Roe cut.json").write_text(whole[:40])
    assert look("--settle", 60) == SILENT, "it may still be on its way"
    save("Roe 1.json", 4, revision="0" * 64)
    save("Roe 2.json", 4, patient_id="another")
    save("Roe 3.json", 4, reader="")
    save("Roe 4.json", 9)
    (SAVED / "notes.txt").write_text("no edits")
    done = look()
    assert (done.status, done.out, len(done.err.splitlines()), "Roe" in done.err) == (1, "", 5, False)
    assert (look(), snapshot(folder)) == (SILENT, before)
    (SAVED / "Roe cut.json").write_text(whole)
    assert (look().status, signed()) == (0, ("Doe^Jane", 4))


def test_a_kill_just_after_signing_neither_loses_the_result_nor_blames_the_file(monkeypatch):
    def killed(*_, **__):
        raise KeyboardInterrupt

    save("edits.json", 4)
    with monkeypatch.context() as patch, Pacs("http") as pacs:
        patch.setattr(outbox, "enter_if_new", killed)
        assert look("--send", pacs.target).status == 130
        patch.undo()
        assert (look("--send", pacs.target).err, pacs.has_report(results(OUT)[0].folder)) == ("", True)
    assert (signed(), results(OUT)[0].findings["review"]["earlier"]) == (("Doe^Jane", 4), [])
