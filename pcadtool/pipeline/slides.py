"""The steps of `detect` for a slide."""

from __future__ import annotations

import hashlib
from typing import Any

from pcadtool.errors import InputError
from pcadtool.inputs.cases import Case
from pcadtool.inputs.slides import dicom_levels, open_case, slide_digest
from pcadtool.outputs.provenance import Provenance, fingerprint
from pcadtool.outputs.slide import slide_files
from pcadtool.outputs.slide_dicom import SlideContext, slide_datasets
from pcadtool.outputs.whole_slide import Pyramid
from pcadtool.pipeline.case import Files, Lap, Work
from pcadtool.pipeline.job import Job
from pcadtool.pipeline.models import detector_model
from pcadtool.slides.findings import describe
from pcadtool.slides.scan import CELL_UM, method_of, scan, survey
from pcadtool.threads import beside

_IDENTIFIER_LENGTHS = {"patient": 64, "accession": 16, "specimen": 64}  # what DICOM has room for


def detection(case: Case, job: Job) -> Work:
    model, slide, path = detector_model(job, "slides"), open_case(case, job.mpp), case.scanned().path("slide")
    assert path
    thumbnail, levels = survey(slide), dicom_levels(path)
    identifiers = {name: text for name in _IDENTIFIER_LENGTHS if (text := case.columns.get(name) or getattr(job, name))}
    for name, text in identifiers.items():
        if len(text) > _IDENTIFIER_LENGTHS[name] or "\\" in text or not text.isprintable():
            raise InputError(
                f"DICOM cannot hold this {name}; use up to {_IDENTIFIER_LENGTHS[name]} characters and no backslash"
            )
    content = [slide_digest(path, levels), hashlib.sha256(thumbnail.tobytes()).hexdigest()]
    settings = {"mpp": round(slide.pixel_um[0], 5)}

    def compute(provenance: Provenance, lap: Lap) -> tuple[Files, dict[str, Any]]:
        pyramid = Pyramid(slide)
        scanned = scan(slide, thumbnail, method_of(model), (lambda *_: None) if levels else pyramid.add)
        findings = describe(scanned, model.parameters["threshold"])
        lap("detect")
        written = [] if levels else pyramid.datasets(scanned.darkness, identifiers, provenance)
        context = SlideContext(levels or written, slide.grid(CELL_UM), provenance)
        with beside(lambda: context.files(slide_datasets(findings, context))) as results:
            files = context.files({f"slide-{n}": level for n, level in enumerate(written)})
            files |= slide_files(findings, slide, scanned.darkness, str(context.images[0].StudyInstanceUID), provenance)
            files |= results()
        return files, {"conclusion": findings.conclusion, "score": findings.score, "lesions": len(findings.regions)}

    facts = [case.name, model.digest, settings, identifiers, content]
    return Work(Provenance(case.name, fingerprint([], facts), {"detector": model}, settings), compute)
