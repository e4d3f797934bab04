"""Write fitted classifiers as ONNX, and prove that the file computes what was fitted."""

from pathlib import Path
from typing import Any

import numpy as np
from skl2onnx import convert_sklearn
from skl2onnx.common.data_types import FloatTensorType
from sklearn.linear_model import LogisticRegression

from pcadtool.errors import ModelError
from pcadtool.geometry import Array
from pcadtool.models.loader import onnx_function


def export_classifier(classifier: Any, rows: Array, path: Path, original: Any = None) -> None:
    """Write a scikit-learn classifier whose last output is (row, class) probabilities."""
    graph = convert_sklearn(
        classifier,
        "classifier",
        [("input", FloatTensorType([None, rows.shape[1]]))],
        options={id(classifier): {"zipmap": False}},
        target_opset={"": 18, "ai.onnx.ml": 3},
    )
    path.write_bytes(graph.SerializeToString())
    sample = rows[:: len(rows) // 2000 + 1].astype(np.float32)
    check_export(path, sample, (classifier if original is None else original).predict_proba(sample))


def export_discriminant(discriminant: Any, rows: Array, path: Path) -> None:
    """skl2onnx gets a linear discriminant's probabilities wrong, so it is written as the logistic model that it is."""
    logistic = LogisticRegression()
    logistic.coef_, logistic.intercept_, logistic.classes_ = (
        discriminant.coef_,
        discriminant.intercept_,
        np.array([0, 1]),
    )
    export_classifier(logistic, rows, path, discriminant)


def check_export(path: Path, inputs: Array, expected: Array) -> None:
    actual = onnx_function(path.read_bytes())(inputs)
    if not np.allclose(actual.reshape(expected.shape), expected, atol=1e-3):
        raise ModelError(f"{path.name} does not reproduce the fitted model; upgrade onnx and train again")
