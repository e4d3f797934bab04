"""The files of `segment`, `maps` and `map-histology`."""

from __future__ import annotations

import numpy as np
from PIL import Image, ImageDraw, ImageOps

from pcadtool.contours import outlines
from pcadtool.outputs import codes
from pcadtool.outputs.dicom import StackContext
from pcadtool.outputs.parametric_map import QUANTITIES, parametric_map
from pcadtool.outputs.pictures import LESION_COLOUR, png
from pcadtool.outputs.segmentation import Segment, segmentation, zone_segmentation
from pcadtool.results.result import computed
from pcadtool.results.serial import to_json
from pcadtool.results.volumes import AnatomyResult, HistologyResult, MapsResult, VolumeResult


def anatomy(result: AnatomyResult) -> bytes:
    return zone_segmentation(result.volumes["zones"], _context(result, "zones"))


def maps(result: MapsResult) -> dict[str, bytes]:
    present = [quantity for quantity in QUANTITIES if quantity.name in result.volumes]
    return {q.name: parametric_map(result.volumes[q.name], q, _context(result, q.name)) for q in present}


def histology(result: HistologyResult) -> bytes:
    segment = Segment(
        1,
        "Cancer from histology",
        codes.ABNORMAL_STRUCTURE,
        codes.ADENOCARCINOMA,
        LESION_COLOUR,
        origin="SEMIAUTOMATIC",
    )
    return segmentation("histology", 8, result.volumes["histology"], [segment], _context(result, "histology"))


def registration(result: HistologyResult) -> bytes:
    return to_json(computed(result.match), result.provenance)


def checkerboard(result: HistologyResult) -> bytes:
    """Show the slice, the registered section, and both in alternating squares."""
    t2w, section_darkness, cancer = computed(result.registered)
    grey = np.repeat(np.clip(t2w / np.percentile(t2w, 99.5), 0, 1)[..., None] * 255, 3, axis=2)
    odd = (np.indices(t2w.shape) // 16).sum(axis=0)[..., None] % 2 == 1
    panels = np.hstack([grey, 255 - section_darkness, np.where(odd, grey, 255 - section_darkness)])
    picture = ImageOps.scale(Image.fromarray(np.clip(panels, 0, 255).astype(np.uint8)), 3)
    for line in outlines(np.tile(cancer, 3)):
        ImageDraw.Draw(picture).line((3 * line + 1).ravel().tolist(), LESION_COLOUR, 2)
    return png(picture)


def _context(result: VolumeResult, name: str) -> StackContext:
    return StackContext(result.sources[name], result.provenance)
