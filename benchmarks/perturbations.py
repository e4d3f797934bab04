"""Change a real study as another scanner or a restless patient would. Each takes a Study and its zones."""

from dataclasses import replace

import numpy as np
from scipy import ndimage, special

from pcadtool.geometry import Volume
from pcadtool.mri.filters import downsample, local_mean

DIFFUSION = ("adc", "hbv")


def each(study, change, roles=("t2w", *DIFFUSION)):
    return replace(study, **{role: change(getattr(study, role)) for role in roles})


def from_centre_mm(image, zones):
    """Return how far each voxel lies to the left of the gland's centre, behind it and above it."""
    centre_mm = zones.grid.to_patient(np.argwhere(zones.array).mean(axis=0))
    return np.moveaxis(image.grid.to_patient(np.moveaxis(np.indices(image.grid.shape), 0, -1)) - centre_mm, -1, 0)


def from_rectum_mm(image, zones):
    """Return the distance from a line 15 mm behind the gland."""
    points_mm = zones.grid.to_patient(np.argwhere(zones.array))
    left, back, _ = from_centre_mm(image, zones)
    return np.hypot(left, back - (points_mm[:, 1].max() - points_mm[:, 1].mean() + 15))


def scaled(image, gain):
    return image.with_array((image.array * gain).astype(np.float32))


def doubled_noise(study, _):
    rng = np.random.default_rng(0)

    def noisier(image):
        a = image.array
        corners = np.stack([a[:, :-1, :-1], -a[:, 1:, :-1], -a[:, :-1, 1:], a[:, 1:, 1:]])
        finest_detail = np.abs(corners.sum(axis=0))[(corners != 0).all(axis=0)]
        sigma = np.median(finest_detail) / 2 / 0.6745
        return image.with_array((np.abs(a + rng.normal(0, 3**0.5 * sigma, a.shape)) * (a > 0)).astype(np.float32))

    return each(study, noisier)


def coarser(study, _):
    def resampled(image):
        grid = image.grid.respaced(image.grid.spacing_mm * [1, 1.5, 1.5])
        return Volume(np.nan_to_num(downsample(image, grid).array), grid)

    return each(study, resampled)


def thick_slices(study, _):
    def averaged(image):
        grid = image.grid.respaced([6, *image.grid.spacing_mm[1:]])
        pair = [image.resample(replace(grid, origin_mm=grid.origin_mm + mm * grid.axes[0])) for mm in (-1.5, 1.5)]
        return Volume((pair[0].array + pair[1].array) / 2, grid)

    return each(study, averaged, DIFFUSION)


def endorectal_coil(study, zones):
    """Halve the signal over every 20 mm from the rectum."""
    return each(study, lambda image: scaled(image, 0.05 + 2 ** (-from_rectum_mm(image, zones) / 20)), ("t2w", "hbv"))


def distorted(study, shift_mm):
    """Move diffusion along its columns, the phase direction, and pile up the signal where it is compressed."""

    def warped(image):
        index = np.indices(image.grid.shape, float)
        index[1] += shift_mm(image) / image.grid.spacing_mm[1]
        gain = np.gradient(index[1], axis=1).clip(0) if image is study.hbv else 1
        return scaled(image.with_array(ndimage.map_coordinates(image.array, index, order=1)), gain)

    return each(study, warped, DIFFUSION)


def distortion(study, zones):
    return distorted(study, lambda image: 4 * np.sin(from_centre_mm(image, zones)[0] / 15))


def rectal_gas(study, zones):
    """Distort the back of the gland by up to 5 mm, and take away the signal next to the rectum."""
    study = distorted(study, lambda image: 5 * special.expit((20 - from_rectum_mm(image, zones)) / 3))
    return each(study, lambda image: scaled(image, special.expit((from_rectum_mm(image, zones) - 17) / 2)), ("hbv",))


def implant(study, zones, edge_mm=12):
    """Let diffusion fade into noise from `edge_mm` right of the gland's centre, and fit the maps again."""
    rng, b_values = np.random.default_rng(0), np.array([50, 400, 800])[:, None, None, None]
    adc, gain = study.adc.array, special.expit((from_centre_mm(study.adc, zones)[0] + edge_mm) / 3)
    signal = study.hbv.array * np.exp((1400 - b_values) * 1e-6 * adc)
    level = 0.04 * np.median(signal[0][zones.resample(study.adc.grid).array > 0])
    noise = rng.normal(0, level, (2, *signal.shape)) * (1 - gain)
    logs = np.log(np.hypot(signal * gain + noise[0], noise[1]) + 1e-3 * level).reshape(3, -1)
    slope, start = (values.reshape(adc.shape) for values in np.polyfit(b_values.ravel(), logs, 1))
    fitted = {"adc": (-1e6 * slope).clip(0), "hbv": np.exp(start + 1400 * slope).clip(max=study.hbv.array.max())}
    return replace(
        study, **{role: Volume(values.astype(np.float32), study.adc.grid) for role, values in fitted.items()}
    )


def motion(study, _):
    return each(study, lambda image: image.shifted(np.array([2.0, 2.0, 1.0])), DIFFUSION)


def best_slice_alone(study, lesions):
    """Keep a cancer in the diffusion slice that holds most of it, and fill the others in from the tissue around it."""

    def thinned(image):
        cancer = lesions.resample(image.grid).array > 0
        best = cancer.sum(axis=(1, 2)).argmax()
        reach = np.ceil(3 / image.grid.spacing_mm).astype(int)
        erased = ndimage.maximum_filter(cancer, 2 * reach + 1)
        erased[best] = False
        around = local_mean(image.array, ~erased & (image.array > 0), 5 / image.grid.spacing_mm[1])
        return image.with_array(np.where(erased, around, image.array).astype(np.float32))

    return each(study, thinned, DIFFUSION)


def broad_part(zones, name):
    """Return a part of the gland that a broad cancer might fill."""
    gland = zones.array > 0
    left, back, up = from_centre_mm(zones, zones)
    parts = {
        "rear": back > np.percentile(back[gland], 70),
        "front": back < np.percentile(back[gland], 35),
        "side": left > 0,
        "apex": up < np.percentile(up[gland], 30),
        "peripheral zone": zones.array == 1,
    }
    return zones.with_array(gland & parts[name])


def broad_cancer(study, zones, part, adc_um2_s=950, high_b=1.5):
    """Give `part` a cancer's ADC, high b times the gland's median and a darker T2w, and keep the images' noise."""

    def filled(image, level):
        gland, inside = (mask.resample(image.grid).array > 0 for mask in (zones, part))
        smooth = ndimage.gaussian_filter(image.array.astype(np.float32), [0, *2 / image.grid.spacing_mm[1:]])
        noise = np.clip(image.array / np.maximum(smooth, 1e-6), 0.7, 1.3)
        values = np.where(inside, level(np.median(image.array[gland])) * noise, image.array)
        return image.with_array(values.astype(np.float32))

    return replace(
        study,
        adc=filled(study.adc, lambda _: adc_um2_s),
        hbv=filled(study.hbv, lambda median: high_b * median),
        t2w=filled(study.t2w, lambda median: 0.7 * median),
    )


PERTURBATIONS = {
    "none": lambda study, _: study,
    "noise doubled": doubled_noise,
    "pixels 1.5 times coarser": coarser,
    "diffusion slices of 6 mm": thick_slices,
    "endorectal coil's gain": endorectal_coil,
    "distortion of up to 4 mm": distortion,
    "rectal gas": rectal_gas,
    "right hip implant": implant,
    "3 mm of motion": motion,
}
