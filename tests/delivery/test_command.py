"""`pcadtool send`, on sound and unsound folders, and against servers that we did not write."""

import base64
import contextlib
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import pydicom
import pytest
from pydicom import uid

from pcadtool.delivery import Archive, NotSentError, owed
from pcadtool.delivery.receipts import RECEIPTS
from pcadtool.store.manifest import MANIFEST
from pcadtool.store.marks import OUT_OF_DATE
from tests.delivery.small import names, small_result, written
from tests.support.archive import OLD_CLASSES, Pacs, Reply
from tests.support.orthanc import Orthanc, Storescp
from tests.support.running import free_port, run, snapshot

LOGIN = {"Authorization": "Basic " + base64.b64encode(b"user:secret").decode()}
OLD_PROFILE = """\
[[TransferSyntaxes]]
[Implicit]
TransferSyntax1 = LittleEndianImplicit
[[PresentationContexts]]
[Old]
PresentationContext1 = VerificationSOPClass\\Implicit
PresentationContext2 = EnhancedSRStorage\\Implicit
PresentationContext3 = SecondaryCaptureImageStorage\\Implicit
PresentationContext4 = SegmentationStorage\\Implicit
[[Profiles]]
[Old]
PresentationContexts = Old
"""


@pytest.fixture(scope="module")
def orthanc():
    users = {"AuthenticationEnabled": True, "RegisteredUsers": {"user": "secret"}}
    # Unix sockets need a shorter path than pytest's.
    with tempfile.TemporaryDirectory() as folder, contextlib.closing(Orthanc(Path(folder), **users)) as server:
        yield server


def target(protocol, port):
    return f"dicom://ORTHANC@127.0.0.1:{port}" if protocol == "dicom" else f"http://127.0.0.1:{port}/dicom-web"


def test_orthanc_gets_a_result_that_waited_for_it(protocol, orthanc, study, whole, monkeypatch):
    def held():
        return orthanc.request("/instances?expand", headers=LOGIN)

    orthanc.request("/tools/bulk-delete", json.dumps({"Resources": [one["ID"] for one in held()]}).encode(), LOGIN)
    monkeypatch.setenv("PCADTOOL_SEND_USER", "user")
    monkeypatch.setenv("PCADTOOL_SEND_PASSWORD", "secret")
    port, before = free_port(), snapshot(whole)
    words = ("detect", study, "-o", whole.parent, "--secondary-capture", "--send", target(protocol, port))
    down = run(*words)
    assert down.status == 1
    assert "not sent: 127.0.0.1 cannot be reached" in down.err
    orthanc.listen(protocol, port)
    assert run("send", "--check", "--to", target(protocol, port)).status == 0
    assert not held()
    assert run(*words).status == 0
    assert {one["MainDicomTags"]["SOPInstanceUID"] for one in held()} == written(whole)
    assert all(snapshot(whole)[path] == before[path] for path in whole.glob("report.*")), "it was computed again"
    (whole / RECEIPTS).unlink()
    assert run("send", whole, "--to", target(protocol, port)).status == 0, "duplicates are no failure"


def test_orthanc_turns_away_wrong_credentials_and_titles(orthanc, folder):
    wrong = {
        target("http", orthanc.http_port): "HTTP 401; check PCADTOOL_SEND_USER",
        f"dicom://OTHER@127.0.0.1:{orthanc.listen('dicom')}": "association (called ae title not recognised)",
    }
    for address, cause in wrong.items():
        for words in (["--check"], [folder]):
            done = run("send", *words, "--to", address)
            assert done.status == 1
            assert cause in done.err


def test_an_old_storescp_gets_the_findings(whole, tmp_path):
    (tmp_path / "old.cfg").write_text(OLD_PROFILE)
    with contextlib.closing(Storescp(tmp_path / "pacs", "--config-file", tmp_path / "old.cfg", "Old")) as storescp:
        check = run("send", "--check", "--to", storescp.target)
        done = run("send", whole, "--to", storescp.target)
    assert (check.status, done.status) == (0, 0)
    assert [line.split()[0] for line in check.out.splitlines() if " yes " in line] == ["sr", "seg", "pictures"]
    received = {dataset.SOPInstanceUID: dataset for dataset in map(pydicom.dcmread, (tmp_path / "pacs").iterdir())}
    assert sum(dataset.SOPClassUID == uid.EnhancedSRStorage for dataset in received.values()) == 2
    lesions = pydicom.dcmread(whole / "lesions.dcm")
    assert (received[lesions.SOPInstanceUID].pixel_array == lesions.pixel_array).all()


def test_check_sends_nothing_and_fails_where_no_report_could_arrive(folder):
    before = snapshot(folder)
    with Pacs(classes=OLD_CLASSES) as old, Pacs(classes={uid.MRImageStorage}) as useless, Pacs("http") as web:
        done = [run("send", folder, "--check", "--to", pacs.target) for pacs in (old, useless, web)]
    assert [one.status for one in done] == [0, 1, 0]
    assert "no Comprehensive 3D SR Storage sr yes Comprehensive SR Storage" in " ".join(done[0].out.split())
    assert not old.offered + useless.offered + web.offered
    assert snapshot(folder) == before


@pytest.mark.parametrize(
    ("search", "store", "status"),
    [
        (Reply(403), Reply(400), 0),
        (Reply(403), Reply(403), 1),
        (Reply(404), Reply(404), 1),
        (Reply(200, b"<html>"), Reply(200, b"<html>"), 1),
        (Reply(503), Reply(503), 1),
    ],
)
def test_check_tells_a_dicomweb_service_from_other_servers(search, store, status):
    with Pacs("http") as pacs:
        pacs.replies = {"GET": search, "POST": store}
        assert run("send", "--check", "--to", pacs.target).status == status


def test_send_only_picks_kinds(folder):
    with Pacs("http") as pacs:
        assert run("send", folder, "--to", pacs.target, "--send-only", "SR, map").status == 0
        assert names(pacs.stored) == ["probability", "report"]
        wrong = run("send", folder, "--to", pacs.target, "--send-only", "sr,html")
        assert wrong.status == 2
        assert "'html' is not one of sr, pdf, seg" in wrong.err
        assert run("send", folder, folder.parent, "--to", pacs.target).out == f"{folder}: sent 2 objects\n"


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        (OUT_OF_DATE, b"the study changed", "out of date"),
        ("lesions.dcm", b"other", "removed or changed"),
        (MANIFEST, b"{", "removed or changed"),
        (MANIFEST, b'{"format": 1, "command": "detect", "fingerprint": "a"}', "has no DICOM"),
        (RECEIPTS, b"\xff[", "damaged"),
        (RECEIPTS, b'{"a": 1}', "damaged"),
        (RECEIPTS, b'{"format": 3}', "upgrade"),
    ],
)
def test_an_unsound_folder_is_not_sent_and_holds_up_no_other(name, content, cause, folder):
    other = small_result(folder.with_name("other"))
    (folder / name).write_bytes(content)
    with Pacs("http") as pacs:
        done = run("send", folder.parent, "--to", pacs.target)
    assert (done.status, pacs.uids) == (1, written(other))
    (line,) = done.err.splitlines()
    assert cause in line
    assert (folder / name).read_bytes() == content


def test_what_is_no_result_is_a_wrong_call(tmp_path):
    (tmp_path / "input").mkdir()
    (tmp_path / "input" / MANIFEST).write_text('{"format": 1, "command": "demo"}')
    for words in ([], [tmp_path], [tmp_path / "missing"], [tmp_path / "input" / MANIFEST]):
        assert run("send", *words, "--to", "http://127.0.0.1:1").status == 2


def test_a_result_that_is_replaced_or_stopped_on_the_way_stays_owed(folder):
    with Pacs("http") as pacs:
        with pytest.raises(NotSentError, match="interrupted"):
            Archive.parse(pacs.target).deliver(folder, stopping=lambda: bool(pacs.stored))
        assert (names(pacs.stored), "interrupted" in owed(folder)) == (["report"], True)
        first = written(folder)
        pacs.answer = lambda _: small_result(folder, "second") and 0
        with pytest.raises(NotSentError, match="replaced while"):
            Archive.parse(pacs.target).deliver(folder)
    assert pacs.uids < first
    assert owed(folder)


def test_asking_what_is_owed_loads_nothing_heavy(folder):
    program = (
        "import pathlib, sys; from pcadtool.delivery import Archive, owed;"
        "Archive.parse('https://127.0.0.1'); owed(pathlib.Path(sys.argv[1]));"
        "print({'pydicom', 'numpy', 'pynetdicom', 'urllib3', 'ssl'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", program, folder], capture_output=True, text=True).stdout == "set()\n"


def test_detect_sends_the_picked_kinds_and_its_summary_says_what_is_owed(study, whole):
    small_result(whole.with_name("other"))
    with Pacs("http", answer=lambda _: 0xA700) as pacs:
        words = ("detect", study, "-o", whole.parent, "--secondary-capture", "--send-only", "sr", "--send", pacs.target)
        assert run(*words).status == 1
        assert "not sent: the archive refused 2 of 2" in (whole.parent / "summary.csv").read_text()
        pacs.answer = lambda _: 0
        assert run("send", whole, "--to", pacs.target, "--send-only", "sr").status == 0
    assert "not sent" not in (whole.parent / "summary.csv").read_text()
    assert {dataset.Modality for dataset in pacs.offered} == {"SR"}
