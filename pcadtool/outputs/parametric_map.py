"""DICOM Parametric Maps, laid out so that viewers which ignore frame positions still show them right."""

from __future__ import annotations

import io
from typing import Any, NamedTuple

import highdicom as hd
import numpy as np
from pydicom import Dataset
from pydicom.sr.coding import Code

from pcadtool.geometry import Array, Volume
from pcadtool.outputs import codes
from pcadtool.outputs.dicom import Context, StackContext


class Quantity(NamedTuple):
    name: str
    series_number: int
    code: Code
    unit: Code
    window: tuple[float, float] | None  # None for arbitrary units


PROBABILITY = Quantity("probability", 4, codes.PROBABILITY, codes.NO_UNITS, (0.0, 1.0))
QUANTITIES = (
    Quantity("adc", 11, codes.ADC, codes.UM2_PER_S, (0, 3000)),
    Quantity("hbv", 12, codes.HIGH_B, codes.NO_UNITS, None),
    Quantity("t1", 13, codes.T1, codes.MILLISECOND, (0, 3000)),
    Quantity("t2", 14, codes.T2, codes.MILLISECOND, (0, 300)),
    Quantity("ktrans", 15, codes.KTRANS, codes.PER_MINUTE, (0, 1)),
    Quantity("ve", 16, codes.VE, codes.NO_UNITS, (0, 1)),
    Quantity("kep", 17, codes.KEP, codes.PER_MINUTE, (0, 4)),
    Quantity("washout", 18, codes.WASHOUT, codes.PER_MINUTE, (0, 1)),
    Quantity("ttp", 19, codes.TIME_TO_PEAK, codes.SECOND, (0, 300)),
    Quantity("ser", 20, codes.ENHANCEMENT_RATIO, codes.NO_UNITS, (0, 2)),
)


def map_arguments(pixels: Array, quantity: Quantity, context: Context) -> dict[str, Any]:
    """Return the constructor arguments that do not depend on the geometry."""
    low, high = map(float, quantity.window or (0, round(np.percentile(pixels, 99.9)) + 1))
    mapping = hd.pm.RealWorldValueMapping(
        lut_label=quantity.name.upper(),
        lut_explanation=quantity.code.meaning,
        unit=quantity.unit,
        value_range=(min(low, float(pixels.min())), max(high, float(pixels.max()))),
        slope=1.0,
        intercept=0.0,
        quantity_definition=quantity.code,
    )
    return context.arguments(quantity.name, quantity.series_number, quantity.name) | {
        "contains_recognizable_visual_features": False,
        "real_world_value_mappings": [mapping],
        "voi_lut_transformations": [
            hd.VOILUTTransformation((low + high) / 2, high - low, voi_lut_function="LINEAR_EXACT")
        ],
        "content_label": quantity.name.upper(),
        "content_description": "Research use only: a model's own output",
    }


def parametric_map(values: Volume, quantity: Quantity, context: StackContext) -> bytes:
    pixels = context.on_grid(values).astype(np.float32, copy=False)
    dataset = hd.pm.ParametricMap(context.images, pixels, **map_arguments(pixels, quantity, context))
    _ascend(dataset, context)
    anatomy = Dataset()
    anatomy.AnatomicRegionSequence = [hd.sr.CodedConcept.from_code(codes.PROSTATE)]
    anatomy.FrameLaterality = "U"
    dataset.SharedFunctionalGroupsSequence[0].FrameAnatomySequence = [anatomy]
    return context.encode(dataset)


def _ascend(dataset: Dataset, context: StackContext) -> None:
    """Store frames ascending along the normal: OHIF and dcmqi mirror any other order head to foot."""
    groups = dataset.PerFrameFunctionalGroupsSequence
    positions = np.array([group.PlanePositionSequence[0].ImagePositionPatient for group in groups], float)
    order = np.argsort(positions @ context.grid.axes[0])
    frames = np.frombuffer(dataset.FloatPixelData, "<f4").reshape(len(order), -1)
    dataset.FloatPixelData = io.BytesIO(b"".join(frames[index].data for index in order))  # pydicom copies bytes twice
    dataset.PerFrameFunctionalGroupsSequence = [groups[int(index)] for index in order]
    for number, group in enumerate(dataset.PerFrameFunctionalGroupsSequence, 1):
        content = group.FrameContentSequence[0]
        content.DimensionIndexValues = [*np.atleast_1d(content.DimensionIndexValues)[:-1].tolist(), number]
        if "InStackPositionNumber" in content:
            content.InStackPositionNumber = number
