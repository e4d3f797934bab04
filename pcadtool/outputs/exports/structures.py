"""The outlines as an RT Structure Set on the source's images."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from pydicom import DataElement, Dataset, uid

from pcadtool.contours import polygons
from pcadtool.geometry import Array, Volume, bounding_box
from pcadtool.outputs.dicom import StackContext
from pcadtool.outputs.exports.instances import blank, reference
from pcadtool.outputs.mri.objects import ALGORITHM_TYPES
from pcadtool.outputs.mri.plan_diagram import CORE_COLOURS
from pcadtool.outputs.pictures import LESION_COLOUR, ZONE_COLOURS, Colour
from pcadtool.results.headers import item
from pcadtool.results.mri import ZONE_NAMES
from pcadtool.results.result import MriResult

_DETACHED_STUDY = "1.2.840.10008.3.1.2.3.1"  # retired, but what planning systems expect a study to be referred to as
_GLAND_COLOUR, _TARGET_COLOUR = (90, 220, 120), (255, 255, 255)


class Structure(NamedTuple):
    name: str
    kind: str  # RT ROI Interpreted Type
    colour: Colour
    shape: Volume | Array  # a mask, or a point
    description: str = ""
    algorithm: str = "AUTOMATIC"


def structures(result: MriResult) -> bytes:
    context = StackContext.of(result)
    return context.encode(_structure_set(list(_structures(result)), context))


def _structures(result: MriResult) -> Iterator[Structure]:
    """Names keep to 16 characters, which is all that some planning systems show."""
    zones, labels = result.maps.zones, result.maps.lesion_labels
    algorithm = "" if result.provenance.settings.given_zones else "AUTOMATIC"  # how a given mask was made is unknown
    yield Structure("Prostate", "ORGAN", _GLAND_COLOUR, zones.with_array(zones.array > 0), algorithm=algorithm)
    for value, name in ZONE_NAMES.items():
        if (zone := zones.with_array(zones.array == value)).array.any():
            yield Structure(f"{name.capitalize()} zone", "ORGAN", ZONE_COLOURS[value], zone, algorithm=algorithm)
    for lesion in result.findings.positive_lesions:
        mask, place = labels.array == lesion.number, lesion.place
        algorithm = ALGORITHM_TYPES[lesion.origin]
        yield Structure(f"Lesion {lesion.number}", "GTV", LESION_COLOUR, labels.with_array(mask), place, algorithm)
        yield Structure(f"Target {lesion.number}", "MARKER", _TARGET_COLOUR, np.array(lesion.target_lps_mm), place)
    for core in result.findings.plan.cores if result.findings.plan else ():
        target_mm = np.array(core.target_lps_mm)
        yield Structure(f"Core {core.label}", "MARKER", CORE_COLOURS[core.kind], target_mm, f"{core.site}, {core.kind}")


def _structure_set(structures: Sequence[Structure], context: StackContext) -> Dataset:
    first = context.images[0]
    dataset = blank(uid.RTStructureSetStorage, "RTSTRUCT", context.arguments("structures", 30, "structures"), context)
    # A long contour overflows the 16-bit length of an explicit VR, and many planning systems read no other syntax.
    dataset.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian
    dataset.OperatorsName = None
    dataset.StructureSetLabel, dataset.StructureSetName = "pcadtool", dataset.SeriesDescription
    dataset.StructureSetDescription = context.provenance.notice
    dataset.StructureSetDate, dataset.StructureSetTime = dataset.InstanceCreationDate, dataset.InstanceCreationTime
    dataset.ApprovalStatus = "UNAPPROVED"  # that would be a radiotherapy approval, which a reader's review is not
    series = item(SeriesInstanceUID=first.SeriesInstanceUID, ContourImageSequence=list(map(reference, context.images)))
    study = item(
        ReferencedSOPClassUID=_DETACHED_STUDY,
        ReferencedSOPInstanceUID=first.StudyInstanceUID,
        RTReferencedSeriesSequence=[series],
    )
    dataset.ReferencedFrameOfReferenceSequence = [
        item(FrameOfReferenceUID=first.FrameOfReferenceUID, RTReferencedStudySequence=[study])
    ]
    numbered = list(enumerate(structures, 1))
    dataset.StructureSetROISequence = [
        item(
            ROINumber=number,
            ReferencedFrameOfReferenceUID=first.FrameOfReferenceUID,
            ROIName=structure.name,
            ROIDescription=structure.description,
            ROIGenerationAlgorithm=structure.algorithm,
        )
        for number, structure in numbered
    ]
    dataset.ROIContourSequence = [
        item(
            ReferencedROINumber=number,
            ROIDisplayColor=list(structure.colour),
            ContourSequence=list(_contours(structure.shape, context)),
        )
        for number, structure in numbered
    ]
    dataset.RTROIObservationsSequence = [
        item(
            ObservationNumber=number,
            ReferencedROINumber=number,
            RTROIInterpretedType=structure.kind,
            ROIInterpreter=None,
        )
        for number, structure in numbered
    ]
    return dataset


def keyholed(outer: Array, *holes: Array) -> Array:
    """Join a polygon's holes to its outer ring by channels of no width, and return the one open ring.

    Readers disagree on whether a contour inside another is a hole, but all fill a keyhole alike. Each channel runs
    between two rows of pixels, where it cuts no pixel's centre and meets the next ring exactly at a vertex.
    """
    ring = outer[:-1]
    mouths = [(hole[:-1], np.where(hole[:-1, 1] % 1, hole[:-1, 0], np.inf).argmin()) for hole in holes]
    for hole, mouth in sorted(mouths, key=lambda pair: pair[0][pair[1], 0]):
        column, row = hole[mouth]
        joint = np.where((ring[:, 1] == row) & (ring[:, 0] < column), ring[:, 0], -np.inf).argmax()
        ring = np.concatenate([ring[: joint + 1], hole[mouth:], hole[: mouth + 1], ring[joint:]])
    before, after = ring - np.roll(ring, 1, axis=0), np.roll(ring, -1, axis=0) - ring
    return np.asarray(ring[(before != after).any(axis=1)])  # a straight run needs only its ends


def _contours(shape: Volume | Array, context: StackContext) -> Iterator[Dataset]:
    grid = context.grid
    if not isinstance(shape, Volume):
        nearest = int(np.clip(round(grid.to_index(shape)[0]), 0, grid.shape[0] - 1))
        yield _contour("POINT", shape[None], context.images[nearest])
        return
    mask = context.on_grid(shape)
    box = bounding_box(mask)
    for index, plane in enumerate(mask[box]):
        for rings in polygons(plane):
            columns, rows = keyholed(*rings).T
            points_mm = grid.crop(box).to_patient(np.column_stack([np.full(len(rows), index), rows, columns]))
            yield _contour("CLOSED_PLANAR", points_mm, context.images[box[0].start + index])


def _contour(kind: str, points_mm: Array, image: Dataset) -> Dataset:
    contour = item(
        ContourImageSequence=[reference(image)], ContourGeometricType=kind, NumberOfContourPoints=len(points_mm)
    )
    # As bytes, which an implicit VR stores unchanged: pydicom would take a second to check each number.
    text = "\\".join(f"{value:.4f}" for value in points_mm.ravel())
    contour.add(DataElement("ContourData", "OB", (text + " " * (len(text) % 2)).encode()))
    return contour
