"""Ginsburg et al. 2015: a classifier per zone on the ten texture features that PCA-VIP ranks highest."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from pcadtool.geometry import Array, Grid, Volume
from pcadtool.models.loader import Model
from pcadtool.mri.features.intensity import channel, correct_bias, enlarged, standardise
from pcadtool.mri.features.texture import FEATURES, Bank
from pcadtool.mri.filters import downsample, local_mean, nearest_label
from pcadtool.mri.methods.scores import NO_EVIDENCE, OperatingPoint, logit, probabilities
from pcadtool.mri.perfusion import SAMPLE_TIMES_S
from pcadtool.mri.prepare import Prepared
from pcadtool.results.mri import PERIPHERAL, TRANSITION

ZONES = {"peripheral": PERIPHERAL, "central": TRANSITION}
LANDMARKS = 11
_DCE_FEATURES = (
    *(f"{kind}_{time}s" for kind in ("signal", "concentration") for time in SAMPLE_TIMES_S),
    *("uptake", "ttp", "uptake_rate", "washout", "early", "ser"),
)


def predict(prepared: Prepared, model: Model) -> Array:
    return probabilities(scores(prepared, model), prepared, OperatingPoint.of(model))


def scores(prepared: Prepared, model: Model) -> Array:
    selected = model.parameters["selected"]
    names = sorted({name for chosen in selected.values() for name in chosen})
    step_mm = model.parameters.get("window_step_mm", 1.0)  # models up to format 3 counted in prepared pixels
    table = features(prepared, names, model.parameters["landmarks"], step_mm)
    zones, log_odds = zone_of_voxels(prepared), np.full(len(table), NO_EVIDENCE, np.float32)
    for zone, label in ZONES.items():
        if (zones == label).any():
            columns = table[np.ix_(zones == label, [names.index(name) for name in selected[zone]])]
            log_odds[zones == label] = logit(model.network(zone)(columns)[:, 1])
    image = np.zeros(prepared.grid.shape, np.float32)
    image[prepared.search] = log_odds
    return local_mean(image, prepared.search, 1.0)  # lone voxels are not lesions


def feature_names(sequences: Sequence[str]) -> list[str]:
    return [
        f"{sequence}.{name}" for sequence in sequences for name in (_DCE_FEATURES if sequence == "dce" else FEATURES)
    ]


def zone_of_voxels(prepared: Prepared) -> Array:
    return np.asarray(nearest_label(prepared.volume(prepared.zones))[prepared.search])


def corrected(prepared: Prepared, sequence: str) -> tuple[Array, Array]:
    image, gland = channel(prepared, sequence)
    return correct_bias(image) if sequence == "t2w" else image, gland


def fine_grid(grid: Grid) -> Grid:
    return grid.respaced(grid.spacing_mm / [1, 2, 2])


def fine_t2w(prepared: Prepared) -> Volume:
    """Return the T2w with 0.5 mm pixels over the prepared field, and 0 where it was not imaged."""
    grid = fine_grid(prepared.grid)
    return Volume(np.nan_to_num(downsample(prepared.images["t2w"], grid).array), grid)


def _bank(prepared: Prepared, sequence: str, standard: Array, step_mm: float) -> Bank:
    image, gland = corrected(prepared, sequence)
    detail = None
    if sequence == "t2w" and step_mm < 1:  # diffusion has no detail below the prepared pixels
        fine, plain = fine_t2w(prepared).array, channel(prepared, "t2w")[0]
        level = np.median(fine[(enlarged(gland.astype(np.float32), fine.shape) > 0.5) & (fine > 0)])
        evened = fine * np.median(plain[gland]) / level * enlarged(image / np.maximum(plain, 1e-6), fine.shape)
        detail = standardise(image, gland, standard, np.where(fine > 0, evened, enlarged(image, fine.shape)))
    return Bank(standardise(image, gland, standard), prepared.search, detail, step_mm)


def features(
    prepared: Prepared, names: Sequence[str], standards: Mapping[str, Sequence[float]], step_mm: float
) -> Array:
    """Return a row per searched voxel. Only the named features, such as `adc.entropy_5`, are computed."""
    wanted = [name.split(".", 1) for name in names]
    banks = {
        sequence: _bank(prepared, sequence, np.array(standards[sequence]), step_mm)
        for sequence in {sequence for sequence, _ in wanted} - {"dce"}
    }
    table = np.empty((np.count_nonzero(prepared.search), len(names)), np.float32, order="F")
    for column, (sequence, name) in zip(table.T, wanted, strict=True):
        column[:] = prepared.maps[name][prepared.search] if sequence == "dce" else FEATURES[name](banks[sequence])
    return table
