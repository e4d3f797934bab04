"""Work an MRI's page as its reader does, and work out from the DICOM files alone what he should see and get."""

import base64
import io
import json
import re

import numpy as np
import pydicom
from matplotlib.path import Path as Polygon
from PIL import Image
from scipy import ndimage

from tests.support.browser import saved_edits
from tests.support.firefox import FirefoxPage
from tests.support.running import run, wait_until


class Viewer:
    """Places are shares of a panel's width and height. Patient coordinates hold only until it is zoomed or moved."""

    def __init__(self, page, folder, t2w_files=()):
        self.page, self.folder = page, folder
        self.images = {image.InstanceNumber: image for image in map(pydicom.dcmread, t2w_files)}
        self.wait()

    def ask(self, selector, member):
        return self.page.evaluate(f"document.querySelector({json.dumps(selector)})?.{member}")

    def wait(self):
        wait_until(lambda: self.ask("#viewer", "ariaBusy") == "false")

    def text(self, selector):
        self.wait()
        return self.ask(selector, "textContent")

    @property
    def slice(self):
        return int(re.match(r"Slice (\d+)", self.text("#caption"))[1])

    def outline(self, role="t2w"):
        """Return the edges of each outline that a panel shows, by its number."""
        self.wait()
        groups = self.page.evaluate(
            f"[...document.querySelectorAll('[data-image={role}] .outline')]"
            ".map(group => [group.textContent, group.firstChild.getAttribute('d')])"
        )
        return {int(number): set(path.split("M")) for number, path in groups}

    def pixels(self, role="t2w"):
        self.wait()
        data = self.ask(f"[data-image={role}] canvas", "toDataURL()").partition(",")[2]
        return np.asarray(Image.open(io.BytesIO(base64.b64decode(data))))[..., 0].astype(float)

    def on_screen(self, places, role="t2w"):
        """Return the nearest whole pixels of the screen, and the places that these really are."""
        self.page.evaluate("scrollTo(0, 0)")
        box = self.ask(f"[data-image={role}] canvas", "getBoundingClientRect().toJSON()")
        corner, size = np.array([box["x"], box["y"]]), np.array([box["width"], box["height"]])
        whole = np.rint(corner + np.array(places) * size)
        return whole.astype(int).tolist(), (whole - corner) / size

    def drag(self, tool, places, role="t2w"):
        self.page.click(f"[name=tool][value={tool}]")
        on_screen, places = self.on_screen(places, role)
        if isinstance(self.page, FirefoxPage):
            self.page.drag(on_screen)
            return places
        self.page.mouse.move(*on_screen[0])
        self.page.mouse.down()
        for x, y in on_screen[1:]:
            self.page.mouse.move(x, y)
        self.page.mouse.up()
        return places

    def press(self, number, button):
        self.page.click(f"[data-lesion='{number}'] .{button}")

    def score(self, number, **values):
        for name, value in values.items():
            self.page.select_option(f"[data-lesion='{number}'] [data-field={name}]", json.dumps(value) if value else "")

    def save(self, downloads, reader="Doe^Jane"):
        is_firefox = isinstance(self.page, FirefoxPage)
        return self.page.saved_edits(reader) if is_firefox else saved_edits(self.page, downloads, reader)

    def sign(self, downloads, reader="Doe^Jane"):
        """Sign what is on the page, load it again, and return the findings."""
        done = run("review", self.folder, "--edits", self.save(downloads, reader))
        assert done.status == 0, done.err
        self.page.reload()
        self.wait()
        return json.loads((self.folder / "findings.json").read_text())

    @property
    def image(self):
        """Return the T2w file that the caption names."""
        return self.images[int(self.text("#caption").split()[-1])]

    def screen_axes(self):
        """A radiologist expects the patient's left on the right, and his back at the bottom."""
        study = json.loads(self.ask("#study", "textContent"))
        cosines = np.reshape(np.array(self.image.ImageOrientationPatient, float), (2, 3))
        right, down = (max((sign * c for c in cosines for sign in (1, -1)), key=lambda c: c[axis]) for axis in (0, 1))
        return np.array(study["centre"]), np.array([right, down]), study["field_mm"]

    def places_of(self, points_mm):
        centre_mm, axes, field_mm = self.screen_axes()
        return (np.asarray(points_mm) - centre_mm) @ axes.T / field_mm + 0.5

    def points_of(self, places):
        """Return the patient coordinates of places in the present slice."""
        centre_mm, axes, field_mm = self.screen_axes()
        normal = np.cross(*axes)
        depth_mm = (np.array(self.image.ImagePositionPatient, float) - centre_mm) @ normal
        return centre_mm + depth_mm * normal + (np.asarray(places) - 0.5) * field_mm @ axes

    def expected_pixels(self, side, datasets=None, shift_mm=(0, 0, 0)):
        """Return what the T2w, or another stack, has at the pixels of a panel."""
        places = (np.stack(np.meshgrid(np.arange(side), np.arange(side)), axis=-1) + 0.5) / side
        return sampled(datasets or [self.image], self.points_of(places) - shift_mm)

    def drawn(self, places, role="t2w"):
        """Draw a loop, and return the voxels whose centres it encloses."""
        inside = Polygon(self.drag("draw", places, role)).contains_points(self.places_of(centres(self.image)))
        return voxels(self.image, inside)

    def swept(self, tool, places, radius_mm=1.5):
        """Brush or erase along a line, and return the voxels whose centres the brush passed."""
        start, end = self.points_of(self.drag(tool, places))
        away, way = centres(self.image) - start, end - start
        along = np.clip(away @ way / (way @ way), 0, 1)
        return voxels(self.image, np.linalg.norm(away - along[:, None] * way, axis=1) <= radius_mm)


def centres(image):
    across, down = np.reshape(np.array(image.ImageOrientationPatient, float), (2, 3))
    rows, columns = np.indices((image.Rows, image.Columns)).reshape(2, -1, 1)
    row_mm, column_mm = map(float, image.PixelSpacing)
    return np.array(image.ImagePositionPatient, float) + rows * row_mm * down + columns * column_mm * across


def voxels(image, mask):
    return {(image.SOPInstanceUID, int(at)) for at in np.flatnonzero(mask)}


def sampled(datasets, points_mm, order=1):
    """Return the values at points, from the nearest slice."""
    across, down = np.reshape(np.array(datasets[0].ImageOrientationPatient, float), (2, 3))
    corners = np.array([dataset.ImagePositionPatient for dataset in datasets], float)
    nearest = np.abs((points_mm[..., None, :] - corners) @ np.cross(across, down)).argmin(axis=-1)
    rows, columns = np.moveaxis((points_mm - corners[nearest]) @ np.array([down, across]).T, -1, 0)
    row_mm, column_mm = map(float, datasets[0].PixelSpacing)
    stack = np.stack([dataset.pixel_array for dataset in datasets]).astype(float)
    return ndimage.map_coordinates(stack, [nearest, rows / row_mm, columns / column_mm], order=order)


def signed_voxels(folder):
    """Return the voxels of lesions.dcm by lesion number, each as its T2w image and its position there."""
    segmentation, found = pydicom.dcmread(folder / "lesions.dcm"), {}
    numbers = {s.SegmentNumber: int(re.search(r"\d+", s.SegmentLabel)[0]) for s in segmentation.SegmentSequence}
    (shared,) = segmentation.SharedFunctionalGroupsSequence
    frames = segmentation.pixel_array.reshape(segmentation.NumberOfFrames, -1)
    for groups, frame in zip(segmentation.PerFrameFunctionalGroupsSequence, frames, strict=True):
        source = groups.DerivationImageSequence[0].SourceImageSequence[0].ReferencedSOPInstanceUID
        (segment,) = groups.get("SegmentIdentificationSequence") or shared.SegmentIdentificationSequence
        number = numbers[segment.ReferencedSegmentNumber]
        found.setdefault(number, set()).update((source, int(at)) for at in np.flatnonzero(frame))
    return found


def likeness(shown, expected):
    """Return the correlation where the window clips nothing."""
    seen = (shown > 0) & (shown < 255)
    assert seen.mean() > 0.4
    return np.corrcoef(shown[seen], expected[seen])[0, 1]
