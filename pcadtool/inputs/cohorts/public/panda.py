"""PANDA's training set, from Kaggle."""

from __future__ import annotations

from pathlib import Path

from pcadtool.inputs.cohorts.public.common import PublicSet, Row, files_below, one_of, read_table

# In the masks, 2 is cancer at Karolinska and benign epithelium at Radboud.
_CANCER_VALUES = {"karolinska": "2", "radboud": "3,4,5"}
_GRADES = {
    "negative": "0",
    "0+0": "0",
    "3+3": "1",
    "3+4": "2",
    "4+3": "3",
    **dict.fromkeys(("4+4", "3+5", "5+3"), "4"),
    **dict.fromkeys(("4+5", "5+4", "5+5"), "5"),
}


def read_panda(folder: Path, duplicates: Path | None) -> PublicSet:
    """PANDA names no patients. Near-duplicates are sections of one block, so they stand in for one."""
    table, files = folder / "train.csv", files_below(folder)
    groups = read_table(duplicates, ("image_id", "group_id")) if duplicates else []
    patients = {line["image_id"]: f"group-{line['group_id']}" for line in groups}
    found = PublicSet([])
    for line in read_table(table, ("image_id", "data_provider", "isup_grade", "gleason_score")):
        case, centre = line["image_id"], one_of(line, "data_provider", list(_CANCER_VALUES), table)
        grade, score = one_of(line, "isup_grade", list("012345"), table), line["gleason_score"]
        row: Row = {"case": case, "patient": patients.get(case, case), "slide": files.get(f"{case}.tiff")}
        row |= {"lesions": files.get(f"{case}_mask.tiff"), "lesion_segments": _CANCER_VALUES[centre]}
        row |= {"label": str(int(grade != "0")), "isup": grade, "centre": centre, "fold": ""}
        row["gleason_pattern"] = score[0] if score in ("3+3", "4+4", "5+5") else ""
        if _GRADES.get(score) != grade:
            row |= {"isup": "", "gleason_pattern": ""}
            found.notes.append(f"{case} has Gleason {score} but ISUP {grade}, so its grade is left empty")
        found.rows.append(row)
    found.deal()
    if not duplicates:
        found.notes.append(
            "near-duplicate slides may lie in different folds, which flatters a model; give --duplicates"
        )
    return found
