import base64
import contextlib
import http.server
import json
import shutil
import socket
import tempfile
import threading
from pathlib import Path

import pydicom
import pytest
from pynetdicom import AE, AllStoragePresentationContexts, evt

from pcadtool.batch.delivery import Archive
from pcadtool.errors import OutputError
from tests.support.orthanc import Orthanc
from tests.support.running import call, free_port, run, snapshot

LOGIN = {"Authorization": "Basic " + base64.b64encode(b"user:secret").decode()}


@pytest.fixture(autouse=True)
def _no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture
def orthanc():
    users = {"AuthenticationEnabled": True, "RegisteredUsers": {"user": "secret"}}
    # Unix sockets need a shorter path than pytest's.
    with tempfile.TemporaryDirectory() as folder, contextlib.closing(Orthanc(Path(folder), **users)) as server:
        yield server


@pytest.fixture
def login(monkeypatch, tmp_path):
    (tmp_path / "password").write_text("secret\n")
    monkeypatch.setenv("PCADTOOL_SEND_USER", "user")
    monkeypatch.setenv("PCADTOOL_SEND_PASSWORD_FILE", str(tmp_path / "password"))


@pytest.fixture
def folder(result, tmp_path):
    return shutil.copytree(result.folder, tmp_path / "out" / result.folder.name)


def stored(orthanc):
    return {item["MainDicomTags"]["SOPInstanceUID"] for item in orthanc.request("/instances?expand", headers=LOGIN)}


def written(folder):
    return {pydicom.dcmread(path).SOPInstanceUID for path in folder.glob("*.dcm")}


def target(scheme, port):
    return (
        f"{scheme}://ORTHANC@127.0.0.1:{port}"
        if scheme.startswith("dicom")
        else f"{scheme}://127.0.0.1:{port}/dicom-web"
    )


@pytest.mark.parametrize("protocol", ["dicom", "http"])
@pytest.mark.usefixtures("login")
def test_results_wait_for_the_archive_and_are_not_computed_again(protocol, orthanc, study, folder):
    port, before = free_port(), snapshot(folder)
    words = ("detect", study, "-o", folder.parent, "--secondary-capture", "--send", target(protocol, port))
    down = run(*words)
    assert down.status == 1
    assert "not sent: 127.0.0.1 cannot be reached" in down.err
    orthanc.listen(protocol, port)
    assert run(*words).status == 0
    assert stored(orthanc) == written(folder)
    assert len(written(folder)) == 8
    assert before.items() <= snapshot(folder).items()


@pytest.mark.parametrize("protocol", ["dicom", "http"])
@pytest.mark.usefixtures("login")
def test_tls_needs_a_trusted_certificate(protocol, orthanc, folder, tmp_path, monkeypatch):
    certificate, key = tmp_path / "certificate", tmp_path / "key"
    names = ("-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1")
    assert (
        call(
            "openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", *names, "-keyout", key, "-out", certificate
        ).status
        == 0
    )
    secure = target(f"{protocol}s", orthanc.listen(protocol, tls=(certificate, key)))
    with pytest.raises(OutputError, match="not trusted"):
        Archive.parse(secure).deliver(folder)
    assert not stored(orthanc)
    monkeypatch.setenv("PCADTOOL_SEND_CA", str(certificate))
    Archive.parse(secure).deliver(folder)
    assert stored(orthanc) == written(folder)


def test_wrong_credentials_and_titles(orthanc, folder):
    with pytest.raises(OutputError, match="HTTP 401"):
        Archive.parse(target("http", orthanc.http_port)).deliver(folder)
    with pytest.raises(OutputError, match="rejected the association"):
        Archive.parse(f"dicom://OTHER@127.0.0.1:{orthanc.listen('dicom')}").deliver(folder)


def test_only_refused_objects_are_sent_again(folder):
    received, refused = [], {"SEG"}

    def store(event):
        received.append(event.dataset.Modality)
        return 0xA700 if event.dataset.Modality in refused else 0

    entity = AE()
    entity.supported_contexts = AllStoragePresentationContexts
    server = entity.start_server(("127.0.0.1", 0), block=False, evt_handlers=[(evt.EVT_C_STORE, store)])
    try:
        archive = Archive.parse(target("dicom", server.server_address[1]))
        with pytest.raises(OutputError, match=r"refused 3 of 8 objects \(status 0xA700\)"):
            archive.deliver(folder)
        received.clear(), refused.clear()
        archive.deliver(folder)
        archive.deliver(folder)
    finally:
        server.shutdown()
    assert received == ["SEG"] * 3


@pytest.mark.parametrize("status", [200, 202])
def test_a_stow_success_code_is_not_taken_on_trust(status, folder):
    class Discarding(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(status)
            self.send_header("Content-Type", "application/dicom+json")
            self.end_headers()
            self.wfile.write(b'{"00081198": {"vr": "SQ", "Value": [{"00081197": {"vr": "US", "Value": [272]}}]}}')

    with http.server.HTTPServer(("127.0.0.1", 0), Discarding) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        with pytest.raises(OutputError, match="refused 8 of 8"):
            Archive.parse(target("http", server.server_port)).deliver(folder)
        server.shutdown()


@pytest.mark.parametrize("protocol", ["dicom", "http"])
def test_a_silent_archive_times_out(protocol, folder, monkeypatch):
    monkeypatch.setenv("PCADTOOL_SEND_TIMEOUT", "0.3")
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(OutputError, match="cannot be reached"):
        Archive.parse(target(protocol, silent.getsockname()[1])).deliver(folder)


def test_the_watcher_reports_an_outage_once_and_sends_later(orthanc, study, tmp_path):
    port = free_port()
    words = ("watch", study, "-o", tmp_path, "--once", "--settle", 0, "--send", target("dicom", port))
    assert "not sent" in run(*words).err
    assert run(*words) == (0, "", "")
    assert [case["status"] for case in json.loads(run("watch", "-o", tmp_path, "--status", "--json").out)["cases"]] == [
        "unsent"
    ]
    orthanc.listen("dicom", port)
    assert run(*words).out.endswith(": sent\n")
    assert len(stored(orthanc)) == 6
    assert run(*words) == (0, "", "")
