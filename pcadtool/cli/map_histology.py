"""Register a whole-mount section to its T2w slice, and carry its cancer outline onto the MRI. Writes
OUT/<case>/histology.dcm and .nii.gz, registration.json, and checkerboard.png to judge the match by. The section
may lie at any angle, but must be seen from the feet, like the MRI. A poor or folded match is refused."""

import argparse
from pathlib import Path

from pcadtool.cli import options

SUMMARY = "carry a whole-mount cancer outline onto MRI"
EXAMPLES = "pcadtool map-histology study/ --section mount.tiff --outline cancer.geojson --slice 9 -o slice9/"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("inputs", nargs=1, type=Path, metavar="STUDY", help="the MRI study, or its T2w volume")
    parser.add_argument("--section", type=Path, required=True, metavar="FILE", help="the section: a slide or a picture")
    parser.add_argument(
        "--outline", type=Path, required=True, metavar="FILE", help="its cancer: GeoJSON, a mask picture or a SEG"
    )
    parser.add_argument(
        "--slice",
        type=options.number(int, 1),
        required=True,
        metavar="N",
        help="the T2w slice, counted from 1 at the feet",
    )
    options.add_output(parser)
    parser.add_argument("--mirror", action="store_true", help="the section is seen from the head")
    parser.add_argument(
        "--zones", type=Path, metavar="MASK", help="use this mask of the gland in place of the network's"
    )
    options.add_resolution(parser)
    options.add_series(parser, "t2w")
    parser.set_defaults(jobs=None, scheduler=None, timeout=None)


def run(arguments: argparse.Namespace) -> int:
    from pcadtool.cli.cases import run_job
    from pcadtool.pipeline.job import Histology

    arguments.histology = Histology(arguments.section, arguments.outline, arguments.slice, arguments.mirror)
    return run_job("map-histology", arguments)
