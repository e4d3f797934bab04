"""What the watcher has to tell. An event names a case or a folder, never a patient."""

from __future__ import annotations

import contextlib
import logging
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from pcadtool import __version__
from pcadtool.errors import PcadError
from pcadtool.pipeline.job import UNCHANGED, Job, Outcome

_LEVELS = {"failure": logging.ERROR, "unsent": logging.ERROR, "error": logging.ERROR, "note": logging.WARNING}


@dataclass(frozen=True)
class Event:
    """`kind` is start, result, signature, delivery, notice, note, failure, unsent, error or stop."""

    kind: str
    message: str
    case: str | None = None
    folder: str | None = None
    score: float | None = None

    @property
    def level(self) -> int:
        return _LEVELS.get(self.kind, logging.INFO)


def of_start(job: Job) -> Event:
    from pcadtool.pipeline.models import anatomy_model, detector_model

    models = []
    for load in (anatomy_model, partial(detector_model, kind="MRI"), partial(detector_model, kind="slides")):
        with contextlib.suppress(PcadError):  # a case that needs the model says what is wrong with it
            model = load(job)
            models.append(f"{model.name} ({model.digest[:12]})")
    return Event("start", f"pcadtool {__version__}; models: {', '.join(models) or 'none can be loaded'}")


def of_outcome(outcome: Outcome) -> Iterator[Event]:
    if outcome.summary is None:
        yield Event("failure", "; ".join(filter(None, (outcome.message, outcome.note))), outcome.case)
        return
    message = outcome.message + ", unchanged" * (outcome.status == UNCHANGED)
    yield Event("result", message, outcome.case, outcome.folder, outcome.summary.score)
    if outcome.note:
        yield Event("note", outcome.note, outcome.case)
