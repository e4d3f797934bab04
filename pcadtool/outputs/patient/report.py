"""patient.dcm: a TID 1500 report with a group for the biopsy, and one for each side, site, slide and lesion."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from highdicom import sr
from pydicom import Dataset, uid
from pydicom.sr.coding import Code

from pcadtool.outputs import codes, reports
from pcadtool.outputs.dicom import Context
from pcadtool.outputs.patient.wording import amounts, highest_grade, mri_sentence, relation_words
from pcadtool.outputs.slides.terms import GRADE_GROUP, GRADE_GROUPS, coded_site
from pcadtool.results.headers import item
from pcadtool.results.patient import PatientResult, Reference, Tally
from pcadtool.results.terms import REVIEWED_NOTICE

_SR = uid.Comprehensive3DSRStorage
_BIOPSY = Code("65575008", "SCT", "Biopsy of prostate")
_SOURCE = Code("121112", "DCM", "Source of Measurement")


def structured_report(result: PatientResult) -> bytes:
    findings, context = result.findings, Context.of_study(result.patient, result.identity, result.provenance)
    if result.provenance.notice == REVIEWED_NOTICE:  # nobody has signed the summary itself, so it is not VERIFIED
        context.standing = "from signed reports"
    naming, groups = ("patient", 20, "biopsy summary"), list(_groups(result, context))
    report = reports.document(context, naming, codes.ONCOLOGY_REPORT, groups, [], _BIOPSY)
    del report.CurrentRequestedProcedureEvidenceSequence
    if slide_reports := [reference for slide in findings.slides for reference in slide.reports]:
        report.CurrentRequestedProcedureEvidenceSequence = _by_study(slide_reports, context)
    if findings.mri and findings.mri.reports:
        report.PertinentOtherEvidenceSequence = _by_study(findings.mri.reports, context)
    report.CompletionFlag = "PARTIAL" if findings.slides_missing or findings.unplaced_inputs else "COMPLETE"
    return context.encode(report)


def _groups(result: PatientResult, context: Context) -> Iterator[Any]:
    findings = result.findings

    def group(
        name: str,
        *comments: str,
        site: sr.FindingSite | None = None,
        tally: Tally | None = None,
        sources: Iterable[Reference] = (),
    ) -> Any:
        grade = tally.grade_group if tally else None
        made = sr.MeasurementsAndQualitativeEvaluations(
            reports.tracking(name, context),
            finding_sites=[site] if site else None,
            measurements=list(_measurements(tally, findings.unit)) if tally else None,
            qualitative_evaluations=[sr.QualitativeEvaluation(GRADE_GROUP, GRADE_GROUPS[grade])] if grade else None,
        )
        if tally:
            reports.comment(made, *_remarks(tally))
        reports.comment(made, *comments)
        for source in sources:
            made[0].ContentSequence.append(sr.CompositeContentItem(_SOURCE, _SR, source.instance_uid, "CONTAINS"))
        return made

    away = [f"Positive, and away from every lesion of the MRI: {site.name}." for site in findings.positive_away]
    remarks = [result.provenance.notice, findings.conclusion, *away, *findings.notes]
    yield group("Biopsy", *remarks, site=_site(), tally=findings)
    for side, tally in findings.sides.items():
        if tally.cores_total:
            yield group(f"Side: {side}", site=_site(side), tally=tally)
    for site in findings.sites:
        place = _site(site.side, site.level, site.part)
        yield group(f"Site: {site.text or 'not stated'}", site.finding, relation_words(site), site=place, tally=site)
    for slide in findings.slides:
        signed = f"Reviewed by {slide.signature.reader}." if slide.signature else ""
        yield group(f"Slide {slide.case}", slide.finding, *slide.details, signed, sources=slide.reports)
    if findings.mri:
        yield group("MRI", mri_sentence(findings.mri), sources=findings.mri.reports)
    for lesion in findings.lesions:
        yield group(f"MRI lesion {lesion.number}", ", ".join(lesion.sections), lesion.finding, site=_site(lesion.side))


def _remarks(tally: Tally) -> Iterator[str]:
    if tally.grade_group:
        yield f"The pathologist's highest grade group is {highest_grade(tally)}."
    if tally.measured_by:
        yield f"Cancer was measured by {amounts(tally)['Measured by']}."
    if tally.cores_unmeasured:
        yield f"In {tally.cores_unmeasured} it was not measured, so lengths and involvement are at least those given."
    if tally.features:
        yield f"Present: {', '.join(tally.features)}."


def _measurements(tally: Tally, unit: str) -> Iterator[sr.Measurement]:
    """The standard has no codes for counts that a model made, so these are ours."""
    for value, name, meaning, units in (
        (tally.cores_total, "TOTAL", f"Number of {unit}s", codes.NO_UNITS),
        (tally.cores_positive, "POSITIVE", f"Number of positive {unit}s", codes.NO_UNITS),
        (tally.cores_equivocal or None, "EQUIVOCAL", f"Number of equivocal {unit}s", codes.NO_UNITS),
        (tally.cores_not_assessed or None, "UNASSESSED", f"Number of {unit}s not assessed", codes.NO_UNITS),
        (tally.longest_cancer_mm, "LONGEST", f"Longest cancer in a {unit}", codes.MILLIMETRE),
        (tally.total_cancer_mm, "CANCER", f"Length of cancer in all {unit}s", codes.MILLIMETRE),
        (tally.greatest_involved_percent, "INVOLVED", f"Greatest involvement of a {unit}", codes.PERCENT),
        (tally.high_grade_percent, "HIGHGRADE", f"Model's share of high grade in ungraded {unit}s", codes.PERCENT),
    ):
        yield from reports.if_known(Code(f"{unit.upper()}{name}", "99PCADTOOL", meaning), value, units)


def _site(*words: str | None) -> sr.FindingSite:
    structure, side, modifiers = coded_site(" ".join(filter(None, words)))
    return sr.FindingSite(structure, side, *modifiers[:1])  # the template allows one


def _by_study(references: Iterable[Reference], context: Context) -> list[Dataset]:
    series = defaultdict(list)
    for report in dict.fromkeys(references):  # each report is a series of its own
        instance = item(ReferencedSOPClassUID=_SR, ReferencedSOPInstanceUID=report.instance_uid)
        series[report.study_uid].append(item(SeriesInstanceUID=report.series_uid, ReferencedSOPSequence=[instance]))
    return [item(StudyInstanceUID=context.stand_in(s), ReferencedSeriesSequence=own) for s, own in series.items()]
