"""Mono-exponential diffusion: S(b) = S(0) exp(-b ADC). ADC is in µm²/s and b in s/mm²."""

from collections.abc import Iterable, Mapping

import numpy as np

from pcadtool.geometry import Volume

HIGH_B = 1400.0
_FIT_UP_TO_B = 1000.0  # beyond it, kurtosis and the noise floor bias ADC low (PI-RADS v2.1)
_MIN_B_SPAN = 300.0
_USUAL_ADC = 1300.0  # in the gland


def fit_adc(dwi: Mapping[float, Volume]) -> Volume:
    """Fit a line to the log signal. Voxels without signal get 0, as on scanners' own maps."""
    b_values = fitted_b_values(dwi)
    grid = dwi[b_values[0]].grid
    signal = np.stack([dwi[b_value].resample(grid).array for b_value in b_values])
    centred = np.array(b_values) - np.mean(b_values)
    floor = 1e-3 * float(signal[0].mean()) or 1.0
    slope = np.tensordot(centred / (centred @ centred), np.log(np.maximum(signal, floor)), 1)
    # In noise the fit gives a low ADC, which would pass for cancer.
    bright = signal[0][signal[0] > signal[0].mean()]
    tissue = signal[0] > 0.3 * np.median(bright) if bright.size else False
    adc = np.where(tissue & (signal > 0).all(axis=0), np.clip(-1e6 * slope, 0, 4000), 0)
    return Volume(adc.astype(np.float32), grid)


def compute_high_b(dwi: Mapping[float, Volume], adc: Volume, b_value: float = HIGH_B) -> Volume:
    """Extrapolate each image to `b_value` along the ADC, and take the geometric mean."""
    b_values = fitted_b_values(dwi)
    signal = np.stack([np.maximum(dwi[b].resample(adc.grid).array, 0) for b in b_values])
    at_mean_b = np.prod(signal ** (1 / len(b_values)), axis=0)
    high = at_mean_b * np.exp(-(b_value - np.mean(b_values)) * 1e-6 * adc.array)
    return adc.with_array(np.where(adc.array > 0, high, 0).astype(np.float32))


def unit_factor(gland_median: float) -> float:
    """Return what turns an ADC map into µm²/s.

    Unit labels are often wrong, but units differ tenfold or more and glands do not.
    """
    return float(10.0 ** round(np.log10(_USUAL_ADC / gland_median)))


def fitted_b_values(acquired: Iterable[float]) -> list[float]:
    b_values = sorted(acquired)
    low = [b_value for b_value in b_values if b_value <= _FIT_UP_TO_B]
    return low if low and low[-1] - low[0] >= _MIN_B_SPAN else b_values[: len(low) + 1] if low else b_values
