"""Open a result folder that any release wrote."""

from __future__ import annotations

import contextlib
import tempfile
import zipfile
import zlib
from dataclasses import replace
from pathlib import Path

import pydicom
from pydicom import Dataset
from pydicom.errors import InvalidDicomError

from pcadtool.errors import InputError, reason
from pcadtool.inputs.dicom import headers
from pcadtool.inputs.dicom.copied import dataset_of
from pcadtool.inputs.files.listing import File
from pcadtool.inputs.volumes.files import read_volume_file
from pcadtool.results import serial
from pcadtool.results.headers import text_of
from pcadtool.results.identity import Evidence, Identity, geometry_of
from pcadtool.results.manifest import MANIFEST, Manifest, checksum, out_of_date, read_manifest
from pcadtool.results.mri import MriFindings
from pcadtool.results.patient_file import load_patient
from pcadtool.results.provenance import Provenance
from pcadtool.results.result import MriResult, Result, SlideResult
from pcadtool.results.review import DETECTED
from pcadtool.results.slides import SlideFindings
from pcadtool.results.volumes import AnatomyResult, HistologyResult, MapsResult

_SLIDE_SEQUENCES = ["SpecimenDescriptionSequence", "ReferencedSeriesSequence"]
DAMAGE = (OSError, InvalidDicomError, EOFError, ValueError, AttributeError, IndexError)  # as pydicom reports it


def load(folder: Path) -> Result:
    """Return a result with its findings and maps."""
    manifest = read_manifest(folder)
    if manifest and manifest.command in (kinds := {k.command: k for k in (AnatomyResult, MapsResult, HistologyResult)}):
        identity, evidence = read_identity(folder, manifest)
        names = [name.removesuffix(".nii.gz") for name in manifest.files if name.endswith(".nii.gz")]
        return kinds[manifest.command](
            identity=identity,
            evidence=evidence,
            provenance=Provenance(
                software="", fingerprint=manifest.fingerprint, revision=manifest.revision, replaces=manifest.replaces
            ),
            folder=folder,
            out_of_date=out_of_date(folder),
            stated=manifest.summary,
            volumes={n: read_volume_file(folder / f"{n}.nii.gz", labels=manifest.command != "maps") for n in names},
        )
    if manifest and manifest.command == "combine":
        return load_patient(folder)
    return load_detection(folder)


def result_folder(path: Path) -> Path | None:
    """Return the result of ours that a path names: its folder, or one of its files."""
    folder = path if path.is_dir() else path.parent
    manifest = read_manifest(folder)
    return folder if manifest and (path == folder or path.name in manifest.files) else None


def load_detection(folder: Path) -> MriResult | SlideResult:
    from pcadtool.store.maps import mri_maps, slide_map  # records alone need no image library

    record = read_record(folder)
    loaded: MriResult | SlideResult
    if isinstance(record.findings, MriFindings):
        loaded = MriResult(
            maps=mri_maps(folder, record.findings, record.provenance, reviewed=bool(record.review)), **vars(record)
        )
    else:
        loaded = SlideResult(probability=slide_map(folder), **vars(record))
    if _record(folder).provenance != record.provenance:
        return load_detection(folder)  # it was replaced while we read
    return loaded


def load_unreviewed(folder: Path) -> MriResult | SlideResult:
    """Return a result as the model wrote it, whether or not a reader has changed it since."""
    if _record(folder).review is None:
        return load_detection(folder)
    try:
        with zipfile.ZipFile(folder / DETECTED) as archive, tempfile.TemporaryDirectory() as scratch:
            needed = (MANIFEST, ".json", ".nii.gz", "probability.dcm")
            archive.extractall(scratch, [name for name in archive.namelist() if name.endswith(needed)])
            return replace(load_detection(Path(scratch)), folder=folder, out_of_date=out_of_date(folder))
    except (FileNotFoundError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{folder / DETECTED} is missing or damaged; put it back from a backup") from error


def read_record(folder: Path) -> serial.AnyRecord:
    """Return a result of `detect` without its pixels, quickly."""
    record, manifest = _record(folder), read_manifest(folder)
    identity, evidence = record.identity, Evidence(modality=record.findings.modality)
    if manifest and manifest.evidence:
        evidence = manifest.evidence
    elif manifest and (header := read_header(folder, manifest)):  # format 1 stated its patient in DICOM alone
        identity = Identity.of(identity.case, header)
    return replace(record, identity=identity, evidence=evidence, folder=folder, out_of_date=out_of_date(folder))


def read_header(folder: Path, manifest: Manifest | None = None) -> Dataset | None:
    """Return the patient, study and specimen of a result's DICOM objects, if it has any."""
    manifest = manifest or read_manifest(folder)
    if manifest is None:
        return None
    for name in sorted((name for name in manifest.files if name.endswith(".dcm")), key=lambda n: n != "lesions.dcm"):
        with contextlib.suppress(InputError, *DAMAGE):  # each of them says the same
            header = dataset_of(headers.read_header(File.at(str(folder / name))))
            if manifest.identity is None and "findings.geojson" in manifest.files:
                header.update(
                    pydicom.dcmread(folder / name, stop_before_pixels=True, specific_tags=[*_SLIDE_SEQUENCES])
                )
            return header
    return None


def read_identity(folder: Path, manifest: Manifest) -> tuple[Identity, Evidence]:
    """Return whose a result is. For format 1, that is gathered from its files."""
    if manifest.identity and manifest.evidence:
        return manifest.identity, manifest.evidence
    header, identity, evidence = read_header(folder, manifest), Identity(case=folder.name), Evidence(modality="MR")
    findings = None
    if _is_as_written(folder, manifest, serial.FINDINGS):
        record = _record(folder)
        identity, findings = record.identity, record.findings
    if header:
        identity = Identity.of(identity.case, header)
    if isinstance(findings, SlideFindings):
        referenced = header.get("ReferencedSeriesSequence") if header and "slide-0.dcm" not in manifest.files else None
        series_uid = text_of(referenced[0], "SeriesInstanceUID") if referenced else None
        return identity, Evidence(modality="SM", geometry=tuple(map(float, findings.size_px)), images_uid=series_uid)
    if _is_as_written(folder, manifest, "zones.nii.gz"):
        evidence = replace(evidence, geometry=geometry_of(read_volume_file(folder / "zones.nii.gz").grid))
    # Only a cohort can give `detect` volumes.
    return identity, replace(evidence, images_uid=identity.study_uid, listed=bool(findings and not identity.study_uid))


def _is_as_written(folder: Path, manifest: Manifest, name: str) -> bool:
    return name in manifest.files and checksum(folder / name) == manifest.files[name]


def _record(folder: Path) -> serial.AnyRecord:
    try:
        return serial.decode((folder / serial.FINDINGS).read_bytes())
    except serial.NewerSchemaError as error:
        raise InputError(f"{folder / serial.FINDINGS}: {error}; upgrade pcadtool") from error
    except OSError as error:
        remedy = (
            "run the case again" if (folder / MANIFEST).exists() else "name one case's folder, as `detect` writes it"
        )
        raise InputError(f"{folder} has no readable {serial.FINDINGS}; {remedy}") from error
    except ValueError as error:
        raise InputError(f"{folder / serial.FINDINGS} is damaged ({reason(error)}); run `detect` again") from error
