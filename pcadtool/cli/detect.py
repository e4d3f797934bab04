"""Find cancer in each case, and write OUT/<case>/ with DICOM SEG, a Parametric Map, Structured Reports,
report.html, findings.json and NIfTI volumes. Series are chosen from their headers; `pcadtool inspect`
shows how. A case that fails gets one line and no folder. A rerun skips cases that have not changed."""

import argparse
from pathlib import Path

from pcadtool.cli import options

SUMMARY = "find cancer and write DICOM, a report and NIfTI"
EXAMPLES = """\
pcadtool detect study/ -o out/
pcadtool detect export.zip -o out/ --t2w 4 --sections 12-core
pcadtool detect cohort.csv -o out/ --model our-model/ --jobs 8
pcadtool detect study/ -o out/ --send dicom://PACS@pacs.example.org:104"""


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_inputs(parser)
    options.add_output(parser)
    options.add_detection(parser)
    parser.add_argument(
        "--probability",
        type=Path,
        metavar="MAP",
        help="another model's map or mask of one case, in place of our detector's; a cohort has a column for it",
    )
    options.add_threshold(parser)
    options.add_case_details(parser)
    options.add_zones(parser)
    parser.add_argument("--timings", action="store_true", help="print each stage's seconds on standard error")


def run(arguments: argparse.Namespace) -> int:
    from pcadtool.cli.cases import run_job

    return run_job("detect", arguments)
