"""The measurement groups of an MRI's biopsy sections and needle targets."""

from __future__ import annotations

from typing import Any

import numpy as np
from highdicom import sr
from pydicom import Dataset

from pcadtool.outputs import codes, reports
from pcadtool.outputs.dicom import StackContext
from pcadtool.outputs.mri import wording
from pcadtool.outputs.mri.objects import drawn_sections, site_of
from pcadtool.results.mri import Section
from pcadtool.results.result import MriResult
from pcadtool.results.terms import Point


def section_groups(result: MriResult, segmentation: Dataset, context: StackContext) -> list[Any]:
    """Return a group for each section, then a point for each lesion and section. Tracking UIDs tie them together."""
    segments = {
        section.name: reports.segment(segmentation, number, context)
        for number, section in enumerate(drawn_sections(result), 1)
    }
    targets = {f"Lesion {lesion.number}": lesion.target_lps_mm for lesion in result.findings.positive_lesions}
    targets |= {section.name: section.target_lps_mm for section in result.sections if section.target_lps_mm}
    return [
        *(_section_group(section, segments.get(section.name), result, context) for section in result.sections),
        *(_target_group(name, target_mm, context) for name, target_mm in targets.items()),
    ]


def _section_group(
    section: Section, segment: sr.ReferencedSegment | None, result: MriResult, context: StackContext
) -> Any:
    measurements, details = [], [section.reason] if section.reason else []
    if section.probability is not None:
        # Beside a signature, it must say whose it is.
        measurements.append(
            reports.probability(section.probability, reports.algorithm(context) if result.review else None)
        )
        details.append(f"the model's highest probability {wording.probability(section.probability, result.threshold)}")
    if section.involved_ml:
        measurements.append(reports.measurement(codes.INVOLVED_VOLUME, section.involved_ml, codes.MILLILITRE))
        details.append(f"involved volume {section.involved_ml:.2f} mL")
    if section.target_lps_mm:
        details.append(f"target {wording.target(section.target_lps_mm)}")
    common: dict[str, Any] = {
        "tracking_identifier": reports.tracking(section.name, context),
        "finding_sites": [sr.FindingSite(site_of(section, result), codes.LATERALITY.get(section.side))],
        "qualitative_evaluations": [reports.presence(section.status)],
    }
    group: Any
    if segment:
        labels = result.maps.section_labels
        volume_ml = int(np.count_nonzero(labels.array == section.number)) * labels.grid.voxel_mm3 / 1000
        measurements.append(reports.measurement(codes.VOLUME, volume_ml, codes.MILLILITRE))
        group = sr.VolumetricROIMeasurementsAndQualitativeEvaluations(
            referenced_segment=segment, measurements=measurements, **common
        )
    else:
        group = sr.MeasurementsAndQualitativeEvaluations(measurements=measurements, **common)
    # Viewers that show a report as plain text leave out the concept names.
    reports.comment(group, f"{section.name}: {section.status} ({', '.join(details)})")
    return group


def _target_group(name: str, target_mm: Point, context: StackContext) -> Any:
    point = sr.ImageRegion3D("POINT", np.array([target_mm]), context.images[0].FrameOfReferenceUID)
    return sr.PlanarROIMeasurementsAndQualitativeEvaluations(
        reports.tracking(name, context), point, geometric_purpose=codes.CENTER
    )
