"""A slide's Structured Reports. Slim refuses a report unless every group has a finding and an image region."""

from __future__ import annotations

from typing import Any

import numpy as np
from highdicom import sr
from numpy.typing import ArrayLike

from pcadtool.contours import polygons
from pcadtool.geometry import bounding_box
from pcadtool.outputs import codes, reports
from pcadtool.outputs.slides import terms, wording
from pcadtool.outputs.slides.dicom import SlideContext
from pcadtool.results.result import SlideResult, computed
from pcadtool.results.section_statements import ASAP, AboutSection
from pcadtool.results.slides import Part, SlideSection
from pcadtool.results.terms import EQUIVOCAL, NEGATIVE, NOT_ASSESSED, POSITIVE
from pcadtool.results.verdict.slides import is_confirmed, worst_graded

_MAX_OUTLINED_REGIONS = 200
_MAX_OUTLINE_POINTS = 1000
_VERDICTS = {
    POSITIVE: (codes.PRESENT, terms.SUSPICIOUS),
    EQUIVOCAL: (terms.EQUIVOCAL, codes.NEOPLASM),
    NEGATIVE: (codes.ABSENT, codes.NEOPLASM),
    NOT_ASSESSED: (codes.NOT_EVALUATED, codes.NEOPLASM),
}


def region_report(result: SlideResult) -> bytes:
    context, groups = SlideContext(result), []
    for region in result.findings.regions[:_MAX_OUTLINED_REGIONS]:
        cancer = terms.CARCINOMA if is_confirmed(region, result.statements) else terms.SUSPICIOUS
        model = reports.algorithm(context) if result.review else None
        group = sr.PlanarROIMeasurementsAndQualitativeEvaluations(
            reports.tracking(f"Region {region.number}", context),
            _outline(computed(result.maps).regions[region.number], context),
            finding_type=cancer if region.status == POSITIVE else terms.EQUIVOCAL,
            finding_category=codes.ABNORMAL_STRUCTURE,
            measurements=[
                reports.probability(region.probability, model),
                reports.measurement(codes.AREA, region.area_mm2, codes.SQUARE_MILLIMETRE, 4),
                *reports.if_known(terms.HIGH_GRADE, region.high_grade_percent, codes.PERCENT, 0, algorithm_id=model),
            ],
        )
        groups.append(group)
    return _document(("report", 5, "cancer regions"), groups, result, context)


def section_report(result: SlideResult) -> bytes:
    context, found, groups = SlideContext(result), computed(result.maps).sections, []
    for section in result.sections:
        stated = result.statements.section(section.number)
        # Slim needs a region for every group, so a core that was not found gets the frame of all the tissue.
        level = found[section.number - 1][section.level - 1] if section.levels else None
        group = sr.PlanarROIMeasurementsAndQualitativeEvaluations(
            reports.tracking(section.name, context),
            _outline(level.part, context) if level else _frame(result, context),
            finding_type=codes.TISSUE_SECTION,
            finding_sites=_sites(result),
            measurements=_measurements(section, result, context) if level else None,
            qualitative_evaluations=_diagnosis(section, stated) + _features(section, stated),
        )
        faults = f"Not read: {', '.join(section.faults)}." if section.faults else ""
        reports.comment(group, faults, wording.sentence(section, stated, is_signed=True) if result.review else "")
        groups.append(group)
    return _document(("biopsy", 6, "tissue sections"), groups, result, context)


def _measurements(section: SlideSection, result: SlideResult, context: SlideContext) -> list[sr.Measurement]:
    """What was not assessed gets no cancer length, not even 0. Beside a signature, the model's figures name it."""
    measurements = [
        reports.measurement(codes.CORE_LENGTH, section.length_mm, codes.MILLIMETRE, 2),
        *reports.if_known(terms.UNREAD_AREA, section.unread_mm2 or None, codes.SQUARE_MILLIMETRE),
    ]
    if section.status == NOT_ASSESSED:
        return measurements
    model = reports.algorithm(context) if result.review else None
    measurer = model if section.measured_by == "model" and section.cancer_length_mm else None
    return [
        *([] if _is_overruled(section, result) else [reports.probability(section.probability, model)]),
        *measurements,
        *reports.if_known(codes.CANCER_LENGTH, section.cancer_length_mm, codes.MILLIMETRE, 2, algorithm_id=measurer),
        *reports.if_known(codes.INVOLVED, section.involved_percent, codes.PERCENT, 1, algorithm_id=measurer),
        *reports.if_known(terms.EQUIVOCAL_LENGTH, section.equivocal_length_mm or None, codes.MILLIMETRE, 2),
        *reports.if_known(terms.HIGH_GRADE, section.high_grade_percent, codes.PERCENT, 0, algorithm_id=model),
        *reports.if_known(terms.PATTERN_4, section.pattern_4_percent, codes.PERCENT, 0),
    ]


def _is_overruled(section: SlideSection, result: SlideResult) -> bool:
    """Say whether the model's probability would mislead: the pathologist has decided, or has dropped its source."""
    dropped = computed(result.maps).set_aside
    return bool(section.gleason) or any(region.section == section.number for region in dropped)


def _diagnosis(section: SlideSection, stated: AboutSection) -> list[sr.QualitativeEvaluation]:
    """A pathologist's diagnosis stands under the name of the one who gave it."""
    if not section.gleason:
        return [sr.QualitativeEvaluation(*_VERDICTS[section.status])]
    judgements = [(codes.PRESENT, terms.ASAP) if section.gleason == ASAP else _VERDICTS[NEGATIVE]]
    if section.grade_group:
        judgements = [
            (codes.PRESENT, terms.CARCINOMA),
            (terms.GLEASON_SCORE, terms.gleason_code(section.gleason)),
            (terms.GRADE_GROUP, terms.GRADE_GROUPS[section.grade_group]),
        ]
    return [reports.by_reader(name, value, stated.authors["gleason"]) for name, value in judgements]


def _features(section: SlideSection, stated: AboutSection) -> list[sr.QualitativeEvaluation]:
    return [
        reports.by_reader(codes.PRESENT if seen == "present" else codes.ABSENT, code, stated.authors[name])
        for name, code in terms.FEATURES.items()
        if (seen := getattr(section, name))
    ]


def _sites(result: SlideResult) -> list[sr.FindingSite] | None:
    """The template has room for one modifier, so a site with two is stated twice."""
    if not (text := result.provenance.settings.biopsy_site):
        return None
    site = terms.coded_site(text)
    return [sr.FindingSite(site.structure, site.side, modifier) for modifier in site.modifiers or [None]]


def _outline(part: Part, context: SlideContext) -> sr.ImageRegion3D:
    """Return the outer edge of the largest piece of a mask."""
    points = max((rings[0] for rings in polygons(part.mask)), key=len)
    points = points[: -1 : len(points) // _MAX_OUTLINE_POINTS + 1, ::-1] + [side.start for side in part.box]
    return _polygon(points, context)


def _polygon(cells: ArrayLike, context: SlideContext) -> sr.ImageRegion3D:
    index = np.pad(np.pad(np.asarray(cells), [(0, 1), (0, 0)], "wrap"), [(0, 0), (1, 0)])
    return sr.ImageRegion3D("POLYGON", context.cells.to_patient(index), context.images[0].FrameOfReferenceUID)


def _frame(result: SlideResult, context: SlideContext) -> sr.ImageRegion3D:
    (top, bottom), (left, right) = ((s.start - 0.5, s.stop - 0.5) for s in bounding_box(computed(result.maps).tissue))
    return _polygon([(top, left), (top, right), (bottom, right), (bottom, left)], context)


def _slide_group(result: SlideResult, context: SlideContext) -> Any:
    findings, site, overall = result.findings, result.provenance.settings.biopsy_site, result.statements.overall
    worst = worst_graded(findings.sections) or next(s for s in findings.sections if s.status == findings.status)
    is_scored = findings.status != NOT_ASSESSED and not any(_is_overruled(s, result) for s in findings.sections)
    group = sr.PlanarROIMeasurementsAndQualitativeEvaluations(
        reports.tracking("Slide", context),
        _frame(result, context),
        finding_type=codes.TISSUE,
        finding_sites=_sites(result),
        measurements=[reports.probability(findings.score, reports.algorithm(context))] if is_scored else None,
        qualitative_evaluations=_diagnosis(worst, result.statements.section(worst.number))
        if worst.grade_group
        else [sr.QualitativeEvaluation(*_VERDICTS[worst.status])],
    )
    sentences = (
        f"Conclusion: {findings.conclusion}.",
        f"Biopsy site: {site}." if site else "",
        findings.count_note,
        *computed(findings.quality).warnings,
        *result.provenance.from_outside,
        "The model gives no Gleason score.",
        context.provenance.notice,
    )
    reports.comment(group, " ".join(filter(None, sentences)), wording.comment(overall))
    return group


def _document(naming: tuple[str, int, str], groups: list[Any], result: SlideResult, context: SlideContext) -> bytes:
    slide = context.images[0]
    specimen = slide.SpecimenDescriptionSequence[0]
    subject = sr.SubjectContext(
        sr.CodedConcept.from_code(codes.SPECIMEN),
        sr.SubjectContextSpecimen(specimen.SpecimenUID, specimen.SpecimenIdentifier, slide.ContainerIdentifier),
    )
    groups = [*groups, _slide_group(result, context)]
    report = reports.document(context, naming, codes.IMAGING_REPORT, groups, [], codes.SLIDE_MICROSCOPY, subject)
    return context.encode(report)
