import contextlib
import json
import subprocess
import tempfile
from pathlib import Path

import pydicom
import pytest

from tests.support import exports as x
from tests.support.deploy import DEPLOY
from tests.support.hospital import dcmtk, from_manual, push, soak, storescp_options
from tests.support.orthanc import Orthanc
from tests.support.running import results, run, tool, wait_until
from tests.support.watching import small_study


@pytest.mark.slow
def test_a_short_soak(tmp_path):
    happened = soak(tmp_path, studies=5, kills=2, seed=1, protocol="http")
    assert [happened[name] for name in ("reports", "signed", "corrected", "notices")] == [4, 1, 1, 1]
    assert happened.keys() & {"drop", "stall", "no room", "kind"}


def test_the_manuals_loop_through_orthanc_and_storescp(tmp_path):
    inbox, out = tmp_path / "inbox", tmp_path / "out"
    inbox.mkdir()
    (tmp_path / "route.lua").write_text(from_manual("lua", "SendToModality"))
    routing = json.loads(from_manual("json", "DicomModalities").replace("pcadtool.example.org", "127.0.0.1"))
    port = routing["DicomModalities"]["pcadtool"][2]
    routing["LuaScripts"] = [str(tmp_path / "route.lua")]
    prostate = x.edit(x.as_patient(small_study(), 1), BodyPartExamined="PROSTATE")
    knee = x.edit(x.as_patient(small_study()[:1], 2), BodyPartExamined="KNEE", StudyDescription="Knee")
    # Unix sockets need a shorter path than pytest's.
    with tempfile.TemporaryDirectory() as folder, contextlib.closing(Orthanc(Path(folder), **routing)) as orthanc:
        beside = [tool("nsenter"), f"--target={orthanc.process.pid}", "--user", "--net", "--preserve-credentials"]
        command = [*beside, dcmtk("storescp"), *storescp_options(), "--output-directory", inbox, str(port)]
        with subprocess.Popen(command) as storescp:
            try:
                wait_until(lambda: f":{port:04X} " in Path(f"/proc/{orthanc.process.pid}/net/tcp").read_text())
                pacs = orthanc.listen("dicom")
                push(knee, tmp_path / "scanner", "ORTHANC", pacs)
                push(prostate, tmp_path / "scanner", "ORTHANC", pacs)
                config = (DEPLOY / "watch.toml").read_text().replace("/data", str(tmp_path))
                (tmp_path / "watch.toml").write_text(config)
                words = ("--config", tmp_path / "watch.toml", "--send", f"dicom://ORTHANC@127.0.0.1:{pacs}")
                wait_until(lambda: len(list(inbox.glob("*/*"))) == len(prostate))
                assert run("watch", *words, "--once", "--settle", 0).out.endswith(": sent\n")
                stored = {item["MainDicomTags"]["SOPInstanceUID"] for item in orthanc.request("/instances?expand")}
                # Orthanc forwards in order, so once this has come, any result that it forwards has too.
                last = x.as_patient(prostate[:1], 3)
                push(last, tmp_path / "scanner", "ORTHANC", pacs)
                wait_until(lambda: list(inbox.glob(f"*{last[0].StudyInstanceUID}/*")))
            finally:
                storescp.kill()
    ((result, findings),) = results(out)
    written = {pydicom.dcmread(path).SOPInstanceUID for path in result.glob("*.dcm")}
    assert (findings["patient_id"], len(written) > 2, written <= stored) == ("P1", True, True)
    assert len(list(inbox.glob("*/*"))) == len(prostate) + 1
