"""Find restricted diffusion that is too broad to stand out from the gland, because it shifts the gland's own level."""

import numpy as np
from scipy import ndimage

from pcadtool.geometry import Array
from pcadtool.mri.filters import CONNECTIVITY_26, local_mean
from pcadtool.results.mri import PERIPHERAL, TRANSITION

_SMOOTHING_MM = 2.0
# Some benign glands are dark throughout, so what counts as a low ADC (µm²/s) follows the gland's brightest tenth.
_LOW_SHARE, _LOW_ADC_RANGE = 0.8, (1080.0, 1150.0)
_BRIGHT = 1.2  # high b, against the tissue whose ADC is not low
_EDGE_ADC, _EDGE_BRIGHT = 1300.0, 1.1
# Any one of these makes a region broad. Nine real studies reach at most 0.7 of one.
_BROAD_ML, _GLAND_SHARE, _PERIPHERAL_SHARE = 12.0, 0.25, 0.3


def broad_restriction(adc: Array, hbv: Array, zones: Array, voxel_ml: float) -> Array:
    """Return the broad regions of low ADC and bright high b. Pixels are 1 mm; `zones` is 0 where they are unknown."""
    gland, peripheral = zones > 0, zones == PERIPHERAL
    # Each zone is smoothed by itself, since the peripheral zone of a large gland is thin.
    adc, hbv = (
        np.where(peripheral, *(local_mean(image, zones == zone, _SMOOTHING_MM) for zone in (PERIPHERAL, TRANSITION)))
        for image in (adc, hbv)
    )
    normal = gland & (adc >= np.clip(_LOW_SHARE * np.percentile(adc[gland], 90), *_LOW_ADC_RANGE))
    if not normal.any():
        return np.zeros_like(gland)  # nothing is left to compare with, which `coverage.dark_mass` reports
    brightness = hbv / np.median(hbv[normal])
    regions, count = ndimage.label(gland & ~normal & (brightness > _BRIGHT), CONNECTIVITY_26)
    voxels, in_peripheral = (np.bincount(regions[mask], minlength=count + 1) for mask in (gland, peripheral))
    broad = (voxels > min(_BROAD_ML / voxel_ml, _GLAND_SHARE * gland.sum())) | (
        in_peripheral > _PERIPHERAL_SHARE * peripheral.sum()
    )
    broad[0] = False
    if not broad.any():
        return np.zeros_like(gland)
    edge = gland & (adc < _EDGE_ADC) & (brightness > _EDGE_BRIGHT)
    return np.asarray(ndimage.binary_propagation(broad[regions], mask=edge))
