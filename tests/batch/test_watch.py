import builtins
import hashlib
import itertools
import os
import resource
import shutil
import signal
import sqlite3
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import pytest
import tifffile

from pcadtool.batch import outbox, state
from pcadtool.pipeline import case as pipeline
from pcadtool.store.manifest import is_intact, read_manifest
from pcadtool.store.marks import out_of_date
from pcadtool.store.owed import read_owed
from tests.support import exports as x
from tests.support.archive import NO_ROOM, Pacs
from tests.support.running import COMMAND, heavy_imports, results, run, snapshot, wait_until, write_study
from tests.support.watching import news, run_killed, slide, small_study, status, statuses, take_shortcuts

SILENT = (0, "", "")
CANNOT_UNDERSTAND = 0xC000


@pytest.fixture(autouse=True)
def _shortcuts(monkeypatch):
    take_shortcuts(monkeypatch)


@pytest.fixture
def inbox(tmp_path):
    (tmp_path / "inbox").mkdir()
    return tmp_path / "inbox"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def look(inbox, out):
    return lambda *options: news(run("watch", inbox, "-o", out, "--once", "--settle", 0, *options))


@pytest.fixture
def pacs():
    with Pacs("http") as archive:
        yield archive


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    return write_study(small_study(), tmp_path_factory.mktemp("small"))


def flat(_dataset, number):
    return f"IM{number:04}"


def describe(inbox, case, patient, name="cohort.csv"):
    (inbox / name).write_text(f"case,slide,patient\n{case},HE1.tiff,{patient}\n")


def owners(out):
    """Return each slide result's patient, with the number of the slide that it was made from."""
    return {(result.findings["patient_id"], result.findings["size_px"][0] - 500) for result in results(out)}


def test_a_study_settles_and_is_reported_once(small, inbox, out, look):
    assert look() == SILENT
    for path in shutil.copytree(small, inbox / "a").rglob("*.dcm"):
        os.utime(path, (0, 0))  # as `cp -p` and rsync leave them
    before = snapshot(inbox)
    assert look("--settle", 3600) == SILENT
    assert (statuses(out), results(out)) == (["waiting"], [])
    assert "1 lesion suspicious" in look().out
    assert look() == SILENT
    assert snapshot(inbox) == before
    shutil.copytree(small, inbox / "sent again")
    assert look() == SILENT
    shutil.rmtree(inbox / "a")
    shutil.rmtree(inbox / "sent again/5")
    assert look() == SILENT
    assert statuses(out) == ["done"]
    assert not any((out / name).stat().st_mode & 0o007 for name in (state.NAME, state.KEY_NAME))


def test_an_idle_look_loads_no_image_library(inbox, out, look, pacs):
    (inbox / "HE1.tiff").write_bytes(slide(0))
    describe(inbox, "a", "A")
    assert look("--send", pacs.target).status == 0
    words = ["watch", inbox, "-o", out, "--once", "--settle", "0", "--send", pacs.target]
    assert heavy_imports(words, {"numpy", "pydicom"}) == set()


def test_an_incomplete_study_waits_and_late_series_replace_the_result(pristine, inbox, out, look):
    write_study(x.of(pristine, "t2w") + x.of(pristine, "dwi")[:25], inbox / "first")
    assert look() == SILENT
    assert (statuses(out), results(out)) == (["waiting"], [])
    overdue = look("--wait", 0)
    assert (overdue.status, overdue.err.count("series 4")) == (1, 1)
    assert look("--wait", 0) == SILENT
    write_study(x.of(pristine, "dwi")[25:], inbox / "second")
    assert "1 lesion" in look().out
    (first,) = results(out)
    write_study(x.of(pristine, "adc", "hbv"), inbox / "third")
    assert "1 lesion" in look().out
    (second,) = results(out)
    assert second.findings["replaces"]["fingerprint"] == first.findings["fingerprint"]


def test_a_bad_study_outdates_its_result_and_is_retried_on_request_or_on_change(small, inbox, out, look, pacs):
    shutil.copytree(small, inbox / "a")
    pacs.down = True
    assert "1 lesion" in look("--send", pacs.target).out
    write_study(x.noise(x.clone(x.of(small_study(), "adc"), 12)), inbox)
    pacs.down = False
    assert "could be the ADC map" in look("--send", pacs.target).err
    assert look("--send", pacs.target) == SILENT
    ((folder, _),) = results(out)
    assert (sorted(statuses(out)), bool(out_of_date(folder))) == (["failed", "unsent"], True)
    assert ["not analysed" in dataset.SeriesDescription.lower() for dataset in pacs.stored] == [True]
    assert look("--retry").status == 1
    assert look("--retry", "unknown").status == 2
    shutil.rmtree(inbox / "12")
    assert look("--send", pacs.target).out.endswith(": sent\n")
    assert (statuses(out), pacs.has_report(folder)) == (["done"], True)


def test_a_half_copied_zip_leaves_no_verdict(small, inbox, out, look, tmp_path):
    whole = Path(shutil.make_archive(tmp_path / "study", "zip", small)).read_bytes()
    (inbox / "Doe^John.zip").write_bytes(whole[: len(whole) // 2])
    assert look() == SILENT
    assert "zip cannot be opened" in look("--wait", 0).err
    (inbox / "Doe^John.zip").write_bytes(whole)
    assert "1 lesion" in look().out
    assert statuses(out) == ["done"]


def test_whatever_might_be_a_case_is_told_once_without_its_name(small, inbox, out, look, monkeypatch):
    def forbid(owner, name, path):
        allowed = getattr(owner, name)

        def guarded(target, *rest, **options):
            if str(target) == str(path):
                raise PermissionError(13, "Permission denied", str(path))
            return allowed(target, *rest, **options)

        monkeypatch.setattr(owner, name, guarded)

    folder = shutil.copytree(small, inbox / "Doe^John")
    (folder / "notes.csv").write_text("Series UID,Study UID\n1,2\n")
    (folder / "Doe locked").mkdir()
    (folder / "Doe secret").write_bytes(b"0" * 200)
    (folder / "Doe cut.zip").write_bytes(b"PK\x03\x04")
    (folder / "Doe.csv").write_text("patient,slide\nA,HE1.tiff\n")
    with zipfile.ZipFile(folder / "Doe outer.zip", "w") as outer:
        outer.writestr("Doe inner.zip", b"PK\x05\x06" + bytes(18))
    tifffile.imwrite(folder / "untiled.tiff", np.full((3000, 3000, 3), 200, np.uint8), compression="zlib")
    forbid(os, "scandir", folder / "Doe locked")
    forbid(builtins, "open", folder / "Doe secret")
    told = look("--wait", 0)
    causes = ("folder cannot be read", "file cannot be read", "cannot be opened", "`case`", "inside a zip", "untiled")
    assert [told.err.count(cause) for cause in causes] == [1] * len(told.err.splitlines())
    assert (told.status, "1 lesion" in told.out) == (1, True)
    (folder / "Doe locked/more").touch()
    (folder / "stray").touch()
    assert look("--wait", 0) == SILENT
    assert sorted(statuses(out)) == ["done", *["failed"] * len(causes)]
    assert (out / "summary.csv").read_text().count("failed") == len(causes)
    assert "Doe" not in told.err + str(status(out)) + (out / "summary.csv").read_text()


def test_the_next_patient_costs_no_unsent_report(inbox, out, look, pacs):
    first, second = x.as_patient(small_study(), 1), x.as_patient(small_study(), 2)
    x.edit(second, StudyInstanceUID=first[0].StudyInstanceUID)
    pacs.down = True
    for number, study in enumerate([first, second]):
        write_study(study, inbox, flat)
        (inbox / "HE1.tiff").write_bytes(slide(number))
        assert look("--send", pacs.target).err.count("not sent") == 2
        assert look("--send", pacs.target) == SILENT
    shutil.rmtree(inbox), inbox.mkdir()
    assert statuses(out) == ["unsent"] * 4
    pacs.down = False
    assert look("--send", pacs.target).out.count(": sent\n") == 4
    assert [pacs.has_report(folder) for folder, _ in results(out)] == [True] * 4
    assert "unsent" not in (out / "summary.csv").read_text()
    assert look("--send", pacs.target) == SILENT


def test_a_result_is_sent_even_if_a_kill_hid_it_and_its_slide_is_gone(inbox, out, look, pacs, monkeypatch):
    def cut_off(case, job):
        run_case(case, job)
        raise KeyboardInterrupt

    run_case = pipeline.run_case
    (inbox / "HE1.tiff").write_bytes(slide(0))
    with monkeypatch.context() as patch:
        patch.setattr(pipeline, "run_case", cut_off)
        assert look("--send", pacs.target).out == ""
    (inbox / "HE1.tiff").write_bytes(slide(1))
    assert len(look("--send", pacs.target).out.splitlines()) == 4
    assert [pacs.has_report(folder) for folder, _ in results(out)] == [True, True]


def test_a_reviewed_result_stays_and_is_told_once(small, inbox, out, look):
    shutil.copytree(small, inbox / "a")
    look()
    assert run("review", inbox / "a", "-o", out, "--reader", "Reader^Rita", "--drop", 1).status == 0
    signed = results(out)
    assert "was reviewed" in look("--sections", "sextant", "--retry", signed[0].folder.name).err
    shutil.copytree(small, inbox / "again")
    assert (look(), results(out)) == (SILENT, signed)


def test_a_steady_inflow_does_not_hold_up_the_sending(inbox, look, pacs, monkeypatch):
    def followed(case, job):
        if len(arrived := list(inbox.iterdir())) < 3:
            (inbox / f"{len(arrived)}.tiff").write_bytes(slide(len(arrived)))
        return run_case(case, job)

    run_case = pipeline.run_case
    monkeypatch.setattr(pipeline, "run_case", followed)
    (inbox / "0.tiff").write_bytes(slide(0))
    assert [line.endswith(": sent") for line in look("--send", pacs.target).out.splitlines()] == [False, True] * 3


def test_a_namesake_does_not_disturb_a_finished_case(inbox, out, look):
    for number, folder in enumerate("ba"):
        (inbox / folder).mkdir()
        (inbox / folder / "HE1.tiff").write_bytes(slide(number))
        assert len(look().out.splitlines()) == 1
    shutil.rmtree(inbox / "a")
    assert look() == SILENT
    assert (owners(out), statuses(out)) == ({(None, 0), (None, 1)}, ["done"] * 2)


@pytest.mark.parametrize("same_uid", [False, True])
def test_a_study_that_is_overwritten_before_it_has_settled_is_told(same_uid, inbox, out, look):
    first, second = x.as_patient(small_study(), 1), x.as_patient(small_study(), 2)
    x.edit(second * same_uid, StudyInstanceUID=first[0].StudyInstanceUID)
    for files in (first, second[:25]):
        write_study(files, inbox, flat)
        assert look("--settle", 3600) == SILENT
    write_study(second, inbox, flat)
    assert f"{first[0].StudyInstanceUID}: its files were overwritten" in look().err
    assert look() == SILENT
    assert (sorted(statuses(out)), results(out)[0].findings["patient_id"]) == (["done", "failed"], "P2")


@pytest.mark.parametrize("share_copied", [0.5, 1])
def test_a_slide_that_is_overwritten_before_it_has_settled_is_not_the_rows(share_copied, inbox, out, look):
    describe(inbox, "a", "A")
    (inbox / "HE1.tiff").write_bytes(slide(0)[: int(share_copied * len(slide(0)))])
    assert look("--settle", 3600) == SILENT
    assert [(one.identity.patient_id, one.status) for one in read_owed(out)] == [("A", "owed")]
    (inbox / "HE1.tiff").write_bytes(slide(1))
    describe(inbox, "b", "B", "next.csv")
    assert "a: its images were overwritten" in look().err
    assert (look(), owners(out)) == (SILENT, {("B", 1)})
    assert [(one.identity.patient_id, one.status) for one in read_owed(out)] == [("A", "failed")]


def test_a_slide_that_grows_while_it_settles_is_the_rows(inbox, out, look):
    describe(inbox, "a", "A")
    for size in (10_000, 30_000):
        (inbox / "HE1.tiff").write_bytes(slide(0)[:size].ljust(len(slide(0)), b"\0"))
        assert look("--settle", 3600) == SILENT
    (inbox / "HE1.tiff").write_bytes(slide(0))
    assert (look().status, owners(out), read_owed(out)) == (0, {("A", 0)}, [])


def test_two_rows_for_one_slide_wait_until_one_is_gone(inbox, out, look):
    (inbox / "HE1.tiff").write_bytes(slide(0))
    describe(inbox, "a", "A")
    describe(inbox, "b", "B", "wrong.csv")
    assert (look().err.count("two patients"), look(), owners(out)) == (2, SILENT, set())
    (inbox / "wrong.csv").unlink()
    assert (look().status, owners(out)) == (0, {("A", 0)})


def test_a_result_that_is_signed_later_is_shown_and_sent(small, inbox, out, look, pacs):
    shutil.copytree(small, inbox / "a")
    look("--send", pacs.target)
    assert run("review", inbox / "a", "-o", out, "--reader", "Reader^Rita", "--drop", 1).status == 0
    ((folder, findings),) = results(out)
    assert [(case["status"], case["message"]) for case in status(out)] == [("unsent", findings["conclusion"])]
    assert look("--send", pacs.target).status == 0
    assert (pacs.has_report(folder), statuses(out), look("--send", pacs.target)) == (True, ["done"], SILENT)


def test_a_file_that_changes_under_a_run_is_taken_again(inbox, out, look, monkeypatch):
    def overtaken(case, job):
        (inbox / "HE1.tiff").write_bytes(slide(1))
        return run_case(case, job)

    run_case = pipeline.run_case
    describe(inbox, "a", "A")
    (inbox / "HE1.tiff").write_bytes(slide(0))
    with monkeypatch.context() as patch:
        patch.setattr(pipeline, "run_case", overtaken)
        assert look() == SILENT
    assert (look(), results(out)) == (SILENT, []), "the row was for the slide that is gone"
    describe(inbox, "b", "B")
    assert look().status == 0
    assert owners(out) == {("B", 1)}


@pytest.mark.parametrize("so_far", [lambda whole: whole[:1000], lambda whole: bytes(len(whole))])
def test_a_row_waits_for_a_copy_that_stalled(so_far, inbox, out, look):
    describe(inbox, "a", "A")
    (inbox / "HE1.tiff").write_bytes(so_far(slide(0)))
    assert look().out == ""
    (inbox / "HE1.tiff").write_bytes(slide(0))
    assert (look().status, owners(out)) == (0, {("A", 0)})


@pytest.mark.parametrize(
    "option", ["patient", "accession", "specimen", "psa", "age", "treated", "biopsy-site", "cores"]
)
def test_options_that_describe_one_case_are_refused(option, out, look, tmp_path):
    flag = option == "treated"
    (tmp_path / "watch.toml").write_text(f"{option} = {'true' if flag else 50}")
    for done in (look(f"--{option}", *["50"] * (not flag)), look("--config", tmp_path / "watch.toml")):
        assert (done.status, "cohort CSV" in done.err, out.exists()) == (2, True, False)


@pytest.mark.parametrize("row_first", [True, False])
def test_a_cohort_in_the_inbox_describes_its_cases(row_first, small, inbox, out, look):
    def images():
        (inbox / "HE1.tiff").write_bytes(slide(0))
        shutil.copytree(small, inbox / "mr")

    def cohort():
        (inbox / "lists").mkdir()
        rows = f"case,slide,study,patient,accession,psa\ncore,../HE1.tiff,,A,B27,\nscan,,{inbox}/mr,,,7\n"
        (inbox / "lists/today.csv").write_text(rows)

    for arrive in (cohort, images) if row_first else (images, cohort):
        arrive()
        assert look().status == 0
    found = {result.folder.name: result.findings for result in results(out)}
    assert (found["core"]["patient_id"], found["core"]["accession"]) == ("A", "B27")
    assert found["scan"]["settings"]["psa"] == 7
    assert statuses(out) == ["done"] * (2 if row_first else 4)
    with open(inbox / "lists/today.csv", "a") as rows:
        rows.write("later,../HE2.tiff,,A\nfar,../../HE1.tiff\n")
    told = look()
    assert (told.out, told.err.count("\n"), "far: its `slide` lies outside" in told.err) == ("", 1, True)
    assert {(f.identity.case, f.identity.patient_id) for f in read_owed(out)} == {("later", "A"), ("far", None)}
    shutil.rmtree(inbox / "lists")
    assert look() == SILENT
    (inbox / "HE1.tiff").unlink()
    (inbox / "old.csv").write_text("case,slide,patient,accession\ncore,HE1.tiff,A,B27\n")
    assert look("--wait", 0) == SILENT, "a row that has run does not wait for its slide again"


@pytest.mark.parametrize("cohort", ["cohort.csv", "next.csv"])
@pytest.mark.parametrize("row_first", [True, False])
def test_a_row_never_labels_another_patients_slide(row_first, cohort, inbox, out, look):
    (inbox / "HE1.tiff").write_bytes(slide(0))
    describe(inbox, "a", "A")
    look()
    steps = [lambda: describe(inbox, "b", "B", cohort), lambda: (inbox / "HE1.tiff").write_bytes(slide(1))]
    steps[not row_first]()
    assert (look(), look("--retry"), sorted(statuses(out))) == (SILENT, SILENT, ["done", "waiting"])
    steps[row_first]()
    assert look().status == 0
    assert look("--wait", 0) == SILENT
    assert (owners(out), statuses(out)) == ({("A", 0), ("B", 1)}, ["done"] * 2)
    (inbox / "HE1.tiff").write_bytes(slide(2))
    assert "replaced after this row was used" in look("--wait", 0).err
    assert owners(out) == {("A", 0), ("B", 1)}
    assert look("--retry", "b").status == 0
    assert owners(out) == {("A", 0), ("B", 2)}


def test_refusals_are_told_once_and_tried_ever_more_rarely(inbox, out, look, pacs, monkeypatch):
    def tries_at(*seconds):
        before = len(pacs.offered)
        for clock[0] in seconds:
            assert look("--send", pacs.target) == SILENT
        return len(pacs.offered) - before

    clock = [0]
    monkeypatch.setattr(outbox, "time", type("Clock", (), {"time": lambda: 2e9 + clock[0]}))
    (inbox / "HE1.tiff").write_bytes(slide(0))
    pacs.answer = lambda _: NO_ROOM
    assert "not sent" in look("--send", pacs.target).err
    each = len(pacs.offered)
    assert [tries_at(*s) / each for s in ([600], [660, 890], [900], [10_000], [10_890], [10_900])] == [1, 0, 1, 1, 0, 1]
    pacs.answer, clock[0] = lambda _: CANNOT_UNDERSTAND, 20_000
    assert "not sent" in look("--send", pacs.target).err
    pacs.answer = lambda _: 0
    assert (tries_at(30_000, 100_000), statuses(out)) == (0, ["unsent"])
    assert look("--send", pacs.target, "--retry").out.endswith(": sent\n")


def test_the_state_betrays_no_one_and_format_1_is_taken_over(small, inbox, out, look, pacs):
    """The state of format 1 is the stored sample, with its finished case made this inbox's, and unsent."""
    shutil.copytree(small, inbox / "Doe^John")
    assert run("detect", inbox, "-o", out).status == 0
    ((folder, findings),) = results(out)
    header = small_study()[0]
    secrets = [header.PatientID, str(header.PatientName).casefold(), "19500101", "Doe^John"]
    digests = [hashlib.sha256(secret.encode()).hexdigest()[:12] for secret in secrets]
    with sqlite3.connect(out / state.NAME) as old:
        old.executescript((Path(__file__).parents[2] / "fixtures/watch-1.sql").read_text())
        old.execute("PRAGMA secure_delete = OFF")
        old.execute("DELETE FROM images")  # which leaves them in free pages
        for path in inbox.rglob("*.dcm"):
            stamp = "{0.st_size} {0.st_mtime_ns} {0.st_ctime_ns}".format(path.stat())
            old.execute("INSERT INTO files VALUES (?, ?)", [bytes(path), stamp])
            old.execute("INSERT INTO images VALUES (?, '', ?, '1.2', ?)", [bytes(path), findings["case"], str(digests)])
        query = "UPDATE cases SET name = ?, folder = ?, status = 'unsent' WHERE status = 'done'"
        old.execute(query, [findings["case"], str(folder)])
    old.close()
    original = (out / state.NAME).read_bytes()
    for step in itertools.count(1):  # a kill at any point of the migration leaves the rest to the next run
        (out / state.NAME).write_bytes(original)
        finished = run_killed(step, out, "watch", "--status")[0] == 0
        assert statuses(out) == ["unsent", "waiting"]
        stored = (out / state.NAME).read_bytes()
        assert not [text for text in (*secrets, *digests, "fbeae7c18667") if text.encode() in stored]
        assert sqlite3.connect(out / state.NAME).execute("PRAGMA freelist_count").fetchone() == (0,)
        if finished:
            break
    done = look("--send", pacs.target, "--sections", "sextant")
    assert (done.status, done.out.partition(" ")[2], done.err) == (0, f"INFO delivery: {folder}: sent\n", "")
    (inbox / "HE1.tiff").write_bytes(slide(0))
    describe(inbox, "a", "Doe^John")
    assert look().status == 0
    assert not [text for text in (*secrets, *digests) if text.encode() in (out / state.NAME).read_bytes()]


def test_options_from_a_file(small, tmp_path, pacs):
    config = tmp_path / "watch.toml"
    choices = 'sections = "sextant"\nexport = ["rtstruct", "stl"]'
    config.write_text(f'inbox = "{small}"\nout = "out"\nonce = true\nsettle = 9000\n{choices}')
    assert run("watch", "--config", config) == SILENT
    assert run("watch", "--config", config, "--settle", 0).status == 0
    ((_, findings),) = results(tmp_path / "out")
    assert (len(findings["sections"]), findings["settings"]["export"]) == (6, ["rtstruct", "stl"])
    for mistake, cause in (
        ("setle = 5", "no option `setle`"),
        ("settle = -1", "--settle"),
        ('once = "no"', "true or false"),
        (f'send = ["{pacs.target}", "{pacs.target}"]', "not a list"),
    ):
        config.write_text(mistake)
        done = run("watch", small, "-o", tmp_path / "out", "--config", config)
        assert done.status == 2
        assert cause in done.err


def test_out_may_not_lie_in_the_inbox(inbox):
    assert run("watch", inbox, "-o", inbox / "out", "--once").status == 2
    assert not list(inbox.iterdir())


def watcher(inbox, out, *options, **arguments):
    command = [*COMMAND, "watch", inbox, "-o", out, "--settle", "0", *options]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **arguments)


def test_overlapping_runs_report_a_case_once_and_polling_stops_on_sigterm(inbox, out, tmp_path):
    runs = [watcher(inbox, out, "--poll", "0.1") for _ in range(3)]
    # Python sets its handler for SIGTERM, bit 15 of this mask, before the first look.
    handlers = [Path(f"/proc/{process.pid}/status") for process in runs]
    wait_until(lambda: all(int(path.read_text().split("SigCgt:")[1].split()[0], 16) >> 14 & 1 for path in handlers))
    (tmp_path / "HE1.tiff").write_bytes(slide(0))
    (tmp_path / "HE1.tiff").rename(inbox / "HE1.tiff")
    wait_until(lambda: results(out) and statuses(out) == ["done"])
    for process in runs:
        process.send_signal(signal.SIGTERM)
    lines = [line for process in runs for line in process.communicate(timeout=60)[0].splitlines()]
    assert sorted(line.split()[2] for line in lines) == ["result:", *["start:"] * 3, *["stop:"] * 3]
    assert [process.returncode for process in runs] == [0, 0, 0]


@pytest.mark.parametrize("limit_bytes", [5_000, 60_000])
def test_a_full_disk_loses_nothing(limit_bytes, inbox, out, look):
    """The small limit stops the state file, and the large one a result."""
    (inbox / "HE1.tiff").write_bytes(slide(0))
    process = watcher(
        inbox, out, "--once", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit_bytes,) * 2)
    )
    said = process.communicate()[0]
    assert ("free some space" in said, "ERROR failure: HE1:" in said) == (True, limit_bytes > 5_000)
    assert (process.returncode, results(out)) == (1, [])
    assert "(score " in look().out


def test_kill_9_at_every_step(inbox, tmp_path):
    """Kill a run before each of its writes in turn, and let the next one finish."""
    for number in (1, 3):
        (inbox / f"{number}.tiff").write_bytes(slide(number))
    words = ("watch", inbox, "--once", "--settle", 0)
    assert run(*words, "-o", tmp_path / "undisturbed").status == 0
    expected = [result.findings for result in results(tmp_path / "undisturbed")]
    for step in itertools.count(1):
        out = tmp_path / f"round{step}"
        ended, said = run_killed(step, out, *words)
        assert all(is_intact(folder, read_manifest(folder)) for folder in out.glob("[!.]*/"))
        done = run(*words, "-o", out)
        said = [line.split()[3] for line in said + done.out.splitlines() if " start: " not in line]
        assert (done.status, done.err, statuses(out)) == (0, "", ["done", "done"])
        assert [result.findings for result in results(out)] == expected
        assert len(set(said)) == len(said) <= 2
        assert (out / "summary.csv").read_text().count("done") == 2
        assert not list(out.glob(".*.pcadtool-*"))
        if ended != -signal.SIGKILL:
            break
    assert (ended, step > 20) == (0, True)
