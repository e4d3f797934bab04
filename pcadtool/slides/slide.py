"""A whole-slide image, read region by region at any resolution."""

from __future__ import annotations

import functools
import hashlib
import io
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageChops, ImageCms

from pcadtool.geometry import Array, Grid

FILLER_LEVEL = 253  # scanners and converters write pure white for what they did not scan
_USUAL_AXES = np.array([[0.0, 0, -1], [-1, 0, 0], [0, -1, 0]])  # a slide seen with its label on the left
_MAX_READ_PX = 3072  # a side of one read, which bounds memory when a pyramid lacks coarse levels
_SAMPLE_PX = 1024
_FILTER = Image.Resampling.HAMMING
_UNLESS_BLACK = [0] * 3 + [255] * 253


@dataclass(frozen=True)
class Layout:
    """Pairs are (x, y): across, then down, from the top left corner of the scanned area.

    `placed` is the first level's grid in slide coordinates, when the file states them.
    """

    size_px: tuple[int, int]
    pixel_um: tuple[float, float]
    placed: Grid | None

    def shape_at(self, um_per_px: float) -> tuple[int, int]:
        """Return the rows and columns that the slide has at a resolution."""
        columns, rows = (
            math.ceil(n * um / um_per_px - 1e-6) for n, um in zip(self.size_px, self.pixel_um, strict=True)
        )
        return rows, columns

    def grid(self, um_per_px: float) -> Grid:
        """Return where the pixels of a resolution lie on the glass, in millimetres."""
        step_mm = np.full(2, um_per_px / 1000)
        if self.placed:
            axes, corner_mm = self.placed.axes, self.placed.to_patient([0, -0.5, -0.5])
            step_mm *= self.placed.spacing_mm[1:] * 1000 / self.pixel_um[::-1]  # --mpp may contradict the file
        else:
            axes, corner_mm = _USUAL_AXES, np.array([*np.multiply(self.size_px, self.pixel_um)[::-1] / 1000 + 1, 0])
        return Grid((1, *self.shape_at(um_per_px)), corner_mm + step_mm / 2 @ axes[1:], axes, np.array([1, *step_mm]))


@dataclass(frozen=True)
class Slide(Layout):
    """`read_level` takes a level, and a corner and size in its pixels; it returns RGBA, clear where unscanned.

    `colour.calibrated` finds the rest. `read` turns `white`, the colour of bare glass, into white, and multiplies
    optical densities by `gamma`. `black_filler` says that what was not scanned is painted black. `origin_px` is where
    the scanned area starts in the file, whose corner other programs count from.
    """

    downsamples: Sequence[float]
    read_level: Callable[[int, tuple[int, int], tuple[int, int]], Image.Image]
    icc_profile: bytes | None = None
    white: tuple[int, int, int] = (255, 255, 255)
    black_filler: bool = False
    gamma: float = 1.0
    channels_exchanged: bool = False
    origin_px: tuple[int, int] = (0, 0)

    @functools.cached_property
    def to_srgb(self) -> ImageCms.ImageCmsTransform | None:
        """Converters write placeholders where DICOM demands a profile, so an unusable one counts as none."""
        if not self.icc_profile:
            return None
        try:
            return ImageCms.buildTransform(io.BytesIO(self.icc_profile), ImageCms.createProfile("sRGB"), "RGB", "RGB")
        except ImageCms.PyCMSError:
            return None

    def digest(self, file_digests: Sequence[str]) -> str:
        """Some formats keep their pixels beside the file, so a corner of the coarsest level counts too."""
        level = len(self.downsamples) - 1
        width, height = (min(round(n / self.downsamples[level]), _SAMPLE_PX) or 1 for n in self.size_px)
        corner = self.read_level(level, (0, 0), (width, height)).tobytes()
        return hashlib.sha256("".join(file_digests).encode() + corner).hexdigest()[:32]

    def level_for(self, um_per_px: float) -> int:
        """Return the coarsest level that is still about as fine as the resolution."""
        fine_enough = [d * max(self.pixel_um) <= um_per_px * 1.1 for d in self.downsamples]
        return max(sum(fine_enough) - 1, 0)

    def read(self, row: int, column: int, rows: int, columns: int, um_per_px: float) -> Array:
        """Return (row, column, sRGB) in pixels of the given size, white where nothing was scanned.

        A pixel has the same value whichever region it is read with, so tiles join without seams.
        """
        return self.corrected(self.read_raw(row, column, rows, columns, um_per_px))

    def read_raw(self, row: int, column: int, rows: int, columns: int, um_per_px: float) -> Image.Image:
        """Return a region in the file's own colours: RGB, or RGBA if some of it was not scanned."""
        level = self.level_for(um_per_px)
        scale = um_per_px / (np.array(self.pixel_um) * self.downsamples[level])
        if max(columns * scale[0], rows * scale[1]) > _MAX_READ_PX and max(rows, columns) > 1:
            if rows > columns:
                parts = [(row, column, rows // 2, columns), (row + rows // 2, column, rows - rows // 2, columns)]
            else:
                parts = [(row, column, rows, columns // 2), (row, column + columns // 2, rows, columns - columns // 2)]
            halves = [np.asarray(self.read_raw(*part, um_per_px).convert("RGBA")) for part in parts]
            return Image.fromarray(np.concatenate(halves, axis=int(rows <= columns)))
        low, high = np.array([column, row]) * scale, np.array([column + columns, row + rows]) * scale
        reach = np.ceil(scale).astype(int) + 1  # of the resampling filter
        corner, size = (
            np.floor(low).astype(int) - reach,
            np.ceil(high).astype(int) - np.floor(low).astype(int) + 2 * reach,
        )
        image = self.read_level(level, (int(corner[0]), int(corner[1])), (int(size[0]), int(size[1])))
        if self.black_filler:
            image.putalpha(ImageChops.darker(image.getchannel("A"), image.convert("L").point(_UNLESS_BLACK)))
        box = (*(low - corner), *(high - corner))
        whole = image.getchannel("A").getextrema()[0] == 255
        return (image.convert("RGB") if whole else image).resize((columns, rows), _FILTER, box)

    def corrected(self, raw: Image.Image) -> Array:
        image = raw.convert("RGB")
        if self.to_srgb:
            image = self.to_srgb.apply(image)
        levels = np.rint(255 * np.minimum(np.outer(1 / np.array(self.white), np.arange(256)), 1) ** self.gamma)
        image = image.point(levels.astype(int).ravel().tolist())
        if raw.mode == "RGBA":
            image = Image.composite(image, Image.new("RGB", image.size, "white"), raw.getchannel("A"))
        return np.asarray(image)
