"""The files that list an output folder's cases. They are as private as the results."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pcadtool.atomic import write_loose
from pcadtool.outputs.pages import render
from pcadtool.outputs.tables import KeptTable
from pcadtool.results.identity import Identity
from pcadtool.results.mri import Lesion
from pcadtool.results.provenance import Summary
from pcadtool.results.terms import EQUIVOCAL, NEGATIVE, NOT_ASSESSED, POSITIVE

_SUMMARY = KeptTable(
    "summary.csv",
    (
        *("case", "status", "score", "lesions", "gland_volume_ml", "folder", "message"),
        "patient_id",
        "accession",
        *("reader", "verdict", "study_date"),
    ),
    key=("case", "patient_id", "folder"),
)
_MEASURES = (
    *("index", "suspicion", "probability", "category", "origin", "side", "zone", "volume_ml"),
    *("axial_diameter_mm", "longest_diameter_mm", "adc_mean_um2_s", "adc_p10_um2_s", "capsular_contact_mm"),
    *("series_number", "image_number"),
)
_TARGET = ("target_l_mm", "target_p_mm", "target_s_mm")
_LESIONS = KeptTable(
    "lesions.csv",
    ("case", "lesion", "patient_id", "accession", *_MEASURES, "sections", *_TARGET, "reader", "folder", "status"),
    key=("folder", "lesion", *_TARGET),  # a note on lesion 2 must not pass to whichever lesion is next numbered 2
)
_URGENT_FIRST = (POSITIVE, EQUIVOCAL, NOT_ASSESSED, NEGATIVE)
_UID = re.compile(r"[012](\.\d+){2,}")
PAGE = "index.html"
_PAGE_MARK = b"<title>pcadtool: all cases</title>"


@dataclass(frozen=True)
class Row:
    """A result or a failure. Only a current result has a `summary`, so nothing else can pass for one."""

    identity: Identity
    status: str
    message: str
    folder: str = ""
    summary: Summary = field(default_factory=Summary)
    reader: str | None = None
    lesions: Sequence[Lesion] = ()
    page: str | None = None
    verdict: str | None = None

    @property
    def name(self) -> str:
        """Return what people know the case by, which is never a UID."""
        identity = self.identity
        own = None if _UID.match(identity.case) else identity.case
        names = dict.fromkeys(filter(None, (identity.patient_id, identity.specimen or own)))
        return " · ".join(names) or f"No patient ID (…{identity.case[-8:]})"

    @property
    def is_unsigned(self) -> bool:
        return self.verdict is not None and not self.reader


def is_written(out: Path) -> bool:
    return _SUMMARY.is_written(out)


def write_page(out: Path, rows: Sequence[Row]) -> None:
    urgent_first = sorted(rows, key=lambda row: (_urgency(row), row.identity.case, row.folder))
    write_loose(out / PAGE, render("overview.html", rows=urgent_first), _PAGE_MARK)


def write_tables(out: Path, rows: Sequence[Row]) -> Path:
    """Return the summary's path."""
    rows = sorted(rows, key=lambda row: (row.identity.case, row.folder))
    lesions = [
        _cells(row)
        | vars(lesion)
        | dict(zip(_TARGET, lesion.target_lps_mm, strict=True))
        | {"lesion": lesion.number, "sections": "; ".join(lesion.sections)}
        for row in rows
        for lesion in row.lesions
    ]
    if any(row.summary.gland_volume_ml for row in rows) or _LESIONS.is_written(out):
        _LESIONS.write(out, lesions)
    return _SUMMARY.write(out, [_cells(row) | vars(row.summary) for row in rows])


def _urgency(row: Row) -> tuple[float, ...]:
    """Problems come first. Then the verdict decides, then the reader's category, and only then the model's score."""
    rank = _URGENT_FIRST.index(row.verdict) if row.verdict else len(_URGENT_FIRST)
    category = max((lesion.category or 0 for lesion in row.lesions if lesion.status == POSITIVE), default=0)
    return row.status == "retired", row.status == "done", rank, -category, -(row.summary.score or 0)


def _cells(row: Row) -> dict[str, object]:
    return vars(row.identity) | {
        "status": row.status,
        "message": row.message,
        "folder": row.folder,
        "reader": row.reader,
        "verdict": row.verdict,
    }
