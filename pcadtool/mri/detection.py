"""Apply a model to a prepared study."""

import importlib

from pcadtool.errors import InputError
from pcadtool.geometry import Volume
from pcadtool.methods import METHODS
from pcadtool.models.loader import Model
from pcadtool.mri.findings import Findings, describe
from pcadtool.mri.prepare import Prepared


def detect(prepared: Prepared, zones: Volume, model: Model, scheme: str) -> Findings:
    if lacking := [channel for channel in model.channels if channel not in prepared.channels]:
        raise InputError(
            f"model {model.name} needs {' and '.join(lacking)}, which this case lacks; add it or use another model"
        )
    method = importlib.import_module(f"pcadtool.mri.methods.{METHODS[model.method].detector}")
    return describe(prepared, method.predict(prepared, model), zones, model.parameters["threshold"], scheme)
