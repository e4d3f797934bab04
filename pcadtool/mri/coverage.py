"""Find the parts of the gland in which a cancer could have been missed, so that they are never called negative."""

from __future__ import annotations

import numpy as np
from scipy import ndimage

from pcadtool.geometry import Array
from pcadtool.mri.filters import local_mean, signed_distance_px
from pcadtool.mri.prepare import Prepared

NO_DIFFUSION = "diffusion missing or unusable"
FADED = "diffusion signal is lost here, as beside an implant or gas"
T2W_ENDS = "the T2w image ends within the gland"
DARK_MASS = "ADC is low throughout, which leaves nothing to compare with"
BROAD = "diffusion is restricted over a broad region, which may be cancer"

# Signal is given as a share of the gland's usual level. Normal glands fall below a third only in specks.
_VOID_SIGNAL = 0.25
_MIN_VOID_ML = 0.5
_FADE_MM = 10.0  # so far from a void, enough signal is lost to hide a cancer
_WEAK_SIGNAL, _WEAK_AGAINST_OTHER_SIDE = 0.8, 0.5
_WEAK_SMOOTHING_MM = 5.0
_RESTORED_B, _RESTORED_ADC = 1000.0, 1000.0  # s/mm², and µm²/s above the gland's median
_MAX_END_SHARE = 0.2  # of the widest cross-section; with more in the stack's last slice, the gland may go on
_CUT_REACH_MM = 8.0
_BROAD_RIM_MM = 4.0  # thin tissue at the rim of a broad region is blurred with what lies outside it

_BRIGHT_PERCENTILE = 97  # every normal gland has some bright tissue
_LOWEST_BRIGHT_ADC = 1150.0  # µm²/s; in a gland with nothing brighter, all of it is dark
_DARK_SHARE_OF_BRIGHT = 0.62
_DARK_ADC_RANGE = (900.0, 1100.0)
_MAX_DARK_SHARE = 0.45  # of the gland
_MASS_MM, _MASS_FILL = 18.0, 0.9  # a cube of this side, so far filled, is a solid mass


def blind_spots(prepared: Prepared) -> dict[str, Array]:
    """Return masks by the reason that a report gives. A single slice is judged only by what it lacks."""
    masks = {NO_DIFFUSION: ~prepared.known}
    if prepared.grid.shape[0] > 1:
        masks |= {FADED: _faded(prepared), T2W_ENDS: _near_cut(prepared)}
        masks |= {DARK_MASS: dark_mass(prepared), BROAD: _near_broad(prepared)}
    return masks


def _faded(prepared: Prepared) -> Array:
    """Return the tissue near a void, and what is much darker than the same place on the other side."""
    gland = prepared.gland & prepared.known.any(axis=(1, 2), keepdims=True)
    # Tissue with a high ADC is rightly dark at high b, so it gets back what it lost.
    excess_adc = np.clip(prepared.adc - np.median(prepared.adc[gland & prepared.known]), 0, _RESTORED_ADC)
    measured = prepared.hbv * prepared.gain  # evening out a coil's gain brings no lost signal back
    log_signal = local_mean(np.log(measured * np.exp(_RESTORED_B * 1e-6 * excess_adc) + 0.1), gland, 3.0)
    signal = np.exp(log_signal - np.percentile(log_signal[gland], 60))
    voids = ndimage.label(gland & (signal < _VOID_SIGNAL))[0]
    void = (voids > 0) & (np.bincount(voids.ravel()) * prepared.grid.voxel_mm3 >= 1000 * _MIN_VOID_ML)[voids]
    columns = np.arange(gland.shape[2])
    opposite = np.clip(np.rint(2 * np.nonzero(gland)[2].mean() - columns).astype(int), 0, columns[-1])
    smooth = np.exp(local_mean(np.log(signal), gland, _WEAK_SMOOTHING_MM))
    weak = smooth < np.minimum(_WEAK_SIGNAL, _WEAK_AGAINST_OTHER_SIDE * smooth[..., opposite])
    return np.asarray((signed_distance_px(void) > -_FADE_MM) | (weak & gland & gland[..., opposite]))


def _near_broad(prepared: Prepared) -> Array:
    return np.asarray(signed_distance_px(prepared.broad) > -_BROAD_RIM_MM)


def _near_cut(prepared: Prepared) -> Array:
    """Return the third of the gland at an end where the slices stop short, and its rim where the field does."""
    gland = prepared.gland
    imaged = np.ones(len(gland), bool) if prepared.t2w is None else prepared.t2w.any(axis=(1, 2))
    areas = gland.sum(axis=(1, 2)) * imaged
    slices = np.flatnonzero(areas)
    third = -(-len(slices) // 3)
    near = np.zeros(gland.shape, bool)
    near[~imaged] = True
    for inwards, step in ((slices, -1), (slices[::-1], 1)):
        beyond = inwards[:1] + step
        if not np.pad(imaged, 1)[beyond + 1].any() and (areas[inwards[:1]] > _MAX_END_SHARE * areas.max()).any():
            near[inwards[:third]] = True
    at_border = gland.copy()
    at_border[:, 1:-1, 1:-1] = False
    return np.asarray(near | (signed_distance_px(at_border) > -_CUT_REACH_MM))


def dark_mass(prepared: Prepared) -> Array:
    """Return the tissue with a cancer's ADC if it is nearly half the gland or a solid mass, else nothing.

    Every method compares tissue with the rest of the gland, which fails when cancer is much of it.
    """
    gland = prepared.gland & prepared.known
    bright = np.percentile(prepared.adc[gland], _BRIGHT_PERCENTILE)
    limit = _LOWEST_BRIGHT_ADC
    if bright > _LOWEST_BRIGHT_ADC:
        limit = np.clip(_DARK_SHARE_OF_BRIGHT * bright, *_DARK_ADC_RANGE)
    dark = gland & (prepared.adc < limit)
    cube = np.rint(_MASS_MM / prepared.grid.spacing_mm).astype(int)
    solid = ndimage.uniform_filter(dark.astype(np.float32), cube, mode="constant")
    is_mass = dark.sum() > _MAX_DARK_SHARE * gland.sum() or solid.max() > _MASS_FILL
    return np.asarray(dark & (prepared.grid.shape[0] > 1 and is_mass))
