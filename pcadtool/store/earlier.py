"""What earlier releases stored otherwise, converted when it is opened."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pcadtool.results.identity import Evidence, Identity, geometry_of
from pcadtool.store.manifest import Manifest, is_as_written

if TYPE_CHECKING:
    from pydicom import Dataset

    from pcadtool.results.serial import AnyRecord

HIDDEN_FAILURES = ".pcadtool-failures.json"  # 0.3.0


def hidden_mark(folder: Path) -> Path:
    """Return where 0.3.0 noted that a signed result is out of date: beside its folder."""
    folder = Path(os.path.abspath(folder))
    return folder.parent / f".pcadtool-out-of-date-{folder.name}"


def owed_entry(entry: dict[str, Any]) -> dict[str, Any]:
    """0.3.0 noted no evidence of a failure but its modality."""
    return {"evidence": {"modality": entry.get("modality", "")}} | entry


def identity_of_format_1(
    folder: Path, manifest: Manifest, record: AnyRecord | None, header: Dataset | None
) -> tuple[Identity, Evidence]:
    """Gather from a result's files what its manifest did not yet state."""
    from pcadtool.inputs.volumes.files import read_volume_file
    from pcadtool.results.headers import text_of
    from pcadtool.results.slides import SlideFindings

    identity = record.identity if record else Identity(case=folder.name)
    if header:
        identity = Identity.of(identity.case, header)
    if record and isinstance(record.findings, SlideFindings):
        referenced = header.get("ReferencedSeriesSequence") if header and "slide-0.dcm" not in manifest.files else None
        series_uid = text_of(referenced[0], "SeriesInstanceUID") if referenced else None
        size_px = tuple(map(float, record.findings.size_px))
        return identity, Evidence(modality="SM", geometry=size_px, images_uid=series_uid)
    # Only a cohort could give `detect` volumes.
    evidence = Evidence(modality="MR", images_uid=identity.study_uid, listed=bool(record and not identity.study_uid))
    if is_as_written(folder, manifest, "zones.nii.gz"):
        evidence = replace(evidence, geometry=geometry_of(read_volume_file(folder / "zones.nii.gz").grid))
    return identity, evidence
