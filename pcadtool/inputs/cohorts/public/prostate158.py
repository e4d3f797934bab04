"""Prostate158's training and test sets, from Zenodo."""

from __future__ import annotations

from pathlib import Path

from pcadtool.errors import InputError
from pcadtool.inputs.cohorts.public.common import ANY_GRADE, PublicSet, Row, files_below, read_table

_SPLITS = ("train", "valid", "test")
# Its `dwi` is the high-b image. Its zones are in the other order, which the reader of masks sees from their places.
_FILES = {"t2w": "t2", "adc": "adc", "hbv": "dwi", "zones": "t2_anatomy_reader1", "lesions": "adc_tumor_reader1"}
_NO_LESION = ("", "empty.nii.gz")


def read_prostate158(folder: Path) -> PublicSet:
    files, found = files_below(folder), PublicSet([])
    for split in _SPLITS:
        if table := files.get(f"{split}.csv"):
            found.rows += [_row(line, table, split) for line in read_table(table, ("ID", *_FILES.values()))]
        else:
            found.notes.append(f"there is no {split}.csv, so those cases are left out")
    if not found.rows:
        raise InputError(f"{folder} holds no train.csv, valid.csv or test.csv; name the folder as it was unpacked")
    found.deal()
    found.notes.append("its lesions are cancer of any grade, where the bundled models look for ISUP 2 and above")
    return found


def _row(line: dict[str, str], table: Path, split: str) -> Row:
    name = f"{split}-{line['ID'].zfill(3)}"  # the test set may number its cases anew
    paths = {column: table.parent / line[theirs] for column, theirs in _FILES.items()}
    row: Row = {"case": name, "patient": name}
    row |= {column: path if path.is_file() else None for column, path in paths.items()}
    if benign := Path(line[_FILES["lesions"]]).name in _NO_LESION:
        row["lesions"] = ""
    row["lesion_segments"] = ANY_GRADE
    return row | {"label": str(int(not benign)), "isup": "", "centre": "charite", "fold": "", "split": split}
