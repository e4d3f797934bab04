"""Spread cases over local processes or a Dask cluster."""

from __future__ import annotations

from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from typing import TYPE_CHECKING

from pcadtool.batch.workers import run_isolated, stop_workers
from pcadtool.errors import PcadError, reason
from pcadtool.pipeline.job import FAILED, Job, Outcome
from pcadtool.threads import core_count

if TYPE_CHECKING:
    from pcadtool.inputs.cases import Case

Outcomes = Generator[Outcome, None, None]
DEFAULT_TIMEOUT_S = 1800.0


@dataclass(frozen=True)
class Executor:
    jobs: int | None = None
    scheduler: str | None = None
    timeout_s: float | None = None

    def run(self, cases: Sequence[Case], job: Job, *, isolate: bool = False) -> Outcomes:
        """Yield one outcome per case, as each ends."""
        if self.scheduler:
            yield from self._on_cluster(cases, job)
        elif len(cases) == 1 and not isolate and self.timeout_s is None:
            from pcadtool.pipeline.case import run_case

            yield run_case(cases[0], job)  # there is no other case to protect, and a child costs time
        elif cases:
            yield from self._on_this_machine(cases, job)

    def _on_this_machine(self, cases: Sequence[Case], job: Job) -> Outcomes:
        workers = min(self.jobs or core_count(), len(cases))
        arguments = (job, max(core_count() // workers, 1), self.timeout_s or DEFAULT_TIMEOUT_S)
        pool = ThreadPoolExecutor(workers)
        try:
            for future in as_completed([pool.submit(run_isolated, case, *arguments) for case in cases]):
                yield future.result()
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
            stop_workers()

    def _on_cluster(self, cases: Sequence[Case], job: Job) -> Outcomes:
        try:
            import distributed

            client = distributed.Client(self.scheduler, timeout=20)
            client.wait_for_workers(1, timeout=self.timeout_s or DEFAULT_TIMEOUT_S)
        except ImportError as error:
            raise PcadError("--scheduler needs Dask; install pcadtool with the extra `cluster`") from error
        except (OSError, ValueError, distributed.exceptions.WorkerStartTimeoutError) as error:
            raise PcadError(
                f"scheduler {self.scheduler} is not ready ({reason(error)}); check its address and workers"
            ) from error
        with client:
            arguments = (job, 1, self.timeout_s or DEFAULT_TIMEOUT_S)
            futures = {client.submit(run_isolated, case, *arguments, pure=False): case for case in cases}
            for future in distributed.as_completed(futures):
                try:
                    yield future.result()
                except (Exception, distributed.CancelledError) as error:
                    message = f"the cluster lost it ({reason(error)}); check the workers and run again"
                    yield Outcome(futures[future].name, FAILED, message, cause="system")
