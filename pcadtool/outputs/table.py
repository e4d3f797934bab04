"""Every file that a result can have. A new one is a module and a line here."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from pydicom import uid

from pcadtool.outputs import notice, patient, volumes
from pcadtool.outputs.exports.features import features_csv
from pcadtool.outputs.exports.images import aligned_images
from pcadtool.outputs.exports.overlay import overlay
from pcadtool.outputs.exports.structures import structures
from pcadtool.outputs.exports.surfaces import surfaces
from pcadtool.outputs.mri import captures, objects, plan, reports
from pcadtool.outputs.mri import document as mri_document
from pcadtool.outputs.mri import page as mri_page
from pcadtool.outputs.nifti import nifti
from pcadtool.outputs.patient import document as patient_document
from pcadtool.outputs.patient import page as patient_page
from pcadtool.outputs.patient import report as patient_report
from pcadtool.outputs.pdf.files import REPORT_PDF, encapsulated_pdf, report_pdf
from pcadtool.outputs.slides import dicom as slide_dicom
from pcadtool.outputs.slides import document as slide_document
from pcadtool.outputs.slides import geojson, whole_slide
from pcadtool.outputs.slides import page as slide_page
from pcadtool.outputs.slides import reports as slide_reports
from pcadtool.outputs.slides.review_data import review_data
from pcadtool.results import mri_data
from pcadtool.results.notice import NoticeResult
from pcadtool.results.patient import PatientResult
from pcadtool.results.result import MriResult, Result, SlideResult
from pcadtool.results.review import REVIEW_DATA, REVIEWED_LESIONS
from pcadtool.results.serial import FINDINGS, encode
from pcadtool.results.volumes import AnatomyResult, HistologyResult, MapsResult, VolumeResult
from pcadtool.threads import beside

Kind = TypeVar("Kind", bound=Result)
_SEG, _MAP, _SR = uid.SegmentationStorage, uid.ParametricMapStorage, uid.Comprehensive3DSRStorage
_PICTURE, _SLIDE = uid.SecondaryCaptureImageStorage, uid.VLWholeSlideMicroscopyImageStorage
_RT, _MR, _PDF = uid.RTStructureSetStorage, uid.MRImageStorage, uid.EncapsulatedPDFStorage


@dataclass(frozen=True)
class Writer(Generic[Kind]):
    """One file or, if `name` has {}, a file for each key that `write` returns.

    Parameters
    ----------
    sop_class
        Of a DICOM object. An MRI that came as volumes gets none, having no images to refer to.
    second_core
        Shares the work out: these may be written beside the others.
    """

    kind: type[Kind]
    name: str
    write: Callable[[Kind], bytes | Mapping[Any, bytes]]
    sop_class: uid.UID | None = None
    content: str = ""  # in a few words, for the conformance page
    wanted: Callable[[Kind], object] = lambda _: True
    second_core: bool = False


def _captures(result: MriResult) -> bool:
    return result.provenance.settings.secondary_capture


def _exports(name: str) -> Callable[[Result], bool]:
    return lambda result: name in result.provenance.settings.export


def _printed(kind: type[Kind]) -> tuple[Writer[Kind], Writer[Kind]]:
    return (
        Writer(kind, REPORT_PDF, report_pdf, wanted=_exports("pdf")),
        Writer(kind, "report-pdf.dcm", encapsulated_pdf, _PDF, "The report for people", _exports("pdf")),
    )


# fmt: off
WRITERS: Sequence[Writer[Any]] = (
    Writer(MriResult, "lesions.dcm", objects.lesions, _SEG, "The lesions", second_core=True),
    Writer(MriResult, "anatomy.dcm", objects.anatomy, _SEG, "The zones", second_core=True),
    Writer(MriResult, "sections.dcm", objects.sections, _SEG, "The biopsy sections", second_core=True),
    Writer(MriResult, "probability.dcm", objects.probability, _MAP, "Probability of cancer"),
    Writer(MriResult, "report.dcm", reports.lesion_report, _SR, "The lesions, or a negative"),
    Writer(MriResult, "biopsy.dcm", reports.biopsy_report, _SR, "Every section, and needle targets"),
    Writer(MriResult, "capture-{}.dcm", captures.secondary_captures, _PICTURE, "Key images and diagram", _captures),
    Writer(MriResult, "structures.dcm", structures, _RT, "Gland, zones, lesions and targets", _exports("rtstruct")),
    Writer(MriResult, "overlay-{}.dcm", overlay, _MR, "The T2w with outlines burnt in", _exports("overlay")),
    Writer(MriResult, "{}.stl", surfaces, wanted=_exports("stl")),
    Writer(MriResult, "{}.nii.gz", aligned_images, wanted=_exports("images")),
    Writer(MriResult, "features.csv", features_csv, wanted=_exports("features")),
    Writer(MriResult, "plan.csv", plan.plan_csv, wanted=lambda result: result.findings.plan),
    Writer(MriResult, "zones.nii.gz", lambda result: nifti(result.zones)),
    Writer(MriResult, "probability.nii.gz", lambda result: nifti(result.probability)),
    Writer(MriResult, "detections.nii.gz", lambda result: nifti(result.detections)),
    Writer(MriResult, REVIEWED_LESIONS, lambda result: nifti(result.lesion_labels), wanted=lambda r: r.review),
    Writer(MriResult, REVIEW_DATA, mri_data.pack, second_core=True),
    Writer(MriResult, "report.txt", mri_document.text),
    *_printed(MriResult),
    Writer(MriResult, "report.html", mri_page.page, second_core=True),
    Writer(MriResult, FINDINGS, encode),

    Writer(SlideResult, "slide-{}.dcm", whole_slide.levels, _SLIDE, "The analysed tissue", lambda r: not r.levels),
    Writer(SlideResult, "lesions.dcm", slide_dicom.lesions, _SEG, "Suspected cancer", second_core=True),
    Writer(SlideResult, "anatomy.dcm", slide_dicom.anatomy, _SEG, "Tissue and glands", second_core=True),
    Writer(SlideResult, "probability.dcm", slide_dicom.probability, _MAP, "Probability of cancer", second_core=True),
    Writer(SlideResult, "report.dcm", slide_reports.region_report, _SR, "The suspicious regions", second_core=True),
    Writer(SlideResult, "biopsy.dcm", slide_reports.section_report, _SR, "Every core or tissue section"),
    Writer(SlideResult, "findings.geojson", geojson.features),
    Writer(SlideResult, REVIEW_DATA, review_data, second_core=True),
    Writer(SlideResult, "report.txt", slide_document.report_text),
    *_printed(SlideResult),
    Writer(SlideResult, "report.html", slide_page.page),
    Writer(SlideResult, FINDINGS, encode),

    Writer(PatientResult, "patient.dcm", patient_report.structured_report, _SR, "A biopsy, set against the MRI"),
    Writer(PatientResult, "report.txt", patient_document.report_text),
    *_printed(PatientResult),
    Writer(PatientResult, "patient.html", patient_page.page),
    Writer(PatientResult, "patient.json", patient.record),

    Writer(NoticeResult, "notice.dcm", notice.structured_report, _SR, "That a case failed, or no longer does"),
    Writer(NoticeResult, REPORT_PDF, report_pdf),  # for archives that take only pictures

    Writer(VolumeResult, "{}.nii.gz", lambda result: {name: nifti(volume) for name, volume in result.volumes.items()}),
    Writer(AnatomyResult, "anatomy.dcm", volumes.anatomy, _SEG, "The zones"),
    Writer(MapsResult, "{}.dcm", volumes.maps, _MAP, "A quantitative map"),
    Writer(HistologyResult, "histology.dcm", volumes.histology, _SEG, "Cancer mapped from a section"),
    Writer(HistologyResult, "checkerboard.png", volumes.checkerboard),
    Writer(HistologyResult, "registration.json", volumes.registration),
)
# fmt: on


def files_of(result: Result) -> dict[str, bytes]:
    has_dicom = isinstance(result, SlideResult) or result.header is not None
    writers = [
        writer
        for writer in WRITERS
        if isinstance(result, writer.kind) and (has_dicom or not writer.sop_class) and writer.wanted(result)
    ]

    first, second = ([writer for writer in writers if writer.second_core == flag] for flag in (False, True))
    with beside(lambda: [w.write(result) for w in second]) if second else nullcontext(list) as collect:
        contents = {writer: writer.write(result) for writer in first}
        contents |= zip(second, collect(), strict=True)
    files = {}
    for writer in writers:  # in the table's order, so that an archive gets images before what refers to them
        content = contents[writer]
        for key, data in ({"": content} if isinstance(content, bytes) else content).items():
            files[writer.name.format(key)] = data
    return files
