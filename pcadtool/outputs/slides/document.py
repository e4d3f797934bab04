"""A slide's report in a pathologist's words and order."""

from __future__ import annotations

from pcadtool.outputs.document import Chapter, Document, Emphasis, Illustration, plain_text, signed_by
from pcadtool.outputs.slides import wording
from pcadtool.outputs.slides.pictures import overview
from pcadtool.results.result import SlideResult
from pcadtool.results.verdict.slides import worst_graded

_CAPTION = "Red: cancer, or suspected. Orange: look here. Blue: a marked stretch. Hatched: not read."


def report_text(result: SlideResult) -> bytes:
    return plain_text(document(result)).encode(errors="replace")


def document(result: SlideResult) -> Document:
    findings, settings, review = result.findings, result.provenance.settings, result.review
    worst = worst_graded(findings.sections)
    cores = [
        " ".join([wording.sentence(s, result.statements.section(s.number), is_signed=bool(review)), *notes])
        for s, notes in zip(findings.sections, map(wording.tissue_notes, findings.sections), strict=True)
    ]
    last_of_each = {one.reader: one for one in review.signatures} if review else {}
    signed = [signed_by(one) for one in last_of_each.values()]
    conclusion = Emphasis(f"{findings.conclusion[0].upper()}{findings.conclusion[1:]}.")
    return Document(
        title="Prostate needle biopsy",
        identity=result.identity,
        facts={"Site": settings.biopsy_site, "Biopsy date": settings.biopsy_date},
        chapters=[
            Chapter("Diagnosis", [conclusion, f"Highest Gleason score: {worst.gleason}." if worst else ""]),
            Chapter(f"{findings.unit.capitalize()}s", cores),
            Chapter("", [wording.comment(result.statements.overall)]),
            Chapter("Notes", [findings.count_note, *(findings.quality.warnings if findings.quality else ())]),
            Chapter("", result.provenance.from_outside),
            Chapter("", [Illustration(lambda: overview(result), _CAPTION)] if result.images else [], printed_only=True),
            Chapter("", signed or ["These findings are a model's. A negative result does not exclude cancer."]),
        ],
        notice=result.provenance.notice,
    )
