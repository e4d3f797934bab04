import os
import signal
import subprocess
import sys
import threading

import distributed

from pcadtool.batch import workers
from pcadtool.batch.executors import Executor
from pcadtool.inputs.cases import Case, read_cohort
from pcadtool.pipeline.job import Job
from tests.support.running import COMMAND, free_port, results, wait_until


class Crashing(Case):
    def scanned(self):
        os.kill(os.getpid(), signal.SIGSEGV)


class Hanging(Case):
    def scanned(self):
        threading.Event().wait()


class CountingThreads(Case):
    def scanned(self):
        raise OSError(0, f"{os.getpid()} {os.environ['OMP_NUM_THREADS']}")


def test_a_crash_costs_one_case(cohort, tmp_path):
    crashed, good = Executor(jobs=1).run([Crashing("crash"), read_cohort(cohort)[0]], Job("detect", tmp_path))
    assert (crashed.status, good.status) == ("failed", "done")
    assert "worker crashed" in crashed.message
    assert not workers._workers


def test_a_hang_costs_one_case(tmp_path):
    outcomes = list(Executor(jobs=1, timeout_s=0.5).run([Hanging("first"), Hanging("second")], Job("detect", tmp_path)))
    assert [outcome.message[:21] for outcome in outcomes] == ["no result after 0.5 s"] * 2


def test_workers_are_reused_and_share_the_cores(tmp_path, monkeypatch):
    monkeypatch.setattr("pcadtool.batch.executors.core_count", lambda: 4)
    outcomes = Executor(jobs=2).run([CountingThreads(str(n)) for n in range(6)], Job("detect", tmp_path))
    seen = {tuple(outcome.message.split(";")[0].split()) for outcome in outcomes}
    assert len(seen) == 2
    assert {threads for _, threads in seen} == {"2"}


def test_a_dask_cluster_survives_the_loss_of_a_worker(cohort, tmp_path):
    def start(module, *words):
        command = [sys.executable, "-m", f"distributed.cli.{module}", "--host", "127.0.0.1", "--no-dashboard", *words]
        command += ["--dashboard-address", "127.0.0.1:0"]
        return subprocess.Popen(command, stderr=subprocess.DEVNULL, cwd=tmp_path)

    port = free_port()
    address = f"tcp://127.0.0.1:{port}"
    cluster = [start("dask_scheduler", "--port", str(port))]
    cluster += [start("dask_worker", address, "--nthreads", "1", "--no-nanny", "--name", name) for name in "ab"]
    try:
        with distributed.Client(address, timeout=120) as client:
            client.wait_for_workers(2, timeout=120)
            command = [*COMMAND, "detect", cohort, "-o", tmp_path / "out", "--scheduler", address]
            with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as batch:
                wait_until(lambda: all(client.processing().values()))
                cluster[1].kill()
                assert "8 of 8 cases succeeded" in batch.communicate(timeout=300)[0]
            assert len(client.processing()) == 1
    finally:
        for process in cluster:
            process.kill()
            process.wait()
    assert [len(result.findings["lesions"]) for result in results(tmp_path / "out")] == [1, 0] * 4
