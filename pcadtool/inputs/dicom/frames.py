"""A frame of an MR image: where it lies, and the settings that tell it from its neighbours."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from pcadtool.errors import InputError
from pcadtool.geometry import Array
from pcadtool.inputs.dicom import vendors
from pcadtool.inputs.dicom.attributes import Attributes, frame_views
from pcadtool.inputs.dicom.headers import Header
from pcadtool.inputs.files.identity import SECONDARY_CAPTURE_CLASS, FileIdentity
from pcadtool.inputs.files.listing import File

_ROUNDING = 2e-3  # of direction cosines, and of pixel sizes in mm


@dataclass(frozen=True)
class Plane:
    """Where a frame lies. Directions are DICOM's: along a row, then down a column."""

    position_mm: tuple[float, ...]
    orientation: tuple[float, ...]
    pixel_mm: tuple[float, ...]
    shape: tuple[int, int]

    @classmethod
    def of(cls, frame: Attributes) -> Plane:
        plane = cls(
            frame.numbers("ImagePositionPatient"),
            frame.numbers("ImageOrientationPatient"),
            frame.numbers("PixelSpacing"),
            (frame.integer("Rows"), frame.integer("Columns")),
        )
        if (len(plane.position_mm), len(plane.orientation), len(plane.pixel_mm)) != (3, 6, 2):
            raise InputError("an image lacks its position, orientation or pixel spacing; export the original images")
        return plane

    @property
    def axes(self) -> Array:
        """Return the normal, then the directions in which the row and column index grow."""
        across, down = np.reshape(self.orientation, (2, 3))
        return np.array([np.cross(across, down), down, across])

    def is_parallel(self, other: Plane) -> bool:
        ours, theirs = self.orientation + self.pixel_mm, other.orientation + other.pixel_mm
        return self.shape == other.shape and (
            ours == theirs or all(abs(a - b) < _ROUNDING for a, b in zip(ours, theirs, strict=True))
        )


@dataclass(frozen=True, eq=False)
class Frame:
    file: File
    index: int
    identity: FileIdentity
    sop_uid: str
    plane: Plane
    attributes: Attributes
    b_value: float | None
    echo_ms: float | None
    acquired: str  # the date and time as sortable digits, or '' if unknown
    copies: tuple[Frame, ...] = ()  # frames with the same header; their pixels are compared on reading

    @property
    def slot(self) -> tuple[object, ...]:
        """Return what a copy of this frame would share with it, even under new UIDs."""
        return (self.plane, self.b_value, self.echo_ms, self.acquired, self.index)


def frames_of(file: File, header: Header, identity: FileIdentity) -> list[Frame]:
    """Return a file's frames; none for a picture that was filed among the images, such as the scan's plan."""
    whole = Attributes(header)
    views = frame_views(header)
    if not views[0].raw("ImagePositionPatient") and is_picture(whole):
        return []
    uid = whole.text("SOPInstanceUID")
    if not uid:
        raise InputError("an image lacks its SOP Instance UID; export the original images")
    return [
        Frame(
            file,
            index,
            identity,
            uid,
            Plane.of(view),
            view,
            vendors.b_value(view),
            view.number("EffectiveEchoTime", "EchoTime"),
            _acquired(view),
        )
        for index, view in enumerate(views)
    ]


def is_picture(image: Attributes) -> bool:
    """Say whether an image was made from others, after the examination."""
    image_type = image.words("ImageType")
    return is_capture(image) or "SCREEN SAVE" in image_type or image_type >= {"DERIVED", "SECONDARY"}


def is_capture(image: Attributes) -> bool:
    return image.text("SOPClassUID") == SECONDARY_CAPTURE_CLASS


def _acquired(frame: Attributes) -> str:
    if stamp := frame.text("FrameAcquisitionDateTime") or frame.text("AcquisitionDateTime"):
        return stamp
    for prefix in ("Acquisition", "Series"):
        if time := frame.text(f"{prefix}Time").replace(":", ""):
            return (frame.text(f"{prefix}Date") or frame.text("StudyDate") or "0" * 8) + time
    return ""
