"""Ginsburg's bank of 110 texture features, computed slice by slice and only as asked."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator
from functools import partial

import numpy as np
from scipy import fft, ndimage

from pcadtool.geometry import Array, bounding_box
from pcadtool.mri.features.cooccurrence import STATISTICS, cooccurrence, quantise

PAPER_PIXEL_MM = 120 / 320  # its T2w's field over its matrix
WINDOWS = (3, 5, 7)  # in the paper's pixels: 1.1, 1.9 and 2.6 mm
GABOR_WAVELENGTHS_PX = (2.83, 4.0, 5.66, 8.0, 11.31, 16.0)
GABOR_ANGLES_DEG = tuple(22.5 * step for step in range(8))
_GABOR_REACH_PX = 27
_SOBEL = np.array([[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]])
_SOBEL_DIAGONAL = np.array([[-2, -1, 0], [-1, 0, 1], [0, 1, 2]])
_KIRSCH = np.array([[-3, -3, 5], [-3, 0, 5], [-3, -3, 5]])
_FIRST_ORDER: dict[str, Callable[..., Array]] = {
    "mean": np.mean,
    "median": np.median,
    "deviation": np.std,
    "range": np.ptp,
}
_KERNELS = {
    "sobel_x": _SOBEL,
    "sobel_y": _SOBEL.T,
    "sobel_xy": _SOBEL_DIAGONAL,
    "sobel_yx": _SOBEL_DIAGONAL[::-1],
    "kirsch_x": _KIRSCH,
    "kirsch_y": _KIRSCH.T,
    "kirsch_xy": np.array([[-3, -3, -3], [-3, 0, 5], [-3, 5, 5]]),
    "gradient_x": np.outer([0, 1, 0], [-0.5, 0, 0.5]),
    "gradient_y": np.outer([-0.5, 0, 0.5], [0, 1, 0]),
}


class Bank:
    """The features of one image, (slice, row, column) with 1 mm pixels and values from 0 to 1, at a mask's voxels.

    Parameters
    ----------
    detail, step_mm
        Windows are read from `detail`, the same field with as many or more pixels, at points `step_mm` apart.
    """

    def __init__(self, image: Array, mask: Array, detail: Array | None = None, step_mm: float = PAPER_PIXEL_MM) -> None:
        slices = bounding_box(mask)[0]
        self.image, self.mask, self._step_mm = image[slices].astype(np.float32), mask[slices], step_mm
        self._detail = self.image if detail is None else detail[slices].astype(np.float32)
        self._haralick: dict[int, dict[str, Array]] = {}

    def columns(self, names: Iterable[str]) -> list[Array]:
        return [FEATURES[name](self) for name in names]

    def _windows(self, size: int, border: str) -> Iterator[Array]:
        """Yield (voxel, row, column) for each slice."""
        offsets_mm = (np.indices((size, size)) - size // 2) * self._step_mm
        scale = np.divide(self._detail.shape[1:], self.image.shape[1:]).reshape(2, 1, 1, 1)
        for plane, mask in zip(self._detail, self.mask, strict=True):
            if mask.any():
                points_mm = np.array(np.nonzero(mask))[..., None, None] + offsets_mm[:, None]
                yield ndimage.map_coordinates(plane, (points_mm + 0.5) * scale - 0.5, order=1, mode=border)

    @functools.cached_property
    def _smallest_windows(self) -> Array:
        return np.concatenate(list(self._windows(3, "reflect")))

    def first_order(self, statistic: Callable[..., Array]) -> Array:
        return statistic(self._smallest_windows, axis=(1, 2))

    def correlated(self, kernel: Array) -> Array:
        return np.tensordot(self._smallest_windows, kernel.astype(np.float32))

    def haralick(self, statistic: str, window: int) -> Array:
        if window not in self._haralick:
            parts = [cooccurrence(quantise(windows)) for windows in self._windows(window, "mirror")]
            self._haralick[window] = {name: np.concatenate([part[name] for part in parts]) for name in STATISTICS}
        return self._haralick[window][statistic]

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
    **{name: partial(Bank.first_order, statistic=statistic) for name, statistic in _FIRST_ORDER.items()},
    **{name: partial(Bank.correlated, kernel=kernel) for name, kernel in _KERNELS.items()},
    "gradient": lambda bank: np.hypot(*bank.columns(["gradient_x", "gradient_y"])),
    **{f"{s}_{w}": partial(Bank.haralick, statistic=s, window=w) for w in WINDOWS for s in STATISTICS},
    **{
        f"gabor_{w:g}_{a:g}": partial(Bank.gabor, wavelength_px=w, angle_deg=a)
        for w in GABOR_WAVELENGTHS_PX
        for a in GABOR_ANGLES_DEG
    },
    **{f"haar_{b}_{n}": partial(Bank.haar, band=b, level=n) for n in (1, 2, 3) for b in ("aa", "ad", "da", "dd")},
}
