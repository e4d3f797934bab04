"""The steps of `combine`: gather results, join them into biopsies, sum each up, and publish its report."""

from __future__ import annotations

import hashlib
import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal, NamedTuple

from pydicom import DataElement, Dataset, config, datadict

from pcadtool import __version__
from pcadtool.errors import InputError, PcadError, UsageError
from pcadtool.outputs.dicom import valid_identity
from pcadtool.pipeline.combine.joining import Biopsy, biopsies, check, check_birth_dates, nameless, occasion
from pcadtool.pipeline.combine.summing import sum_up
from pcadtool.results.headers import REQUIRED_KEYWORDS, text_of
from pcadtool.results.identity import Evidence, Identity
from pcadtool.results.patient import MISSING, OWED, BiopsySlide, PatientFindings, PatientResult
from pcadtool.results.provenance import Provenance, Settings, derived_uid
from pcadtool.results.serial import to_json
from pcadtool.results.terms import EQUIVOCAL, POSITIVE, RESEARCH_NOTICE, REVIEWED_NOTICE, counted
from pcadtool.store import folders, marks
from pcadtool.store.manifest import Manifest, is_intact, read_manifest, results_in
from pcadtool.store.patients import Entry, gather
from pcadtool.store.publishing import publish_report
from pcadtool.store.stored import load_patient, read_header

_PATIENT_KEYWORDS = ("PatientName", "PatientBirthDate", "PatientSex")
_Homes = Mapping[str, tuple[str, str]]  # by digest, the report that an image is in now, and its slide's name


class Line(NamedTuple):
    """What became of a biopsy, or of a result that is in no report."""

    kind: Literal["report", "note", "error"]
    text: str


def combine(paths: Sequence[Path], out: Path, export: tuple[str, ...] = ()) -> Iterator[Line]:
    """Write a folder into `out` for each biopsy among the results. One that is refused does not stop the others."""
    entries, errors = gather(paths, out)
    yield from (Line("error", error) for error in errors)
    entries_asked_for = [entry for entry in entries if entry.asked_for]
    if not errors and all(entry.modality == "MR" for entry in entries_asked_for):
        raise UsageError("there is no slide among these results; run `detect` on the biopsy's slides first")
    joined: set[int] = set()
    named_biopsies = {_name(biopsy): biopsy for biopsy in biopsies(entries)}
    homes = {
        digest: (name, slide.identity.case)
        for name, biopsy in named_biopsies.items()
        for slide in biopsy.slides
        if not slide.problem
        for digest in slide.evidence.digests
    }
    for name, biopsy in named_biopsies.items():
        joined.update(map(id, biopsy.studies))
        try:
            yield from _publish(biopsy, out / name, homes, export)
        except PcadError as error:
            yield Line("error", f"{name}: {error}")
    for folder, manifest in results_in(out):
        is_left = manifest.command == "combine" and folder.name not in named_biopsies and not marks.is_void(folder)
        if is_left and _moved(folder, manifest, homes):
            marks.mark_out_of_date(folder, "it is out of date: its slides are now in another report", void=True)
            yield Line("note", f"{folder} is out of date: its slides are now in another report")
    for entry in nameless(entries):
        if entry.modality != "MR" and entry.asked_for:
            cause = "it has no patient identifier; give one to `detect`, with --patient or in the cohort"
            yield Line("error", f"{entry.identity.case} is in no report: {cause if entry.record else entry.problem}")
    if alone := sum(
        entry.modality == "MR" and not entry.retired and id(entry) not in joined for entry in entries_asked_for
    ):
        yield Line("note", f"no slide has the patient identifier of {counted(alone, 'MRI result')}")


def _name(biopsy: Biopsy) -> str:
    """The patient identifier is only hashed into the name, since some anonymisers fill it with the patient's."""
    first = biopsy.listed[0]
    key = first.identity.patient_id, _issuer(biopsy), *occasion(first)
    label = re.findall(r"[A-Za-z0-9]+", first.identity.accession or "")
    return "-".join(["biopsy", *label, hashlib.sha256(repr(key).encode()).hexdigest()[:12]])


def _issuer(biopsy: Biopsy) -> str | None:
    return next(filter(None, (slide.identity.patient_issuer for slide in biopsy.listed)), None)


def _result(biopsy: Biopsy, folder: Path, export: tuple[str, ...]) -> PatientResult:
    """The report joins the study of the first slide. What that does not say of the patient, the others may."""
    first = next((slide for slide in biopsy.slides if slide.header), biopsy.slides[0])
    identity = Identity(
        case=folder.name,
        patient_id=first.identity.patient_id,
        patient_issuer=_issuer(biopsy),
        accession=first.identity.accession,
        study_uid=first.identity.study_uid or derived_uid("study", folder.name),
        study_date=first.identity.study_date,
        study_time=first.identity.study_time,
    )
    stated = {keyword: text_of(first.header, keyword) for keyword in REQUIRED_KEYWORDS}
    for keyword in _PATIENT_KEYWORDS:
        values = (text_of(entry.header, keyword) for entry in biopsy.slides + biopsy.studies)
        stated[keyword] = next(filter(None, values), "")
    stated["PatientID"], stated["IssuerOfPatientID"] = identity.patient_id or "", identity.patient_issuer or ""
    stated["AccessionNumber"] = identity.accession or stated["AccessionNumber"]
    patient = Dataset()
    for keyword, value in stated.items():
        patient.add(DataElement(keyword, datadict.dictionary_VR(keyword), value, validation_mode=config.IGNORE))
    findings = sum_up(biopsy)
    used = [entry for entry in biopsy.slides if not entry.problem]
    used += [
        study
        for study in biopsy.studies
        if findings.mri and study.identity.case == findings.mri.case and not study.problem
    ]
    evidence = Evidence(pixels=tuple(sorted({digest for entry in used for digest in entry.evidence.digests})))
    pages = {
        entry.record.provenance.revision: os.path.relpath(entry.record.folder / "report.html", folder.resolve())
        for entry in used
        if entry.record and entry.record.folder
    }
    sources = {"version": __version__, "pixels": evidence.pixels, "pages": pages, "export": export}
    fingerprint = hashlib.sha256(to_json(identity, findings, stated, sources, indent=None)).hexdigest()
    return PatientResult(
        identity=identity,
        evidence=evidence,
        provenance=Provenance(fingerprint=fingerprint, notice=_notice(findings), settings=Settings(export=export)),
        findings=findings,
        patient=valid_identity(patient),
        pages=pages,
    )


def _notice(findings: PatientFindings) -> str:
    signed = [bool(slide.signature) for slide in findings.slides]
    unsigned = [counted(signed.count(False), "slide")] * (not all(signed))
    unsigned += ["the MRI"] * bool(findings.mri and not findings.mri.signature)
    if not any(signed):
        return RESEARCH_NOTICE
    return f"{REVIEWED_NOTICE} Not yet signed: {' and '.join(unsigned)}." if unsigned else REVIEWED_NOTICE


def _publish(biopsy: Biopsy, folder: Path, homes: _Homes, export: tuple[str, ...]) -> Iterator[Line]:
    folders.recover(folder)
    earlier = read_manifest(folder)
    gone = _gone(biopsy, folder, earlier, homes) if earlier and is_intact(folder, earlier) else []
    lacking = f"these results lack {', '.join(slide.case for slide in gone)}, which the last report had"
    remedy = f"give all of the biopsy's results, or run `pcadtool retire` on it with -o {folder.parent}"
    if any(slide.status in (POSITIVE, EQUIVOCAL) for slide in gone) and not marks.out_of_date(folder):
        raise InputError(f"{lacking}, so that is kept; {remedy}")
    biopsy = biopsy._replace(slides=biopsy.slides + [_missing(slide, biopsy) for slide in gone])
    if not biopsy.slides:
        if earlier:
            marks.mark_out_of_date(folder, "it is out of date: all of its slides were retired", void=True)
            yield Line("note", f"{folder} is out of date: all of its slides were retired")
        return
    try:
        check(biopsy)
    except InputError as error:
        if earlier:
            marks.mark_out_of_date(folder, f"it is out of date, as a later `combine` was refused: {error}")
        raise
    result = _result(biopsy, folder, export)
    is_same = earlier and earlier.fingerprint == result.provenance.fingerprint and is_intact(folder, earlier)
    if is_same and not marks.is_void(folder):
        marks.mark_current(folder)
        yield Line("report", f"{folder}: {result.conclusion} (unchanged)")
    else:
        if earlier and (header := read_header(folder, earlier)):
            check_birth_dates([("the report that is there", header), ("these results", result.patient)])
        place = publish_report(result, folder, earlier)
        yield Line("report", f"{folder}: {result.conclusion}")
        if place.note:
            yield Line("note", place.note)
    if gone:
        yield Line("error", f"{folder.name}: {lacking}; {remedy}")


def _gone(biopsy: Biopsy, folder: Path, earlier: Manifest, homes: _Homes) -> list[BiopsySlide]:
    """Return the slides of the earlier report that are neither in this one, nor retired, nor now in another."""
    had = load_patient(folder).findings.slides
    have = Counter(entry.identity.case for entry in biopsy.listed)  # two slides may have one name
    accounted = _moved(folder, earlier, homes) | {entry.identity.case for entry in biopsy.retired}
    lacking = Counter(slide.case for slide in had if slide.status != OWED or not have[slide.case]) - have
    return [slide for slide in had if slide.case in lacking.keys() - accounted]


def _moved(folder: Path, manifest: Manifest, homes: _Homes) -> set[str]:
    """Return the names of a report's slides whose images are now in another biopsy, as after a corrected accession."""
    digests = manifest.evidence.digests if manifest.evidence else set()
    return {homes[digest][1] for digest in digests & homes.keys() if homes[digest][0] != folder.name}


def _missing(slide: BiopsySlide, biopsy: Biopsy) -> Entry:
    return Entry(
        identity=replace(biopsy.listed[0].identity, case=slide.case, specimen=slide.specimen),
        evidence=Evidence(modality="SM"),
        settings=Settings(biopsy_site=slide.site),
        gap=MISSING,
        problem="an earlier report had it, but it is not among these results",
    )
