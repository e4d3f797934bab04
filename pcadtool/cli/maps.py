"""Write every quantitative map that a study allows, as Parametric Maps and NIfTI on its series' own grid:
adc and hbv from the DWI; t1 from several flip angles or a proton-density reference; t2 from several echoes;
and ktrans, ve, kep, washout, ttp and ser from the DCE."""

import argparse

from pcadtool.cli import options

SUMMARY = "write diffusion, relaxation and perfusion maps"
EXAMPLES = "pcadtool maps study/ -o maps/"


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_inputs(parser)
    options.add_output(parser)
    options.add_series(parser, "adc")
    options.add_execution(parser)


def run(arguments: argparse.Namespace) -> int:
    from pcadtool.cli.cases import run_job

    return run_job("maps", arguments)
