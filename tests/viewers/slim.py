"""Check by pixels that Slim's renderer shows a slide's results in place: `python -m tests.viewers.slim FOLDER`.

The generated slide's result goes into Orthanc, and dicom-microscopy-viewer runs in headless Chromium, all on loopback.
Slim itself is not published, so the page reads the reports by Slim's rules. Screenshots are left in FOLDER.
"""

import contextlib
import functools
import http.server
import io
import shutil
import subprocess
import sys
import tarfile
import tempfile
import threading
from pathlib import Path

import numpy as np
import pydicom
from PIL import Image
from playwright.sync_api import sync_playwright

from pcadtool.demo import slide as demo
from tests.support.orthanc import Orthanc
from tests.support.running import detect, free_port
from tests.viewers.ohif import FLAGS, Viewer

PACKAGES = {"dicom-microscopy-viewer": "0.48.24", "dicomweb-client": "0.10.3"}
PAGE = """<!doctype html><meta charset="utf-8">
<body style="margin: 0"><div id="slide" style="width: 100vw; height: 100vh"></div>
<script>window.PUBLIC_LIB_URL = "/dicom-microscopy-viewer/package/dist/dynamic-import/"</script>
<script src="/dicomweb-client/package/build/dicomweb-client.js"></script>
<script src="/dicom-microscopy-viewer/package/dist/dynamic-import/dicomMicroscopyViewer.min.js"></script>"""
SHOW_SLIDE = """async series => {
    window.dmv = dicomMicroscopyViewer;
    window.client = new DICOMwebClient.api.DICOMwebClient({url: location.origin + "/dicom-web"});
    window.read = async (series, kind) =>
        (await client.retrieveSeriesMetadata(series)).map(metadata => new kind({metadata}));
    const metadata = await read(series, dmv.metadata.VLWholeSlideMicroscopyImage);
    window.viewer = new dmv.viewer.VolumeImageViewer({client, metadata, controls: []});
    viewer.render({container: "slide"}); }"""
SHOW_SEGMENT = """async series => {
    viewer.addSegments(await read(series, dmv.metadata.Segmentation));
    viewer.showSegment(viewer.getAllSegments()[0].uid, {opacity: 1}); }"""
SHOW_REPORT = """async series => {
    viewer.removeAllSegments();
    viewer.removeAllROIs();
    const [report] = await read(series, dmv.metadata.Comprehensive3DSR);
    const named = (parent, code) => parent.ContentSequence.filter(i => i.ConceptNameCodeSequence[0].CodeValue == code);
    for (const group of named(named(report, "126010")[0], "125007")) {
        const [[uid], [finding], [region]] = ["112040", "121071", "111030"].map(code => named(group, code));
        const coordinates = [];
        for (let i = 0; i < region.GraphicData.length; i += 3) coordinates.push(region.GraphicData.slice(i, i + 3));
        const frameOfReferenceUID = region.ReferencedFrameOfReferenceUID;
        const scoord3d = new dmv.scoord3d.Polygon({coordinates, frameOfReferenceUID});
        const color = finding.ConceptCodeSequence[0].CodeMeaning == "Tissue" ? [0, 0, 0, 0] : [0, 255, 0, 1];
        const style = {stroke: {color, width: 2}, fill: {color: [0, 0, 0, 0]}};
        viewer.addROI(new dmv.roi.ROI({scoord3d, uid: uid.UID}), style);
    } }"""
OVERVIEW_PX = 100  # the rows of the screen that hold the renderer's small overview
TOLERANCE_PX = 150  # of the slide


def fetch(folder):
    for name, version in PACKAGES.items():
        if not (folder / name).exists():
            subprocess.run(["npm", "pack", "--silent", f"{name}@{version}"], cwd=folder, check=True)
            tarfile.open(folder / f"{name}-{version}.tgz").extractall(folder / name, filter="data")
    (folder / "index.html").write_text(PAGE)


def show(page, script, path, folder):
    header = pydicom.dcmread(path, stop_before_pixels=True)
    page.evaluate(script, {"studyInstanceUID": header.StudyInstanceUID, "seriesInstanceUID": header.SeriesInstanceUID})
    page.wait_for_timeout(12_000)
    screenshot = Image.open(io.BytesIO(page.screenshot(path=folder / f"{path.stem}.png"))).convert("RGB")
    return np.rot90(np.asarray(screenshot, int)[OVERVIEW_PX:], 2)  # the renderer puts the label on the right


def corners(mask):
    """Return the (x, y) of the top left and bottom right."""
    points = np.argwhere(mask)[:, ::-1]
    return np.percentile(points, [0.1, 99.9], axis=0) if len(points) else np.full((2, 2), np.nan)


def check(page, result, folder):
    cores = np.reshape(demo.CORES_PX, (-1, 2))
    tissue = np.array([cores.min(axis=0), cores.max(axis=0)])
    focus = np.column_stack([demo.CANCER_PX, demo.CORES_PX[0][1::2]])
    slide = show(page, SHOW_SLIDE, result / "slide-0.dcm", folder)
    drawn = corners(slide[..., 0] - slide[..., 1] > 30)
    scale = np.ptp(tissue, axis=0) / np.ptp(drawn, axis=0)
    yield "the slide shows in its proportions", abs(scale[0] / scale[1] - 1) < 0.03
    for name, script, expected in (
        ("lesions", SHOW_SEGMENT, focus),
        ("report", SHOW_REPORT, focus),
        ("biopsy", SHOW_REPORT, tissue),
    ):
        changed = np.abs(show(page, script, result / f"{name}.dcm", folder) - slide).max(axis=-1) > 60
        error_px = np.abs(tissue[0] + (corners(changed) - drawn[0]) * scale - expected).max()
        yield f"{name}.dcm lies in place, within {error_px:.0f} pixels", error_px < TOLERANCE_PX


def main(folder):
    folder.mkdir(parents=True, exist_ok=True)
    fetch(folder)
    port = free_port()
    with contextlib.ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        (scratch / "cores.tiff").write_bytes(demo.slide_file(demo.slide_pixels()))
        result = detect(scratch / "cores.tiff", scratch / "out").folder
        orthanc = stack.enter_context(contextlib.closing(Orthanc(scratch, DicomWeb={"Host": f"127.0.0.1:{port}"})))
        for path in result.glob("*.dcm"):
            orthanc.request("/instances", path.read_bytes(), {"Content-Type": "application/dicom"})
        server = http.server.ThreadingHTTPServer(("127.0.0.1", port), functools.partial(Viewer, directory=folder))
        server.orthanc_port = orthanc.http_port
        threading.Thread(target=server.serve_forever, daemon=True).start()
        browser = stack.enter_context(sync_playwright()).chromium.launch(
            executable_path=shutil.which("chromium"), args=FLAGS.split()
        )
        page = browser.new_page(viewport={"width": 1000, "height": 600}, service_workers="block")
        page.on("pageerror", lambda error: print("page:", error))
        page.route(
            lambda url: url.startswith("http") and not url.startswith(f"http://127.0.0.1:{port}/"),
            lambda route: route.abort(),
        )
        page.goto(f"http://127.0.0.1:{port}/index.html")
        verdicts = list(check(page, result, folder))
    for what, passed in verdicts:
        print("ok    " if passed else "FAILED", what)
    return int(not all(passed for _, passed in verdicts))


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).absolute()))
