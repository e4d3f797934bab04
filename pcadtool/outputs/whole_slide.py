"""The analysed image as a DICOM whole-slide pyramid, for slides that came in another format.

Converters transcode every tile and the label too; this writes only the tissue that was read,
with one white tile repeated for the rest.
"""

from __future__ import annotations

import datetime
import io
from collections.abc import Mapping

import highdicom as hd
import numpy as np
from PIL import Image, ImageCms
from pydicom import Dataset, FileMetaDataset, encaps, uid

from pcadtool import __version__
from pcadtool.geometry import Array
from pcadtool.inputs.discovery import OUR_MANUFACTURER, WHOLE_SLIDE_CLASS
from pcadtool.outputs import codes
from pcadtool.outputs.dicom import decimals, item
from pcadtool.outputs.provenance import Provenance, derived_uid
from pcadtool.slides.scan import BLOCK_PX, CELL_PX, PIXEL_UM
from pcadtool.slides.slide import Layout

_TILE_PX = 256
_FINE_FACTORS = (1, 4)  # made from the blocks; coarser levels come from the cells

Tiles = dict[tuple[int, int], bytes]


class Pyramid:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._levels: dict[int, Tiles] = {factor: {} for factor in _FINE_FACTORS}

    def add(self, row: int, column: int, pixels: Array) -> None:
        """Take the part of a block that was read."""
        block = Image.new("RGB", (BLOCK_PX, BLOCK_PX), "white")
        block.paste(Image.fromarray(pixels), (column % BLOCK_PX, row % BLOCK_PX))
        for factor in _FINE_FACTORS:
            per_block = BLOCK_PX // factor // _TILE_PX
            first = (row // BLOCK_PX * per_block, column // BLOCK_PX * per_block)
            self._levels[factor] |= _tiles(block.reduce(factor), first)

    def datasets(self, darkness: Array, identifiers: Mapping[str, str], provenance: Provenance) -> list[Dataset]:
        """Return the levels, finest first. `darkness` is the scan's, per cell."""
        image, factor = Image.fromarray(255 - darkness), CELL_PX
        while factor <= 2 * CELL_PX or max(image.size) > _TILE_PX // 2:
            self._levels[factor] = _tiles(image, (0, 0))
            image, factor = image.reduce(2), 2 * factor
        white = _jpeg(Image.new("RGB", (_TILE_PX, _TILE_PX), "white"))
        levels = []
        for number, (factor, tiles) in enumerate(self._levels.items(), 1):
            level = self._header(factor, identifiers, provenance)
            across, down = (-(-n // _TILE_PX) for n in (level.TotalPixelMatrixColumns, level.TotalPixelMatrixRows))
            frames = [tiles.get(place, white) for place in np.ndindex(down, across)]
            level.InstanceNumber, level.NumberOfFrames = number, len(frames)
            level.LossyImageCompressionRatio = round(3 * _TILE_PX**2 * len(frames) / sum(map(len, frames)), 1)
            level.add_new("PixelData", "OB", encaps.encapsulate(frames))
            levels.append(level)
        return levels

    def _header(self, factor: int, identifiers: Mapping[str, str], provenance: Provenance) -> Dataset:
        finest, grid = self._layout.grid(PIXEL_UM), self._layout.grid(PIXEL_UM * factor)
        # These could never be a hospital's own identifiers.
        artificial = f"PCADTOOL-{provenance.fingerprint[:7].upper()}"
        patient, accession, specimen = (identifiers.get(name) for name in ("patient", "accession", "specimen"))
        image_type = ["DERIVED", "PRIMARY", "VOLUME", "RESAMPLED"]
        now, dimensions = datetime.datetime.now(), provenance.uid("slide", "dimensions")
        header = item(
            SpecificCharacterSet="ISO_IR 192",
            SOPClassUID=WHOLE_SLIDE_CLASS,
            SOPInstanceUID=provenance.uid("slide", factor),
            SeriesInstanceUID=provenance.uid("slide", "series"),
            StudyInstanceUID=derived_uid("study", patient, accession)
            if patient and accession
            else provenance.uid("study"),
            FrameOfReferenceUID=provenance.uid("slide", "space"),
            PositionReferenceIndicator="SLIDE_CORNER",
            PatientID=patient or f"NOT-A-PATIENT-{artificial}",
            PatientName="" if patient else "NOT A PATIENT^PCADTOOL",
            AccessionNumber=accession or artificial,
            ContainerIdentifier=specimen or artificial,
            **dict.fromkeys(
                ("PatientBirthDate", "PatientSex", "StudyID", "StudyDate", "StudyTime", "ReferringPhysicianName"), ""
            ),
            Modality="SM",
            SeriesNumber=9000,
            SeriesDescription="pcadtool analysed image (research)",
            Manufacturer=OUR_MANUFACTURER,
            ManufacturerModelName="pcadtool",
            SoftwareVersions=__version__,
            DeviceSerialNumber="research",
            ContentDate=f"{now:%Y%m%d}",
            ContentTime=f"{now:%H%M%S}",
            AcquisitionDateTime=f"{now:%Y%m%d%H%M%S}",
            AcquisitionContextSequence=[],
            IssuerOfTheContainerIdentifierSequence=[],
            ContainerTypeCodeSequence=[],
            SpecimenDescriptionSequence=[
                item(
                    SpecimenIdentifier=specimen or artificial,
                    SpecimenUID=provenance.uid("specimen"),
                    IssuerOfTheSpecimenIdentifierSequence=[],
                    SpecimenPreparationSequence=[],
                )
            ],
            ImageType=image_type,
            VolumetricProperties="VOLUME",
            **dict.fromkeys(("BurnedInAnnotation", "SpecimenLabelInImage", "ExtendedDepthOfField"), "NO"),
            FocusMethod="AUTO",
            ImagedVolumeWidth=float(finest.size_mm[2]),
            ImagedVolumeHeight=float(finest.size_mm[1]),
            ImagedVolumeDepth=1.0,
            ImageOrientationSlide=decimals(grid.axes[:0:-1]),
            TotalPixelMatrixRows=grid.shape[1],
            TotalPixelMatrixColumns=grid.shape[2],
            TotalPixelMatrixFocalPlanes=1,
            TotalPixelMatrixOriginSequence=[
                item(
                    **{
                        f"{axis}OffsetInSlideCoordinateSystem": value
                        for axis, value in zip("XY", decimals(grid.origin_mm), strict=False)
                    }
                )
            ],
            DimensionOrganizationType="TILED_FULL",
            DimensionOrganizationSequence=[item(DimensionOrganizationUID=dimensions)],
            SharedFunctionalGroupsSequence=[
                item(
                    PixelMeasuresSequence=[item(PixelSpacing=decimals(grid.spacing_mm[1:]), SliceThickness=0.001)],
                    WholeSlideMicroscopyImageFrameTypeSequence=[item(FrameType=image_type)],
                    OpticalPathIdentificationSequence=[item(OpticalPathIdentifier="1")],
                )
            ],
            NumberOfOpticalPaths=1,
            OpticalPathSequence=[
                item(
                    OpticalPathIdentifier="1",
                    IlluminationTypeCodeSequence=[hd.sr.CodedConcept.from_code(codes.BRIGHTFIELD)],
                    IlluminationColorCodeSequence=[hd.sr.CodedConcept.from_code(codes.FULL_SPECTRUM)],
                    ICCProfile=ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes(),
                )
            ],
            Rows=_TILE_PX,
            Columns=_TILE_PX,
            SamplesPerPixel=3,
            PhotometricInterpretation="YBR_FULL_422",
            PlanarConfiguration=0,
            BitsAllocated=8,
            BitsStored=8,
            HighBit=7,
            PixelRepresentation=0,
            LossyImageCompression="01",
            LossyImageCompressionMethod="ISO_10918_1",
        )
        header.file_meta = FileMetaDataset()
        header.file_meta.TransferSyntaxUID = uid.JPEGBaseline8Bit
        return header


def _tiles(image: Image.Image, first: tuple[int, int]) -> Tiles:
    """Encode the tiles that are not blank."""
    tiles = {}
    for row, column in np.ndindex(-(-image.height // _TILE_PX), -(-image.width // _TILE_PX)):
        left, top = column * _TILE_PX, row * _TILE_PX
        part = image.crop((left, top, min(left + _TILE_PX, image.width), min(top + _TILE_PX, image.height)))
        if np.min(part.getextrema()) < 255:
            tile = Image.new("RGB", (_TILE_PX, _TILE_PX), "white")
            tile.paste(part)
            tiles[first[0] + row, first[1] + column] = _jpeg(tile)
    return tiles


def _jpeg(tile: Image.Image) -> bytes:
    tile.save(buffer := io.BytesIO(), "JPEG", quality=88, subsampling="4:2:2")
    return buffer.getvalue()
