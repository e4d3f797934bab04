"""Binary DICOM SEG: the one kind that every tested viewer and archive takes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import highdicom as hd
import numpy as np
from pydicom.sr.coding import Code

from pcadtool.geometry import Array, Volume
from pcadtool.mri.anatomy import ZONE_NAMES
from pcadtool.mri.findings import Findings
from pcadtool.outputs import codes
from pcadtool.outputs.dicom import Context, StackContext
from pcadtool.outputs.pictures import LESION_COLOUR, STATUS_COLOURS, ZONE_COLOURS, Colour


class Segment(NamedTuple):
    value: int  # in the label volume
    label: str
    category: Code
    kind: Code
    colour: Colour
    tracking_id: str = ""
    origin: str = "AUTOMATIC"


def lesion_segmentation(findings: Findings, context: StackContext) -> hd.seg.Segmentation:
    """A SEG needs a segment, so a negative study gets an empty one that says so."""
    names = [f"Lesion {lesion.number}" for lesion in findings.lesions]
    segments = [
        Segment(n, name, codes.ABNORMAL_STRUCTURE, codes.LESION, LESION_COLOUR, name) for n, name in enumerate(names, 1)
    ]
    empty = Segment(1, "No lesion detected", codes.ABNORMAL_STRUCTURE, codes.LESION, LESION_COLOUR)
    return _segmentation("lesions", 1, findings.lesion_labels, segments or [empty], context)


def zone_segmentation(zones: Volume, context: StackContext) -> hd.seg.Segmentation:
    segments = [
        Segment(value, f"{name.capitalize()} zone", codes.ANATOMICAL_STRUCTURE, codes.ZONES[name], ZONE_COLOURS[value])
        for value, name in ZONE_NAMES.items()
    ]
    return _segmentation("anatomy", 2, zones, segments, context)


def section_segmentation(findings: Findings, context: StackContext) -> hd.seg.Segmentation:
    present = np.bincount(findings.section_labels.array.ravel(), minlength=len(findings.sections) + 1)
    segments = [
        Segment(
            section.number,
            f"{section.name}: {section.status}",
            codes.ANATOMICAL_STRUCTURE,
            codes.section_site(section.name),
            _shaded(STATUS_COLOURS[section.status], section.number),
            str(section.name),
        )
        for section in findings.sections
        if present[section.number]
    ]
    return _segmentation("sections", 3, findings.section_labels, segments, context)


def histology_segmentation(mask: Volume, context: StackContext) -> hd.seg.Segmentation:
    segment = Segment(
        1,
        "Cancer from histology",
        codes.ABNORMAL_STRUCTURE,
        codes.ADENOCARCINOMA,
        LESION_COLOUR,
        origin="SEMIAUTOMATIC",
    )
    return _segmentation("histology", 8, mask, [segment], context)


def _shaded(colour: Colour, number: int) -> Colour:
    """Tell neighbours of one status apart."""
    red, green, blue = (round(value * (1 - 0.11 * (number % 5))) for value in colour)
    return red, green, blue


def _segmentation(
    name: str, number: int, labels: Volume, segments: Sequence[Segment], context: StackContext
) -> hd.seg.Segmentation:
    renumbered = np.zeros(max(int(labels.array.max()), segments[-1].value) + 1, np.min_scalar_type(len(segments)))
    renumbered[[segment.value for segment in segments]] = range(1, len(segments) + 1)
    pixels = context.on_grid(labels.with_array(renumbered[labels.array]))
    return hd.seg.Segmentation(
        context.images, pixels, **segmentation_arguments(name, number, pixels, segments, context)
    )


def segmentation_arguments(
    name: str, number: int, pixels: Array, segments: Sequence[Segment], context: Context
) -> dict[str, Any]:
    """Return the constructor arguments that do not depend on the geometry."""
    algorithm = context.algorithm
    descriptions = [
        hd.seg.SegmentDescription(
            segment_number=index,
            segment_label=segment.label,
            segmented_property_category=segment.category,
            segmented_property_type=segment.kind,
            algorithm_type=segment.origin,
            algorithm_identification=algorithm,
            tracking_id=segment.tracking_id or None,
            tracking_uid=context.provenance.uid(segment.tracking_id) if segment.tracking_id else None,
            anatomic_regions=[codes.PROSTATE],
            display_color=hd.color.CIELabColor.from_rgb(*segment.colour),
        )
        for index, segment in enumerate(segments, 1)
    ]
    return context.arguments(name, number, name) | {
        "segmentation_type": "BINARY",
        "segment_descriptions": descriptions,
        "omit_empty_frames": bool(pixels.any()),
        "content_label": name.upper(),
        "content_description": "Research use only, unverified",
    }
