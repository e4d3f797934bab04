"""An MRI result's segmentations and probability map."""

from __future__ import annotations

import numpy as np
from pydicom.sr.coding import Code

from pcadtool.outputs import codes
from pcadtool.outputs.dicom import StackContext
from pcadtool.outputs.mri.pictures import lesion_colour
from pcadtool.outputs.parametric_map import PROBABILITY, parametric_map
from pcadtool.outputs.pictures import LESION_COLOUR, STATUS_COLOURS, Colour
from pcadtool.outputs.segmentation import Segment, segmentation, zone_segmentation
from pcadtool.results.mri import Section
from pcadtool.results.result import MriResult
from pcadtool.results.schemes import SCHEMES

ALGORITHM_TYPES = {"model": "AUTOMATIC", "changed": "SEMIAUTOMATIC", "drawn": "MANUAL"}


def lesions(result: MriResult) -> bytes:
    """A SEG needs a segment, so a negative study gets an empty one that says so."""
    kind = (codes.ABNORMAL_STRUCTURE, codes.LESION)
    segments = [
        Segment(lesion.number, name, *kind, lesion_colour(lesion), name, ALGORITHM_TYPES[lesion.origin])
        for lesion in result.lesions
        for name in [f"Lesion {lesion.number}"]
    ] or [Segment(1, "No lesion detected", *kind, LESION_COLOUR)]
    return segmentation("lesions", 1, result.maps.lesion_labels, segments, StackContext.of(result))


def anatomy(result: MriResult) -> bytes:
    return zone_segmentation(result.maps.zones, StackContext.of(result))


def sections(result: MriResult) -> bytes:
    segments = [
        Segment(
            section.number,
            f"{section.name}: {section.status}",
            codes.ANATOMICAL_STRUCTURE,
            site_of(section, result),
            _shaded(STATUS_COLOURS[section.status], section.number),
            section.name,
        )
        for section in drawn_sections(result)
    ]
    return segmentation("sections", 3, result.maps.section_labels, segments, StackContext.of(result))


def probability(result: MriResult) -> bytes:
    return parametric_map(result.maps.probability, PROBABILITY, StackContext.of(result))


def drawn_sections(result: MriResult) -> list[Section]:
    """Return the sections that have a segment, in the segments' order."""
    present = np.bincount(result.maps.section_labels.array.ravel(), minlength=len(result.sections) + 1)
    return [section for section in result.sections if present[section.number]]


def site_of(section: Section, result: MriResult) -> Code:
    names, _ = SCHEMES[result.provenance.settings.sections or "pirads"]
    return codes.section_site(next(name for name in names if str(name) == section.name))


def _shaded(colour: Colour, number: int) -> Colour:
    """Tell neighbours of one status apart."""
    red, green, blue = (round(value * (1 - 0.11 * (number % 5))) for value in colour)
    return red, green, blue
