import contextlib
import multiprocessing
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from pcadtool import threads
from pcadtool.batch import executors, machine, workers
from pcadtool.batch.executors import Executor
from pcadtool.errors import PcadError
from pcadtool.inputs.cases import Case, read_cohort
from pcadtool.pipeline.job import Job
from tests.support import mishaps
from tests.support.running import free_port, results, tool, wait_until

ROOT = Path(__file__).parents[2]
GIB = 2**30


@pytest.fixture
def job(tmp_path):
    return Job("detect", tmp_path)


def test_a_crash_costs_one_case(cohort, job, monkeypatch):
    monkeypatch.setattr(workers, "_run", mishaps.crash_or_run)
    crashed, done = Executor(jobs=1).run([Case("crash"), read_cohort(cohort)[0]], job)
    assert (crashed.status, done.status) == ("failed", "done")
    assert "worker crashed" in crashed.message
    assert not multiprocessing.active_children()


def test_a_hang_costs_one_case(job, monkeypatch):
    monkeypatch.setattr(workers, "_run", mishaps.hang)
    outcomes = Executor(jobs=1, timeout_s=0.2).run([Case("first"), Case("second")], job)
    assert [outcome.message[:21] for outcome in outcomes] == ["no result after 0.2 s"] * 2


def test_a_workers_libraries_log_no_header_values(job, monkeypatch, capfd):
    monkeypatch.setattr(workers, "_run", mishaps.log_a_name)
    assert [outcome.status for outcome in Executor(jobs=1).run([Case("first"), Case("second")], job)] == ["done"] * 2
    assert "Doe" not in capfd.readouterr().err


def test_workers_are_reused_share_the_cores_and_keep_blas_capped(job, monkeypatch):
    monkeypatch.setattr(workers, "_run", mishaps.tell_threads)
    monkeypatch.setattr(executors, "core_count", lambda: 4)
    monkeypatch.delenv("OPENBLAS_NUM_THREADS", raising=False)
    seen = [outcome.message.split() for outcome in Executor(jobs=2).run([Case(str(n)) for n in range(6)], job)]
    assert len(seen) == 6
    assert len({process for process, _, _ in seen}) <= 2
    assert {(cores, blas) for _, cores, blas in seen} == {("2", "1")}


def test_a_killed_case_is_tried_again_alone_and_not_for_ever(job, monkeypatch):
    monkeypatch.setattr(workers, "_run", mishaps.be_killed)
    monkeypatch.setattr(executors, "core_count", lambda: 4)
    outcomes = {outcome.case: outcome for outcome in Executor(jobs=2).run([Case("1"), Case("9"), Case("0")], job)}
    assert (outcomes["0"].message, outcomes["1"].message) == ("2", "4"), "alone, it has every core"
    assert "was killed" in outcomes["9"].message
    started = (job.out / "started").read_text().split()
    assert (sorted(started[:3]), sorted(started[3:])) == (["0", "1", "9"], ["1", "9", "9"])


def test_workers_end_silently_with_a_killed_parent(tmp_path):
    script = f"""
import pathlib
from pcadtool.batch import executors, workers
from pcadtool.inputs.cases import Case
from tests.support import mishaps
workers._run = mishaps.hang
job = executors.Job("detect", pathlib.Path({str(tmp_path)!r}))
list(executors.Executor().run([Case("a")], job, isolate=True))"""
    with subprocess.Popen([sys.executable, "-c", script], stderr=subprocess.PIPE, cwd=ROOT) as parent:
        wait_until(lambda: list(tmp_path.iterdir()))
        parent.kill()
        assert parent.communicate(timeout=60)[1] == b"", "the pipe closes when the last child has ended"


@pytest.mark.parametrize(
    ("membership", "limits", "expected"),
    [
        ("0::/", {"memory.max": 3 * GIB}, 3),
        ("0::/", {"memory.max": GIB // 2}, 1),
        ("0::/", {"memory.max": "max"}, 8),
        ("0::/pod/box", {"pod/memory.max": 2 * GIB, "pod/box/memory.max": "max"}, 2),
        ("5:cpu:/a\n4:memory:/docker/box\n0::/", {"memory/memory.limit_in_bytes": 4 * GIB}, 4),
        ("4:memory:/", {"memory/memory.limit_in_bytes": 2**63 - 4096}, 8),
    ],
)
def test_the_workers_fit_a_containers_memory(membership, limits, expected, tmp_path, monkeypatch):
    for name, text in (limits | {"membership": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(threads, "MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(threads, "CGROUPS", tmp_path)
    monkeypatch.setattr(machine, "core_count", lambda: 8)
    monkeypatch.setattr(os, "sysconf", {"SC_PHYS_PAGES": 64, "SC_PAGE_SIZE": GIB}.get)
    assert machine.worker_count() == expected


def manuals_tls_settings(home):
    """Run the manual's commands that make the cluster's key, and return the variables that they set."""
    tool("openssl")
    (recipe,) = re.findall(r"```sh\n([^`]*openssl req[^`]*)```", (ROOT / "docs/unattended.md").read_text())
    home.mkdir()
    env = os.environ | {"HOME": str(home)}
    lines = subprocess.run(["bash", "-ec", recipe + "env"], env=env, capture_output=True, text=True, check=True).stdout
    return dict(line.split("=", 1) for line in lines.splitlines() if line.startswith("DASK_"))


def test_a_dask_cluster_needs_its_key_and_survives_the_loss_of_a_worker(cohort, tmp_path):
    import dask
    import distributed

    ours, strangers = manuals_tls_settings(tmp_path / "us"), manuals_tls_settings(tmp_path / "them")

    def start(module, *words):
        command = [sys.executable, "-m", "dask", module, "--host", "127.0.0.1", "--protocol", "tls", *words]
        command += ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        return psutil.Popen(command, stderr=subprocess.DEVNULL, cwd=tmp_path, env=os.environ | ours)

    port = free_port()
    address, job = f"tls://127.0.0.1:{port}", Job("detect", tmp_path / "out")
    cluster = [start("scheduler", "--port", str(port))]
    # A nanny's worker is a daemon, which is what users start; the other stays dead when it is killed.
    cluster += [start("worker", address, "--nthreads", "1", nanny) for nanny in ("--no-nanny", "--nanny")]
    try:
        with dask.config.set(as_config(ours)), distributed.Client(address, timeout=120) as client:
            client.wait_for_workers(2, timeout=120)
            with ThreadPoolExecutor() as beside:
                batch = beside.submit(list, Executor(scheduler=address).run(read_cohort(cohort)[:4], job))
                wait_until(lambda: all(client.processing().values()))
                cluster[1].kill()
                assert [outcome.status for outcome in batch.result(300)] == ["done"] * 4
            assert len(client.processing()) == 1
        for settings in ({}, strangers):
            with dask.config.set(as_config(settings)), pytest.raises(PcadError, match="TLS"):
                list(Executor(scheduler=address).run(read_cohort(cohort), job))
    finally:
        for process in cluster:
            with contextlib.suppress(psutil.NoSuchProcess):
                for member in (process, *process.children(recursive=True)):
                    member.kill()
            process.wait()
    assert [len(result.findings["lesions"]) for result in results(job.out)] == [1, 0] * 2


def as_config(variables):
    return {name.removeprefix("DASK_").lower().replace("__", "."): value for name, value in variables.items()}
