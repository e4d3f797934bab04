"""Read a 4D diffusion volume with the .bval file that dcm2niix writes beside it."""

from __future__ import annotations

import statistics
from pathlib import Path

from pcadtool.errors import InputError
from pcadtool.geometry import Volume
from pcadtool.inputs.dicom.stacks import trace_of
from pcadtool.inputs.dicom.vendors import MAX_B_VALUE
from pcadtool.inputs.volumes.files import read_volumes, volume_stem

_MAX_BVAL_BYTES = 2**20
# Scanners state the b-value that each direction really got, a little off the one that was asked for.
_SAME_B, _SAME_B_SHARE = 5.0, 0.02


def bval_beside(path: Path) -> Path:
    return path.parent / f"{volume_stem(path)}.bval"


def read_dwi_file(path: Path) -> dict[float, Volume]:
    """Return the trace image of each b-value."""
    volumes = read_volumes(path)
    b_values = _read_b_values(bval := bval_beside(path))
    if len(b_values) != len(volumes):
        raise InputError(
            f"{bval.name} lists {len(b_values)} b-values for the {len(volumes)} volume(s) of {path.name}; "
            "convert the series again"
        )
    shells: list[list[float]] = []
    for b_value in sorted(b_values):
        if shells and b_value - shells[-1][0] <= max(_SAME_B, _SAME_B_SHARE * b_value):
            shells[-1].append(b_value)
        else:
            shells.append([b_value])
    return {
        float(round(statistics.median(shell))): volumes[0].with_array(
            trace_of([volume.array for volume, b_value in zip(volumes, b_values, strict=True) if b_value in shell])
        )
        for shell in shells
    }


def _read_b_values(path: Path) -> list[float]:
    try:
        with path.open(encoding="utf-8-sig") as stream:
            b_values = [float(word) for word in stream.read(_MAX_BVAL_BYTES).replace(",", " ").split()]
    except OSError as error:
        raise InputError(
            f"{path.name} cannot be read ({error.strerror}); put the b-values there, one for each volume"
        ) from error
    except ValueError as error:
        raise InputError(f"{path.name} is not a list of numbers; put one b-value there for each volume") from error
    if not all(0 <= b_value <= MAX_B_VALUE for b_value in b_values):
        raise InputError(f"{path.name} has a b-value outside 0 to {MAX_B_VALUE:,}; state them in s/mm²")
    return b_values
