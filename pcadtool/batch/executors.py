"""Spread cases over local processes or a Dask cluster."""

from __future__ import annotations

from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from pcadtool.batch.machine import worker_count
from pcadtool.errors import PcadError, reason
from pcadtool.pipeline.job import FAILED, KILLED, Job, Outcome
from pcadtool.threads import core_count

if TYPE_CHECKING:
    from pcadtool.inputs.cases import Case
    from pcadtool.models.loader import Model

DEFAULT_TIMEOUT_S = 1800.0
TRIES_ALONE = 2  # of a case whose worker was killed


@dataclass(frozen=True)
class Executor:
    jobs: int | None = None
    scheduler: str | None = None
    timeout_s: float | None = None

    def run(self, cases: Sequence[Case], job: Job, *, isolate: bool = False) -> Generator[Outcome, None, None]:
        """Yield each case's outcome as it ends. The cases' names must differ.

        At the very end, cases that turn out to be two patients with the same pixels are yielded again, as failed.
        """
        from pcadtool.batch.accounts import Account

        account = Account(cases, job)
        known, due = account.open()
        yield from known
        batches: list[tuple[Sequence[Case], int]] = [(due, TRIES_ALONE)] if due else []
        try:
            while batches:
                batch, tries_left = batches.pop(0)
                for outcome in self._attempt(batch, job, isolate or len(due) > 1):
                    if outcome.cause == KILLED and tries_left:
                        batches.append(([account.cases[outcome.case]], tries_left - 1))  # alone, it has all the memory
                        continue
                    yield account.close(outcome)
        finally:
            account.flush()
        yield from account.disputes()

    def _attempt(self, cases: Sequence[Case], job: Job, isolate: bool) -> Iterator[Outcome]:
        if self.scheduler:
            yield from self._on_cluster(cases, job)
        elif isolate or self.timeout_s:
            from pcadtool.batch.workers import run_in_workers

            workers = min(self.jobs or default_workers(job), len(cases))
            threads = max(core_count() // workers, 1)
            yield from run_in_workers(cases, job, workers, threads, self.timeout_s or default_timeout_s(job, threads))
        else:
            from pcadtool.pipeline.case import run_case

            yield run_case(cases[0], job)  # there is no other case to protect, and a child costs time

    def _on_cluster(self, cases: Sequence[Case], job: Job) -> Iterator[Outcome]:
        from pcadtool.batch.workers import run_in_cluster_worker

        timeout_s = self.timeout_s or default_timeout_s(job, 1)
        try:
            import distributed
        except ImportError as error:
            raise PcadError("--scheduler needs Dask; install pcadtool with the extra `cluster`") from error
        try:
            client = distributed.Client(self.scheduler, timeout=20)
            client.wait_for_workers(1, timeout=self.timeout_s or DEFAULT_TIMEOUT_S)
        except (OSError, ValueError, TypeError, RuntimeError, TimeoutError) as error:
            raise PcadError(
                f"scheduler {self.scheduler} is not ready ({reason(error)}); "
                "check its address, its workers and Dask's TLS settings"
            ) from error
        with client:
            futures = {client.submit(run_in_cluster_worker, case, job, timeout_s, pure=False): case for case in cases}
            for future in distributed.as_completed(futures):
                try:
                    yield future.result()
                except (Exception, distributed.CancelledError) as error:
                    message = f"the cluster lost it ({reason(error)}); check the workers and run again"
                    yield Outcome(futures[future].name, FAILED, message, cause="system")


def default_workers(job: Job) -> int:
    """One GPU takes one case at a time."""
    from pcadtool.models.nnunet import NnUNet, peak_bytes

    models = _imported_models(job)
    if any(model.settings(NnUNet).runtime.device == "GPU" for model in models):
        return 1
    return worker_count(sum(map(peak_bytes, models)))


def default_timeout_s(job: Job, threads: int) -> float:
    from pcadtool.models.nnunet import longest_seconds

    return DEFAULT_TIMEOUT_S + round(sum(map(longest_seconds, _imported_models(job))) / threads)


def _imported_models(job: Job) -> list[Model]:
    from pcadtool.pipeline.models import imported_models

    try:
        return imported_models(job)
    except PcadError:  # a model that was damaged while watching; each case will say so
        return []
