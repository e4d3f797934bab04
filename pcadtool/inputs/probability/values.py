"""What the numbers of a map mean."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from pcadtool.errors import IncompleteStudyError, InputError
from pcadtool.geometry import Array

MAX_LABELS = 50  # of a mask; with more values it is a probability on another scale
_ROUNDING = 1e-4


def as_probability(values: Array) -> Array:
    """Return float32 from 0 to 1. A mask of whole numbers is 1 wherever it is above 0."""
    if values.dtype.kind not in "biuf":
        raise InputError("it does not hold plain numbers; give probabilities from 0 to 1")
    low, high = float(values.min()), float(values.max())
    if np.isnan(high):
        raise not_a_number()
    if low >= -_ROUNDING and high <= 1 + _ROUNDING:
        return np.clip(values.astype(np.float32), 0, 1)
    levels = np.unique(values[values > 0])
    if low < 0 or np.isinf(high) or len(levels) > MAX_LABELS or (levels % 1).any():
        raise InputError(f"it runs from {low:g} to {high:g}; give probabilities from 0 to 1, or a plain mask")
    return (values > 0).astype(np.float32)


@contextlib.contextmanager
def reading(source: object) -> Iterator[None]:
    """Say that a refusal is about the map, but not by its name, which may be the patient's."""
    try:
        if isinstance(source, Path) and not source.is_file():
            raise IncompleteStudyError("there is no such file; correct the path")
        yield
    except InputError as error:
        said = str(error).replace(source.name, "it") if isinstance(source, Path) else str(error)
        raise type(error)(f"the map: {said.removeprefix('it: ')}") from error


def not_a_number() -> InputError:
    return InputError("it holds NaN; crop it to what the model judged, or give numbers throughout")
