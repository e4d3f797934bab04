"""A failure notice. It has no score, no measurement and no code for a finding, so it cannot pass for a negative."""

from __future__ import annotations

from highdicom import sr

from pcadtool.outputs import codes, reports
from pcadtool.outputs.dicom import Context
from pcadtool.outputs.document import Chapter, Document, Emphasis
from pcadtool.results.notice import NoticeResult


def structured_report(result: NoticeResult) -> bytes:
    context = Context.of_study(result.patient, result.identity, result.provenance)
    not_done = [] if result.cause is None else [sr.QualitativeEvaluation(codes.NOT_EVALUATED, codes.NEOPLASM)]
    group = sr.MeasurementsAndQualitativeEvaluations(
        reports.tracking("Notice", context), qualitative_evaluations=not_done
    )
    reports.comment(group, *_sentences(result), result.provenance.notice)
    procedure = codes.SLIDE_MICROSCOPY if result.evidence.modality == "SM" else codes.PROSTATE_MRI
    naming = ("notice", 90, f"notice: {result.conclusion}")
    report = reports.document(context, naming, codes.ONCOLOGY_REPORT, [group], [], procedure)
    del report.CurrentRequestedProcedureEvidenceSequence
    report.CompletionFlag = "PARTIAL"
    return context.encode(report)


def document(result: NoticeResult) -> Document:
    first, *rest = _sentences(result)
    return Document(
        title=f"Notice: {result.conclusion}",
        identity=result.identity,
        chapters=[Chapter("", [Emphasis(first), *rest])],
        notice=result.provenance.notice,
    )


def _sentences(result: NoticeResult) -> list[str]:
    images = "this study"
    if result.evidence.modality == "SM":  # a study holds many slides
        images = f"the slide in series {result.evidence.images_uid}"
    if result.cause is None:
        return [f"pcadtool has since analysed {images}.", "Its report supersedes the notice that it was not analysed."]
    return [
        f"NOT ANALYSED: pcadtool could not analyse {images}.",
        f"The reason: {result.cause}.",
        "This is not a result, and says nothing about whether there is cancer. Read the images as usual.",
        "An earlier report of pcadtool may not describe the present images. A later one supersedes this notice.",
    ]
