"""Open slides and picture files. Label and macro images are never read."""

from __future__ import annotations

from pathlib import Path

from PIL import Image

from pcadtool.errors import IncompleteStudyError, InputError, reason
from pcadtool.inputs import limits
from pcadtool.slides.slide import Slide

PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg")


def open_slide(path: Path, mpp: float | None = None) -> Slide:
    """`mpp` is in micrometres per pixel, and wins over the file's own value."""
    import openslide

    try:
        if not path.is_file():
            raise InputError("there is no such slide file; correct the path")
        if path.suffix.lower() in (".isyntax", ".i2syntax"):
            raise InputError("iSyntax cannot be read; export the slide as DICOM or TIFF")
        source = openslide.open_slide(path)
        if (
            isinstance(source, openslide.ImageSlide)
            and source.dimensions[0] * source.dimensions[1] > limits.MAX_PICTURE_PIXELS
        ):
            raise Image.DecompressionBombError
    except Image.DecompressionBombError as error:
        raise InputError(
            f"the picture has over {limits.MAX_PICTURE_PIXELS:,} pixels; save it as a tiled TIFF"
        ) from error
    except (openslide.OpenSlideError, OSError, ValueError) as error:
        raise IncompleteStudyError(
            "OpenSlide cannot open the slide; copy it again, or export it as DICOM (JPEG) or tiled TIFF"
        ) from error
    properties = source.properties
    stated = [float(properties.get(f"openslide.mpp-{axis}") or 0) for axis in "xy"]
    pixel_um = (mpp, mpp) if mpp else (stated[0], stated[1] or stated[0])
    low, high = limits.SLIDE_PIXEL_RANGE_UM
    if not low <= min(pixel_um) <= max(pixel_um) <= high:
        found = (
            f"a resolution of {pixel_um[0]:g} µm per pixel, not within {low} to {high}"
            if pixel_um[0]
            else "no resolution"
        )
        raise InputError(f"the slide has {found}; give it with --mpp, or in a cohort's `mpp` column")
    left, top = (int(properties.get(f"openslide.bounds-{axis}", 0)) for axis in "xy")
    width, height = (
        int(properties.get(f"openslide.bounds-{name}", n))
        for name, n in zip(("width", "height"), source.dimensions, strict=True)
    )
    if width * pixel_um[0] * height * pixel_um[1] > limits.MAX_SLIDE_MM2 * 1e6:
        raise InputError(f"the slide is larger than {limits.MAX_SLIDE_MM2:,} mm²; check its resolution, or give --mpp")

    def read_level(level: int, corner: tuple[int, int], size: tuple[int, int]) -> Image.Image:
        step = source.level_downsamples[level]
        try:
            return source.read_region((left + round(corner[0] * step), top + round(corner[1] * step)), level, size)
        except (openslide.OpenSlideError, OSError) as error:
            raise IncompleteStudyError(
                f"part of the slide cannot be decoded ({reason(error)}); copy or export it again"
            ) from error

    return Slide((width, height), pixel_um, source.level_downsamples, read_level)
