"""The steps of `combine`: gather results, join them into biopsies, sum each up, and publish its report."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from pydicom import DataElement, Dataset, config, datadict

from pcadtool import __version__
from pcadtool.errors import InputError, PcadError, UsageError
from pcadtool.outputs import folder as folders
from pcadtool.outputs.dicom import valid_identity
from pcadtool.pipeline.combine.gathering import gather
from pcadtool.pipeline.combine.joining import Biopsy, biopsies, check, check_birth_dates, occasion
from pcadtool.pipeline.combine.summing import sum_up
from pcadtool.pipeline.publishing import Place, write_at
from pcadtool.results.headers import REQUIRED_KEYWORDS, text_of
from pcadtool.results.identity import Identity
from pcadtool.results.manifest import OUT_OF_DATE, is_intact, read_manifest
from pcadtool.results.patient import PatientResult
from pcadtool.results.patient_file import load_patient
from pcadtool.results.provenance import Provenance, derived_uid
from pcadtool.results.serial import to_json
from pcadtool.results.terms import counted
from pcadtool.store.stored import read_header

_PATIENT_KEYWORDS = ("PatientName", "PatientBirthDate", "PatientSex")


class Line(NamedTuple):
    """What became of a biopsy, or of a result that is in no report."""

    kind: Literal["report", "note", "error"]
    text: str


def combine(paths: Sequence[Path], out: Path) -> Iterator[Line]:
    """Write a folder into `out` for each biopsy among the results. One that is refused does not stop the others."""
    entries, errors = gather(paths)
    yield from (Line("error", error) for error in errors)
    entries_asked_for = [entry for entry in entries if entry.asked_for]
    if not errors and all(entry.modality == "MR" for entry in entries_asked_for):
        raise UsageError("there is no slide among these results; run `detect` on the biopsy's slides first")
    joined: set[int] = set()
    for biopsy in biopsies(entries):
        joined.update(map(id, biopsy.studies))
        folder = out / _name(biopsy)
        try:
            yield from _publish(biopsy, folder)
        except PcadError as error:
            yield Line("error", f"{folder.name}: {error}")
    for entry in entries_asked_for:
        if entry.modality != "MR" and not entry.identity.patient_id:
            cause = "it has no patient identifier; give one to `detect`, with --patient or in the cohort"
            yield Line("error", f"{entry.identity.case} is in no report: {cause if entry.record else entry.problem}")
    if alone := sum(entry.modality == "MR" and id(entry) not in joined for entry in entries_asked_for):
        yield Line("note", f"no slide has the patient identifier of {counted(alone, 'MRI result')}")


def _name(biopsy: Biopsy) -> str:
    """The patient identifier is only hashed into the name, since some anonymisers fill it with the patient's."""
    first = biopsy.slides[0]
    key = first.identity.patient_id, _issuer(biopsy), *occasion(first)
    label = re.findall(r"[A-Za-z0-9]+", first.identity.accession or "")
    return "-".join(["biopsy", *label, hashlib.sha256(repr(key).encode()).hexdigest()[:12]])


def _issuer(biopsy: Biopsy) -> str | None:
    return next(filter(None, (slide.identity.patient_issuer for slide in biopsy.slides)), None)


def _result(biopsy: Biopsy, name: str) -> PatientResult:
    """The report joins the study of the first slide. What that does not say of the patient, the others may."""
    first = next((slide for slide in biopsy.slides if slide.header), biopsy.slides[0])
    identity = Identity(
        case=name,
        patient_id=first.identity.patient_id,
        patient_issuer=_issuer(biopsy),
        accession=first.identity.accession,
        study_uid=first.identity.study_uid or derived_uid("study", name),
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
    content = to_json(identity, findings, stated, {"version": __version__}, indent=None)
    provenance = Provenance(fingerprint=hashlib.sha256(content).hexdigest())
    return PatientResult(identity=identity, provenance=provenance, findings=findings, patient=valid_identity(patient))


def _publish(biopsy: Biopsy, folder: Path) -> Iterator[Line]:
    folders.recover(folder)
    earlier = read_manifest(folder)
    try:
        check(biopsy)
    except InputError as error:
        if earlier:
            folders.mark_out_of_date(folder, f"it is out of date, as a later `combine` was refused: {error}")
        raise
    result = _result(biopsy, folder.name)
    if earlier and earlier.fingerprint == result.provenance.fingerprint and is_intact(folder, earlier):
        (folder / OUT_OF_DATE).unlink(missing_ok=True)
        yield Line("report", f"{folder}: {result.conclusion} (unchanged)")
        return
    if earlier and (header := read_header(folder, earlier)):
        check_birth_dates([("the report that is there", header), ("these results", result.patient)])
    had = load_patient(folder).findings.slides if earlier and is_intact(folder, earlier) else ()
    write_at(Place(folder, earlier), result)
    yield Line("report", f"{folder}: {result.conclusion}")
    if gone := {slide.case for slide in had} - {slide.identity.case for slide in biopsy.slides}:
        yield Line("note", f"{folder} no longer includes {', '.join(sorted(gone))}; give all of a biopsy's results")
