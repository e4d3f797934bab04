"""The tables of `eval -o`: a row per case, and a row per lesion."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from pcadtool.atomic import write_unless_edited
from pcadtool.evaluation import sections
from pcadtool.evaluation.lesions import GRADES
from pcadtool.evaluation.measure import CaseMeasures
from pcadtool.evaluation.report import Evaluation
from pcadtool.outputs.tables import csv_bytes

Row = dict[str, object]
_CASES = (
    *("case", "status", "cancer", "score", "lesions", "lesions_found", "false_positives"),
    *("sections", "sections_correct", "dice_lesion", "dice_gland", "dice_transition", "dice_peripheral", "verdict"),
)
_COMPARED = ("score", "verdict", "lesions_found", "false_positives", "dice_lesion", "dice_gland")
_TARGET = ("target_x_mm", "target_y_mm", "target_z_mm")
_LESIONS = (
    *("case", "patient", "outcome", "lesion", "probability", "volume_ml", *_TARGET),
    *("reference_lesion", "reference_volume_ml", "isup", "iou", "dice", "area_mm2", "reference_area_mm2"),
)


def write_tables(evaluation: Evaluation, out: Path) -> list[Path]:
    scored, other = evaluation.scored, evaluation.other
    theirs = {case.name: _case_row(case) for case in other.cases} if other else {}
    # A cohort may call a column as we call one of ours.
    groups = {name: f"cohort_{name}" if name in (*_CASES, *_LESIONS) else name for name in evaluation.columns}
    groups.pop("patient", None)

    def whose(case: CaseMeasures) -> Row:
        named = {heading: case.columns.get(name) for name, heading in groups.items()}
        return named | {"case": case.name, "patient": case.columns.get("patient", case.name)}

    rows = [
        _case_row(case) | whose(case) | {f"compared_{n}": theirs.get(case.name, {}).get(n) for n in _COMPARED}
        for case in scored.cases
    ]
    rows += [{"case": name, "status": f"not scored: {why}"} for name, why in scored.unscored.items()]
    rows += [{"case": name, "status": "not scored: it has no reference"} for name in scored.without_reference]
    compared = [f"compared_{name}" for name in _COMPARED if other]
    of_cases = _write(out / "cases.csv", [*_CASES, "patient", *groups.values(), *compared], rows)
    sets = {"these": scored.cases, "compared": other.cases if other else []}
    lesions = (
        row | whose(case) | {"results": name}
        for name, cases in sets.items()
        for case in cases
        for row in _lesion_rows(case)
    )
    return [of_cases, _write(out / "lesions.csv", [*_LESIONS, *groups.values(), *["results"] * bool(other)], lesions)]


def _case_row(case: CaseMeasures) -> Row:
    row: Row = {"status": "scored", "score": case.score, "verdict": case.verdict}
    row["cancer"] = None if case.positive is None else int(case.positive)
    if case.matches is not None:
        row |= {
            "lesions": len(case.lesions),
            "lesions_found": sum(case.reported_hits),
            "false_positives": case.reported_false,
        }
    if (counts := case.sections.get("gland")) is not None:
        correct = counts[0, sections.NEGATIVE] + counts[1, sections.EQUIVOCAL :].sum()
        row |= {"sections": int(counts.sum()), "sections_correct": int(correct)}
    return row | {f"dice_{name}": overlap.dice for name, overlap in case.overlaps.items()}


def _lesion_rows(case: CaseMeasures) -> Iterator[Row]:
    """A slide's lesions have an area, which follows from the thickness of its map."""
    size, per_ml = "volume_ml", 1.0
    if case.is_slide and case.view:
        size, per_ml = "area_mm2", 1000 / float(case.view.grid.spacing_mm[0])
    for match in case.listing:
        grade = case.lesions[match.reference_lesion - 1].grade if match.reference_lesion else None
        row: Row = {name: value for name, value in match._asdict().items() if not name.endswith("volume_ml")}
        for name, volume_ml in ((size, match.volume_ml), (f"reference_{size}", match.reference_volume_ml)):
            row[name] = volume_ml and round(volume_ml * per_ml, 4)
        row |= {"isup": grade if grade in GRADES else None, "dice": match.iou and round(2 / (1 + 1 / match.iou), 4)}
        yield row | dict(zip(_TARGET, match.target_mm, strict=False))


def _write(path: Path, columns: Sequence[str], rows: Iterable[Row]) -> Path:
    """Step aside from a table that the user has edited, or that is not ours."""
    data = csv_bytes(columns, rows)
    names = itertools.chain([path], (path.with_stem(f"{path.stem}-{number}") for number in itertools.count(2)))
    return next(name for name in names if write_unless_edited(name, data))
