"""What a method provides in order to be trained."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

from pcadtool.errors import UsageError
from pcadtool.evaluation.measure import CaseMeasures
from pcadtool.inputs.cases import Case
from pcadtool.models.loader import Model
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

    def __init__(self, options: Mapping[str, str]) -> None:
        self.options = dict(self.defaults)
        for name, text in options.items():
            if name not in self.defaults:
                raise UsageError(f"--set {name}: method {self.method} has only {', '.join(self.defaults)}")
            try:
                value = type(self.defaults[name])(text)
            except ValueError:
                value = 0
            if value not in self.choices[name] if name in self.choices else not value > 0:
                expected = " or ".join(self.choices.get(name, [f"a positive number like {self.defaults[name]}"]))
                raise UsageError(f"--set {name}={text}: give {expected}")
            self.options[name] = value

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

    @abstractmethod
    def problems(self, examples: Sequence[Example]) -> list[str]:
        """Return what makes the examples, taken together, unfit to learn from."""

    @abstractmethod
    def fit(self, examples: Sequence[Example], fit: Fit) -> dict[str, Any]:
        """Write the ONNX files; return the card's `channels` and `parameters`."""

    @abstractmethod
    def measure(self, model: Model, example: Example) -> CaseMeasures:
        """Apply a model to a held-out example, as detection would."""
