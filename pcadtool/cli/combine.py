"""Sum up the slides of each biopsy, and set them against the patient's MRI. A biopsy is one patient identifier and
accession number; it gets a folder in OUT with patient.html, patient.dcm and patient.json."""

import argparse
from pathlib import Path

from pcadtool.cli import options
from pcadtool.cli.terminal import note, report, report_error

SUMMARY = "write one report per biopsy, from the results of its slides and MRI"
EXAMPLES = """\
pcadtool combine out/ -o patients/
pcadtool combine mri-results/ slide-results/ -o patients/"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "results", nargs="+", type=Path, metavar="RESULTS", help="a result folder, or a folder that holds several"
    )
    options.add_output(parser)
    parser.add_argument("--export", choices=["pdf"], help="also write report.pdf, and the same as DICOM")


def run(arguments: argparse.Namespace) -> int:
    from pcadtool.pipeline.combine import combine

    options.check_output(arguments.out)
    status = 0
    for kind, text in combine(arguments.results, arguments.out, (arguments.export,) if arguments.export else ()):
        if kind == "report":
            report(text)
        elif kind == "note":
            note(f"note: {text}")
        else:
            report_error(text)
            status = 1
    return status
