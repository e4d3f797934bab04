"""Open a result folder that any release wrote."""

from __future__ import annotations

import contextlib
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import msgspec
import pydicom
from pydicom import Dataset

from pcadtool.errors import InputError, reason
from pcadtool.inputs.dicom import headers
from pcadtool.inputs.dicom.copied import DICOM_DAMAGE, dataset_of
from pcadtool.inputs.files.listing import File
from pcadtool.inputs.volumes.files import read_volume_file
from pcadtool.results import mri_data, serial
from pcadtool.results.identity import Evidence, Identity
from pcadtool.results.mri import MriFindings
from pcadtool.results.patient import PATIENT_SCHEMA, PatientFindings, PatientResult
from pcadtool.results.provenance import Provenance
from pcadtool.results.result import MriResult, Result, SlideResult, computed
from pcadtool.results.review import DETECTED, REVIEW_DATA
from pcadtool.results.volumes import AnatomyResult, HistologyResult, MapsResult
from pcadtool.store import earlier
from pcadtool.store.identity import Claim
from pcadtool.store.manifest import MANIFEST, Manifest, is_as_written, read_manifest
from pcadtool.store.marks import out_of_date

_SLIDE_SEQUENCES = ["SpecimenDescriptionSequence", "ReferencedSeriesSequence"]
Detection = TypeVar("Detection", MriResult, SlideResult)


class _Head(msgspec.Struct):
    schema: int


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
    with unreviewed_folder(folder) as unreviewed:
        return replace(load_detection(unreviewed), folder=folder, out_of_date=out_of_date(folder))


@contextlib.contextmanager
def unreviewed_folder(folder: Path) -> Iterator[Path]:
    """Yield a folder with the findings, outlines and maps that the model wrote."""
    if _record(folder).review is None:
        yield folder
        return
    with _kept(folder / DETECTED) as archive, tempfile.TemporaryDirectory() as scratch:
        needed = (MANIFEST, "json", ".nii.gz", "probability.dcm")
        archive.extractall(scratch, [name for name in archive.namelist() if name.endswith(needed)])
        yield Path(scratch)


def read_earlier_records(folder: Path) -> Iterator[serial.AnyRecord]:
    """Yield a signed result as the model wrote it, and as each earlier review left it."""
    if review := _record(folder).review:
        for name in (DETECTED, *(f"review-{number}.zip" for number in range(1, len(review.earlier) + 1))):
            with _kept(folder / name) as archive:
                yield serial.decode(archive.read(serial.FINDINGS))


def read_review_data(folder: Path) -> bytes | None:
    """Return None for a result of release 0.3.0 or earlier, which has none."""
    manifest = read_manifest(folder)
    if manifest is None or REVIEW_DATA not in manifest.files:
        return None
    if not is_as_written(folder, manifest, REVIEW_DATA):
        raise InputError(f"{folder / REVIEW_DATA} is missing or damaged; put it back from a backup")
    return (folder / REVIEW_DATA).read_bytes()


def with_images(loaded: Detection) -> Detection:
    """Return a loaded result with its images, their headers and the model's maps, if it has stored them."""
    from pcadtool.store import slide_data

    folder = computed(loaded.folder)
    if not (content := read_review_data(folder)):
        return loaded
    if isinstance(loaded, SlideResult):
        return slide_data.restored(loaded, content, read_header(folder))
    return mri_data.restored(loaded, content, read_header(folder))


@contextlib.contextmanager
def _kept(path: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(path) as archive:
            yield archive
    except (FileNotFoundError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path} is missing or damaged; put it back from a backup") from error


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
        with contextlib.suppress(InputError, *DICOM_DAMAGE):  # each of them says the same
            header = dataset_of(headers.read_header(File.at(str(folder / name))))
            if manifest.identity is None and "findings.geojson" in manifest.files:
                header.update(
                    pydicom.dcmread(folder / name, stop_before_pixels=True, specific_tags=[*_SLIDE_SEQUENCES])
                )
            return header
    return None


def read_identity(folder: Path, manifest: Manifest) -> tuple[Identity, Evidence]:
    """Return whose a result is."""
    if manifest.identity and manifest.evidence:
        return manifest.identity, manifest.evidence
    record = _record(folder) if is_as_written(folder, manifest, serial.FINDINGS) else None
    return earlier.identity_of_format_1(folder, manifest, record, read_header(folder, manifest))


def read_claim(folder: Path, manifest: Manifest) -> Claim:
    return Claim.of(*read_identity(folder, manifest), read_header(folder, manifest))


def load_patient(folder: Path) -> PatientResult:
    """Return a biopsy's findings. Like any loaded result, it holds no name or birth date."""
    path = folder / "patient.json"
    try:
        text = path.read_bytes()
        if (schema := msgspec.json.decode(text, type=_Head).schema) > PATIENT_SCHEMA:
            raise InputError(f"{path} has schema {schema}, newer than {PATIENT_SCHEMA}; upgrade pcadtool")
        return PatientResult(
            identity=msgspec.json.decode(text, type=Identity),
            provenance=msgspec.json.decode(text, type=Provenance),
            findings=msgspec.json.decode(text, type=PatientFindings),
            patient=Dataset(),
            folder=folder,
            out_of_date=out_of_date(folder),
        )
    except (OSError, msgspec.DecodeError) as error:
        raise InputError(f"{path} is missing or damaged ({reason(error)}); run `combine` again") from error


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
