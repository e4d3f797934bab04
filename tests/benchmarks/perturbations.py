"""Change a real study as another scanner or a restless patient would. Each takes and returns a Study."""

from dataclasses import replace

import numpy as np

from pcadtool.geometry import Volume
from pcadtool.mri.filters import downsample


def b_value(study, wanted):
    (own,) = study.sources["hbv"]["b_values"]
    return replace(study, hbv=study.hbv.with_array(study.hbv.array * np.exp((own - wanted) * 1e-6 * study.adc.array)))


def adc_scale(study, factor):
    return replace(study, adc=study.adc.with_array(study.adc.array * factor))


def each(study, change, roles=("t2w", "adc", "hbv")):
    return replace(study, **{role: change(getattr(study, role)) for role in roles})


def doubled_noise(study):
    rng = np.random.default_rng(0)

    def noisier(image):
        a = image.array
        corners = np.stack([a[:, :-1, :-1], -a[:, 1:, :-1], -a[:, :-1, 1:], a[:, 1:, 1:]])
        sigma = (
            np.median(np.abs(corners.sum(axis=0))[(corners != 0).all(axis=0)]) / 2 / 0.6745
        )  # from the finest detail
        return image.with_array((np.abs(a + rng.normal(0, 3**0.5 * sigma, a.shape)) * (a > 0)).astype(np.float32))

    return each(study, noisier)


def voxels(study, factor):
    def resampled(image):
        grid = image.grid.respaced(image.grid.spacing_mm * [1, factor, factor])
        return Volume(np.nan_to_num(downsample(image, grid).array), grid)

    return each(study, resampled)


def bias_field(study):
    """Double the signal over every 70 mm towards the back, as near a surface coil."""

    def shaded(image):
        back_mm = image.grid.to_patient(np.moveaxis(np.indices(image.grid.shape), 0, -1))[..., 1]
        return image.with_array((image.array * 2 ** ((back_mm - back_mm.mean()) / 70)).astype(np.float32))

    return each(study, shaded, ("t2w", "hbv"))


def motion(study):
    return each(study, lambda image: image.shifted(np.array([2.0, 2.0, 1.0])), ("adc", "hbv"))


PERTURBATIONS = {
    "none": lambda study: study,
    "b = 800": lambda study: b_value(study, 800),
    "b = 2000": lambda study: b_value(study, 2000),
    "ADC 15% low": lambda study: adc_scale(study, 0.85),
    "ADC 15% high": lambda study: adc_scale(study, 1.15),
    "noise doubled": doubled_noise,
    "pixels 1.5 times coarser": lambda study: voxels(study, 1.5),
    "pixels 1.5 times finer": lambda study: voxels(study, 1 / 1.5),
    "strong bias field": bias_field,
    "3 mm of motion": motion,
}
