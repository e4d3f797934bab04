"""Open slides and picture files. Label and macro images are never read."""

from __future__ import annotations

import hashlib
import io
import itertools
import math
import os
import struct
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pydicom
from PIL import Image, JpegImagePlugin
from pydicom import Dataset, encaps, uid

from pcadtool.errors import IncompleteStudyError, InputError, reason
from pcadtool.inputs import limits
from pcadtool.inputs.cases import Case
from pcadtool.inputs.cohorts import cells
from pcadtool.inputs.files.identity import identify
from pcadtool.inputs.files.listing import File
from pcadtool.results.headers import matrix_grid
from pcadtool.slides.sampling import sharpest
from pcadtool.slides.slide import Slide

_TIFFS = (".tif", ".tiff", ".btf", ".tf2", ".tf8")
_PICTURES = (".png", ".jpg", ".jpeg", ".tif", ".tiff")  # which may be plain images
# What tifffile, its codecs and the XML parser raise for damage.
_TIFF_DAMAGE = (OSError, ValueError, RuntimeError, LookupError, SyntaxError, struct.error)
_JPEG_HEADER_BYTES = 2**16


def open_slide(path: Path, mpp: float | None = None, coarsest_um: float = limits.SLIDE_PIXEL_RANGE_UM[1]) -> Slide:
    """`mpp` is in micrometres per pixel, and wins over the file's own value."""
    import openslide

    if not path.is_file():
        raise InputError("there is no such slide file; correct the path")
    if path.suffix.lower() in (".isyntax", ".i2syntax"):
        raise InputError("iSyntax cannot be read; export the slide as DICOM or TIFF")
    damage = (openslide.OpenSlideError, *_TIFF_DAMAGE)
    try:
        slide = _open_ome(path) or _open_with_openslide(path)
    except Image.DecompressionBombError as error:
        raise InputError(
            f"the picture has over {limits.MAX_PICTURE_PIXELS:,} pixels; save it as a tiled TIFF"
        ) from error
    except damage as error:
        raise IncompleteStudyError(
            "OpenSlide cannot open the slide; copy it again, or export it as DICOM (JPEG) or tiled TIFF"
        ) from error
    pixel_um = (mpp, mpp) if mpp else (slide.pixel_um[0], slide.pixel_um[1] or slide.pixel_um[0])
    low, high = limits.SLIDE_PIXEL_RANGE_UM[0], coarsest_um
    if not low <= min(pixel_um) <= max(pixel_um) <= high:
        found = (
            f"a resolution of {pixel_um[0]:g} µm per pixel, not within {low} to {high}"
            if pixel_um[0]
            else "no resolution"
        )
        raise InputError(f"the slide has {found}; give it with --mpp, or in a cohort's `mpp` column")
    if math.prod(slide.size_px) * math.prod(pixel_um) > limits.MAX_SLIDE_MM2 * 1e6:
        raise InputError(f"the slide is larger than {limits.MAX_SLIDE_MM2:,} mm²; check its resolution, or give --mpp")

    def read_level(level: int, corner: tuple[int, int], size: tuple[int, int]) -> Image.Image:
        try:
            return slide.read_level(level, corner, size)
        except damage as error:
            raise IncompleteStudyError(
                f"part of the slide cannot be decoded ({reason(error)}); copy or export it again"
            ) from error

    return _one_plane(replace(slide, pixel_um=pixel_um, read_level=read_level))


def _one_plane(slide: Slide) -> Slide:
    """OpenSlide lists the focal planes of an Aperio slide as levels of one size. Keep the sharpest."""
    sizes = [list(same) for _, same in itertools.groupby(range(len(slide.downsamples)), slide.downsamples.__getitem__)]
    if len(sizes[0]) == 1:
        return slide

    def plane(number: int) -> Slide:
        levels = [same[min(number, len(same) - 1)] for same in sizes]
        return replace(
            slide,
            downsamples=[slide.downsamples[level] for level in levels],
            read_level=lambda level, corner, size: slide.read_level(levels[level], corner, size),
        )

    return sharpest([plane(number) for number in range(len(sizes[0]))])


def open_case(case: Case, mpp: float | None = None) -> Slide:
    """Open a case's slide. Its own `mpp` cell wins over the option."""
    path = case.scanned().path("slide")
    if path is None:
        raise InputError("it names no slide; fill in `slide`")
    return open_slide(path, cells.mpp(case.columns) or mpp)


def _open_ome(path: Path) -> Slide | None:
    if path.suffix.lower() not in _TIFFS:
        return None
    from pcadtool.inputs.slides.ome import open_ome

    return open_ome(path)


def _open_with_openslide(path: Path) -> Slide:
    """The pixel size is 0 if the file states none."""
    import openslide

    levels = dicom_levels(path)
    if (planes := _dicom_planes(levels)) > 1:
        raise InputError(f"the slide has {planes} focal planes; export the sharpest, or an extended-focus image")
    source = (openslide.open_slide if path.suffix.lower() in _PICTURES else openslide.OpenSlide)(path)
    if isinstance(source, openslide.ImageSlide) and math.prod(source.dimensions) > limits.MAX_PICTURE_PIXELS:
        raise Image.DecompressionBombError
    properties = source.properties
    across, down = (float(properties.get(f"openslide.mpp-{axis}") or 0) for axis in "xy")
    left, top = (int(properties.get(f"openslide.bounds-{axis}", 0)) for axis in "xy")
    width, height = (
        int(properties.get(f"openslide.bounds-{name}", n))
        for name, n in zip(("width", "height"), source.dimensions, strict=True)
    )
    undecoded = {int(level.TotalPixelMatrixColumns) for level in levels if _hides_ycbcr(level)}

    def read_level(level: int, corner: tuple[int, int], size: tuple[int, int]) -> Image.Image:
        step = source.level_downsamples[level]
        region = source.read_region((left + round(corner[0] * step), top + round(corner[1] * step)), level, size)
        if source.level_dimensions[level][0] in undecoded:
            *colours, alpha = region.split()
            region = Image.merge("YCbCr", colours).convert("RGB")
            region.putalpha(alpha)
        return region

    placed = matrix_grid(levels[0]) if levels else None
    profile = source.color_profile.tobytes() if source.color_profile else None
    layout = (width, height), (across, down), placed
    return Slide(*layout, source.level_downsamples, read_level, profile, origin_px=(left, top))


def _dicom_planes(levels: Sequence[Dataset]) -> int:
    """Count the planes of the finest level. They lie in one instance, or in one each at a height of its own."""
    finest = [level for level in levels if level.TotalPixelMatrixColumns == levels[0].TotalPixelMatrixColumns]
    origins = [origin for level in finest for origin in level.get("TotalPixelMatrixOriginSequence", ())]
    heights = {origin.get("ZOffsetInSlideCoordinateSystem") for origin in origins}
    return max([len(heights), *(int(level.get("TotalPixelMatrixFocalPlanes") or 1) for level in finest)])


def _hides_ycbcr(level: Dataset) -> bool:
    """Say whether a converter has labelled ordinary JPEG tiles as RGB. OpenSlide believes the label."""
    if level.file_meta.TransferSyntaxUID != uid.JPEGBaseline8Bit or level.PhotometricInterpretation != "RGB":
        return False
    with open(str(level.filename), "rb") as stream:
        pydicom.dcmread(stream, stop_before_pixels=True)
        stream.seek(12, os.SEEK_CUR)  # the tag and length of Pixel Data
        encaps.parse_basic_offsets(stream)
        stream.seek(8, os.SEEK_CUR)  # and of its first fragment
        tile = JpegImagePlugin.JpegImageFile(io.BytesIO(stream.read(_JPEG_HEADER_BYTES)))
    # Only chroma is ever subsampled, and JFIF allows no other colours.
    return JpegImagePlugin.get_sampling(tile) > 0 or ("jfif" in tile.info and tile.info.get("adobe_transform") != 0)


def dicom_levels(path: Path) -> list[Dataset]:
    """Return the headers of a DICOM slide's pyramid, finest first; nothing for other formats."""
    identity = identify(File(str(path)))
    if not identity.slide:
        return []
    files = [p for p in sorted(path.parent.iterdir()) if p.is_file() and identify(File(str(p))) == identity]
    headers = [pydicom.dcmread(file, stop_before_pixels=True) for file in files]
    return sorted((h for h in headers if "VOLUME" in h.ImageType), key=lambda h: -h.TotalPixelMatrixColumns)


def slide_digest(path: Path, levels: Sequence[Dataset]) -> list[str]:
    digests = []
    for file in [Path(str(level.filename)) for level in levels] or [path]:
        with file.open("rb") as stream:
            digests.append(hashlib.file_digest(stream, "sha256").hexdigest())
    return digests
