"""patient.html: the biopsy on one page."""

from __future__ import annotations

from collections.abc import Sequence

from pcadtool.geometry import Array
from pcadtool.outputs.document import plain_text
from pcadtool.outputs.pages import render, sheet_heading
from pcadtool.outputs.patient import diagram, picture, wording
from pcadtool.outputs.patient.document import document, sides_table
from pcadtool.outputs.pictures import STATUS_COLOURS
from pcadtool.results.headers import text_of
from pcadtool.results.identity import iso_date
from pcadtool.results.names import written_name
from pcadtool.results.patient import PatientResult


def page(result: PatientResult) -> bytes:
    findings, name = result.findings, written_name(text_of(result.patient, "PatientName"))
    whose = {
        "Patient": name,
        "ID": result.identity.patient_id,
        "Born": iso_date(text_of(result.patient, "PatientBirthDate")),
        "Accession": result.identity.accession,
        "Biopsy of": findings.biopsy_date,
    }
    return render(
        "patient.html",
        result=result,
        findings=findings,
        notice=result.provenance.notice,
        sheet_heading=" · ".join(filter(None, (name, sheet_heading(result.identity)))),
        whose={label: value for label, value in whose.items() if value},
        sides=sides_table(findings),
        diagram=diagram,
        picture=picture,
        path=_path,
        colours=STATUS_COLOURS,
        wording=wording,
        written_name=written_name,
        report_text=plain_text(document(result)),
    )


def _path(rings: Sequence[Array]) -> str:
    return "".join(f"M{' '.join(f'{x},{y}' for x, y in ring.tolist())}Z" for ring in rings)
