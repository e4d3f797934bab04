"""A slide's Structured Reports. Slim refuses a report unless every group has a finding and an image region."""

from __future__ import annotations

from typing import Any

import numpy as np
from highdicom import sr
from numpy.typing import ArrayLike
from pydicom.sr.coding import Code

from pcadtool.contours import polygons
from pcadtool.geometry import bounding_box
from pcadtool.outputs import codes, reports
from pcadtool.outputs.slides import terms
from pcadtool.outputs.slides.dicom import SlideContext
from pcadtool.results.result import SlideResult, computed
from pcadtool.results.slides import Part, SlideSection
from pcadtool.results.terms import EQUIVOCAL, NEGATIVE, NOT_ASSESSED, POSITIVE, Status

_MAX_OUTLINED_REGIONS = 200
_MAX_OUTLINE_POINTS = 1000
_VERDICTS = {
    POSITIVE: (codes.PRESENT, terms.SUSPICIOUS),
    EQUIVOCAL: (terms.EQUIVOCAL, codes.NEOPLASM),
    NEGATIVE: (codes.ABSENT, codes.NEOPLASM),
    NOT_ASSESSED: (codes.NOT_EVALUATED, codes.NEOPLASM),
}


def region_report(result: SlideResult) -> bytes:
    context, regions = SlideContext(result), result.lesions[:_MAX_OUTLINED_REGIONS]
    groups = [
        sr.PlanarROIMeasurementsAndQualitativeEvaluations(
            reports.tracking(f"Region {region.number}", context),
            _outline(part, context),
            finding_type=terms.SUSPICIOUS if region.status == POSITIVE else terms.EQUIVOCAL,
            finding_category=codes.ABNORMAL_STRUCTURE,
            measurements=[
                reports.probability(region.probability),
                reports.measurement(codes.AREA, region.area_mm2, codes.SQUARE_MILLIMETRE, 4),
                *reports.if_known(terms.HIGH_GRADE, region.high_grade_percent, codes.PERCENT, 0),
            ],
        )
        for region, part in zip(regions, computed(result.maps).regions, strict=False)
    ]
    return _document(("report", 5, "cancer regions"), groups, result, context)


def section_report(result: SlideResult) -> bytes:
    context, groups = SlideContext(result), []
    for section, levels in zip(result.sections, computed(result.maps).sections, strict=True):
        group = sr.PlanarROIMeasurementsAndQualitativeEvaluations(
            reports.tracking(section.name, context),
            _outline(levels[0], context),
            finding_type=codes.TISSUE_SECTION,
            finding_sites=_sites(result),
            measurements=_measurements(section),
            qualitative_evaluations=_evaluations(section.status, section if section.gleason else None, context),
        )
        if section.faults:
            reports.comment(group, f"Not read: {', '.join(section.faults)}.")
        groups.append(group)
    return _document(("biopsy", 6, "tissue sections"), groups, result, context)


def _measurements(section: SlideSection) -> list[sr.Measurement]:
    """What was not assessed gets no cancer length, not even 0."""
    measurements = [
        reports.measurement(codes.CORE_LENGTH, section.length_mm, codes.MILLIMETRE, 2),
        *reports.if_known(terms.UNREAD_AREA, section.unread_mm2 or None, codes.SQUARE_MILLIMETRE),
    ]
    if section.status == NOT_ASSESSED:
        return measurements
    return [
        reports.probability(section.probability),
        *measurements,
        reports.measurement(codes.CANCER_LENGTH, section.cancer_length_mm, codes.MILLIMETRE, 2),
        reports.measurement(codes.INVOLVED, section.involved_percent, codes.PERCENT, 1),
        *reports.if_known(terms.HIGH_GRADE, section.high_grade_percent, codes.PERCENT, 0),
    ]


def _evaluations(status: Status, graded: SlideSection | None, context: SlideContext) -> list[sr.QualitativeEvaluation]:
    """A section that the pathologist `graded` has their verdict, under their name."""
    if graded is None:
        return [sr.QualitativeEvaluation(*_VERDICTS[status])]
    judgements: list[tuple[Code, Code]] = [_VERDICTS[NEGATIVE]]
    if graded.gleason and graded.grade_group:
        judgements = [
            (codes.PRESENT, terms.CARCINOMA),
            (terms.GLEASON_SCORE, terms.gleason_code(graded.gleason)),
            (terms.GRADE_GROUP, terms.GRADE_GROUPS[graded.grade_group]),
        ]
    return [reports.by_reader(name, value, computed(context.signature)) for name, value in judgements]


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


def _slide_group(result: SlideResult, context: SlideContext) -> Any:
    findings, site = result.findings, result.provenance.settings.biopsy_site
    assert findings.status
    assert findings.quality
    (top, bottom), (left, right) = ((s.start - 0.5, s.stop - 0.5) for s in bounding_box(computed(result.maps).tissue))
    highest = max((s for s in result.sections if s.grade_group), key=lambda s: s.grade_group or 0, default=None)
    scored = findings.status != NOT_ASSESSED
    group = sr.PlanarROIMeasurementsAndQualitativeEvaluations(
        reports.tracking("Slide", context),
        _polygon([(top, left), (top, right), (bottom, right), (bottom, left)], context),
        finding_type=codes.TISSUE,
        finding_sites=_sites(result),
        measurements=[reports.probability(findings.score, reports.algorithm(context))] if scored else None,
        qualitative_evaluations=_evaluations(findings.status, highest, context),
    )
    sentences = (
        f"Conclusion: {findings.conclusion}.",
        f"Biopsy site: {site}." if site else "",
        findings.count_note,
        *findings.quality.warnings,
        "The model gives no Gleason score.",
        context.provenance.notice,
    )
    reports.comment(group, " ".join(filter(None, sentences)))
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
