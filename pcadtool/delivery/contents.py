"""The DICOM objects of a stored result, and the other forms of its reports."""

from __future__ import annotations

import functools
import hashlib
import io
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from pydicom import Dataset, dcmread, uid

from pcadtool.delivery.answers import NotSentError
from pcadtool.delivery.kinds import CLASSES, SECONDARY_CAPTURE, form_uid
from pcadtool.errors import InputError
from pcadtool.store.manifest import Manifest, is_intact

_REPLACED = "the result was replaced while it was being sent; send it again"


class Offer(NamedTuple):
    """What an archive can accept or decline."""

    sop_class: str
    compression: str = ""  # a transfer syntax, unless the pixels are plain

    @classmethod
    def of(cls, sop_class: str, syntax: uid.UID) -> Offer:
        return cls(sop_class, syntax if syntax.is_compressed else "")

    def __str__(self) -> str:
        return " in ".join(uid.UID(part).name for part in self if part)


@dataclass(frozen=True)
class Parcel:
    """An object that is read only when its turn comes. `name` is that of the file which it is, or stands for."""

    name: str
    header: Dataset
    size: int
    read: Callable[[], bytes]

    @classmethod
    def of(cls, name: str, dataset: Dataset) -> Parcel:
        buffer = io.BytesIO()
        dataset.save_as(buffer, enforce_file_format=True)
        return cls(name, dataset, buffer.tell(), buffer.getvalue)

    def explicit(self) -> Parcel:
        """Return it in a transfer syntax that DICOMweb allows."""
        if not self.header.file_meta.TransferSyntaxUID.is_implicit_VR:
            return self
        dataset = dcmread(io.BytesIO(self.read()))
        dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
        return Parcel.of(self.name, dataset)

    @property
    def uid(self) -> str:
        return str(self.header.SOPInstanceUID)

    @property
    def offer(self) -> Offer:
        return Offer.of(self.header.SOPClassUID, self.header.file_meta.TransferSyntaxUID)


class Contents:
    def __init__(self, folder: Path, manifest: Manifest) -> None:
        self.folder, self.manifest = folder, manifest
        if any(Path(name).name != name for name in manifest.files) or not is_intact(folder, manifest):
            raise NotSentError(f"{folder} was removed or changed; run the case again", lasting=True)
        names = [name for name in manifest.files if name.endswith(".dcm")]
        if not names:
            raise NotSentError("volume input has no DICOM results; give the study as DICOM", lasting=True)
        self.parcels = sorted(map(self._parcel, names), key=_sending_order)

    def as_form(self, parcel: Parcel, form: str) -> list[Parcel]:
        """Return the objects that carry a parcel as this SOP class."""
        if form == parcel.offer.sop_class:
            return [parcel]
        if form == SECONDARY_CAPTURE:
            return self._sheets
        from pcadtool.delivery.forms.plain_report import plain_report

        return [Parcel.of(parcel.name, plain_report(dcmread(io.BytesIO(parcel.read())), form, form_uid))]

    def mentioned_uids(self) -> set[str]:
        """Return what the result refers to, apart from the reports that it replaces."""
        return {found for parcel in self.parcels for found in _references(parcel.header)}

    @functools.cached_property
    def _sheets(self) -> list[Parcel]:
        """The printed report stands in for all of a result's Structured Reports."""
        from pcadtool.delivery.forms.report_pictures import report_pictures

        report = self.parcels[0]
        pictures = report_pictures(self._pdf(report.header), report.header, form_uid)
        return [Parcel.of(report.name, picture) for picture in pictures]

    def _pdf(self, header: Dataset) -> bytes:
        from pcadtool.outputs.pdf.files import REPORT_PDF, print_report
        from pcadtool.results.result import MriResult, SlideResult
        from pcadtool.store.stored import load, with_images

        if REPORT_PDF in self.manifest.files:
            return self._read(REPORT_PDF)
        try:
            result = load(self.folder)
            if isinstance(result, MriResult | SlideResult):
                result = with_images(result)  # type: ignore[type-var]
        except InputError as error:
            raise NotSentError(str(error), lasting=True) from error
        if result.provenance.fingerprint != self.manifest.fingerprint:
            raise NotSentError(_REPLACED)
        return print_report(result, header)

    def _parcel(self, name: str) -> Parcel:
        path = self.folder / name
        header = dcmread(path, stop_before_pixels=True)
        return Parcel(name, header, path.stat().st_size, functools.partial(self._read, name))

    def _read(self, name: str) -> bytes:
        data = (self.folder / name).read_bytes()
        if hashlib.sha256(data).hexdigest() != self.manifest.files[name]:
            raise NotSentError(_REPLACED)
        return data


def _sending_order(parcel: Parcel) -> tuple[int, bool, int]:
    sop_class = parcel.offer.sop_class
    rank = CLASSES.index(sop_class) if sop_class in CLASSES else len(CLASSES)
    return rank, parcel.name != "report.dcm", parcel.header.get("InstanceNumber") or 0


def _references(dataset: Dataset) -> Iterator[str]:
    for element in dataset:
        if element.keyword == "ReferencedSOPInstanceUID":
            yield element.value
        elif element.VR == "SQ" and element.keyword != "PredecessorDocumentsSequence":
            for item in element.value:
                yield from _references(item)
