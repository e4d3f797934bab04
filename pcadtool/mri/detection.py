"""Apply a model to a prepared study."""

from pcadtool.errors import InputError
from pcadtool.geometry import Volume
from pcadtool.methods import IMPORTED_DETECTOR
from pcadtool.models.loader import Model
from pcadtool.mri.findings import Analysis, describe
from pcadtool.mri.methods import detector
from pcadtool.mri.methods.scores import OperatingPoint
from pcadtool.mri.outside import describe_outside
from pcadtool.mri.prepare import Prepared


def detect(prepared: Prepared, zones: Volume, model: Model, scheme: str, threshold: float | None = None) -> Analysis:
    """`threshold` replaces the model's own."""
    if lacking := [channel for channel in model.channels if channel not in prepared.channels]:
        raise InputError(
            f"model {model.name} needs {' and '.join(lacking)}, which this case lacks; add it or use another model"
        )
    point = OperatingPoint.of(model)
    threshold = threshold or point.threshold
    if model.method == IMPORTED_DETECTOR:
        from pcadtool.mri.nnunet.inference import lesion_map

        outside = lesion_map(prepared.study, model, prepared.volume(prepared.gland))
        return describe_outside(prepared, outside, zones, threshold, scheme)
    return describe(prepared, detector(model.method)(prepared, model), zones, threshold, scheme, confine=point.confined)
