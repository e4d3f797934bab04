"""A study's images as the page's script reads them: around the gland, each on its own voxels."""

from __future__ import annotations

import base64
from typing import Any

import imagecodecs
import numpy as np

from pcadtool.geometry import Array, Box, Grid, Volume
from pcadtool.outputs.mri.pictures import white_levels
from pcadtool.results.result import MriResult, computed

Encoded = dict[str, Any]
_MARGINS_MM = np.array([40.0, 25.0, 25.0])  # beyond the gland's own box, which takes in the seminal vesicles
_MAX_CHARACTERS = 6_000_000  # of all images together, so that the page stays under 8 MB
_T2W_RANGE = 4.0  # how far above the gland's white the window can be opened


def shown_box(result: MriResult) -> Box:
    """Return the part of the upright T2w that is shown."""
    whole = result.maps.grid.upright()
    return whole.box_around(result.maps.zones.grid, _MARGINS_MM / whole.spacing_mm)


def grid_data(grid: Grid) -> dict[str, Any]:
    steps = grid.axes * grid.spacing_mm[:, None]
    parts = {"origin": grid.origin_mm, "spacing": grid.spacing_mm, "steps": steps, "inverse": np.linalg.inv(steps)}
    return {"shape": list(map(int, grid.shape))} | {name: part.tolist() for name, part in parts.items()}


def images_data(result: MriResult) -> dict[str, Encoded]:
    """Return the images by their roles. Only if they would not fit is the largest made coarser."""
    images, shown = computed(result.images), result.maps.grid.upright().crop(shown_box(result))
    white = white_levels(images, result.maps.zones)
    frames = {
        role: [_upright(image.crop(image.grid.box_around(shown)))]
        for role in ("t2w", "adc", "hbv")
        if (image := getattr(images, role))
    }
    frames |= {plane: [_upright(image)] for plane, image in images.planes.items()}
    if dce := images.enhancement:
        frames["dce"] = [_upright(Volume(phase, dce.grid)) for phase in dce.signal]
    frames["zones"] = [result.maps.zones]
    encoded = {role: _encoded(role, volumes, white.get(role, 255)) for role, volumes in frames.items()}
    while sum(len(image["pixels"]) for image in encoded.values()) > _MAX_CHARACTERS:
        role = max(encoded, key=lambda role: len(encoded[role]["pixels"]))
        frames[role] = [_coarser(volume) for volume in frames[role]]
        encoded[role] = _encoded(role, frames[role], white.get(role, 255))
    return encoded


def _upright(image: Volume) -> Volume:
    return image.resample(image.grid.upright(), nearest=True)


def _coarser(image: Volume) -> Volume:
    spacing_mm = image.grid.spacing_mm
    return image.resample(image.grid.respaced(np.maximum(spacing_mm, 1.25 * spacing_mm.min())))


def _encoded(role: str, frames: list[Volume], white: float) -> Encoded:
    """A value is `step * level ** power`. The levels are sent as differences, which compress better."""
    values = np.stack([frame.array for frame in frames])
    step, power, levels = 1.0, 1, values
    if role == "t2w":  # a byte is enough if its steps are finest in the dark, where cancer is
        step, power = _T2W_RANGE * white / 255**2, 2
        levels = _whole(np.sqrt(values.clip(0) / np.float32(step)), np.uint8)
    elif role in ("adc", "hbv"):
        step = 1.0 if role == "adc" else white / 255
        levels = _whole(values / np.float32(step), np.uint16)
    else:
        levels = levels.astype(np.uint8)
    differences = np.diff(levels.ravel(), prepend=levels.dtype.type(0)).astype(f"<u{levels.itemsize}", copy=False)
    return {
        "grid": grid_data(frames[0].grid),
        "white": white,
        "bits": 8 * levels.itemsize,
        "step": step,
        "power": power,
        "pixels": base64.b64encode(imagecodecs.deflate_encode(differences.tobytes(), 1)).decode(),
    }


def _whole(values: Array, kind: type[np.unsignedinteger[Any]]) -> Array:
    return np.asarray(np.rint(np.nan_to_num(values)).clip(0, np.iinfo(kind).max), kind)
