"""Diffusion relative to the patient's own gland, which takes out the scanner's units and b-value."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pcadtool.geometry import Array
from pcadtool.mri.filters import local_mean, signed_distance_px
from pcadtool.mri.prepare import Prepared

_USUAL_DECAY = 1.2  # the fall of log high-b signal per unit of relative ADC, at b = 1400
_ADC_WEIGHT = 1.5


class Relative(NamedTuple):
    """ADC and log high b, each 0 at the gland's median, and the depth in the gland."""

    adc: Array
    hbv: Array
    depth_mm: Array

    @property
    def restriction(self) -> Array:
        """Return how far diffusion is restricted: about 0 in normal tissue, and 1 to 2 in a cancer."""
        return np.asarray(self.hbv - _ADC_WEIGHT * self.adc)


def relative_images(prepared: Prepared) -> Relative:
    """Changing b multiplies the signal by a power of exp(-ADC).

    So fixing how the gland's signal falls with its ADC makes every b-value look alike.
    """
    gland, known = prepared.gland, prepared.known
    depth_mm = signed_distance_px(gland)
    beyond_ends = np.zeros_like(gland)
    beyond_ends[1:] |= gland[:-1]
    beyond_ends[:-1] |= gland[1:]
    depth_mm = np.clip(np.where(beyond_ends, np.maximum(depth_mm, -3.0), depth_mm), -30, 30)
    inside = gland & known & ~prepared.broad  # a broad cancer must not set the level that it is judged against
    core = inside & (depth_mm > 2)
    core = core if core.sum() > 50 else inside
    adc = np.clip(prepared.adc / np.median(prepared.adc[inside]), 0, 2.2) - 1
    hbv = np.log(prepared.hbv + 0.1)
    smooth_adc, smooth_hbv = (local_mean(image, known, 1.5)[core] for image in (adc, hbv))
    spread = smooth_adc - smooth_adc.mean()
    hbv = hbv - (spread @ smooth_hbv / (spread @ spread + 1e-6) + _USUAL_DECAY) * adc
    hbv = np.clip(hbv - np.median(hbv[inside]), -1.5, 2)
    return Relative(adc.astype(np.float32), hbv.astype(np.float32), depth_mm)
