"""Ginsburg's bank of 110 texture features, computed slice by slice and only as asked."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from functools import partial

import numpy as np
from scipy import fft, ndimage

from pcadtool.geometry import Array, bounding_box
from pcadtool.mri.features.cooccurrence import STATISTICS, cooccurrence, quantise

WINDOWS = (3, 5, 7)
GABOR_WAVELENGTHS_PX = (2.83, 4.0, 5.66, 8.0, 11.31, 16.0)
GABOR_ANGLES_DEG = tuple(22.5 * step for step in range(8))
_GABOR_REACH_PX = 27
_SOBEL = np.array([[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]])
_SOBEL_DIAGONAL = np.array([[-2, -1, 0], [-1, 0, 1], [0, 1, 2]])
_KIRSCH = np.array([[-3, -3, 5], [-3, 0, 5], [-3, -3, 5]])
_KERNELS = {
    "sobel_x": _SOBEL,
    "sobel_y": _SOBEL.T,
    "sobel_xy": _SOBEL_DIAGONAL,
    "sobel_yx": _SOBEL_DIAGONAL[::-1],
    "kirsch_x": _KIRSCH,
    "kirsch_y": _KIRSCH.T,
    "kirsch_xy": np.array([[-3, -3, -3], [-3, 0, 5], [-3, 5, 5]]),
    "gradient_x": np.array([[-0.5, 0, 0.5]]),
    "gradient_y": np.array([[-0.5], [0], [0.5]]),
}


class Bank:
    """The features of one image, (slice, row, column) with values from 0 to 1, at the voxels of a mask."""

    def __init__(self, image: Array, mask: Array) -> None:
        slices = bounding_box(mask)[0]
        self.image, self.mask = image[slices].astype(np.float32), mask[slices]
        self._families: dict[tuple[str, int], dict[str, Array]] = {}

    def columns(self, names: Iterable[str]) -> list[Array]:
        return [FEATURES[name](self) for name in names]

    def filtered(self, function: Callable[..., Array], **options: object) -> Array:
        return np.asarray(function(self.image, axes=(1, 2), **options)[self.mask])

    def deviation(self) -> Array:
        squares = ndimage.uniform_filter(self.image**2, 3, axes=(1, 2))[self.mask]
        return np.asarray(np.sqrt(np.maximum(squares - FEATURES["mean"](self) ** 2, 0)))

    def haralick(self, statistic: str, window: int) -> Array:
        if ("haralick", window) not in self._families:
            parts = []
            for plane, mask in zip(quantise(self.image), self.mask, strict=True):
                if mask.any():
                    box = bounding_box(mask, window // 2)
                    parts.append({name: v[mask[box]] for name, v in cooccurrence(plane[box], window).items()})
            self._families["haralick", window] = {name: np.concatenate([p[name] for p in parts]) for name in STATISTICS}
        return self._families["haralick", window][statistic]

    @functools.cached_property
    def _spectrum(self) -> tuple[Array, tuple[int, int]]:
        padded = np.pad(self.image, [(0, 0), *[(_GABOR_REACH_PX,) * 2] * 2], mode="symmetric")
        size = (fft.next_fast_len(padded.shape[1], True), fft.next_fast_len(padded.shape[2], True))
        return fft.rfft2(padded, size), size

    def gabor(self, wavelength_px: float, angle_deg: float) -> Array:
        """Return the even response of a filter one octave wide."""
        spectrum, size = self._spectrum
        down, across = np.ogrid[-_GABOR_REACH_PX : _GABOR_REACH_PX + 1, -_GABOR_REACH_PX : _GABOR_REACH_PX + 1]
        sigma, angle = 0.5622 * wavelength_px, np.radians(angle_deg)
        wave = np.cos(2 * np.pi * (across * np.cos(angle) + down * np.sin(angle)) / wavelength_px)
        kernel = wave * np.exp(-(down**2 + across**2) / (2 * sigma**2)) / (2 * np.pi * sigma**2)
        response = fft.irfft2(spectrum * fft.rfft2(kernel.astype(np.float32), size), size)
        return np.asarray(
            response[:, 2 * _GABOR_REACH_PX :, 2 * _GABOR_REACH_PX :][:, : self.mask.shape[1], : self.mask.shape[2]][
                self.mask
            ]
        )

    def haar(self, band: str, level: int) -> Array:
        """Return an undecimated Haar coefficient: a signed sum over a square of 2^level pixels."""
        half = 2 ** (level - 1)
        taps = {"a": np.ones(2 * half), "d": np.repeat([1.0, -1.0], half)}
        rows = ndimage.correlate1d(self.image, taps[band[0]], axis=1)
        return np.asarray(ndimage.correlate1d(rows, taps[band[1]], axis=2)[self.mask] / 2**level)


FEATURES: dict[str, Callable[[Bank], Array]] = {
    "intensity": lambda bank: bank.image[bank.mask],
    "mean": partial(Bank.filtered, function=ndimage.uniform_filter, size=3),
    "median": partial(Bank.filtered, function=ndimage.median_filter, size=3),
    "deviation": Bank.deviation,
    "range": lambda bank: bank.filtered(ndimage.maximum_filter, size=3) - bank.filtered(ndimage.minimum_filter, size=3),
    **{name: partial(Bank.filtered, function=ndimage.correlate, weights=kernel) for name, kernel in _KERNELS.items()},
    "gradient": lambda bank: np.hypot(*bank.columns(["gradient_x", "gradient_y"])),
    **{f"{s}_{w}": partial(Bank.haralick, statistic=s, window=w) for w in WINDOWS for s in STATISTICS},
    **{
        f"gabor_{w:g}_{a:g}": partial(Bank.gabor, wavelength_px=w, angle_deg=a)
        for w in GABOR_WAVELENGTHS_PX
        for a in GABOR_ANGLES_DEG
    },
    **{f"haar_{b}_{n}": partial(Bank.haar, band=b, level=n) for n in (1, 2, 3) for b in ("aa", "ad", "da", "dd")},
}
