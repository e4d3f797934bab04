"""Results of a few small objects, for the tests that are about the way there and not about what is sent."""

import hashlib
import json
import ssl

import pydicom
from PIL import Image
from pydicom import uid

from pcadtool.delivery.forms.common import code, identify, item
from pcadtool.results.provenance import derived_uid
from tests.support.running import call

CLASSES = {
    "report": uid.Comprehensive3DSRStorage,
    "lesions": uid.SegmentationStorage,
    "anatomy": uid.SegmentationStorage,
    "probability": uid.ParametricMapStorage,
}


def small_result(folder, revision="first", *, patient="P1", map_bytes=16, syntax=uid.ExplicitVRLittleEndian, **report):
    """Write or replace a result. Each object's Series Description is its file's stem."""
    folder.mkdir(parents=True, exist_ok=True)
    seed, files = f"{folder.name} {revision}", {}
    for name, sop_class in CLASSES.items():
        dataset = item(PatientID=patient, PatientName=f"Name^Of{patient}", StudyInstanceUID=derived_uid(patient))
        dataset.update({"SeriesDescription": name, "Manufacturer": "pcadtool", "SoftwareVersions": "1"})
        if name == "report":
            text = item(ValueType="TEXT", ConceptNameCodeSequence=code("121106", "Comment"), TextValue="A lesion")
            dataset.update({"ConceptNameCodeSequence": code("126000", "Report"), "ContentSequence": [text]})
            dataset.update({"VerificationFlag": "UNVERIFIED", **report})
        else:
            dataset.add_new("PixelData", "OB", bytes(map_bytes if name == "probability" else 16))
        identify(dataset, sop_class, derived_uid(seed, name), derived_uid(seed, name, "series"))
        dataset.file_meta.TransferSyntaxUID = syntax
        dataset.save_as(folder / f"{name}.dcm", enforce_file_format=True)
        files[f"{name}.dcm"] = hashlib.sha256((folder / f"{name}.dcm").read_bytes()).hexdigest()
    Image.new("1", (60, 6)).save(folder / "report.pdf")
    files["report.pdf"] = hashlib.sha256((folder / "report.pdf").read_bytes()).hexdigest()
    manifest = {"format": 1, "command": "detect", "fingerprint": seed, "summary": {"conclusion": "1 lesion"}}
    (folder / ".pcadtool.json").write_text(json.dumps(manifest | {"files": files}))
    return folder


def written(folder):
    return {pydicom.dcmread(path, stop_before_pixels=True).SOPInstanceUID for path in folder.glob("*.dcm")}


def names(datasets):
    return sorted(dataset.SeriesDescription for dataset in datasets)


def only(name, answer):
    """Answer so for one object, and store the others."""
    return lambda dataset: answer if dataset.SeriesDescription == name else 0


def certificate(folder, name, *options):
    """Return the paths of a new certificate and its key."""
    paths = folder / f"{name}.pem", folder / f"{name}.key"
    key = ("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes")
    done = call(
        "openssl", "req", "-x509", *key, "-subj", f"/CN={name}", *options, "-out", paths[0], "-keyout", paths[1]
    )
    assert done.status == 0, done.err
    return paths


def server_context(paths):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*paths)
    return context
