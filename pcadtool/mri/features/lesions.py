"""Describe lesions by the features that the methods compute, for a researcher's own statistics."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from pcadtool.geometry import Array, Volume
from pcadtool.mri.contrast import relative_images
from pcadtool.mri.features.blobs import blob_likelihood
from pcadtool.mri.features.intensity import channel
from pcadtool.mri.features.texture import PAPER_PIXEL_MM
from pcadtool.mri.methods import pca_vip
from pcadtool.mri.prepare import Prepared

_PERCENTILES = (10, 25, 50, 75, 90)
_STATISTICS = ("mean", "sd", *(f"p{percentile}" for percentile in _PERCENTILES))
_TEXTURED = ("t2w", "adc")
_SCALE = (0.2, 0.8)  # for the gland's 1st and 99th percentile; a model's own landmarks would differ between models


def lesion_features(
    prepared: Prepared, outlines: Mapping[int, Volume], kinetics: Mapping[str, Volume]
) -> dict[str, dict[int, float]]:
    """Return each feature's value by lesion number. A lesion has none where the image was not measured."""
    masks = {number: _on_grid(outline, prepared) for number, outline in outlines.items()}
    anywhere = np.logical_or.reduce([np.zeros(prepared.grid.shape, bool), *masks.values()])
    seen = {"adc": prepared.known, "t2w": np.zeros_like(anywhere) if prepared.t2w is None else prepared.t2w > 0}
    adc, gland = channel(prepared, "adc")
    blobs = blob_likelihood(adc / np.median(adc[gland]), prepared.grid.spacing_mm, anywhere, 2 + (len(adc) > 1))
    diffusion = {
        "adc_um2_s": prepared.adc,
        "hbv_relative": prepared.hbv,
        "restriction": relative_images(prepared).restriction,
        "blob_likelihood": blobs,
    }
    images = {"t2w_relative": np.where(seen["t2w"], 0 if prepared.t2w is None else prepared.t2w, np.nan)}
    images |= {name: np.where(prepared.known, image, np.nan) for name, image in diffusion.items()}
    images |= {
        name: _as_float(image).resample(prepared.grid, np.nan, nearest=True).array for name, image in kinetics.items()
    }
    table = {"measured_ml": {n: (m & prepared.known).sum() * prepared.grid.voxel_mm3 / 1000 for n, m in masks.items()}}
    for name, image in images.items():
        own = {n: _statistics(values) for n, m in masks.items() if len(values := image[m & np.isfinite(image)])}
        table |= {f"{name}_{kind}": {n: row[k] for n, row in own.items()} for k, kind in enumerate(_STATISTICS)}
    for sequence in _TEXTURED:
        table |= _textures(replace(prepared, search=anywhere & seen[sequence]), sequence, masks)
    return table


def _as_float(volume: Volume) -> Volume:
    return volume.with_array(volume.array.astype(np.float32))


def _on_grid(outline: Volume, prepared: Prepared) -> Array:
    """Keep the voxels that are half covered, or the best covered ones of a lesion that is smaller than that."""
    share = _as_float(outline).resample(prepared.grid).array
    return np.asarray(share >= np.clip(share.max(), 0.01, 0.5))


def _statistics(values: Array) -> list[float]:
    return [float(values.mean()), float(values.std()), *np.percentile(values, _PERCENTILES).tolist()]


def _textures(prepared: Prepared, sequence: str, masks: Mapping[int, Array]) -> dict[str, dict[int, float]]:
    names, means = pca_vip.feature_names([sequence]), {}
    if prepared.search.any():
        rows = pca_vip.features(prepared, names, {sequence: _SCALE}, PAPER_PIXEL_MM)
        means = {n: rows[own].mean(axis=0) for n, m in masks.items() if (own := m[prepared.search]).any()}
    return {
        name.replace(".", "_texture_", 1): {n: float(row[column]) for n, row in means.items()}
        for column, name in enumerate(names)
    }
