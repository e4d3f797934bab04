"""Say what a file holds and whose it is, from its name and the start of its header."""

from __future__ import annotations

import enum
import io
import re
import struct
from dataclasses import dataclass, field
from typing import NamedTuple

from pcadtool.errors import IncompleteStudyError, InputError
from pcadtool.inputs.dicom.attributes import Attributes
from pcadtool.inputs.dicom.headers import Header, NotDicomError, TooLargeError, read_header
from pcadtool.inputs.dicom.tags import TAGS
from pcadtool.inputs.files.listing import File, is_slide
from pcadtool.results.terms import OUR_MANUFACTURER

WHOLE_SLIDE_CLASS = "1.2.840.10008.5.1.4.1.1.77.1.6"
SECONDARY_CAPTURE_CLASS = "1.2.840.10008.5.1.4.1.1.7"
_MR_CLASSES = {"1.2.840.10008.5.1.4.1.1" + end for end in (".4", ".4.1", ".4.4", ".30")}
_LAST_TAG = TAGS["FrameOfReferenceUID"][0]

# Searched in the lower-case path.
_IN_A_VIEWER = re.compile(r"(^|/)((dicom ?)?viewer|weasis)/([^/]+/){0,2}[^/]+$")
_NAMED_AS_LOGO = re.compile(r"(?<![a-z])(logo|icon|splash)(?![a-z])[^/]*$")
_NAMED_AS_DICOM = re.compile(r"\.(dcm|dicom|ima)$|(^|/)(i|im|img|image|mr)?[-_.\d]{3,}$")
_ARCHIVES = (".zip", ".7z", ".rar", ".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz", ".tar.zst", ".iso", ".dcm.gz")
_NOTES_AND_PROGRAMS = (".txt", ".log", ".ini", ".inf", ".htm", ".html", ".xml", ".json", ".pdf", ".exe", ".dll")
_MAX_LOGO_BYTES = 4 * 2**20
_MAX_ICON_PIXELS = 200  # along the shorter side


class Content(enum.StrEnum):
    MR = enum.auto()
    SLIDE = enum.auto()
    SLIDE_LEVEL = enum.auto()  # of a DICOM slide
    OUR_SLIDE_LEVEL = enum.auto()
    SMALL_PICTURE = enum.auto()
    OTHER_DICOM = enum.auto()
    STRAY = enum.auto()
    # These might be a case, or part of one.
    ARCHIVE = enum.auto()
    DAMAGED = enum.auto()
    TOO_LARGE = enum.auto()
    UNREADABLE = enum.auto()


class FileIdentity(NamedTuple):
    """Where a file belongs. It is stored between runs, so it holds no name and no birth date."""

    content: Content
    study_uid: str = ""
    series_uid: str = ""
    patient_id: str = ""
    date: str = ""  # of the study, as digits
    time: str = ""
    day: str = ""  # of the acquisition
    device: str = ""
    space: str = ""  # the frame of reference
    series_number: str = ""
    patient_issuer: str = ""

    @property
    def slide(self) -> bool:
        """Say whether it is a level of a DICOM slide."""
        return self.content in (Content.SLIDE_LEVEL, Content.OUR_SLIDE_LEVEL)


@dataclass
class DicomStudy:
    """The MR files of one examination, by Series Instance UID."""

    uid: str
    series: dict[str, list[File]] = field(default_factory=dict)
    identities: set[FileIdentity] = field(default_factory=set)  # as its files were sorted
    relatives: int = 0  # other Study Instance UIDs that seem to hold parts of this examination

    @property
    def patient_id(self) -> str:
        return max((identity.patient_id for identity in self.identities), default="")

    @property
    def patient_issuer(self) -> str:
        return max((identity.patient_issuer for identity in self.identities), default="")

    @property
    def date(self) -> str:
        return max((identity.date for identity in self.identities), default="")

    @property
    def time(self) -> str:
        return max((identity.time for identity in self.identities), default="")


def identify(file: File) -> FileIdentity:
    name = file.name.lower()
    if is_left_by_a_system(name):
        return FileIdentity(Content.STRAY)
    if name.endswith(_ARCHIVES):
        return FileIdentity(Content.STRAY if _IN_A_VIEWER.search(name) else Content.ARCHIVE)
    if is_slide(name):
        return FileIdentity(_tiff_content(file) if name.endswith((".tif", ".tiff")) else Content.SLIDE)
    try:
        return identity_of(read_header(file, _LAST_TAG))
    except NotDicomError:
        return FileIdentity(Content.DAMAGED if _NAMED_AS_DICOM.search(name) else Content.STRAY)
    except TooLargeError:
        return FileIdentity(Content.TOO_LARGE)
    except IncompleteStudyError:
        return FileIdentity(Content.DAMAGED)
    except (InputError, OSError):
        return FileIdentity(Content.STRAY if name.endswith(_NOTES_AND_PROGRAMS) else Content.UNREADABLE)


def is_left_by_a_system(path: str) -> bool:
    """macOS keeps each file's metadata in a twin with the same suffix."""
    name = path.rpartition("/")[2]
    return name.startswith("._") or name.lower() in (".ds_store", "thumbs.db", "dicomdir")


def identity_of(header: Header) -> FileIdentity:
    image = Attributes(header)
    text = image.text
    classes = {text("SOPClassUID"), text("MediaStorageSOPClassUID")} - {""}
    study_uid, series_uid, patient_id = text("StudyInstanceUID"), text("SeriesInstanceUID"), text("PatientID")
    manufacturer, issuer = text("Manufacturer"), text("IssuerOfPatientID")
    if WHOLE_SLIDE_CLASS in classes and series_uid:
        content = Content.OUR_SLIDE_LEVEL if is_ours(image) else Content.SLIDE_LEVEL
        return FileIdentity(content, study_uid, series_uid, patient_id, patient_issuer=issuer)
    # Workstations store their ADC maps as secondary captures.
    placed_capture = (
        SECONDARY_CAPTURE_CLASS in classes and image.raw("ImagePositionPatient") and text("Modality") in ("MR", "OT")
    )
    could_be_a_case = not classes or classes & _MR_CLASSES or placed_capture or WHOLE_SLIDE_CLASS in classes
    if not could_be_a_case or is_ours(image):
        return FileIdentity(Content.OTHER_DICOM)
    if not study_uid or not series_uid:
        return FileIdentity(Content.DAMAGED)
    device = (manufacturer, text("ManufacturerModelName"), text("DeviceSerialNumber"), text("StationName"))
    return FileIdentity(
        Content.MR,
        study_uid,
        series_uid,
        patient_id,
        date=text("StudyDate").replace(".", ""),
        time=text("StudyTime").replace(":", "").partition(".")[0],
        day=text("AcquisitionDate") or text("SeriesDate"),
        device=" ".join(device).strip(),
        space=text("FrameOfReferenceUID"),
        series_number=text("SeriesNumber"),
        patient_issuer=issuer,
    )


def is_ours(image: Attributes) -> bool:
    """Archives rewrite Manufacturer and anonymisers remove descriptions, so any of our marks counts."""
    ours = OUR_MANUFACTURER.encode()
    marks = ("Manufacturer", "ManufacturerModelName", "SeriesDescription")
    return any(image.raw(keyword).lower().startswith(ours) for keyword in marks) or ours in image.raw(
        "ContributingEquipmentSequence"
    )


def _tiff_content(file: File) -> Content:
    """Tell a viewer's logo from an untiled picture that could show tissue."""
    import tifffile

    try:
        with file.open() as stream:
            if len(data := stream.read(_MAX_LOGO_BYTES + 1)) > _MAX_LOGO_BYTES:
                return Content.SLIDE
        order = "<" if data.startswith(b"II") else ">"
        (first_page_at,) = struct.unpack_from(order + ("8xQ" if b"+" in data[2:4] else "4xI"), data)  # + is BigTIFF
        if not 0 < first_page_at < len(data):  # cut short, which tifffile would log to the terminal
            return Content.SLIDE
        with tifffile.TiffFile(io.BytesIO(data)) as tiff:
            page = tiff.pages.first
    except (InputError, OSError, ValueError, IndexError, struct.error):
        return Content.SLIDE  # opening it will say what is wrong
    if page.is_tiled:
        return Content.SLIDE
    if _IN_A_VIEWER.search(name := file.name.lower()) or _NAMED_AS_LOGO.search(name):
        return Content.STRAY
    return Content.SMALL_PICTURE if min(page.imagewidth, page.imagelength) < _MAX_ICON_PIXELS else Content.SLIDE
