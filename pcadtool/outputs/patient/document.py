"""A biopsy's report for the urologist, in the order of the page."""

from __future__ import annotations

from pcadtool.outputs.document import Chapter, Document, Emphasis, Illustration, TextTable, plain_text
from pcadtool.outputs.patient import wording
from pcadtool.outputs.patient.diagram import labels
from pcadtool.outputs.patient.picture import diagram_picture
from pcadtool.results.patient import BiopsySite, PatientFindings, PatientResult, Tally
from pcadtool.results.terms import counted

_CAPTION = (
    "Seen from the feet, with the patient's right on the left. A marker has a site's label, and its positive cores of "
    "all; ? is equivocal, and ! not assessed. A square one was aimed at a lesion. Purple: what a lesion reaches."
)


def report_text(result: PatientResult) -> bytes:
    return plain_text(document(result)).encode(errors="replace")


def document(result: PatientResult) -> Document:
    findings = result.findings
    away = "; ".join(site.name for site in findings.positive_away)
    lesions = [
        f"Lesion {x.number}, {x.place}, {x.longest_diameter_mm:.0f} mm, {wording.suspicion(x)}. " + x.finding
        for x in findings.lesions
    ]
    sites = [
        line
        for label, site in zip(labels(findings), findings.sites, strict=True)
        for line in _site_lines(label, site, findings)
    ]
    summary = [
        Emphasis(f"{findings.conclusion[0].upper()}{findings.conclusion[1:]}."),
        f"Present: {', '.join(findings.features)}." if findings.features else "",
        f"Positive, and away from every lesion of the MRI: {away}." if away else "",
    ]
    return Document(
        title="Prostate biopsy summary",
        identity=result.identity,
        facts={"Biopsy date": findings.biopsy_date},
        chapters=[
            Chapter("Conclusion", [*summary, sides_table(findings)] if findings.cores_total else summary),
            Chapter("", [Illustration(lambda: diagram_picture(findings), _CAPTION)], printed_only=True),
            Chapter("MRI", [wording.mri_sentence(findings.mri), *lesions] if findings.mri else []),
            Chapter("Sites", sites),
            Chapter("Notes", findings.notes),
        ],
        notice=result.provenance.notice,
    )


def sides_table(findings: PatientFindings) -> TextTable:
    """Return the counts and measures of the whole biopsy and of each side, without the columns that are empty."""
    sides = {"Right": "right", "Left": "left", "Side not known": "unknown"}
    tallies = {"Whole biopsy": findings, **{name: findings.sides[side] for name, side in sides.items()}}
    rows = [{"": name, **_cells(tally, findings.unit)} for name, tally in tallies.items() if tally.cores_total]
    headings = list(dict.fromkeys(heading for row in rows for heading in row if any(r[heading] for r in rows)))
    return TextTable(headings, [[row[heading] for heading in headings] for row in rows])


def _cells(tally: Tally, unit: str) -> dict[str, str]:
    is_read = tally.cores_total > tally.cores_not_assessed
    return {
        f"Positive {unit}s": f"{tally.cores_positive} of {tally.cores_total}" if is_read else "",
        "Highest grade group": wording.highest_grade(tally),
        **wording.amounts(tally),
        "Equivocal": str(tally.cores_equivocal or ""),
        "Not assessed": counted(tally.cores_not_assessed, unit) if tally.cores_not_assessed else "",
    }


def _site_lines(label: str, site: BiopsySite, findings: PatientFindings) -> list[str]:
    about = "; ".join(filter(None, (wording.place_words(site), wording.relation_words(site))))
    name = site.name if label == site.name else f"{label}. {site.name}"
    lines = [f"{name}{f' ({about})' if about else ''}: {site.finding}."]
    for slide in findings.slides_of(site):
        lines += [f"- Slide {slide.case}. {line}" for line in slide.details] or [
            f"- Slide {slide.case}, {slide.finding}."
        ]
    return lines
