"""PI-CAI's public training set: the images from Zenodo, and the repository picai_labels."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from pcadtool.errors import InputError
from pcadtool.inputs.cohorts.public.common import ANY_GRADE, PublicSet, Row, files_below, one_of, read_table

_COLUMNS = ("study_id", "patient_id", "patient_age", "psa", "case_ISUP", "case_csPCa", "center")
# People drew all of these. `resampled` alone lacks 205 of the 425 cancers.
_OUTLINES = ("Pooch25", "resampled")


def read_picai(images: Path, labels: Path, splits: Path | None) -> PublicSet:
    """The masks of the gland and its zones are all machine-made, so they are not taken as references."""
    table, files = labels / "clinical_information/marksheet.csv", files_below(images)
    outlines = labels / "csPCa_lesion_delineations/human_expert"
    mapping = labels / "additional_resources/ProstateX-mapping.json"
    prostatex = _prostatex_patients(mapping) if mapping.exists() else None
    found = PublicSet([])
    for line in read_table(table, _COLUMNS):
        case, patient = f"{line['patient_id']}_{line['study_id']}", line["patient_id"]
        cancer = one_of(line, "case_csPCa", ("YES", "NO"), table) == "YES"
        masks = (outlines / folder / f"{case}.nii.gz" for folder in _OUTLINES)
        row: Row = {"case": case, "patient": patient}
        row |= {role: files.get(f"{case}_{role}.mha") for role in ("t2w", "adc", "hbv")}
        row["lesions"] = next((mask for mask in masks if mask.is_file()), None if cancer else "")
        row["lesion_segments"] = ANY_GRADE
        row |= {"label": str(int(cancer)), "isup": line["case_ISUP"], "centre": line["center"], "fold": ""}
        row |= {"psa": line["psa"], "age": line["patient_age"]}
        if prostatex is not None:
            row["prostatex"] = "yes" if patient in prostatex else "no"
        found.rows.append(row)
    if splits:
        _take_folds(found, splits)
    else:
        found.deal()
        found.notes.append("the folds are not PI-CAI's own; for those, give --splits")
    return found


def _take_folds(found: PublicSet, path: Path) -> None:
    try:
        folds = {case: str(number) for number, split in enumerate(_json(path)) for case in split["val"]}
    except (TypeError, KeyError) as error:
        raise InputError(f"{path} does not list folds; name splits/picai/splits.json of picai_baseline") from error
    if lacking := [row for row in found.usable if row["case"] not in folds]:
        raise InputError(
            f"{path} has no fold for {len(lacking)} of the studies, such as {lacking[0]['case']}; "
            "name splits/picai/splits.json of picai_baseline, which has all"
        )
    for row in found.usable:
        row["fold"] = folds[str(row["case"])]


def _prostatex_patients(path: Path) -> set[str]:
    try:
        return {case.partition("_")[0] for case in _json(path).values()}
    except AttributeError as error:
        raise InputError(f"{path} does not list studies; download it again") from error


def _json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path} is not JSON; download it again") from error
