"""TID 1500 reports of the lesions and of the biopsy sections."""

from __future__ import annotations

from typing import Any

from highdicom import sr
from pydicom import Dataset, uid

from pcadtool.contours import outlines
from pcadtool.geometry import Array, Volume
from pcadtool.outputs import codes, reports
from pcadtool.outputs.dicom import StackContext
from pcadtool.outputs.mri import judgements, wording
from pcadtool.outputs.mri.plan import plan_groups
from pcadtool.outputs.mri.section_groups import section_groups
from pcadtool.results.mri import Lesion
from pcadtool.results.result import MriResult, computed
from pcadtool.results.terms import Point


def lesion_report(result: MriResult) -> bytes:
    """OHIF draws a report titled 126000, but goes blank if any tracked thing lacks an outline."""
    context = StackContext.of(result)
    segmentation = context.reference("lesions", uid.SegmentationStorage)
    groups = [group for lesion in result.lesions for group in _lesion_groups(lesion, result, segmentation, context)]
    groups.append(_gland_group(result, context, outlined=bool(groups)))
    title, evidence = (codes.IMAGING_REPORT, [segmentation]) if result.lesions else (codes.ONCOLOGY_REPORT, [])
    return context.encode(reports.document(context, ("report", 5, "lesion report"), title, groups, evidence))


def biopsy_report(result: MriResult) -> bytes:
    context = StackContext.of(result)
    segmentation = context.reference("sections", uid.SegmentationStorage)
    groups = [_gland_group(result, context, outlined=False), *plan_groups(result.findings.plan, context)]
    groups += section_groups(result, segmentation, context)
    naming = ("biopsy", 6, "biopsy sections")
    return context.encode(reports.document(context, naming, codes.ONCOLOGY_REPORT, groups, [segmentation]))


def _lesion_groups(lesion: Lesion, result: MriResult, segmentation: Dataset, context: StackContext) -> list[Any]:
    name = f"Lesion {lesion.number}"
    site = codes.PELVIS if lesion.beyond_gland_mm else codes.ZONES[lesion.zone]
    common: dict[str, Any] = {
        "tracking_identifier": reports.tracking(name, context),
        "finding_type": codes.LESION,
        "finding_sites": [sr.FindingSite(site, codes.LATERALITY[lesion.side])],
    }
    evaluations = [sr.QualitativeEvaluation(codes.PRESENT, codes.INDEX_LESION)] if lesion.index else []
    if lesion.suspicion:
        evaluations.append(sr.QualitativeEvaluation(codes.SUSPICION, codes.SUSPICIONS[lesion.suspicion]))
    evaluations += judgements.of_lesion(lesion, result)
    volumetric = sr.VolumetricROIMeasurementsAndQualitativeEvaluations(
        referenced_segment=reports.segment(segmentation, result.lesions.index(lesion) + 1, context),
        finding_category=codes.ABNORMAL_STRUCTURE,
        measurements=[
            reports.probability(lesion.probability, reports.algorithm(context)),
            reports.measurement(codes.VOLUME, lesion.volume_ml, codes.MILLILITRE),
            reports.measurement(codes.LONG_AXIS, lesion.longest_diameter_mm, codes.MILLIMETRE),
            *reports.if_known(codes.AXIAL_DIAMETER, lesion.axial_diameter_mm, codes.MILLIMETRE),
            *reports.if_known(codes.CAPSULAR_CONTACT, lesion.capsular_contact_mm, codes.MILLIMETRE),
            *reports.if_known(codes.ADC, lesion.adc_p10_um2_s, codes.UM2_PER_S, derivation=codes.TENTH_PERCENTILE),
            *reports.if_known(codes.ADC, lesion.adc_mean_um2_s, codes.UM2_PER_S, derivation=codes.MEAN),
            *_kinetics(lesion),
        ],
        qualitative_evaluations=evaluations or None,
        **common,
    )
    place = f"{name}: sections {', '.join(lesion.sections)}; target {wording.target(lesion.target_lps_mm)}."
    about = wording.about_lesion(lesion, result)
    reports.comment(volumetric, " ".join([place, *about, "The long axis is measured in 3D."]))
    mask = result.maps.zones.with_array(result.maps.lesion_labels.array == lesion.number)
    outline = _outline(mask, lesion.target_lps_mm, context)
    return [volumetric, sr.PlanarROIMeasurementsAndQualitativeEvaluations(referenced_region=outline, **common)]


def _kinetics(lesion: Lesion) -> list[sr.Measurement]:
    if (kinetics := lesion.kinetics) is None:
        return []
    return [
        reports.measurement(name, value, unit, derivation=codes.MEDIAN, method=codes.TOFTS)
        for name, value, unit in (
            (codes.KTRANS, kinetics.ktrans_per_min, codes.PER_MINUTE),
            (codes.VE, kinetics.ve, codes.NO_UNITS),
            (codes.KEP, kinetics.kep_per_min, codes.PER_MINUTE),
        )
    ]


def _gland_group(result: MriResult, context: StackContext, *, outlined: bool) -> Any:
    findings = result.findings
    # The study's score may be that of a lesion which a reader dropped, so it is no measurement of a signed report.
    score = [] if result.review else [reports.probability(findings.score, reports.algorithm(context))]
    common: dict[str, Any] = {
        "tracking_identifier": reports.tracking("Prostate", context),
        "finding_sites": [sr.FindingSite(codes.PROSTATE)],
        "measurements": [*score, *_gland_measurements(result, context)],
        "qualitative_evaluations": [reports.presence(computed(findings.status)), *judgements.of_study(result)],
    }
    group: Any
    if outlined:
        gland = result.maps.zones.with_array(result.maps.zones.array > 0)
        middle_mm = gland.grid.to_patient([gland.array.sum(axis=(1, 2)).argmax(), 0, 0])
        group = sr.PlanarROIMeasurementsAndQualitativeEvaluations(
            referenced_region=_outline(gland, middle_mm, context), **common
        )
    else:
        group = sr.MeasurementsAndQualitativeEvaluations(**common)
    # Viewers that show a report as plain text leave out the concept names.
    reports.comment(group, wording.free_text(result, "indication"), name=codes.INDICATION)
    score_text = [] if result.review else [f"Model score {wording.score(findings)}."]
    reports.comment(
        group,
        f"Conclusion: {findings.conclusion}.",
        " ".join(wording.spread(result)) if result.review else "",
        wording.free_text(result, "comment"),
        " ".join([*score_text, f"Gland volume {findings.gland_volume_ml:.0f} mL.", *wording.about_risk(result)]),
        " ".join(wording.about_review(result)),
        " ".join([*result.provenance.from_outside, *findings.caveats, result.provenance.notice]),
    )
    return group


def _gland_measurements(result: MriResult, context: StackContext) -> list[sr.Measurement]:
    findings, gland = result.findings, result.findings.gland
    values = [
        (codes.VOLUME, findings.gland_volume_ml, codes.MILLILITRE),
        (codes.PSA, result.provenance.settings.psa, codes.NG_PER_ML),
        (codes.PSA_DENSITY, findings.psa_density, codes.NG_PER_ML_PER_ML),
    ]
    if gland:
        values += [
            (codes.WIDTH, gland.width_mm, codes.MILLIMETRE),
            (codes.HEIGHT, gland.height_mm, codes.MILLIMETRE),
            (codes.LENGTH, gland.length_mm, codes.MILLIMETRE),
            (codes.PERIPHERAL_VOLUME, gland.peripheral_ml, codes.MILLILITRE),
            (codes.TRANSITION_VOLUME, gland.transition_ml, codes.MILLILITRE),
        ]
    items = [item for name, value, unit in values for item in reports.if_known(name, value, unit)]
    risk = None if findings.risk is None else 100 * findings.risk
    return items + reports.if_known(codes.RISK, risk, codes.PERCENT, algorithm_id=reports.algorithm(context))


def _outline(mask: Volume, point_mm: Point | Array, context: StackContext) -> sr.ImageRegion:
    """Outline a mask on the source slice through a point. SCOORD counts from a pixel's corner."""
    index = round(context.grid.to_index(point_mm)[0])
    plane = context.grid.crop((slice(index, index + 1), *(slice(0, n) for n in context.grid.shape[1:])))
    points = max(outlines(mask.resample(plane).array[0]), key=len) + 0.5
    return sr.ImageRegion("POLYLINE", points, sr.SourceImageForRegion.from_source_image(context.images[index]))
