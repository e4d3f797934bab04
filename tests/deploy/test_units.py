"""systemd does not run in the tests, so it checks the units, and their commands are run as they stand."""

import re
import subprocess
import tomllib

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support import exports as x
from tests.support.archive import Pacs
from tests.support.deploy import DEPLOY, commands, install, relocated
from tests.support.running import results, run, tool, write_study
from tests.support.watching import small_study

SERVICES = sorted(path.name for path in DEPLOY.glob("*.service"))


@pytest.fixture
def units(tmp_path):
    (folder := tmp_path / "etc/systemd/system").mkdir(parents=True)
    for path in (*DEPLOY.glob("*.service"), *DEPLOY.glob("*.timer")):
        (folder / path.name).write_text(relocated(path.name, tmp_path))
    (folder / "pcadtool-.service.d").mkdir()
    (folder / "pcadtool-.service.d/hardening.conf").write_text(relocated("hardening.conf", tmp_path))
    return folder


def analyse(*words):
    return subprocess.run([tool("systemd-analyze"), *words], capture_output=True, text=True)


def test_systemd_accepts_the_units(units):
    done = analyse("verify", "--man=no", *units.glob("*.service"), *units.glob("*.timer"))
    assert (done.returncode, done.stdout + done.stderr) == (0, "")


@pytest.mark.parametrize("service", SERVICES)
def test_systemd_finds_each_service_hardened(service, units):
    done = analyse("security", "--offline=yes", "--threshold=20", units / service)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_inbox_is_cleared_only_of_old_studies_and_only_when_all_is_well(tmp_path):
    def start(unit, *more, **environment):
        steps = commands(f"pcadtool-{unit}.service", tmp_path, **environment)
        return all(subprocess.run([*step, *more], capture_output=True).returncode == 0 for step in steps)

    settings, inbox = install(tmp_path), tmp_path / "data/inbox"
    study = write_study(x.as_patient(small_study(), 1), inbox / "study_1.2.3")
    (inbox / "scans").mkdir()
    assert not start("clear", KEEP="0 seconds")  # the watcher has never looked
    look = ("--once", "--settle", "0")
    with Pacs() as archive:
        settings.write_text(re.sub(r"dicoms://[^\"]+", archive.target, settings.read_text()))
        assert start("watch", *look)
        assert archive.has_report(results(tmp_path / "data/out")[0].folder)
        assert start("check")
        assert "pcadtool_" in (tmp_path / "var/lib/pcadtool/pcadtool.prom").read_text()
        assert start("clear")
        assert study.exists()
        (damaged := inbox / "broken.tiff").write_bytes(b"II*\0" + bytes(200))
        start("watch", *look, "--wait", "0")
        assert not start("clear", KEEP="0 seconds")
        assert study.exists()
        damaged.unlink()
        (failed,) = re.findall(r"^(\S+),failed", (tmp_path / "data/out/summary.csv").read_text("utf-8-sig"), re.M)
        assert run("retire", failed, "-o", tmp_path / "data/out", "--reason", "not a slide").status == 0
        assert start("watch", *look)
        assert start("clear", KEEP="0 seconds")
    assert [path.name for path in inbox.iterdir()] == ["scans"]


def test_the_lock_file_meets_every_dependency():
    locked = re.findall(r"^([\w.-]+)==(\S+)", (DEPLOY / "requirements.txt").read_text(), re.M)
    project = tomllib.loads((DEPLOY.parent / "pyproject.toml").read_text())["project"]
    for needed in map(Requirement, project["dependencies"]):
        versions = [version for name, version in locked if name == canonicalize_name(needed.name)]
        assert versions, f"{needed.name}: run `make lock`"
        assert all(map(needed.specifier.contains, versions)), f"{needed.name}: run `make lock`"
