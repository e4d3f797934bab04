"""What a review needs in place of the slide and the model. `store.slide_data` reads it."""

from __future__ import annotations

import io

import msgspec
from pydicom import Dataset, dcmwrite

from pcadtool.geometry import Array, bounding_box
from pcadtool.results.arrays import pack
from pcadtool.results.headers import IMAGE_KEYWORDS
from pcadtool.results.result import SlideResult, computed
from pcadtool.results.slide_data import CELL_MAPS, INDEX, SlideData, StoredLevel
from pcadtool.results.slides import Kind

# Where a DICOM slide's pixels lie, and its specimen, which our own objects repeat. The patient is taken from those.
_LEVEL_KEYWORDS = (
    *IMAGE_KEYWORDS,
    *("SpecificCharacterSet", "SOPClassUID", "Modality", "ImageType", "Rows", "Columns", "NumberOfFrames"),
    *("TotalPixelMatrixRows", "TotalPixelMatrixColumns", "TotalPixelMatrixFocalPlanes", "NumberOfOpticalPaths"),
    *("TotalPixelMatrixOriginSequence", "ImageOrientationSlide", "OpticalPathSequence"),
    *("DimensionOrganizationType", "DimensionOrganizationSequence", "DimensionIndexSequence"),
    *("SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence"),
    *("ContainerIdentifier", "IssuerOfTheContainerIdentifierSequence", "AlternateContainerIdentifierSequence"),
    *("ContainerTypeCodeSequence", "ContainerDescription", "ContainerComponentSequence", "SpecimenDescriptionSequence"),
)


def review_data(result: SlideResult) -> bytes:
    maps, images = computed(result.maps), computed(result.images)
    box = bounding_box((maps.kinds != Kind.GLASS) | maps.tissue)
    parts: dict[str, Array | bytes] = {
        name: cells[box] for name in CELL_MAPS if (cells := getattr(maps, name)) is not None
    }
    for section, levels in enumerate(maps.sections):
        for index, level in enumerate(levels):
            parts |= {f"level/{section}/{index}": level.mask, f"along/{section}/{index}": level.along_mm}
    parts |= {f"region/{number}": part.mask for number, part in maps.detected.items()}
    parts |= {f"field/{index}": field.jpeg for index, field in enumerate(images.fields)}
    for index, resolution in enumerate(images.pyramid):
        parts |= {f"tile/{index}/{row}/{column}": jpeg for (row, column), jpeg in resolution.tiles.items()}
    parts |= {f"header/{index}": _encoded(header) for index, header in enumerate(result.levels)}
    data = SlideData(
        cell_um=maps.cell_um,
        corner=(int(box[0].start), int(box[1].start)),
        sections=[[StoredLevel.of(level) for level in levels] for levels in maps.sections],
        regions={number: (part.box[0].start, part.box[1].start) for number, part in maps.detected.items()},
        captions=[field.caption for field in images.fields],
        pyramid=[(resolution.um_per_px, list(resolution.tiles)) for resolution in images.pyramid],
        headers=len(result.levels),
    )
    return pack(parts | {INDEX: msgspec.json.encode(data, enc_hook=lambda number: number.item())})


def _encoded(header: Dataset) -> bytes:
    kept = Dataset({header[keyword].tag: header[keyword] for keyword in _LEVEL_KEYWORDS if keyword in header})
    dcmwrite(buffer := io.BytesIO(), kept, implicit_vr=False, little_endian=True)
    return buffer.getvalue()
