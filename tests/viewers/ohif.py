"""Check by pixels that OHIF shows our results in the right place: `python -m tests.viewers.ohif DATA FOLDER`.

Real studies and our results go into Orthanc, and OHIF runs in headless Chromium, all on loopback.
Screenshots are left in FOLDER. It needs npm, chromium, orthanc and orthanc-dicomweb.
"""

import contextlib
import functools
import http.client
import http.server
import io
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
import threading
import zipfile
from pathlib import Path

import numpy as np
import pydicom
from PIL import Image
from playwright.sync_api import sync_playwright

from pcadtool.inputs.masks.references import read_lesions
from pcadtool.inputs.volumes.files import read_volume_file
from tests.support.orthanc import Orthanc
from tests.support.running import detect, free_port

OHIF = "3.13.2"
FLAGS = "--use-angle=swiftshader --enable-unsafe-swiftshader --disable-background-networking --disable-component-update"
VIEWPORT = """const service = window.services.cornerstoneViewportService;
const viewport = service.getCornerstoneViewport(window.services.viewportGridService.getActiveViewportId());"""
# Go to the slice through a patient point; return where the point is drawn.
SHOW_POINT = f"""async point => {{ {VIEWPORT}
    viewport.jumpToWorld(point);
    viewport.render();
    await new Promise(done => setTimeout(done, 3000));
    const box = viewport.element.getBoundingClientRect(), [x, y] = viewport.worldToCanvas(point);
    return [box.x + x, box.y + y]; }}"""


class Viewer(http.server.SimpleHTTPRequestHandler):
    """Serve OHIF, and pass DICOMweb on to Orthanc."""

    def do_GET(self):
        if self.path.startswith("/dicom-web"):
            upstream = http.client.HTTPConnection("127.0.0.1", self.server.orthanc_port)
            upstream.request("GET", self.path, headers={"Accept": self.headers["Accept"]})
            response = upstream.getresponse()
            self.send_response(response.status)
            self.send_header("Content-Type", response.getheader("Content-Type", ""))
            self.end_headers()
            with contextlib.suppress(ConnectionError):
                self.wfile.write(response.read())
            return
        if not Path(self.translate_path(self.path)).is_file():
            self.path = "/index.html"
        super().do_GET()

    def log_message(self, *_):
        pass


def fetch_ohif(folder):
    if not (folder / "package").exists():
        subprocess.run(["npm", "pack", "--silent", f"@ohif/app@{OHIF}"], cwd=folder, check=True)
        tarfile.open(folder / f"ohif-app-{OHIF}.tgz").extractall(folder, filter="data")
    config = folder / "package/dist/app-config.js"
    config.write_text(re.sub(r"(wadoUriRoot|qidoRoot|wadoRoot): '.*?'", r"\1: '/dicom-web'", config.read_text()))
    return config.parent


def load(orthanc, data, patient, scratch):
    study = data / f"mri/studies/ProstateX-{patient}.zip"
    result = detect(study, scratch / patient)
    with zipfile.ZipFile(study) as archive:
        images = [archive.read(name) for name in archive.namelist() if name.endswith(".dcm")]
    t2w = result.findings["sources"]["t2w"]["series_uids"]
    images = [image for image in images if pydicom.dcmread(io.BytesIO(image)).SeriesInstanceUID in t2w]
    for content in images + [path.read_bytes() for path in result.folder.glob("*.dcm")]:
        orthanc.request("/instances", content, {"Content-Type": "application/dicom"})
    return result


def open_series(page, port, result, description):
    page.goto(f"http://127.0.0.1:{port}/viewer?StudyInstanceUIDs={result.findings['study_uid']}")
    series = page.get_by_text(f"pcadtool {description}").first
    series.wait_for()
    page.wait_for_timeout(3000)
    for notice in ("Confirm and hide", "Skip all"):
        for button in page.get_by_text(notice).all():
            button.dispatch_event("click")
    series.dblclick()
    page.wait_for_timeout(5000)


def hydrate(page):
    page.locator("[data-cy=yes-hydrate-btn]").click()
    page.wait_for_timeout(4000)


def colour_at(page, point_mm, path, reach_px=4):
    """Return the strongest departure from grey around a patient point."""
    x, y = map(round, page.evaluate(SHOW_POINT, list(map(float, point_mm))))
    pixels = np.asarray(Image.open(io.BytesIO(page.screenshot(path=path))).convert("RGB"), int)
    return int(np.ptp(pixels[y - reach_px : y + reach_px, x - reach_px : x + reach_px], axis=2).max())


def check(page, port, positive, negative, data, folder):
    grid = read_volume_file(positive.folder / "zones.nii.gz").grid
    truth = read_lesions(data / "mri/references/ProstateX-0014/seg.dcm", grid).array
    index = np.rint(np.argwhere(truth).mean(axis=0))
    lesion_mm, mirrored_mm = grid.to_patient([index, [grid.shape[0] - 1 - index[0], *index[1:]]])
    assert np.linalg.norm(lesion_mm - mirrored_mm) > 10, "this lesion could not reveal a mirrored stack"
    behind_mm = lesion_mm + 25 * grid.axes[1]
    for name, prepare in (("lesions", hydrate), ("probability", lambda _: None)):
        open_series(page, port, positive, name)
        prepare(page)
        places = {"mirrored": mirrored_mm, "behind": behind_mm, "lesion": lesion_mm}
        colours = {place: colour_at(page, point, folder / f"{name}-{place}.png") for place, point in places.items()}
        yield (
            f"{name} lies on the lesion {colours}",
            colours["lesion"] > 40 + max(colours["mirrored"], colours["behind"]),
        )

    open_series(page, port, positive, "lesion report")
    outline = colour_at(page, positive.findings["lesions"][0]["target_lps_mm"], folder / "report.png", reach_px=60)
    yield "the lesion report is drawn on the image", outline > 60 and "Probability of cancer" in page.content()
    for title, result, series, words in (
        ("positive biopsy", positive, "biopsy sections", f"{positive.findings['lesions'][0]['sections'][0]}: positive"),
        ("negative report", negative, "lesion report", "no clinically significant cancer detected"),
        ("negative biopsy", negative, "biopsy sections", "Mid R PZpl: negative"),
    ):
        open_series(page, port, result, series)
        page.screenshot(path=folder / f"{title.replace(' ', '-')}.png")
        yield f"the {title} shows", words in page.inner_text("body")


def main(data, folder):
    folder.mkdir(parents=True, exist_ok=True)
    port = free_port()
    with contextlib.ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        orthanc = stack.enter_context(contextlib.closing(Orthanc(scratch, DicomWeb={"Host": f"127.0.0.1:{port}"})))
        positive, negative = (load(orthanc, data, patient, scratch) for patient in ("0014", "0218"))
        server = http.server.ThreadingHTTPServer(
            ("127.0.0.1", port), functools.partial(Viewer, directory=fetch_ohif(folder))
        )
        server.orthanc_port = orthanc.http_port
        threading.Thread(target=server.serve_forever, daemon=True).start()
        browser = stack.enter_context(sync_playwright()).chromium.launch(
            executable_path=shutil.which("chromium"), args=FLAGS.split()
        )
        page = browser.new_page(viewport={"width": 1300, "height": 800}, service_workers="block")
        page.set_default_timeout(90_000)
        page.route(
            lambda url: url.startswith("http") and not url.startswith(f"http://127.0.0.1:{port}/"),
            lambda route: route.abort(),
        )
        verdicts = []
        for what, passed in check(page, port, positive, negative, data, folder):
            print("ok    " if passed else "FAILED", what, flush=True)
            verdicts.append(passed)
    print(f"{sum(verdicts)} passed, {len(verdicts) - sum(verdicts)} failed")
    return int(not all(verdicts))


if __name__ == "__main__":
    sys.exit(main(*(Path(word).absolute() for word in sys.argv[1:])))
