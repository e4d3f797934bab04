"""Write a synthetic patient's MRI and biopsy slides to OUT/input/, run `detect` on them, and `combine` the results
into one report. They show what the results look like, and say nothing about accuracy."""

import argparse
from pathlib import Path

from pcadtool.cli import options
from pcadtool.errors import UsageError

SUMMARY = "make a synthetic patient's MRI and biopsy, and report on them"
EXAMPLES = "pcadtool demo -o demo/"


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_output(parser)


def run(arguments: argparse.Namespace) -> int:
    from pcadtool.cli import main
    from pcadtool.demo.slide import BIOPSY_COHORT, biopsy_files
    from pcadtool.demo.study import Phantom, study_files
    from pcadtool.errors import OutputError
    from pcadtool.store.folders import publish
    from pcadtool.store.manifest import Manifest, read_manifest

    options.check_output(arguments.out)
    out, phantom = str(arguments.out.absolute()), Phantom()
    folder, study = Path(out, "input"), study_files(phantom)
    try:
        files = study | biopsy_files(f"PHANTOM-{phantom.seed}")
        publish(folder, files, Manifest(command="demo"), in_place_of=read_manifest(folder))
    except OutputError as error:
        raise UsageError(str(error)) from error
    inputs = [str(folder / name) for name in (*study, BIOPSY_COHORT)]
    return main(["detect", *inputs, "-o", out]) or main(["combine", out, "-o", out])
