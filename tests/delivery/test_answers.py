"""What becomes of a result under each answer that an archive can give."""

import json
import socket
import socketserver
import threading
import time

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from pydicom import dcmread, uid
from pynetdicom import evt

from pcadtool.delivery import Archive, NotSentError, UnreachableError, owed
from pcadtool.delivery.answers import refusal
from pcadtool.delivery.web_reply import read_reply
from pcadtool.results.headers import item
from tests.delivery.small import names, only, small_result, written
from tests.support.archive import DROP, STALL, Flaky, Pacs, Reply, stow_body
from tests.support.orthanc import relay
from tests.support.running import free_port, run

pytestmark = pytest.mark.filterwarnings("error::pytest.PytestUnhandledThreadExceptionWarning")
XML = """<?xml version="1.0"?><NativeDicomModel xmlns="http://dicom.nema.org/PS3.19/models/NativeDICOM">
<DicomAttribute tag="{}" vr="SQ"><Item number="1">
<DicomAttribute tag="00081155" vr="UI"><Value number="1">{}</Value></DicomAttribute>
<DicomAttribute tag="00081197" vr="US"><Value number="1">{}</Value></DicomAttribute>
</Item></DicomAttribute></NativeDicomModel>"""


def failure(pacs, folder):
    with pytest.raises(NotSentError) as caught:
        Archive.parse(pacs.target).deliver(folder)
    assert owed(folder) == str(caught.value)
    return caught.value


@pytest.mark.parametrize("code", [0x0111, 45070])
def test_already_stored_is_delivered(protocol, code, folder):
    with Pacs(protocol, answer=lambda _: code) as pacs:
        assert run("send", folder, "--to", pacs.target) == (0, f"{folder}: sent 4 objects\n", "")
        assert run("send", folder, "--to", pacs.target) == (0, f"{folder}: already sent\n", "")
    assert len(pacs.offered) == 4
    assert owed(folder) == ""


@pytest.mark.parametrize(("code", "lasting"), [(0xA700, False), (0x0110, False), (0xA900, True), (0xC000, True)])
def test_one_refused_object_holds_up_no_other_and_is_sent_again_alone(protocol, code, lasting, folder):
    with Pacs(protocol, answer=only("lesions", code)) as pacs:
        error = failure(pacs, folder)
        assert (error.lasting, error.sent) == (lasting, 3)
        assert "refused 1 of 4 objects" in str(error)
        assert f"0x{code:04X}" in str(error)
        pacs.answer, pacs.offered = lambda _: 0, []
        Archive.parse(pacs.target).deliver(folder)
    assert names(pacs.offered) == ["lesions"]


def test_implicit_vr_stays_for_c_store_and_is_converted_for_stow(protocol, folder):
    with Pacs(protocol) as pacs:
        Archive.parse(pacs.target).deliver(small_result(folder, syntax=uid.ImplicitVRLittleEndian))
    assert {dataset.file_meta.TransferSyntaxUID.is_implicit_VR for dataset in pacs.stored} == {protocol == "dicom"}
    assert pacs.stored[0] == dcmread(folder / "report.dcm")


def test_a_warning_is_stored_but_a_failure_reason_in_that_range_is_not(folder):
    with Pacs(answer=lambda _: 0xB000) as pacs:
        assert Archive.parse(pacs.target).deliver(folder).sent == 4
    with Pacs("http", answer=lambda _: 45071) as pacs:
        assert not failure(pacs, folder).lasting


@pytest.mark.parametrize("fault", [DROP, STALL])
def test_an_object_that_breaks_the_connection_holds_up_nobody(protocol, fault, folder, monkeypatch):
    monkeypatch.setenv("PCADTOOL_SEND_TIMEOUT", "2")
    other = small_result(folder.with_name("later"), patient="P2")

    def answer(dataset):
        return fault if (dataset.PatientID, dataset.SeriesDescription) == ("P1", "report") else 0

    with Pacs(protocol, answer=answer) as pacs:
        done = run("send", folder.parent, "--to", pacs.target)
    assert (done.status, done.out) == (1, f"{other}: sent 4 objects\n")
    assert "did not confirm 1 of 4 objects" in done.err
    assert len(pacs.stored) == 7


def test_a_run_gives_up_on_a_mute_archive_but_bad_patients_do_not_keep_others_out_for_good(tmp_path):
    folders = [small_result(tmp_path / f"case-{n}", patient="bad" if n < 3 else "good") for n in range(4)]
    with Pacs("http", answer=lambda dataset: DROP if dataset.PatientID == "bad" else 0) as pacs:
        assert "stopped answering" in run("send", tmp_path, "--to", pacs.target).err.splitlines()[-1]
        assert not pacs.stored
        run("send", tmp_path, "--to", pacs.target)
    assert pacs.uids == written(folders[3])


def test_an_outage_costs_one_attempt_however_many_results_wait(protocol, tmp_path):
    folders = [small_result(tmp_path / f"case-{n}") for n in range(3)]
    with Pacs(protocol) as pacs:
        pacs.down, archive = True, Archive.parse(pacs.target)
        for folder in folders:
            with pytest.raises(UnreachableError, match="cannot be reached"):
                archive.deliver(folder)
        assert len(pacs.requests) == {"dicom": 1, "http": 2}[protocol]
        pacs.down = False
        assert run("send", tmp_path, "--to", pacs.target).status == 0
    assert len(pacs.uids) == 12


def test_an_archive_that_is_off_or_silent(protocol, folder, monkeypatch):
    monkeypatch.setenv("PCADTOOL_SEND_TIMEOUT", "0.2")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        for port in (free_port(), silent.getsockname()[1]):
            target = f"{protocol}://{'PACS@' * (protocol == 'dicom')}127.0.0.1:{port}"
            with pytest.raises(UnreachableError, match=r"127\.0\.0\.1 cannot be reached"):
                Archive.parse(target).deliver(folder)


@pytest.mark.parametrize(
    "reply",
    [
        lambda d: Reply(200, stow_body(d), [("Content-Type", "application/dicom+json; charset=UTF-8")]),
        lambda d: Reply(200, stow_body(d)),
        lambda d: Reply(202, b"[" + stow_body(d) + b"]", [("Content-Type", "application/json")]),
        lambda d: Reply(200, XML.format("00081199", d.SOPInstanceUID, 0).encode()),
        lambda d: Reply(409, XML.format("00081198", d.SOPInstanceUID, 273).encode()),
        lambda d: Reply(200, f"--b\r\n\r\n{XML.format('00081199', d.SOPInstanceUID, 0)}\r\n--b--".encode()),
    ],
    ids=["charset", "no type", "array", "xml", "xml duplicate", "xml in parts"],
)
def test_stow_replies_that_say_stored(reply, folder):
    with Pacs("http", answer=reply) as pacs:
        assert Archive.parse(pacs.target).deliver(folder).sent == 4
    assert {(path, headers["Host"]) for _, path, headers in pacs.requests} == {
        ("/dicom-web/studies", f"127.0.0.1:{pacs.port}")
    }


@pytest.mark.parametrize(
    ("reply", "lasting"),
    [
        (Reply(409), True),
        (Reply(409, XML.format("00081198", "1.2.3", 273).encode()), True),
        (Reply(200), True),
        (Reply(200, XML.format("00081199", "1.2.3", 0).encode()), True),
        (Reply(200, b"<html>Please log in</html>"), False),
        (Reply(202, b'{"00081198": {"vr": "SQ", "Value": [{"00081197": {"vr": "US", "Value": [272]}}]}}'), False),
        (Reply(413), True),
        (Reply(503), False),
    ],
)
def test_stow_replies_that_do_not(reply, lasting, folder):
    with Pacs("http", answer=lambda _: reply) as pacs:
        error = failure(pacs, folder)
    assert "refused 4 of 4" in str(error)
    assert (error.lasting, error.sent) == (lasting, 0)


@pytest.mark.parametrize("status", [307, 401, 404, 429, 503])
def test_stow_answers_that_end_the_run(status, folder):
    with Pacs("http") as elsewhere:
        headers = [("Location", f"{elsewhere.target}/studies"), ("Retry-After", "120")]
        with Pacs("http", answer=lambda _: Reply(status, headers=headers)) as pacs:
            error = failure(pacs, folder)
    assert isinstance(error, UnreachableError)
    assert f"HTTP {status}" in str(error)
    assert (error.retry_after_s, len(pacs.requests), elsewhere.requests) == (120, 1, [])


@pytest.mark.parametrize("code", [0xA771, 0xA777, 0xA778, 0xA779, 0xA77B])
def test_dcm4chees_refusals_last_and_are_explained_without_names(protocol, code, folder):
    comment = "Patient NAME differs\tfrom Roe^Kim (4711) in the archive"

    def answer(dataset):
        if protocol == "dicom":
            return item(Status=code, ErrorComment=comment)
        return Reply(409, stow_body(dataset, code), [("Warning", comment)])

    with Pacs(protocol, answer=answer) as pacs:
        error = failure(pacs, folder)
    assert error.lasting
    assert f'0x{code:04X} "Patient ... differs from ... ... in the archive"' in str(error)


@pytest.mark.parametrize(
    ("comment", "shown"),
    [
        ("Study belongs to Kim ROE", "Study belongs to ... ..."),
        ("Müller, Zoë has this AccessionNumber", "... ... has this AccessionNumber"),
        ("Conflicting patient [佐藤 花子] or O'Neil", "Conflicting patient ... ... or ..."),
        ("Subsequent occurrence of rejected Object", "Subsequent occurrence of rejected Object"),
        ("Patient ID missing in object.", "Patient ID missing in object."),
        ("Refused: Out of Resources", "Refused: Out of Resources"),
    ],
)
def test_a_comment_loses_another_patients_name_however_it_is_written(comment, shown):
    assert refusal(0xA779, "status", comment, item(PatientName="Doe^John")).cause == f'status 0xA779 "{shown}"'


def test_an_archive_that_answers_only_in_xml(folder):
    def answer(dataset):
        if pacs.requests[-1][2]["Accept"] != "application/dicom+xml":
            return Reply(406)
        return Reply(200, XML.format("00081199", dataset.SOPInstanceUID, 0).encode())

    with Pacs("http", answer=answer) as pacs:
        assert Archive.parse(pacs.target).deliver(folder).sent == 4
    assert len(pacs.requests) == 5, "it is asked for JSON only once"


def attribute(values):
    return st.lists(values, max_size=2).map(lambda value: {"Value": value})


NAMING = st.dictionaries(
    st.sampled_from(["00081155", "00081150", "00081197"]), attribute(st.sampled_from(["1.2.3", "1.2.30", 272, None]))
)
SEQUENCES = st.sampled_from(["00081198", "00081199", "0008119A", "00081155"])


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(st.dictionaries(SEQUENCES, attribute(NAMING | st.just("1.2.3")) | st.just("1.2.3")))
@example({"00081199": {"Value": [{"00081155": {"Value": ["1.2.3"]}}]}})
@example({"00081198": {"Value": [{"00081155": {"Value": ["1.2.3"]}}]}})
@example({"00081199": {"Value": [{"00081150": {"Value": ["1.2.3"]}}]}})
def test_no_reply_is_taken_for_a_receipt_by_accident(content):
    """The UID may stand anywhere. Only as a Referenced SOP Instance UID among the stored is it a receipt."""
    reply = read_reply(json.dumps(content).encode())
    stored = content.get("00081199")
    named = [one.get("00081155") for one in stored["Value"] if one != "1.2.3"] if isinstance(stored, dict) else []
    is_listed = any(one["Value"][:1] == ["1.2.3"] for one in named if one)
    assert reply is None or ("1.2.3" in reply.stored) == is_listed


def test_an_upload_may_take_longer_than_the_time_out(protocol, tmp_path, monkeypatch):
    """The link needs at least 3 s for the map, twice the time-out, but never stands still."""
    monkeypatch.setattr("pcadtool.delivery.settings.ArchiveSettings.patience_s", lambda *_: 1.5)
    folder = small_result(tmp_path / "case", map_bytes=40 << 20)

    class Slow(socket.socket):
        def sendall(self, data):
            time.sleep(3 * len(data) / (40 << 20))
            super().sendall(data)

    def connect():
        connection = Slow()
        connection.connect(("127.0.0.1", pacs.port))
        return connection

    with Pacs(protocol, pixels=False) as pacs:
        if protocol == "dicom":
            pacs.server.ae.maximum_pdu_size = 0  # no limit
        with relay(socketserver.ThreadingTCPServer, ("127.0.0.1", 0), connect) as link:
            link.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 17)
            done = run("send", folder, "--to", pacs.target.replace(str(pacs.port), str(link.server_address[1])))
            link.shutdown()
    assert (done.status, done.err) == (0, "")
    assert pacs.uids == written(folder)


def test_an_archive_that_stops_reading_does_not_hold_us_for_ever(tmp_path, monkeypatch):
    monkeypatch.setattr("pcadtool.delivery.settings.ArchiveSettings.patience_s", lambda *_: 0.3)
    folder, freed = small_result(tmp_path / "case", map_bytes=40 << 20), threading.Event()
    with Pacs() as pacs:
        pacs.server.bind(evt.EVT_DATA_RECV, lambda event: len(event.data) > 1 << 16 and freed.wait())
        try:
            with pytest.raises(NotSentError, match="did not confirm 1 of 1"):
                Archive.parse(pacs.target, ["map"]).deliver(folder)
        finally:
            freed.set()


def test_a_flaky_archive_ends_with_every_report(protocol, tmp_path, monkeypatch):
    monkeypatch.setenv("PCADTOOL_SEND_TIMEOUT", "0.3")
    folders = [small_result(tmp_path / f"case-{n}") for n in range(4)]
    with Flaky(3, protocol, rate=0.6) as pacs:
        while run("send", tmp_path, "--to", pacs.target).status:
            assert len(pacs.offered) < 1000
    assert all(pacs.has_report(folder) and not owed(folder) for folder in folders)
    assert len(pacs.faults) >= 3
