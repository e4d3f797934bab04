"""What a method provides in order to be trained."""

from __future__ import annotations

import contextlib
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

from pcadtool.errors import UsageError
from pcadtool.evaluation.measure import CaseMeasures
from pcadtool.inputs.cases import Case
from pcadtool.models.card import Json, Option
from pcadtool.models.loader import Model
from pcadtool.results.mri import Suspicion, Tally
from pcadtool.training.examples import Arrays, Example, Facts

REPORT = "training.html"  # a page that a fit may leave beside its ONNX files


@dataclass(frozen=True)
class Fit:
    """One fit's surroundings. ONNX files go into `folder`, which survives an interruption."""

    folder: Path
    seed: int
    advance: Callable[[float], None]  # takes the share of the fit that is done
    start: Model | None = None

    def part(self, index: int, count: int) -> Fit:
        return replace(self, advance=lambda done: self.advance((index + done) / count))


class Trainer(ABC):
    method: ClassVar[str]
    summary: ClassVar[str]  # for the card
    defaults: ClassVar[Mapping[str, Any]] = {}  # the options that --set changes
    choices: ClassVar[Mapping[str, Sequence[str]]] = {}
    starts_from: ClassVar[Sequence[str]] = ()  # the methods whose weights it can take; the first is bundled
    compared_by: ClassVar[Sequence[str]] = ("auroc",)  # against a starting model; the first metric decides

    def __init__(
        self, options: Mapping[str, str], lesion_segments: Sequence[str] = (), trust_reader: bool = False
    ) -> None:
        self.options = dict(self.defaults)
        self.options.update({name: self._option(name, text) for name, text in options.items()})
        self.lesion_segments = tuple(lesion_segments)
        self.trust_reader = trust_reader  # a reviewed lesion is cancer without a biopsy

    def _option(self, name: str, text: str) -> Option:
        if name not in self.defaults:
            raise UsageError(f"--set {name}: method {self.method} has only {', '.join(self.defaults)}")
        if name in self.choices:
            if text not in self.choices[name]:
                raise UsageError(f"--set {name}={text}: give {' or '.join(self.choices[name])}")
            return text
        with contextlib.suppress(ValueError):
            number: float = type(self.defaults[name])(text)
            if 0 < number < math.inf:
                return number
        raise UsageError(f"--set {name}={text}: give a positive number like {self.defaults[name]}")

    @property
    def usual_start(self) -> str | None:
        """Return what --start-from means when it is not given."""
        return None

    @property
    def recipe(self) -> str:
        """Name the preparation; trainers that prepare alike share their cached cases."""
        return self.method

    @abstractmethod
    def prepare(self, case: Case) -> tuple[Arrays, Facts]:
        """Read one case, or raise InputError. Facts include `stratum`, by which folds are balanced."""

    def check(self, example: Example) -> None:  # noqa: B027
        """Raise InputError if a prepared case is of no use to this method."""

    @abstractmethod
    def problems(self, examples: Sequence[Example]) -> list[str]:
        """Return what makes the examples, taken together, unfit to learn from."""

    @abstractmethod
    def fit(self, examples: Sequence[Example], fit: Fit) -> Json:
        """Write the ONNX files; return the card's `channels` and `parameters`."""

    @abstractmethod
    def measure(self, model: Model, example: Example) -> CaseMeasures:
        """Apply a model to a held-out example, as detection would."""

    def tallies(self, measures: Sequence[CaseMeasures]) -> dict[Suspicion, Tally]:
        """Return how often the reported findings of each suspicion were cancer, if the method gives one."""
        return {}
