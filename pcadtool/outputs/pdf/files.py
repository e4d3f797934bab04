"""A result's report.pdf, and the same file as an Encapsulated PDF for the archive."""

from __future__ import annotations

import weakref

import highdicom as hd
from pydicom import Dataset, uid

from pcadtool.outputs import codes, notice
from pcadtool.outputs.dicom import Context
from pcadtool.outputs.document import Document
from pcadtool.outputs.mri import document as mri
from pcadtool.outputs.patient import document as patient
from pcadtool.outputs.slides import document as slide
from pcadtool.outputs.slides.dicom import SlideContext
from pcadtool.results.notice import NoticeResult
from pcadtool.results.patient import PatientResult
from pcadtool.results.result import MriResult, Record, Result, SlideResult, computed

REPORT_PDF = "report.pdf"
_printed = weakref.WeakKeyDictionary[Result, bytes]()  # so that both files hold the same bytes, made once


def report_pdf(result: Result) -> bytes:
    if result not in _printed:
        _printed[result] = print_report(result, result.header)
    return _printed[result]


def print_report(result: Result, header: Dataset | None) -> bytes:
    """`header` gives the patient's name, which a loaded result lacks."""
    from pcadtool.outputs.pdf.layout import pdf  # fpdf2 takes half a second to import

    return pdf(_document(result), header)


def encapsulated_pdf(result: Result) -> bytes:
    data, context = report_pdf(result), _context(result)
    arguments = context.arguments("pdf", 10, "report as PDF")
    contributors = arguments.pop("contributing_equipment")
    dataset = hd.SOPClass(
        context.images[0].StudyInstanceUID,
        sop_class_uid=uid.EncapsulatedPDFStorage,
        modality="DOC",
        transfer_syntax_uid=uid.ExplicitVRLittleEndian,
        **arguments,
    )
    dataset.ContributingEquipmentSequence = contributors
    dataset.ConversionType, dataset.BurnedInAnnotation, dataset.AcquisitionDateTime = "SYN", "YES", ""
    dataset.DocumentTitle = _document(result).title
    dataset.ConceptNameCodeSequence = [hd.sr.CodedConcept.from_code(codes.ONCOLOGY_REPORT)]
    dataset.VerificationFlag = "VERIFIED" if context.signature else "UNVERIFIED"
    dataset.MIMETypeOfEncapsulatedDocument, dataset.EncapsulatedDocumentLength = "application/pdf", len(data)
    dataset.EncapsulatedDocument = data + b"\0" * (len(data) % 2)
    return context.encode(dataset)


def _context(result: Result) -> Context:
    if isinstance(result, SlideResult):  # one that was not DICOM has the study that we made for it
        return SlideContext(result)
    signature = result.review if isinstance(result, Record) else None
    return Context.of_study(computed(result.header), result.identity, result.provenance, signature)


def _document(result: Result) -> Document:
    match result:
        case MriResult():
            return mri.document(result)
        case SlideResult():
            return slide.document(result)
        case PatientResult():
            return patient.document(result)
    assert isinstance(result, NoticeResult)
    return notice.document(result)
