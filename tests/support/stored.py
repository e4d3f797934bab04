"""Write result folders from stated findings, without analysing any image."""

import hashlib
import io
import json

from pydicom import Dataset, uid

from pcadtool.results import serial
from pcadtool.results.identity import Evidence, Identity
from pcadtool.results.mri import Lesion, MriFindings
from pcadtool.results.provenance import Provenance, Settings, derived_uid
from pcadtool.results.result import Record
from pcadtool.results.review import Review
from pcadtool.results.slides import SlideFindings, SlideSection
from pcadtool.store import owed
from pcadtool.store.folders import publish
from pcadtool.store.manifest import Manifest, read_manifest
from tests.support.running import run


def core(status="negative", cancer_mm=0.0, **fields):
    measures = {"length_mm": 10.0, "cancer_length_mm": cancer_mm, "cancer_extent_mm": cancer_mm, "area_mm2": 7.0}
    return {"status": status, "probability": 0.5, "involved_percent": 10 * cancer_mm, **measures, **fields}


def slide(
    out, case, *cores, site=None, stated=None, biopsy_date=None, counted="seen", quality=None, accession="B1", **whose
):
    sections = tuple(SlideSection(number=n, name=f"Core {n}", **one) for n, one in enumerate(cores or [core()], 1))
    sizes = {"size_px": (100, 100), "pixel_um": (1.0, 1.0)}
    findings = SlideFindings(
        conclusion="",
        score=0.5,
        threshold=0.5,
        lesions=(),
        sections=sections,
        counted=counted,
        quality=quality,
        **sizes,
    )
    settings = Settings(biopsy_site=site, cores=stated, biopsy_date=biopsy_date)
    return _write(out, case, findings, settings, accession=accession, **whose)


def mri(out, case, *lesions, plan=None, scheme="pirads", extent_ml=(), study_date="2020-01-01", **whose):
    """Each lesion is the names of its sections."""
    measures = {"probability": 0.8, "volume_ml": 1.0, "longest_diameter_mm": 12.0, "adc_mean_um2_s": 800}
    findings = MriFindings(
        conclusion=f"{len(lesions)} lesions",
        score=0.8,
        threshold=0.2,
        gland_volume_ml=40.0,
        diffusion_shift_lps_mm=(0, 0, 0),
        lesions=tuple(
            Lesion(
                number=number,
                zone="peripheral",
                side="left" if "L" in names[0].split() else "right",
                sections=names,
                extent_ml=dict(extent_ml),
                target_lps_mm=(0, 0, 0),
                **measures,
            )
            for number, names in enumerate(lesions, 1)
        ),
        sections=(),
        plan=plan,
    )
    return _write(out, case, findings, Settings(sections=scheme), accession="MR9", study_date=study_date, **whose)


def failure(out, case, *, modality="SM", site=None, patient_id="P1", accession="B1"):
    identity = Identity(case=case, patient_id=patient_id, accession=accession)
    evidence, settings = Evidence(modality=modality), Settings(biopsy_site=site)
    owed.record(out, [owed.Owed(identity=identity, evidence=evidence, message="it is cut off", settings=settings)])


def _write(
    out, case, findings, settings, *, patient_id="P1", name="Doe^John", born="", reader=None, pixels=(), **identifiers
):
    identity = Identity(case=case, patient_id=patient_id, study_uid=derived_uid(patient_id, case), **identifiers)
    digest = hashlib.sha256(repr((identity, findings, settings, reader)).encode()).hexdigest()
    provenance = Provenance(fingerprint=digest, revision=digest, settings=settings)
    review = reader and Review(reader=reader, organisation="Lab", signed_at="2020-03-01T10:00:00+00:00", model=findings)
    header, buffer = Dataset(), io.BytesIO()
    header.SpecificCharacterSet, header.PatientName, header.PatientBirthDate = "ISO_IR 192", name, born
    header.SOPClassUID, header.SOPInstanceUID = uid.Comprehensive3DSRStorage, provenance.uid("report")
    header.save_as(buffer, enforce_file_format=True, implicit_vr=True)
    record = Record(identity=identity, provenance=provenance, findings=findings, review=review)
    evidence = Evidence(modality=findings.modality, pixels=pixels)
    manifest = Manifest(command="detect", fingerprint=digest, identity=identity, evidence=evidence, reader=reader)
    files = {serial.FINDINGS: serial.encode(record), "report.dcm": buffer.getvalue()}
    publish(out / case, files, manifest, in_place_of=read_manifest(out / case))
    return out / case


def reports(out):
    """Return each patient.json, with its folder and its page."""
    return [
        json.loads(path.read_text()) | {"folder": path.parent, "page": path.with_suffix(".html").read_text()}
        for path in sorted(out.glob("*/patient.json"))
    ]


def combined(out, *more):
    """Combine the results of one biopsy into a folder beside them."""
    done = run("combine", out, *more, "-o", out.parent / "patients")
    assert done.status == 0, done.err
    (report,) = reports(out.parent / "patients")
    return report
