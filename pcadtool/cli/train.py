"""Fit a model on cohorts. A cohort is a UTF-8 CSV with a row per case: `case`, `patient`, then `study` (a DICOM
folder or zip) or the volumes `t2w`, `adc` and `hbv`, and the masks `lesions` and `zones` or `gland`.
`label` 0 marks a case without cancer that has no mask. Paths are relative to the file. `lesions` may be the
folder of a reviewed result, with the biopsy's grade in `isup`.

All cases are checked first. Run an interrupted command again and it continues from its cache. With --folds, each
case is also run with the model that did not see it, into MODEL.held-out, which `eval` takes."""

from __future__ import annotations

import argparse
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from pcadtool.cli import options
from pcadtool.cli.eval import add_group_by, add_lesion_segments, group_columns, print_blocks
from pcadtool.cli.terminal import note, progress, report, report_error
from pcadtool.errors import PcadError, UsageError
from pcadtool.inputs.cohorts.table import column_name
from pcadtool.methods import METHODS

if TYPE_CHECKING:
    from pcadtool.evaluation.measure import CaseMeasures
    from pcadtool.models.card import Comparison, Validation
    from pcadtool.training.run import Training

SUMMARY = "fit a model on your own cohort"
EXAMPLES = """\
pcadtool train cohort.csv -o our-model/ --folds 5
pcadtool train cohort.csv --method anatomy --start-from bundled -o our-anatomy/
pcadtool train picai.csv --method unet --set steps=50000 --folds fold -o picai-model/"""
_ABOUT = ("name", "data", "credit", "terms", "limits")
_COMPARISON_FOLDS = 3  # for --start-from without --folds


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("cohorts", nargs="+", type=Path, metavar="COHORT", help="a cohort CSV")
    methods = "; ".join(f"{name}: {method.summary}" for name, method in METHODS.items())
    parser.add_argument("--method", choices=METHODS, default="default", metavar="NAME", help=methods)
    parser.add_argument("-o", "--out", type=Path, required=True, metavar="MODEL", help="the model folder to write")
    add_folds(parser, "cross-validate by patient, in so many folds or in those that a column names")
    parser.add_argument(
        "--no-held-out", action="store_true", help="with --folds, give only the figures and write no MODEL.held-out"
    )
    add_group_by(parser)
    parser.add_argument(
        "--seed", type=options.number(int, 0, 1e6), default=0, help="for the folds and the fit (default: 0)"
    )
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="change one of the method's options; may be repeated",
    )
    parser.add_argument(
        "--require",
        action="append",
        default=[],
        choices=("t2w", "dce", "t1", "t2"),
        help="use only the cases that have this image; may be repeated",
    )
    parser.add_argument(
        "--start-from",
        metavar="MODEL",
        help="continue from a model's weights, or from the `bundled` ones, and compare the two",
    )
    add_reading(parser)
    parser.add_argument(
        "--cache", type=Path, metavar="DIR", help="for prepared images and checkpoints (default: MODEL.cache)"
    )


def add_reading(parser: argparse.ArgumentParser) -> None:
    """Add the options that say how a cohort is taken."""
    add_lesion_segments(parser)
    parser.add_argument(
        "--skip-bad-cases", action="store_true", help="list the cases that cannot be used, and go on without them"
    )
    parser.add_argument(
        "--suspicion-as-cancer",
        action="store_true",
        help="take the suspicious lesions of reviewed MRI results as cancer, even without a biopsy result",
    )
    parser.add_argument("--about", type=Path, metavar="TOML", help=f"text for the model: {', '.join(_ABOUT)}")


def add_folds(parser: argparse.ArgumentParser, text: str) -> None:
    def folds(word: str) -> int | str:
        return int(options.number(int, 2)(word)) if re.fullmatch(r"[\d.+-]*", word) else column_name(word)

    parser.add_argument("--folds", type=folds, metavar="N|COLUMN", help=text)


def run(arguments: argparse.Namespace) -> int:
    from msgspec.structs import replace

    from pcadtool.cli import held_out
    from pcadtool.inputs.cohorts.folds import given_folds
    from pcadtool.inputs.masks.meaning import tally
    from pcadtool.training import run as training

    out = arguments.out.absolute()
    if folders := [path for path in arguments.cohorts if path.is_dir()]:
        raise UsageError(
            f"{folders[0]} is a folder, and results hold no images; name a cohort CSV whose rows give each `study`, "
            "and its reviewed result under `lesions`"
        )
    if missing := [path for path in arguments.cohorts if not path.is_file()]:
        raise UsageError(f"{missing[0]} is not a file; name a cohort CSV")
    training.check_destination(out)
    about = {"name": out.name} | read_about(arguments.about)
    try:
        trainer = training.make_trainer(
            training.method_for(arguments.method, arguments.cohorts),
            dict(text.partition("=")[::2] for text in arguments.set),
            arguments.lesion_segments,
            arguments.suspicion_as_cancer,
        )
    except ImportError as error:
        raise PcadError(f"training needs {error.name}; install pcadtool with the extra `train`") from error
    start = training.starting_model(trainer, arguments.start_from)
    rival = start if start and start.method == trainer.method else None
    cache = arguments.cache or out.with_name(f"{out.name}.cache")
    folds, results = arguments.folds, out.with_name(f"{out.name}.held-out")
    writes_results = folds and not arguments.no_held_out
    try:
        # What the tables alone can tell is said before hours of reading.
        cases = training.read_cohorts(arguments.cohorts)
        columns = group_columns(arguments, {column for case in cases for column in case.columns})
        if isinstance(folds, str):
            given_folds(cases, folds)
        if writes_results:
            held_out.check(cases, results)
        with progress() as advance:
            plan = training.Training(trainer, cache, arguments.seed, start, advance, arguments.skip_bad_cases)
            examples = plan.prepare(arguments.cohorts, arguments.require)
            for line in tally(example.facts.get("names", ()) for example in examples):
                note(line)
            for line in plan.left_out:
                note(f"warning: left out {line}")
            if rival and arguments.start_from and not folds:
                folds = plan.possible_folds(examples, _COMPARISON_FOLDS)
            measures = plan.cross_validate(examples, folds) if folds else []
            model = plan.fit(examples)
    except training.CohortError as error:
        for problem in error.problems:
            report_error(problem)
        raise
    card = replace(model.card, training=plan.describe(examples, arguments.cohorts, arguments.require), **about)
    if measures:
        from pcadtool.training.validation import against_start

        method = f"{len(plan.split(examples, folds))}-fold cross-validation by patient"
        method += f", in the cohort's `{folds}`" * isinstance(folds, str)
        card = replace(card, validation=_validation(plan, measures, method, columns))
        if rival:
            theirs = list(plan.measure(rival, examples))
            card = replace(card, against_start=against_start(measures, theirs, trainer.compared_by))
    if rival and (arguments.start_from or folds):
        _print_comparison(card.against_start, rival.name)
    training.publish(model, card, out)
    without = f", without {len(plan.left_out)} that could not be used" * bool(plan.left_out)
    report(f"{arguments.out}: fitted on {len(examples)} cases{without}; {cache} holds their images and can be deleted")
    return held_out.write(plan, plan.split(examples, folds), card, results) if writes_results else 0


def _validation(plan: Training, measures: Sequence[CaseMeasures], method: str, columns: Sequence[str]) -> Validation:
    """Print the cross-validated figures, and return them for the card."""
    from pcadtool.evaluation import wording
    from pcadtool.evaluation.groups import groups_of
    from pcadtool.evaluation.metrics import Summary
    from pcadtool.training.validation import validate

    for case in measures:
        if case.refusal:
            note(f"warning: {case.name} is left out of the figures: {case.refusal}")
    summary = Summary.of(measures)
    groups = {name: Summary.of(cases) for name, cases in groups_of(measures, columns).items()}
    print_blocks(wording.figure_blocks(summary, defined_only=True))
    print_blocks([wording.group_block(groups, columns)] if groups else [])
    return validate(plan, measures, method, summary, groups)


def _print_comparison(comparison: Comparison | None, start: str) -> None:
    from pcadtool.evaluation.comparison import SIGNIFICANCE

    if comparison is None:
        note(f"warning: there are too few cases to compare the new model with {start}, so it may be worse; add cases")
        return
    report(f"The new model against the starting model ({start}), on the same held-out patients:")
    for name, contest in comparison.metrics.items():
        report(f"  {name}: {contest.adapted:.2f} against {contest.start:.2f} (p = {contest.p:.3f})")
    name, deciding = next(iter(comparison.metrics.items()))
    by = f"by {name}{'' if deciding.p and deciding.p < SIGNIFICANCE else ', though within chance'}"
    match comparison.winner:
        case "adapted":
            report(f"The new model won {by}.")
        case "start":
            report(f"The starting model won {by}.")
            note(f"warning: the new model is worse than {start}; keep using that one, or add cases")
        case "neither":
            report(f"Neither won: they tie by {name}, so there is no reason to leave the starting model.")


def read_about(path: Path | None) -> dict[str, str]:
    about = options.read_toml(path) if path else {}
    if unknown := [key for key, value in about.items() if key not in _ABOUT or not isinstance(value, str)]:
        raise UsageError(f"{path}: `{unknown[0]}` is not one of the texts {', '.join(_ABOUT)}; correct it")
    return {key: " ".join(text.split()) for key, text in about.items()}
