"""Write a cohort from PI-CAI, PANDA or Prostate158, as they lie after download. It has each case's patient, label,
grade, centre and fold, and `detect`, `train`, `eval` and `export-cohort` take it as it is.

Only tables and file names are read. Cases whose images are absent are left out, so a part of a set is enough. All
that is missing is listed in COHORT-missing.csv."""

from __future__ import annotations

import argparse
import os
from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING

from pcadtool.atomic import write_unless_edited
from pcadtool.cli.terminal import note, report
from pcadtool.errors import InputError, UsageError
from pcadtool.results.terms import counted

if TYPE_CHECKING:
    from pcadtool.inputs.cohorts.public.common import PublicSet

SUMMARY = "write a cohort from a downloaded public set"
EXAMPLES = """\
pcadtool import-cohort picai images/ --labels picai_labels/ --splits splits.json -o picai.csv
pcadtool import-cohort panda panda/ --duplicates duplicates.csv -o panda.csv
pcadtool import-cohort prostate158 prostate158/ -o prostate158.csv"""
_OPTIONS = {"labels": "picai", "splits": "picai", "duplicates": "panda"}
_NAMED = 5
_MISSING = ("case", "missing", "effect")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("set", choices=("picai", "panda", "prostate158"), help="which set it is")
    parser.add_argument("folder", type=Path, metavar="FOLDER", help="where it was unpacked")
    parser.add_argument("-o", "--out", type=Path, required=True, metavar="COHORT", help="the CSV file to write")
    parser.add_argument("--labels", type=Path, metavar="DIR", help="for picai: the repository picai_labels")
    parser.add_argument("--splits", type=Path, metavar="FILE", help="for picai: the official folds, as splits.json")
    parser.add_argument(
        "--duplicates", type=Path, metavar="FILE", help="for panda: the table of near-duplicate slides' groups"
    )


def run(arguments: argparse.Namespace) -> int:
    from pcadtool.outputs.tables import csv_bytes, write_csv

    out: Path = arguments.out
    if out.suffix.lower() != ".csv" or out.is_dir():
        raise UsageError(f"{out} is not the name of a CSV file; give -o one that ends in .csv")
    found = _read(arguments)
    if not (rows := found.usable):
        raise InputError(f"{arguments.folder} has the images of none of the {len(found.rows)} cases; unpack them there")
    home = out.absolute().parent.resolve()
    cells = [{name: _relative(v, home) if isinstance(v, Path) else v for name, v in row.items()} for row in rows]
    if not write_unless_edited(out, csv_bytes(list(rows[0]), cells)):
        raise UsageError(f"{out} is not as import-cohort left it; move it away, or choose another -o")
    missing, listing = found.missing, out.with_stem(f"{out.stem}-missing")
    if missing or listing.exists():
        listing = write_csv(listing, _MISSING, missing)
    kinds = defaultdict(list)
    for entry in missing:
        kinds[f"{entry['effect']}, for lack of {entry['missing']}"].append(entry["case"])
    for kind, names in kinds.items():
        more = f" and more, in {listing}" * (len(names) > _NAMED)
        note(f"warning: {counted(len(names), 'case')} {kind}: {', '.join(names[:_NAMED])}{more}")
    for line in found.notes:
        note(f"note: {line}")
    cancers = [row for row in rows if row["label"] == "1"]
    report(
        f"{out}: {counted(len(rows), 'case')} of {counted(len({row['patient'] for row in rows}), 'patient')}; "
        f"{len(cancers)} with cancer, {sum(bool(row['lesions']) for row in cancers)} of them outlined"
    )
    return 0


def _read(arguments: argparse.Namespace) -> PublicSet:
    from pcadtool.inputs.cohorts.public import panda, picai, prostate158

    for option, owner in _OPTIONS.items():
        if getattr(arguments, option) and owner != arguments.set:
            raise UsageError(f"--{option} is for {owner}; leave it out")
    if not arguments.folder.is_dir():
        raise UsageError(f"{arguments.folder} is not a folder; name the one where the set was unpacked")
    if arguments.set == "panda":
        return panda.read_panda(arguments.folder, arguments.duplicates)
    if arguments.set == "prostate158":
        return prostate158.read_prostate158(arguments.folder)
    if not arguments.labels:
        raise UsageError("PI-CAI's labels come apart from its images; give --labels the repository picai_labels")
    return picai.read_picai(arguments.folder, arguments.labels, arguments.splits)


def _relative(path: Path, home: Path) -> str:
    """Let the cohort move with the data. A spreadsheet would take a cell that begins with a sign for a formula."""
    text = os.path.relpath(path.parent.resolve() / path.name, home)
    return text if text[0].isalnum() or text[0] == "." else f"./{text}"
