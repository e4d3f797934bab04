"""Files for research tools: NIfTI volumes and findings.json."""

import json
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk

from pcadtool.geometry import Array, Volume
from pcadtool.mri.findings import Findings
from pcadtool.outputs.provenance import Provenance

SCHEMA = 1


def nifti(volume: Volume) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "volume.nii.gz")
        sitk.WriteImage(volume.to_image(), path)
        return path.read_bytes()


def findings_json(findings: Findings, provenance: Provenance, motion_mm: Array, study_uid: str | None) -> bytes:
    lesions = [
        vars(lesion)
        | {
            "volume_ml": round(lesion.volume_ml, 3),
            "longest_diameter_mm": round(lesion.longest_diameter_mm, 1),
            "adc_mean_um2_s": round(lesion.adc_mean_um2_s),
        }
        for lesion in findings.lesions
    ]
    sections = [
        vars(section)
        | {
            "name": str(section.name),
            "side": section.name.side,
            "level": section.name.level,
            "involved_ml": round(section.involved_ml, 3),
        }
        for section in findings.sections
    ]
    return to_json(
        {
            "schema": SCHEMA,
            "case": provenance.case,
            "modality": "MR",
            "study_uid": study_uid,
            "conclusion": findings.conclusion,
            "score": findings.score,
            "threshold": findings.threshold,
            "gland_volume_ml": round(findings.gland_volume_ml, 1),
            "zones_from": "given mask" if provenance.settings["given_zones"] else "model",
            "diffusion_shift_lps_mm": motion_mm,
            "lesions": lesions,
            "sections": sections,
        }
        | provenance.to_json()
    )


def to_json(content: dict[str, Any], indent: int | None = 1) -> bytes:
    """Arrays are points in millimetres, which need two decimals."""
    return (
        json.dumps(content, indent=indent, allow_nan=False, default=lambda point: (np.round(point, 2) + 0.0).tolist())
        + "\n"
    ).encode()
