"""The one path from cohorts to a model, for every method."""

from __future__ import annotations

import contextlib
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import msgspec

from pcadtool import __version__
from pcadtool.errors import BAD_CASE, InputError, UsageError, as_expected_errors
from pcadtool.evaluation.measure import CaseMeasures
from pcadtool.inputs.cases import Case, read_cohort
from pcadtool.inputs.cohorts.folds import fold_order, given_folds
from pcadtool.models.card import FORMAT, Card, Fitting
from pcadtool.models.loader import CARD, Model, bundled_model, load_model, write_card
from pcadtool.results.terms import counted
from pcadtool.training.examples import Example, cached_example, leave_out, short_hash, split_by_patient
from pcadtool.training.trainer import REPORT, Fit, Trainer

Progress = Callable[[str, float], None]  # a stage's name, and the share of it that is done


class CohortError(InputError):
    """Everything that is wrong with the cohorts, a line each."""

    def __init__(self, problems: Sequence[str], remedy: str = "correct them") -> None:
        super().__init__(f"{counted(len(problems), 'problem')} in the cohort, so nothing was trained; {remedy}")
        self.problems = problems


class Fold(NamedTuple):
    name: str
    seen: list[Example]
    held_out: list[Example]


def read_cohorts(cohorts: Sequence[Path]) -> list[Case]:
    cases, problems = [], []
    for cohort in cohorts:
        try:
            cases += read_cohort(cohort)
        except InputError as error:
            problems.append(str(error))
    if problems:
        raise CohortError(problems)
    return cases


def make_trainer(
    method: str, options: Mapping[str, str], lesion_segments: Sequence[str] = (), trust_reader: bool = False
) -> Trainer:
    from pcadtool.training.trainers import TRAINERS

    return TRAINERS[method](options, lesion_segments, trust_reader)


def method_for(name: str, cohorts: Sequence[Path]) -> str:
    """`default` means the slide default for a cohort of slides."""
    with contextlib.suppress(InputError):  # reported later, with the other problems
        if name == "default" and read_cohort(cohorts[0])[0].path("slide"):
            return "slide-default"
    return name


def starting_model(trainer: Trainer, name: str | None) -> Model | None:
    name = name or trainer.usual_start
    if name is None:
        return None
    if not trainer.starts_from:
        raise UsageError(f"method {trainer.method} has no weights to continue from; leave out --start-from")
    model = bundled_model(trainer.starts_from[0]) if name == "bundled" else load_model(Path(name))
    if model.method not in trainer.starts_from:
        raise UsageError(
            f"--start-from: {model.name} is of method {model.method}; name one of {' or '.join(trainer.starts_from)}"
        )
    return model


@dataclass
class Training:
    """Finished preparations and fits stay in `cache`, so a second run continues the first."""

    trainer: Trainer
    cache: Path
    seed: int = 0
    start: Model | None = None
    progress: Progress = field(default=lambda _stage, _done: None)
    skip_bad: bool = False
    left_out: list[str] = field(default_factory=list)  # a line for each case that `skip_bad` passed over

    def prepare(self, cohorts: Sequence[Path], required: Sequence[str] = ()) -> list[Example]:
        """Read every case, and report all that is wrong at once. Keep the cases with the required channels."""
        cases, trainer = read_cohorts(cohorts), self.trainer
        self.cache.mkdir(mode=0o700, parents=True, exist_ok=True)
        recipe = repr((trainer.recipe, trainer.lesion_segments, trainer.trust_reader))
        examples, bad = [], []
        twins: dict[str, Case] = {}
        for done, case in enumerate(cases, 1):
            try:
                example = cached_example(case, trainer.prepare, recipe, self.cache)
                if {*required} <= {*example.facts.get("channels", required)}:
                    trainer.check(example)
                    if (twin := twins.setdefault(example.digest, case)).patient.casefold() != case.patient.casefold():
                        raise InputError(f"it has the images of {twin.name}; give both one `patient`")
                    examples.append(example)
            except BAD_CASE as error:
                bad.append(f"case {case.name}: {error}")
            self.progress("preparing", done / len(cases))
        problems = trainer.problems(examples) if examples or not bad else []
        if problems or not examples:
            raise CohortError(bad + problems)
        if bad and not self.skip_bad:
            raise CohortError(bad, "correct them, or add --skip-bad-cases (the others need not be read again)")
        self.left_out = bad
        return sorted(examples, key=lambda example: (example.case.name, example.digest))

    def fit(self, examples: Sequence[Example], stage: str = "fitting") -> Model:
        trainer, start = self.trainer, self.start and self.start.digest
        content = [(example.case.patient, example.digest) for example in examples]
        key = [__version__, FORMAT, trainer.method, trainer.options, self.seed, start, content]
        folder = self.cache / short_hash(key)
        if not (folder / CARD).exists():
            folder.mkdir(exist_ok=True)
            fitted = trainer.fit(examples, Fit(folder, self.seed, lambda done: self.progress(stage, done), self.start))
            write_card(folder, msgspec.convert({"method": trainer.method, "summary": trainer.summary} | fitted, Card))
        self.progress(stage, 1.0)
        return load_model(folder)

    def fold_models(self, examples: Sequence[Example], folds: int | str) -> Iterator[tuple[Model, list[Example]]]:
        """Yield each fold's model with the examples that it has not seen."""
        split = self.split(examples, folds)
        for k, fold in enumerate(split, 1):
            yield self.fit(fold.seen, f"fold {k} of {len(split)}"), fold.held_out

    def split(self, examples: Sequence[Example], folds: int | str) -> list[Fold]:
        """`folds` is their number, or the column that names them."""
        if isinstance(folds, str):
            named = given_folds([example.case for example in examples], folds)
        else:
            named = list(map(str, split_by_patient(examples, folds, self.seed)))
            if len({*named}) < folds:
                raise UsageError(f"--folds {folds} needs as many patients, and there are {len({*named})}; use fewer")
        names = sorted({*named}, key=fold_order)
        parts = leave_out(examples, list(map(names.index, named)))
        split = [Fold(name, *part) for name, part in zip(names, parts, strict=True)]
        if problems := [f"without fold {fold.name}, {p}" for fold in split for p in self.trainer.problems(fold.seen)]:
            raise CohortError(problems)
        return split

    def possible_folds(self, examples: Sequence[Example], most: int) -> int | None:
        """Return the most folds, up to `most`, that each leave enough to learn from."""
        for folds in range(most, 1, -1):
            with contextlib.suppress(CohortError, UsageError):
                self.split(examples, folds)
                return folds
        return None

    def cross_validate(self, examples: Sequence[Example], folds: int | str) -> list[CaseMeasures]:
        return [case for model, own in self.fold_models(examples, folds) for case in self.measure(model, own)]

    def measure(self, model: Model, examples: Sequence[Example]) -> Iterator[CaseMeasures]:
        """A case that the model refuses is reported as such, and does not end hours of work."""
        for example in examples:
            try:
                with as_expected_errors():
                    measures = self.trainer.measure(model, example)
            except BAD_CASE as error:
                measures = CaseMeasures.of(example.case, refusal=str(error))
            yield measures

    def describe(self, examples: Sequence[Example], cohorts: Sequence[Path], required: Sequence[str]) -> Fitting:
        return Fitting(
            cohorts=tuple(cohort.name for cohort in cohorts),
            cases=len(examples),
            patients=len({example.case.patient.casefold() for example in examples}),
            seed=self.seed,
            options=self.trainer.options,
            started_from=self.start.name if self.start else None,
            required=tuple(required),
            left_out=len(self.left_out),
        )


def check_destination(folder: Path) -> None:
    """Allow a new folder, an empty one, or a model; anything else is not ours to replace."""
    if folder.exists() and (not folder.is_dir() or (any(folder.iterdir()) and not (folder / CARD).exists())):
        raise UsageError(f"{folder} exists and is not a model; choose another folder with -o")
    if (folder / CARD).exists() and {p.name for p in folder.iterdir()} - {CARD, REPORT, *load_model(folder).files}:
        raise UsageError(f"{folder} holds files besides its model; move them, or choose another folder with -o")


def publish(model: Model, card: Card, folder: Path) -> None:
    """Copy a fitted model out of the cache, whole or not at all."""
    check_destination(folder)
    folder.absolute().parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.absolute().parent, prefix=".pcadtool-") as scratch:
        new = Path(scratch, "new")
        new.mkdir()
        for name in (*model.card.files, *[REPORT] * (model.folder / REPORT).exists()):
            shutil.copyfile(model.folder / name, new / name)
        write_card(new, card)
        if folder.exists():
            folder.rename(Path(scratch, "old"))
        new.rename(folder)
