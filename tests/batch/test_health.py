"""The watcher's log, `--check`, `--find` and notices of failure."""

import datetime
import json
import os
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from pcadtool import __version__
from pcadtool.batch import pulse, state
from pcadtool.models.loader import bundled_model
from tests.support import exports as x
from tests.support.archive import Pacs
from tests.support.running import heavy_imports, results, run, write_study
from tests.support.watching import slide, small_study, status, statuses, take_shortcuts

INBOX, OUT = Path("inbox"), Path("out")


@pytest.fixture(autouse=True)
def _folders(monkeypatch, tmp_path):
    take_shortcuts(monkeypatch)
    monkeypatch.chdir(tmp_path)
    INBOX.mkdir()


def look(*options):
    return run("watch", INBOX, "-o", OUT, "--once", "--settle", 0, *options)


def troubles(*options):
    done = run("watch", "-o", OUT, "--check", "--min-free", 0, *options)
    assert (done.status, done.err) == (int(bool(done.out)), "")
    return [line.partition(":")[0] for line in done.out.splitlines()]


def listed(*rows):
    (INBOX / "cohort.csv").write_text("\n".join(["case,slide,patient,accession", *rows]))


def test_each_event_is_one_stamped_line_that_names_nobody():
    (INBOX / "a.tiff").write_bytes(slide(0))
    (INBOX / "b.tiff").write_bytes(b"no slide" * 99)
    listed("a,a.tiff,Doe-4711,Acc-27", "b,b.tiff,Doe-4711,Acc-27")
    with Pacs("http") as pacs:
        done = look("--log-format", "json", "--send", pacs.target, "--wait", 0)
        assert look("--send", pacs.target) == (0, "", "")
    lines = [json.loads(line) for line in (done.out + done.err).splitlines()]
    assert [(line["event"], line["case"]) for line in lines] == [
        *(("start", None), ("result", "a"), ("delivery", "a"), ("failure", "b"))
    ]
    assert (__version__ in lines[0]["message"], bundled_model("slide-default").digest[:12] in lines[0]["message"]) == (
        True,
        True,
    )
    assert all(datetime.datetime.fromisoformat(line["time"]).tzinfo for line in lines)
    time, level, event, _ = look("--retry", "--wait", 0).err.split(maxsplit=3)
    assert (bool(datetime.datetime.fromisoformat(time).tzinfo), level, event) == (True, "ERROR", "failure:")
    assert [sorted(case["case"] for case in status(OUT, "--find", text)) for text in ("doe-4711", "Acc-27", "a")] == [
        *(["a", "b"], ["a", "b"], [])
    ]
    everything = done.out + done.err + str(status(OUT)) + (OUT / state.NAME).read_bytes().decode("latin-1")
    assert ("Doe" in everything, "Acc-27" in everything) == (False, False)


def test_check_tells_a_dead_watcher_from_a_busy_one():
    assert troubles() == ["watcher"]
    look()
    assert troubles() == []
    assert heavy_imports(["watch", "-o", OUT, "--check", "--min-free", "0"], {"numpy", "pydicom"}) == set()
    assert troubles("--min-free", 10**9) == ["disk"]
    lock = OUT / ".pcadtool-watch.lock"
    os.utime(lock, (0, lock.stat().st_mtime - 600))
    assert (troubles(), troubles("--max-silence", 900)) == (["watcher"], [])
    with pulse.taking_turn(OUT):
        assert (troubles(), troubles("--timeout", 60)) == ([], ["watcher"])


def test_check_knows_of_a_watcher_that_lives_but_cannot_work():
    (INBOX / "a.tiff").write_bytes(slide(0))
    Path("model").mkdir()
    assert " ERROR error: " in look("--model", "model").err
    assert troubles() == ["watcher"]
    look()
    assert troubles() == []


def test_a_failure_counts_until_it_is_retired_even_if_its_files_are_cleared_away():
    listed("a,a.tiff,A,B1")
    look()
    assert (troubles(), troubles("--wait", 0)) == ([], ["waiting"])
    look("--wait", 0)
    assert troubles("--prometheus", "metrics.prom") == ["failed"]
    families = text_string_to_metric_families(Path("metrics.prom").read_text())
    figures = {(sample.name, *sample.labels.values()): sample.value for one in families for sample in one.samples}
    assert (figures["pcadtool_healthy",], figures["pcadtool_troubles", "failed"]) == (0, 1)
    assert run("retire", "a", "-o", OUT, "--reason", "it broke").status == 0
    assert (troubles(), statuses(OUT)) == ([], ["retired"])
    run("retire", "a", "-o", OUT, "--undo")
    (INBOX / "cohort.csv").unlink()
    look()
    assert troubles() == ["failed"]


def test_an_unsent_result_counts_when_it_is_overdue_or_refused_for_good():
    (INBOX / "a.tiff").write_bytes(slide(0))
    with Pacs("http") as pacs:
        pacs.down = True
        look("--send", pacs.target)
        assert (troubles(), troubles("--wait", 0)) == ([], ["unsent"])
        pacs.down, pacs.answer = False, lambda _: 0xC000
        look("--send", pacs.target)
        assert troubles() == ["unsent"]
        pacs.answer = lambda _: 0
        look("--send", pacs.target, "--retry")
    assert troubles("--wait", 0) == []


def test_a_study_that_finally_fails_gets_one_notice_which_its_result_supersedes():
    study = x.edit(x.as_patient(small_study(), 1), AccessionNumber="MR-77")
    write_study(x.of(study, "t2w"), INBOX / "first")
    with Pacs("http") as pacs:
        look("--send", pacs.target)
        assert pacs.stored == [], "the rest may still come"
        pacs.down = True
        look("--send", pacs.target, "--wait", 0)
        assert sorted(case["status"] for case in status(OUT, "--find", "MR-77")) == ["failed", "unsent"]
        pacs.down = False
        look("--send", pacs.target, "--retry", "--wait", 0)
        (notice,) = pacs.stored
        assert (notice.PatientID, notice.StudyInstanceUID) == ("P1", study[0].StudyInstanceUID)
        assert (look("--send", pacs.target), troubles()) == ((0, "", ""), ["failed"])
        write_study(x.without(study, "t2w"), INBOX / "second")
        look("--send", pacs.target)
        assert look("--send", pacs.target) == (0, "", "")
        assert any(
            notice.SOPInstanceUID in str(one.get("PredecessorDocumentsSequence", [""])[0]) for one in pacs.stored
        )
        assert pacs.has_report(results(OUT)[0].folder)
    assert (troubles("--wait", 0), statuses(OUT)) == ([], ["done"])
