"""Write a cohort of MRI as a raw data set for nnU-Net v2, with folds by patient. The cohort is as for `train`: its
images may be unsorted DICOM or volumes, and its lesions masks or reviewed results. Train with nnU-Net, then bring the
model back with `import-model`.

Run the command again and it writes only the cases that have changed."""

from __future__ import annotations

import argparse
import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from pcadtool.cli import options
from pcadtool.cli.terminal import note, progress, report, report_error
from pcadtool.cli.train import add_folds, add_reading, read_about
from pcadtool.errors import InputError, UsageError
from pcadtool.results.terms import counted

if TYPE_CHECKING:
    from pcadtool.inputs.cases import Case

SUMMARY = "write a cohort as a data set for nnU-Net"
EXAMPLES = """\
pcadtool export-cohort picai.csv -o nnUNet_raw/Dataset501_PICAI
pcadtool export-cohort cohort.csv --target zones --folds 5 -o nnUNet_raw/Dataset502_Zones"""
_FOLDS = 5  # nnU-Net's own


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("cohort", type=Path, metavar="COHORT", help="a cohort CSV")
    parser.add_argument(
        "-o", "--out", type=Path, required=True, metavar="DATASET", help="a folder named like Dataset501_Site"
    )
    parser.add_argument(
        "--target",
        choices=("lesions", "zones", "gland"),
        default="lesions",
        help="what to learn: lesions from T2w, ADC and high b (the default), or the zones or gland from T2w",
    )
    add_folds(parser, f"so many folds, or those that a column names (default: the column `fold`, or else {_FOLDS})")
    add_reading(parser)


def run(arguments: argparse.Namespace) -> int:
    from pcadtool.inputs.cases import find_cases, is_cohort
    from pcadtool.inputs.masks.meaning import tally
    from pcadtool.training.mri.raw_dataset import RawDataset

    out, about = arguments.out.absolute(), read_about(arguments.about)
    if not re.fullmatch(r"Dataset\d{3}_\w[\w-]*", out.name):
        raise UsageError(f"nnU-Net does not take a folder named {out.name}; give -o one like Dataset501_Site")
    if not is_cohort(arguments.cohort):
        raise UsageError(f"{arguments.cohort} is not a cohort; name a CSV whose rows give each `study` and `lesions`")
    options.check_output(out)
    found = find_cases([arguments.cohort])
    if found.failures:
        raise found.failures[0][1]
    folds = arguments.folds or ("fold" if any("fold" in case.columns for case in found.cases) else _FOLDS)
    _fold_names(found.cases, [False] * len(found.cases), folds)  # fails before hours of writing
    dataset = RawDataset(out, arguments.target, arguments.lesion_segments, arguments.suspicion_as_cancer)
    with progress() as advance:
        exported, bad = dataset.write_cases(found.cases, partial(advance, "writing the cases"))
    for line in tally(one.names for one in exported.values()):
        note(line)
    if bad and not arguments.skip_bad_cases:
        for line in bad:
            report_error(line)
        raise InputError(
            f"{counted(len(bad), 'case')} cannot be used, so the set is incomplete; "
            "correct them, or add --skip-bad-cases (the others need not be written again)"
        )
    bad += [f"case {name}: its cancer has no outline" for name, one in exported.items() if not one.files]
    for line in bad:
        note(f"warning: left out {line}")
    cases = [case for case in found.cases if case.name in exported and exported[case.name].files]
    outlined = [exported[case.name].positive for case in cases]
    if not any(outlined):
        raise InputError("no case has an outline to learn from; check the masks and --lesion-segments")
    named = _fold_names(cases, outlined, folds)
    dataset.finish(cases, named, about)
    outlines = f"{sum(outlined)} with {arguments.target}"
    report(f"{arguments.out}: {counted(len(cases), 'case')}, {outlines}, in {len({*named})} folds")
    return 0


def _fold_names(cases: Sequence[Case], outlined: Sequence[bool], folds: int | str) -> list[str]:
    from pcadtool.inputs.cohorts.folds import deal_folds, given_folds

    if isinstance(folds, str):
        return given_folds(cases, folds)
    dealt = deal_folds([case.patient for case in cases], outlined, folds)
    if len({*dealt}) < folds:
        raise UsageError(f"{folds} folds need as many patients, and there are {len({*dealt})}; give fewer with --folds")
    return list(map(str, dealt))
