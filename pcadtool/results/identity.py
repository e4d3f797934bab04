"""Whose a result is, and what shows that two results are of one case."""

from __future__ import annotations

import hashlib
import re
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydicom import Dataset

    from pcadtool.geometry import Grid, Volume

MADE_UP_PATIENT, MADE_UP_NUMBER = "NOT-A-PATIENT-", "PCADTOOL-"  # prefixes, for a slide that came without identifiers
# What anonymisers write for everyone, and what we make up, identifies nobody.
_NO_IDENTIFIER = re.compile(
    rf"[-0_.?* ]*|x{{3,}}|anon(ym\w*?(?<!\d))?|unknown|none|null|n/?a|no.?id|removed|de-?identified|patient.?id"
    rf"|({MADE_UP_PATIENT}|{MADE_UP_NUMBER}).*",
    re.IGNORECASE,
)


@dataclass(frozen=True, kw_only=True)
class Identity:
    """The identifiers that a result states. It holds no name or birth date; what is unknown is null."""

    case: str
    patient_id: str | None = None
    patient_issuer: str | None = None
    accession: str | None = None
    specimen: str | None = None
    study_uid: str | None = None
    study_date: str | None = None  # YYYY-MM-DD
    study_time: str | None = None  # as DICOM writes it

    @classmethod
    def of(cls, case: str, header: Dataset) -> Identity:
        from pcadtool.results.headers import text_of

        specimens = header.get("SpecimenDescriptionSequence")
        return cls(
            case=case,
            patient_id=identifier(text_of(header, "PatientID")),
            patient_issuer=text_of(header, "IssuerOfPatientID") or None,
            accession=identifier(text_of(header, "AccessionNumber")),
            specimen=identifier(text_of(specimens[0], "SpecimenIdentifier")) if specimens else None,
            study_uid=text_of(header, "StudyInstanceUID") or None,
            study_date=iso_date(text_of(header, "StudyDate")),
            study_time=text_of(header, "StudyTime") or None,
        )


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """What ties a result to its images where identifiers do not.

    Parameters
    ----------
    pixels
        A digest of each image that was read. Results of format 1 have none.
    overview
        A digest of a DICOM slide's thumbnail. Its `pixels` are of whole files, and so change with their headers.
    placed
        A digest of all those images with their positions, if they have any.
    files
        A digest of the input files' sizes and times.
    images_uid
        For DICOM input, the Study Instance UID of an MRI or the Series Instance UID of a slide.
    listed, listed_patient
        Whether a cohort named the case, and its `patient` there.
    place
        The inode of the folder that a loose file lay in. Its path could name the patient.
    """

    modality: str = ""
    pixels: tuple[str, ...] = ()
    geometry: tuple[float, ...] = ()  # the size of the T2w or the slide in pixels, and where the T2w lies
    overview: str = ""
    placed: str = ""
    files: str = ""
    images_uid: str | None = None
    listed: bool = False
    listed_patient: str | None = None
    place: int | None = None

    @property
    def digests(self) -> set[str]:
        return {*self.pixels, self.overview} - {""}

    def has_same_images(self, other: Evidence) -> bool:
        return (self.pixels, self.placed) == (other.pixels, other.placed)


def iso_date(text: str) -> str | None:
    date = re.fullmatch(r"(\d{4})\D?(\d\d)\D?(\d\d)", text)
    return "-".join(date.groups()) if date else None


def pixel_digest(volume: Volume) -> str:
    return hashlib.sha256(volume.array.ravel().data).hexdigest()[:32]


def geometry_of(grid: Grid) -> tuple[float, ...]:
    return tuple(round(float(value), 3) for value in (*grid.shape, *grid.origin_mm))


def identifier(text: str | None) -> str | None:
    """Return the text, unless it is a placeholder."""
    return None if text is None or _NO_IDENTIFIER.fullmatch(text.strip()) else text.strip()
