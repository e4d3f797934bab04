"""A copy of the T2w series with the outlines burnt in, as plain grey MR images that any viewer can stack."""

from __future__ import annotations

import numpy as np
from pydicom import uid

from pcadtool.geometry import Array, bounding_box
from pcadtool.outputs.dicom import StackContext
from pcadtool.outputs.exports.instances import blank, reference
from pcadtool.results.headers import item
from pcadtool.results.result import MriResult, computed

_GEOMETRY = (
    "ImagePositionPatient",
    "ImageOrientationPatient",
    "PixelSpacing",
    "SliceThickness",
    "SpacingBetweenSlices",
)
_LOSSY = ("LossyImageCompression", "LossyImageCompressionRatio", "LossyImageCompressionMethod")
_LINE_MM = 0.5
_DASH_MM = 2.0
_RESCALED_MAX = 4000


def overlay(result: MriResult) -> dict[int, bytes]:
    context, t2w = StackContext.of(result), computed(computed(result.images).t2w)
    pixels = _stored(context.on_grid(t2w))
    gland, lesions = (
        context.on_grid(result.maps.zones) > 0,
        context.on_grid(result.maps.positive_labels(result.findings)),
    )
    window = max(float(np.percentile(pixels[bounding_box(gland)], 99.5)) * 1.2, 1)  # leaves the lines the brightest
    _burn_in(pixels, gland, lesions, context.grid.spacing_mm[1:].min(), max(int(pixels.max()), round(window)))
    files = {}
    for number, (source, plane) in enumerate(zip(context.images, pixels, strict=True), 1):
        arguments = context.arguments("overlay", 31, "T2w with outlines")
        arguments |= {"sop_instance_uid": context.provenance.uid("overlay", number), "instance_number": number}
        image = blank(uid.MRImageStorage, "MR", arguments, context)
        image.update(item(**{keyword: source.get(keyword) for keyword in _GEOMETRY + _LOSSY if keyword in source}))
        image.set_pixel_data(plane, "MONOCHROME2", 16, generate_instance_uid=False)
        image.WindowCenter, image.WindowWidth = round(window / 2), round(window)
        image.ImageType, image.BurnedInAnnotation = ["DERIVED", "SECONDARY", "OTHER"], "NO"
        image.DerivationDescription = f"Lesions: solid lines. Gland: dashed line. {context.provenance.notice}"
        image.BodyPartExamined, image.SourceImageSequence = "PROSTATE", [reference(source)]
        # "Research mode", and no timings: no software should take these pixels for a measurement.
        image.ScanningSequence, image.SequenceVariant, image.MRAcquisitionType = "RM", "NONE", "2D"
        image.ScanOptions = image.RepetitionTime = image.EchoTime = image.EchoTrainLength = None
        image.PatientPosition = computed(result.header).get("PatientPosition")
        files[number] = context.encode(image)
    return files


def _stored(values: Array) -> Array:
    """Keep the scanner's own numbers unless rounding them would lose the image, or they leave no room for white."""
    brightest = values.max()
    scale = 1 if 2**8 - 1 <= brightest < 2**15 else _RESCALED_MAX / brightest
    return np.asarray(np.rint(np.maximum(values, 0) * scale), np.uint16)


def _burn_in(pixels: Array, gland: Array, lesions: Array, pixel_mm: float, white: int) -> None:
    """Lines run just outside what they mark, so as to hide none of it. A black rim shows them on bright tissue."""
    from scipy import ndimage

    width_px = max(1, round(_LINE_MM / pixel_mm))

    def around(mask: Array) -> Array:
        return np.asarray(ndimage.maximum_filter(mask, (1, 2 * width_px + 1, 2 * width_px + 1)) & ~mask)

    rows, columns = (np.indices(gland.shape[1:]) * pixel_mm // _DASH_MM).astype(int)
    marked = lesions > 0
    pixels[around(gland) & ((rows + columns) % 2 == 0) & ~marked] = white
    line = around(marked)
    pixels[around(marked | line)] = 0
    pixels[line] = white
