"""Correct the result that `detect` wrote into OUT for INPUT, and sign it. With no edits, it is signed as it is.
Every file is written again from the reviewed outlines, and the Structured Reports are marked as verified. What the
model said, and every earlier review, is kept. Options that are left out stay as they were given to `detect`."""

from __future__ import annotations

import argparse
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pcadtool.cli import options
from pcadtool.errors import UsageError

SUMMARY = "correct a result, and sign it"
EXAMPLES = """\
pcadtool review study/ -o out/ --reader "Doe^Jane" --drop 2 --category 1=4
pcadtool review study/ -o out/ --reader "Doe^Jane" --lesions outlines.seg.nrrd --plan transperineal
pcadtool review study/ -o out/ --reader "Doe^Jane" --edits edits.json
pcadtool review core.svs -o out/ --reader "Roe^Kim" --gleason 1=3+4,2=benign"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "inputs",
        nargs=1,
        type=Path,
        metavar="INPUT",
        help="what `detect` was given; for a cohort, give -o the case's own folder",
    )
    options.add_output(parser)
    parser.add_argument("--reader", required=True, metavar="NAME", help="who signs")
    parser.add_argument("--organisation", default="", metavar="NAME", help="theirs (default: the images' institution)")
    for name, metavar, pattern, meaning in (
        ("drop", "N,...", r"(\d{1,6})()", "remove these lesions"),
        ("category", "N=C,...", r"(\d{1,6})=(-?\d{1,6})", "give lesions a PI-RADS category of 1 to 5"),
        ("gleason", "N=3+4,...", r"(\d{1,6})=(.+)", "give a slide's sections a Gleason score, or call them benign"),
    ):
        parser.add_argument(
            f"--{name}", type=_pairs(pattern, metavar), action="extend", default=[], metavar=metavar, help=meaning
        )
    parser.add_argument(
        "--lesions",
        type=Path,
        metavar="MASK",
        help="all the outlines, as SEG, RTSTRUCT, NIfTI or Slicer file, or GeoJSON for a slide; "
        "numbers then count these, the largest first",
    )
    parser.add_argument("--edits", type=Path, metavar="FILE", help="the edits that report.html has saved")
    options.add_detection(parser)
    options.add_case_details(parser)
    options.add_zones(parser)
    parser.set_defaults(sections=None)


def run(arguments: argparse.Namespace) -> int:
    from pcadtool.cli.cases import announce, archive_of, conclude, job_of
    from pcadtool.pipeline.case import as_expected_errors, one_case
    from pcadtool.pipeline.review.edits import Edits, Request, read_edits
    from pcadtool.pipeline.review.run import review_case
    from pcadtool.store.manifest import read_manifest

    edits = Edits(
        drop=tuple(sorted({number for number, _ in arguments.drop})),
        category={number: int(text) for number, text in _once_each(arguments.category, "--category").items()},
        gleason=_once_each(arguments.gleason, "--gleason"),
    )
    if arguments.edits:
        edits = read_edits(arguments.edits).with_more(edits)
    request = Request(
        reader=arguments.reader.strip(),
        organisation=arguments.organisation.strip(),
        edits=edits,
        mask=arguments.lesions,
    )
    job, archive = job_of("detect", arguments), archive_of(arguments)
    stated: dict[str, Any] = vars(arguments) | {"series": job.series}
    given = {
        name for name, value in stated.items() if value is not None and value is not False and value not in ((), {})
    }
    own = read_manifest(job.out)
    with as_expected_errors():
        outcome = review_case(
            one_case(arguments.inputs, named=own.identity.case if own and own.identity else edits.case),
            job,
            given,
            request,
        )
    announce(outcome)
    return conclude([outcome], Path(outcome.folder).parent, archive)


def _pairs(pattern: str, form: str) -> Callable[[str], list[tuple[int, str]]]:
    def parse(text: str) -> list[tuple[int, str]]:
        parts = [
            re.fullmatch(pattern, part) for part in re.sub(r"\s*([=+,])\s*", r"\1", text.strip().lower()).split(",")
        ]
        if not all(parts):
            raise argparse.ArgumentTypeError(f"{text!r} is not of the form {form}")
        return [(int(part[1]), part[2]) for part in parts if part]

    return parse


def _once_each(pairs: list[tuple[int, str]], option: str) -> dict[int, str]:
    if len(values := dict(pairs)) < len(set(pairs)):
        raise UsageError(f"{option} gives one number two values; keep one")
    return values
