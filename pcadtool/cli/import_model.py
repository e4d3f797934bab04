"""Turn a trained nnU-Net into a model for --model: version 2 (plain or residual encoder, 2d or 3d_fullres), or
version 1 as PI-CAI publishes it. A model of lesions replaces the detector, and one of the gland or its zones the
anatomy model. Nothing in the folder is run as code."""

import argparse
import re
from collections.abc import Callable, Sequence
from pathlib import Path

from pcadtool.cli.options import SERIES_ROLES
from pcadtool.cli.terminal import progress, report
from pcadtool.errors import PcadError
from pcadtool.methods import ORIENTATION
from pcadtool.models.progress import reporting

SUMMARY = "turn a trained nnU-Net into a model"
EXAMPLES = """\
pcadtool import-model picai_nnunet_semi_supervised_gc_algorithm/ -o picai/
pcadtool import-model nnUNet_results/Dataset501_Site/ -o site/ --channels t2w,adc,hbv --folds 0,1
pcadtool import-model Dataset005_Prostate/ -o zones/ --labels peripheral,transition"""
_LABELS = ("lesion", "peripheral", "transition", "gland", "other")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="FOLDER", help="nnU-Net's folder of folds, or one that holds it")
    parser.add_argument("-o", "--out", type=Path, required=True, metavar="MODEL", help="the model folder to write")
    for name, choices, what in (("channels", tuple(SERIES_ROLES), "channel"), ("labels", _LABELS, "label after 0")):
        parser.add_argument(
            f"--{name}",
            type=_list_of(choices),
            default=(),
            metavar="NAME,...",
            help=f"what each {what} is, in order: {', '.join(choices)} (default: from the names, if they are plain)",
        )
    parser.add_argument(
        "--folds", type=_folds, default=(), metavar="N,...", help="the folds to average (default: each)"
    )
    parser.add_argument(
        "--fast", action="store_true", help="one fold, no mirroring, only around the gland; its accuracy is unmeasured"
    )
    parser.add_argument("--float32", action="store_true", help="never run it in bfloat16")
    parser.add_argument(
        "--orientation",
        type=_orientation,
        metavar="CODE",
        help="where the training images' columns, rows and slices point (default: LPS, as in DICOM)",
    )
    parser.add_argument(
        "--trust-trainer", action="store_true", help="its custom trainer leaves the network and its input as planned"
    )
    parser.add_argument("--no-test", action="store_false", dest="test", help="do not run PI-CAI's own test case")


def run(arguments: argparse.Namespace) -> int:
    try:
        from pcadtool.training.importing.run import Request, import_model
    except ImportError as error:
        raise PcadError(f"importing needs {error.name}; install pcadtool with the extra `train`") from error
    request = Request(**{name: getattr(arguments, name) for name in Request.__dataclass_fields__})
    with progress() as advance, reporting(advance):
        notes = import_model(arguments.folder, arguments.out, request)
    for line in notes:
        report(f"{arguments.out}: {line}")
    return 0


def _list_of(choices: Sequence[str]) -> Callable[[str], tuple[str, ...]]:
    def parse(text: str) -> tuple[str, ...]:
        names = tuple(name.strip().lower() for name in text.split(","))
        if unknown := [name for name in names if name not in choices]:
            raise argparse.ArgumentTypeError(f"{unknown[0]!r} is not one of {', '.join(choices)}")
        return names

    return parse


def _folds(text: str) -> tuple[str, ...]:
    if not re.fullmatch(r"all|\d+(, *\d+)*", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a list of folds such as 0,1, or nnU-Net's fold `all`")
    return tuple(sorted({fold.strip() for fold in text.split(",")}))


def _orientation(text: str) -> str:
    if not re.match(ORIENTATION, text.upper()):
        raise argparse.ArgumentTypeError(f"{text!r} is not an orientation such as LPS, LAS or RAS")
    return text.upper()
