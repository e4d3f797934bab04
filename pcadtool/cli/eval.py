"""Score results against references. RESULTS is a folder from `detect` or `segment`, or another tool's SEG files or
detection maps. The references are masks, a cohort, or results that a reader has reviewed. Cases pair by name or Study
Instance UID. A reference without a current result of its own patient is listed, is left out of the figures, and makes
the exit status 1. Intervals are 95%, and like the tests of --compare they keep each patient's cases together."""

from __future__ import annotations

import argparse
import json
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING

from pcadtool.cli import options
from pcadtool.cli.terminal import note, print_table, report, report_error
from pcadtool.errors import InputError, UsageError
from pcadtool.inputs.cohorts.table import column_name

if TYPE_CHECKING:
    from pcadtool.evaluation.wording import Block

SUMMARY = "score results against reference masks"
EXAMPLES = """\
pcadtool eval out/ --reference references/
pcadtool eval out/ --reference cohort.csv --group-by centre,fold -o scores/
pcadtool eval out/ --reference out/
pcadtool eval ours/ --compare theirs/ --reference cohort.csv --json"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("results", type=Path, metavar="RESULTS", help="a folder of results, or one result")
    parser.add_argument(
        "--reference",
        type=Path,
        required=True,
        metavar="PATH",
        help="a mask file, a cohort CSV, or a folder of masks or of reviewed results",
    )
    parser.add_argument("--json", action="store_true", help="print JSON in place of the tables")
    parser.add_argument(
        "-o", "--out", type=Path, help="also write evaluation.html, .json, cases.csv and lesions.csv here"
    )
    options.add_sections(parser)
    add_group_by(parser)
    parser.add_argument(
        "--compare", type=Path, metavar="RESULTS", help="test the difference to other results on the same cases"
    )
    add_lesion_segments(parser)
    parser.add_argument(
        "--threshold",
        type=options.number(float, 0, 1),
        metavar="P",
        help="the operating point (default: each result's own, or 0.5 for other tools)",
    )


def add_group_by(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--group-by",
        type=lambda text: [column_name(name) for name in text.split(",") if name.strip()],
        action="extend",
        default=[],
        metavar="COLUMN,...",
        help="also give the figures per value of each of these cohort columns",
    )


def group_columns(arguments: argparse.Namespace, known: Collection[str]) -> list[str]:
    if unknown := [column for column in arguments.group_by if column not in known]:
        raise UsageError(f"--group-by {unknown[0]}: the cohort has no such column; name one that has values")
    return list(dict.fromkeys(arguments.group_by))


def add_lesion_segments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--lesion-segments",
        type=lambda text: [name.strip() for name in text.split(",") if name.strip()],
        default=[],
        metavar="LIST",
        help="the numbers, names or mask values, with commas between, that are lesions in the masks",
    )


def run(arguments: argparse.Namespace) -> int:
    from pcadtool.evaluation import wording
    from pcadtool.evaluation.report import Evaluation
    from pcadtool.evaluation.rules import Rules
    from pcadtool.evaluation.scoring import score
    from pcadtool.evaluation.sources import find_references
    from pcadtool.results.provenance import Scanner

    if missing := [
        path for path in (arguments.results, arguments.reference, arguments.compare) if path and not path.exists()
    ]:
        raise UsageError(f"{missing[0]} does not exist; check the path")
    if arguments.out:
        options.check_output(arguments.out)
    references = find_references(arguments.reference)
    in_cohort = {column for reference in references for column in reference.case.columns}
    columns = group_columns(arguments, {*in_cohort, *vars(Scanner())})
    rules = Rules(arguments.sections, arguments.threshold, arguments.lesion_segments)
    scored = score(arguments.results, references, rules)
    other = score(arguments.compare, references, rules) if arguments.compare else None
    problems = scored.unscored | ({f"{name} (compared)": why for name, why in other.unscored.items()} if other else {})
    for name, why in problems.items():
        report_error(f"{name}: not scored: {why}")
    for name in scored.without_reference:
        note(f"warning: {name}: not scored: it has no reference")
    for name, why in scored.doubtful.items():
        note(f"warning: {name}: {why}")
    if not scored.cases:
        raise InputError("no case could be scored; see the lines above")
    evaluation = Evaluation.of(scored, rules, columns, other)
    if arguments.out:
        from pcadtool.evaluation.page import write_evaluation

        for path in write_evaluation(evaluation, arguments.out):
            if "-" in path.name:
                note(f"note: wrote {path}, since the file of the usual name is not as `eval` left it")
    if arguments.json:
        print(json.dumps(evaluation.to_json(), indent=1, allow_nan=False))
    else:
        report(wording.headline(evaluation))
        if line := wording.thresholds(evaluation):
            report(line)
        print_blocks(wording.blocks(evaluation))
    return int(bool(problems))


def print_blocks(blocks: list[Block]) -> None:
    for block in blocks:
        print()
        report(block.title)
        for line in block.lines:
            report(f"  {line}")
        if block.rows:
            print_table(block.header, block.rows)
