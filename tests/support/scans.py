"""Add DCE and relaxometry series with known parameters to the phantom."""

import functools

import numpy as np
from scipy import integrate

from pcadtool.demo.study import series_datasets
from pcadtool.geometry import Grid, Volume
from pcadtool.mri.perfusion import HAEMATOCRIT, RELAXIVITY_PER_MM_S, parker_blood_mm

# By tissue: outside the gland, peripheral, transition, cancer.
TRUE = {
    "ktrans": np.array([0.05, 0.12, 0.25, 0.6]),
    "ve": np.array([0.12, 0.3, 0.4, 0.35]),
    "t1": np.array([1000.0, 1900, 1500, 1350]),
    "t2": np.array([45.0, 140, 95, 65]),
}
ARRIVAL_S, STEP_S, PHASES = 23.0, 6.0, 30
REPETITION_MS, FLIP_DEG = 5.0, 20.0


def scan_grid(phantom):
    return Grid.around(phantom.centre_mm, (14, 40, 44), phantom.t2w_grid.axes, [4, 2, 2])


@functools.cache
def tissue_index(phantom):
    tissue = phantom.tissue(scan_grid(phantom))
    return np.where(tissue.cancer, 3, tissue.zones)


def gradient_echo(t1_ms, repetition_ms, flip_deg):
    decay, flip = np.exp(-repetition_ms / t1_ms), np.radians(flip_deg)
    return 30_000 * np.sin(flip) * (1 - decay) / (1 - decay * np.cos(flip))


def concentration_mm(times_s):
    """Integrate the Tofts equation itself, independently of the fitter's convolution. Returns (time, tissue)."""

    def change(minutes, tissue):
        plasma = parker_blood_mm(minutes) / (1 - HAEMATOCRIT)
        return TRUE["ktrans"] * (plasma - tissue / TRUE["ve"])

    solution = integrate.solve_ivp(change, (0, times_s[-1] / 60), np.zeros(4), max_step=0.01, dense_output=True)
    return solution.sol(np.maximum(times_s - ARRIVAL_S, 0) / 60).T


def _series(phantom, number, name, values, first=1, **tags):
    volume = Volume(values[tissue_index(phantom)], scan_grid(phantom))
    tags = {
        "ImageType": ["ORIGINAL", "PRIMARY", "M"],
        "ScanningSequence": "GR",
        "EchoTime": 1.5,
        "AcquisitionTime": "102000",
    } | tags
    return list(series_datasets(phantom, number, name, volume, tags, first))


def dce(phantom, clock="AcquisitionTime", *, series_per_phase=False):
    times_s, datasets = np.arange(PHASES) * STEP_S, []
    for phase, (time_s, millimolar) in enumerate(zip(times_s, concentration_mm(times_s), strict=True)):
        t1_ms = 1 / (1 / TRUE["t1"] + RELAXIVITY_PER_MM_S * millimolar / 1000)
        wall = "{:02}{:02}{:02}".format(10, *divmod(1800 + int(time_s), 60))
        timing = {
            "AcquisitionTime": {"AcquisitionTime": wall},
            "ContentTime": {"ContentTime": wall},
            "TriggerTime": {"TriggerTime": time_s * 1000},
            "TemporalPosition": {"TemporalPositionIdentifier": phase + 1, "TemporalResolution": STEP_S * 1000},
            "none": {},
        }[clock]
        tags = {"RepetitionTime": REPETITION_MS, "FlipAngle": FLIP_DEG, "AcquisitionTime": "103000"} | timing
        number = 30 + phase * series_per_phase
        datasets += _series(
            phantom, number, "dyn", gradient_echo(t1_ms, REPETITION_MS, FLIP_DEG), len(datasets) + 1, **tags
        )
    return datasets


def t1_series(phantom, settings=((5, 2), (5, 8), (5, 15))):
    return [
        dataset
        for number, (repetition_ms, flip_deg) in enumerate(settings, 20)
        for dataset in _series(
            phantom,
            number,
            "t1map",
            gradient_echo(TRUE["t1"], repetition_ms, flip_deg),
            RepetitionTime=repetition_ms,
            FlipAngle=flip_deg,
        )
    ]


def t2_series(phantom):
    return [
        dataset
        for echo, time_ms in enumerate((20, 50, 80, 110, 140))
        for dataset in _series(
            phantom,
            25,
            "me",
            2000 * np.exp(-time_ms / TRUE["t2"]),
            100 * echo,
            ScanningSequence="SE",
            EchoTime=time_ms,
            RepetitionTime=3000,
        )
    ]
