"""Bring a study's images onto one grid around the gland, aligned and in known units."""

from __future__ import annotations

import functools
from dataclasses import dataclass, field

import numpy as np
from scipy import ndimage

from pcadtool.errors import IncompleteStudyError, InputError
from pcadtool.geometry import Array, Grid, Volume, bounding_box
from pcadtool.mri.alignment import align
from pcadtool.mri.broad import broad_restriction
from pcadtool.mri.coil import coil_gain
from pcadtool.mri.diffusion import compute_high_b, fit_adc, unit_factor
from pcadtool.mri.filters import downsample, local_mean, smooth_in_plane
from pcadtool.mri.quality import judge_quality
from pcadtool.mri.quantities import quantitative_maps
from pcadtool.mri.study import Study
from pcadtool.results.mri import SequenceQuality

SEARCH_MARGIN_MM = 4.0
MIN_COVERAGE = 0.6
_FIELD_MARGIN_MM = 14.0
_PLAUSIBLE_ADC = (600.0, 2600.0)  # the gland's median, µm²/s
_MAP_OF = {"dce": "ktrans", "t1": "t1", "t2": "t2"}
_MIN_ADC_T2W_CORRELATION, _MAX_ADC_HBV_CORRELATION = 0.0, 0.8
_USABLE_ROUGHNESS = {"adc": (0.004, 0.22), "hbv": (0.004, 0.3)}


@dataclass(frozen=True)
class Prepared:
    """What a method sees: arrays on `grid`, which is upright, with 1 mm pixels.

    Parameters
    ----------
    adc
        In µm²/s. It and `hbv` are 0 wherever `known` is false.
    hbv, t2w
        Divided by their median in the gland.
    known
        Where diffusion was measured and is usable.
    search
        Where cancer is sought: the gland and a margin, as far as it is known.
    gain
        The coil's gain that `hbv` was divided by, across a slice.
    maps
        Relaxation and perfusion maps by name, if their series were read.
    images
        By role, whole and on their own voxels, but moved onto the T2w and with ADC in µm²/s.
    study
        The images as they were read, for imported models.
    """

    grid: Grid
    zones: Array
    adc: Array
    hbv: Array
    known: Array
    search: Array
    t2w: Array | None = None
    gain: Array | float = 1.0
    motion_mm: Array = field(default_factory=lambda: np.zeros(3))
    maps: dict[str, Array] = field(default_factory=dict)
    quality: dict[str, SequenceQuality] = field(default_factory=dict)
    images: dict[str, Volume] = field(default_factory=dict)
    study: Study = field(default_factory=Study)

    @property
    def gland(self) -> Array:
        return np.asarray(self.zones > 0)

    @functools.cached_property
    def broad(self) -> Array:
        """Return where diffusion is restricted over a broad region. A single slice cannot show one."""
        if self.grid.shape[0] == 1:
            return np.zeros(self.grid.shape, bool)
        return broad_restriction(self.adc, self.hbv, self.zones * self.known, self.grid.voxel_mm3 / 1000)

    @property
    def channels(self) -> list[str]:
        return (
            ["adc", "hbv"] + ["t2w"] * (self.t2w is not None) + [c for c, name in _MAP_OF.items() if name in self.maps]
        )

    def volume(self, array: Array) -> Volume:
        return Volume(array, self.grid)


def prepare(study: Study, zones: Volume) -> Prepared:
    """Refuse diffusion that could not show a cancer, so that it is never reported as negative."""
    zones = zones.resample(working_grid(zones))
    gland = zones.array > 0
    adc, hbv = diffusion_images(study, zones.with_array(gland))
    shifts_mm: dict[str, Array] = {}
    if study.t2w and zones.grid.shape[0] > 2:
        region = zones.with_array(within_mm(gland, zones.grid, 8.0))
        adc, hbv, shifts_mm = align(study, study.t2w, adc, hbv, region)
    adc_values, adc_known = _measured(adc, zones.with_array(gland), "adc")
    hbv_values, hbv_known = _measured(hbv, zones.with_array(gland), "hbv")
    known = adc_known & hbv_known
    for role, usable in (("adc", adc_known), ("hbv", hbv_known), ("adc", known)):
        _check_coverage(study.name(role), usable[gland].mean())
    inside = gland & known
    t2w = None
    gain: Array | float = 1.0
    if study.t2w:
        t2w = np.nan_to_num(downsample(study.t2w, zones.grid).array)
        t2w /= np.median(t2w[gland & (t2w > 0)]) if (t2w[gland] > 0).any() else 1
        if zones.grid.shape[0] > 2:
            gain = coil_gain(adc_values, hbv_values / np.median(hbv_values[inside]), t2w, inside)
            hbv_values = hbv_values / gain
    maps = quantitative_maps(study, zones.with_array(gland))
    images = ({"t2w": study.t2w} if study.t2w else {}) | {"adc": adc, "hbv": hbv}
    prepared = Prepared(
        grid=zones.grid,
        zones=zones.array,
        adc=adc_values * known,
        hbv=hbv_values * known / np.median(hbv_values[inside]),
        known=known,
        search=within_mm(gland, zones.grid, SEARCH_MARGIN_MM) & known,
        t2w=t2w,
        gain=gain,
        motion_mm=shifts_mm.get("adc", np.zeros(3)),
        maps={name: values.resample(zones.grid).array for name, values in maps.items()},
        images=images,
        study=study,
        quality=judge_quality(study, images, zones.with_array(gland), shifts_mm),
    )
    _check_contrast(prepared, study)
    return prepared


def working_grid(zones: Volume) -> Grid:
    """Return the box around the gland, on the T2w's own slices unless they are very thin."""
    upright = zones.resample(zones.grid.upright())
    if not upright.array.any():
        raise InputError("the gland mask is empty on this image; give the mask that belongs to it")
    spacing = upright.grid.spacing_mm
    box = bounding_box(upright.array > 0, np.array([SEARCH_MARGIN_MM, _FIELD_MARGIN_MM, _FIELD_MARGIN_MM]) / spacing)
    return upright.grid.crop(box).respaced([spacing[0] if spacing[0] >= 2 else 3.0, 1.0, 1.0])


def within_mm(mask: Array, grid: Grid, distance_mm: float) -> Array:
    return np.asarray(ndimage.distance_transform_edt(~mask, grid.spacing_mm) <= distance_mm + 1e-3)


def diffusion_images(study: Study, gland: Volume) -> tuple[Volume, Volume]:
    """Return ADC in µm²/s and the high-b image, computing what the scanner did not give."""
    if (study.adc is None and len(study.dwi) < 2) or (study.hbv is None and not study.dwi):
        lacking = "ADC map" if study.adc is None else "high-b image"
        raise IncompleteStudyError(f"there is no {lacking}; give both `adc` and `hbv` in a cohort")
    adc = study.adc or fit_adc(study.dwi)
    values = adc.resample(gland.grid).array[gland.array]
    covered = float(np.mean(values > 0))
    if covered < MIN_COVERAGE and "adc" in study.unrelated:
        raise InputError(
            f"{study.name('adc')} lies in another frame of reference, away from the gland, and cannot be "
            "registered; export diffusion and T2w from the same examination"
        )
    _check_coverage(study.name("adc"), covered)
    median = float(np.median(values[values > 0]))
    factor = unit_factor(median) if study.adc else 1.0
    if not _PLAUSIBLE_ADC[0] <= median * factor <= _PLAUSIBLE_ADC[1]:
        raise InputError(
            f"{study.name('adc')} does not give a prostate's ADC in any unit (median {median:.3g}); "
            "name the ADC map with --adc"
        )
    adc = adc.with_array(np.clip(adc.array * np.float32(factor), 0, 4000))
    return adc, study.hbv or compute_high_b(study.dwi, adc)


def _measured(image: Volume, gland: Volume, role: str) -> tuple[Array, Array]:
    """Return values and where they are usable. The zeros that mean "no signal" do not darken their neighbours."""
    share = image.with_array((image.array > 0).astype(np.float32)).resample(gland.grid).array
    values = image.with_array(np.maximum(image.array, 0)).resample(gland.grid).array
    low, high = _USABLE_ROUGHNESS[role]
    roughness = _roughness(image, gland)
    return values / np.maximum(share, 0.5), (share > 0.5) & (low < roughness) & (roughness < high)


def _roughness(image: Volume, gland: Volume) -> Array:
    """Return the change from pixel to pixel as a share of the signal: high in noise, nil in a flat filler."""
    grid = gland.grid.respaced([gland.grid.spacing_mm[0], 2.0, 2.0])
    values = image.resample(grid, nearest=True).array
    inside = gland.resample(grid).array & (values > 0)
    smooth = local_mean(values, values > 0, 0.8)
    # Against the local level where that is higher, or a bright tumour's edge would count as noise.
    residual = np.abs(values - smooth) / np.maximum(smooth, np.median(values[inside]) if inside.any() else 1)
    return Volume(local_mean(residual, inside, 4.0, default=0.05), grid).resample(gland.grid, 0.05).array


def _check_coverage(name: str, share: float) -> None:
    if share < MIN_COVERAGE:
        raise IncompleteStudyError(
            f"{name} has usable diffusion for only {share:.0%} of the gland; "
            "export a complete diffusion series that covers the prostate"
        )


def _check_contrast(prepared: Prepared, study: Study) -> None:
    """Catch images that are not what their headers or the options claim."""
    inside = prepared.gland & prepared.known
    adc, hbv = (local_mean(image, prepared.known, 1.0)[inside] for image in (prepared.adc, prepared.hbv))
    if prepared.t2w is not None and prepared.grid.shape[0] > 2:
        # Fluid is bright on both; on an exponential ADC or a high-b image it is dark.
        t2w = prepared.t2w / (local_mean(prepared.t2w, prepared.gland, 15.0, default=1.0) + 0.05)
        if np.corrcoef(adc, smooth_in_plane(t2w, 1.0)[inside])[0, 1] < _MIN_ADC_T2W_CORRELATION:
            raise InputError(
                f"{study.name('adc')} does not look like this gland's ADC map; name the right series with --adc"
            )
    # Second, since a wrong ADC map would fail this too.
    if np.corrcoef(adc, hbv)[0, 1] > _MAX_ADC_HBV_CORRELATION:
        raise InputError(f"{study.name('hbv')} does not look like a high-b image; name the right series with --hbv")
