"""Every file of an MRI result."""

from __future__ import annotations

import numpy as np
from PIL import Image

from pcadtool.geometry import Grid, Volume
from pcadtool.inputs.roles import ROLE_NAMES
from pcadtool.inputs.studies import Source
from pcadtool.mri.findings import Findings
from pcadtool.mri.prepare import Prepared
from pcadtool.outputs import pictures, segmentation
from pcadtool.outputs.dicom import StackContext
from pcadtool.outputs.pages import render
from pcadtool.outputs.parametric_map import PROBABILITY, parametric_map
from pcadtool.outputs.provenance import Provenance
from pcadtool.outputs.research import findings_json, nifti
from pcadtool.outputs.secondary_capture import secondary_captures
from pcadtool.outputs.structured_report import biopsy_report, lesion_report
from pcadtool.threads import beside


def detection_files(
    findings: Findings,
    prepared: Prepared,
    t2w: Volume | None,
    grid: Grid,
    source: Source | None,
    provenance: Provenance,
) -> dict[str, bytes]:
    context = StackContext(source, provenance) if source else None
    volumes = {"zones": findings.zones, "probability": findings.probability, "detections": findings.detections}
    with beside(lambda: _section_files(findings, context) if context else {}) as section_files:
        points_mm = [lesion.target_lps_mm for lesion in findings.lesions] or [_most_suspicious_mm(findings)]
        keys = [
            pictures.key_image(findings, prepared, t2w, point, marked=bool(findings.lesions)) for point in points_mm
        ]
        diagram = pictures.section_diagram(findings)
        files = _lesion_files(findings, keys, diagram, context) if context else {}
        files |= {f"{name}.nii.gz": nifti(volume.resample(grid)) for name, volume in volumes.items()}
        files["report.html"] = render(
            "mri.html",
            findings=findings,
            provenance=provenance,
            identity=_identity(source) if source else {"Case": provenance.case},
            key_images=keys,
            diagram=diagram,
            colours=pictures.STATUS_COLOURS,
            roles=ROLE_NAMES,
            motion_mm=float(np.linalg.norm(prepared.motion_mm)),
        )
        study_uid = str(source.headers[0].StudyInstanceUID) if source else None
        files["findings.json"] = findings_json(findings, provenance, prepared.motion_mm, study_uid)
        return section_files() | files


def _section_files(findings: Findings, context: StackContext) -> dict[str, bytes]:
    sections = segmentation.section_segmentation(findings, context)
    return context.files({"sections": sections, "biopsy": biopsy_report(findings, sections, context)})


def _lesion_files(
    findings: Findings, keys: list[Image.Image], diagram: Image.Image, context: StackContext
) -> dict[str, bytes]:
    lesions = segmentation.lesion_segmentation(findings, context)
    datasets = {
        "lesions": lesions,
        "anatomy": segmentation.zone_segmentation(findings.zones, context),
        "probability": parametric_map(findings.probability, PROBABILITY, context),
        "report": lesion_report(findings, lesions, context),
    }
    files = context.files(datasets)
    if context.provenance.settings["secondary_capture"]:
        captions = [
            f"Lesion {x.number}: {x.side} {x.zone} zone, probability {x.probability:.0%}, {x.volume_ml:.2f} ml"
            for x in findings.lesions
        ] or ["The slice with the highest score"]
        captioned = [(findings.conclusion.capitalize(), diagram), *zip(captions, keys, strict=True)]
        files |= {f"capture-{n}.dcm": data for n, data in enumerate(secondary_captures(captioned, context), 1)}
    return files


def _most_suspicious_mm(findings: Findings) -> np.ndarray:
    return findings.candidates[0].target_mm if findings.candidates else findings.zones.grid.centre_mm


def _identity(source: Source) -> dict[str, str]:
    """Enough to match the page to a patient's record. The name stays out."""
    labels = {"PatientID": "Patient ID", "AccessionNumber": "Accession", "StudyDate": "Study date"}
    values = {label: str(value) for keyword, label in labels.items() if (value := source.headers[0].get(keyword))}
    if date := values.get("Study date"):
        values["Study date"] = f"{date[:4]}-{date[4:6]}-{date[6:]}"
    return values
