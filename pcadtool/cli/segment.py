"""Outline the gland and its zones, and write OUT/<case>/zones.nii.gz (1 peripheral, 2 transition) and, for
DICOM input, anatomy.dcm. Only the T2w is needed; an INPUT may also be a lone NIfTI, MHA or NRRD volume."""

import argparse

from pcadtool.cli import options

SUMMARY = "outline the gland and its zones"
EXAMPLES = """\
pcadtool segment study/ -o out/
pcadtool segment t2w.nii.gz -o out/"""


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_inputs(parser)
    options.add_output(parser)
    options.add_model(parser)
    options.add_series(parser, "t2w")
    options.add_execution(parser)


def run(arguments: argparse.Namespace) -> int:
    from pcadtool.cli.cases import run_job

    return run_job("segment", arguments)
