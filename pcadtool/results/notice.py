"""What an archive is told of a study or slide that failed, which would otherwise seem to be still waiting."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

from pydicom import Dataset

from pcadtool.results.provenance import Summary
from pcadtool.results.result import Result

NOT_ANALYSED = "NOT ANALYSED"
LIFTED = "analysed after all"


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class NoticeResult(Result):
    """`patient` holds the patient and study. Without a `cause` it lifts the notice that it replaces."""

    command: ClassVar[str] = "notice"

    patient: Dataset
    cause: str | None

    @property
    def header(self) -> Dataset:
        return self.patient

    @property
    def summary(self) -> Summary:
        return Summary(conclusion=LIFTED if self.cause is None else NOT_ANALYSED)
