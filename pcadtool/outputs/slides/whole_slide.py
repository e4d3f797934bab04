"""The analysed image as a DICOM whole-slide pyramid, for slides that came in another format.

Converters transcode every tile and the label too; this writes only the tissue that was read,
with one white tile repeated for the rest.
"""

from __future__ import annotations

import datetime
import math

import highdicom as hd
import numpy as np
from PIL import Image, ImageCms
from pydicom import Dataset, FileMetaDataset, encaps, uid

from pcadtool import __version__
from pcadtool.geometry import Grid
from pcadtool.outputs import codes
from pcadtool.outputs.dicom import Context, decimals
from pcadtool.outputs.slides.terms import coded_site
from pcadtool.results.headers import item
from pcadtool.results.identity import MADE_UP_NUMBER, MADE_UP_PATIENT
from pcadtool.results.result import SlideResult, computed
from pcadtool.results.slides import TILE_PX, PyramidLevel, jpeg_tile
from pcadtool.results.terms import OUR_MANUFACTURER


def levels(result: SlideResult) -> dict[int, bytes]:
    """Return the levels, finest first."""
    white, encoded = jpeg_tile(Image.new("RGB", (TILE_PX, TILE_PX), "white")), {}
    for index, (level, header) in enumerate(zip(computed(result.images).pyramid, level_headers(result), strict=True)):
        frames = [level.tiles.get(place, white) for place in np.ndindex(level.layout)]
        header.add_new("PixelData", "OB", encaps.encapsulate(frames))
        encoded[index] = Context(header, result.provenance).encode(header)
    return encoded


def level_headers(result: SlideResult) -> list[Dataset]:
    pyramid = computed(result.images).pyramid
    return [_header(number, level, pyramid[0].grid, result) for number, level in enumerate(pyramid, 1)]


def _site(text: str | None) -> dict[str, object]:
    if not text:
        return {}
    site = coded_site(text)
    structure = hd.sr.CodedConcept.from_code(site.structure)
    if modifiers := [hd.sr.CodedConcept.from_code(code) for code in (site.side, *site.modifiers) if code]:
        structure.PrimaryAnatomicStructureModifierSequence = modifiers
    return {"SpecimenDetailedDescription": text, "PrimaryAnatomicStructureSequence": [structure]}


def _header(number: int, level: PyramidLevel, finest: Grid, result: SlideResult) -> Dataset:
    identity, provenance, grid = result.identity, result.provenance, level.grid
    # These could never be a hospital's own identifiers. They follow the pixels, so reruns stay together.
    artificial = MADE_UP_NUMBER + result.evidence.pixels[0][:7].upper()
    patient, accession, specimen = identity.patient_id, identity.accession, identity.specimen
    stored_bytes = max(sum(map(len, level.tiles.values())), 1)
    image_type = ["DERIVED", "PRIMARY", "VOLUME", "RESAMPLED"]
    now, dimensions = datetime.datetime.now(), provenance.uid("slide", "dimensions")
    header = item(
        SpecificCharacterSet="ISO_IR 192",
        SOPClassUID=uid.VLWholeSlideMicroscopyImageStorage,
        SOPInstanceUID=provenance.uid("slide", number),
        SeriesInstanceUID=provenance.uid("slide", "series"),
        StudyInstanceUID=identity.study_uid,
        InstanceNumber=number,
        NumberOfFrames=math.prod(level.layout),
        FrameOfReferenceUID=provenance.uid("slide", "space"),
        PositionReferenceIndicator="SLIDE_CORNER",
        PatientID=patient or MADE_UP_PATIENT + artificial,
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
                **_site(provenance.settings.biopsy_site),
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
        Rows=TILE_PX,
        Columns=TILE_PX,
        SamplesPerPixel=3,
        PhotometricInterpretation="YBR_FULL_422",
        PlanarConfiguration=0,
        BitsAllocated=8,
        BitsStored=8,
        HighBit=7,
        PixelRepresentation=0,
        LossyImageCompression="01",
        LossyImageCompressionRatio=round(max(3 * TILE_PX**2 * len(level.tiles) / stored_bytes, 1), 1),
        LossyImageCompressionMethod="ISO_10918_1",
    )
    header.file_meta = FileMetaDataset()
    header.file_meta.TransferSyntaxUID = uid.JPEGBaseline8Bit
    return header
