"""The command line: the only code that prints or exits.

Each command's module has `SUMMARY`, `EXAMPLES`, `configure(parser)` and `run(arguments)`, and imports
heavy libraries only inside `run`, so that `--help` and an idle watcher answer at once.
"""

from __future__ import annotations

import argparse
import atexit
import gc
import importlib
import logging
import os
import sys
import warnings
from collections.abc import Sequence
from typing import NoReturn

from pcadtool import __version__
from pcadtool.cli.terminal import report_error
from pcadtool.errors import PcadError, UsageError
from pcadtool.threads import MAY_FORK

COMMANDS = (
    *("detect", "review", "combine", "watch", "send", "retire", "eval", "train", "import-model"),
    *("import-cohort", "export-cohort"),
    *("inspect", "segment", "maps", "map-histology", "demo"),
)
DESCRIPTION = """\
Find prostate cancer in multiparametric MRI and H&E slides, and write DICOM that viewers import.
For research only: this is not a medical device."""
EXAMPLES = """\
pcadtool demo -o demo/
pcadtool detect study/ -o out/
pcadtool eval out/ --reference cohort.csv"""


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}; see `{self.prog} --help`")


def build_parser() -> Parser:
    def examples(text: str) -> str:
        return "examples:\n" + "\n".join(f"  {line}" for line in text.splitlines())

    style = argparse.RawDescriptionHelpFormatter
    parser = Parser(
        "pcadtool", description=DESCRIPTION, epilog=examples(EXAMPLES), formatter_class=style, allow_abbrev=False
    )
    parser.add_argument("--version", action="version", version=f"pcadtool {__version__}")
    commands = parser.add_subparsers(title="commands", dest="command", metavar="COMMAND", required=True)
    for name in COMMANDS:
        module = importlib.import_module(f"pcadtool.cli.{name.replace('-', '_')}")
        command = commands.add_parser(
            name,
            help=module.SUMMARY,
            description=module.__doc__,
            epilog=examples(module.EXAMPLES),
            formatter_class=style,
            allow_abbrev=False,
        )
        module.configure(command)
        command.set_defaults(run=module.run, parser=command)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Return 0 when every case succeeded, 1 when any failed, and 2 for a wrong call."""
    try:
        words = list(sys.argv[1:] if argv is None else argv)
        arguments = build_parser().parse_args(words)
        arguments.words = words[1:]
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # libraries quote header values, names among them
            return int(arguments.run(arguments))
    except PcadError as error:
        report_error(str(error))
        return 2 if isinstance(error, UsageError) else 1
    except BrokenPipeError:
        return 1
    except OSError as error:
        report_error(
            f"{error.filename or 'a file'}: {error.strerror}; check the path, its permissions and the free space"
        )
        return 1
    except KeyboardInterrupt:
        report_error("interrupted; run the same command again to continue")
        return 130


def run() -> NoReturn:
    # Our matrices are small, and idle BLAS threads would spin on the cores that the networks need.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Importing and encoding make millions of objects that stay alive; sweeping them took a fifth of a run.
    gc.set_threshold(1_000_000)
    MAY_FORK.set(True)
    logging.disable()  # like their warnings, libraries' logs quote header values
    status = 1
    atexit.register(lambda: _leave(status))  # the first to be registered runs last
    try:
        status = main()
    except SystemExit as ended:  # after --help
        status = int(ended.code or 0)
    sys.exit(status)


def _leave(status: int) -> NoReturn:
    """Skip taking the interpreter apart, which is a twentieth of a run."""
    try:
        print(end="", flush=True)
    except OSError:  # a closed pipe, or a full disk
        status = status or 1
    os._exit(status)
