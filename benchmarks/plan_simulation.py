"""Simulate biopsies of real lesions: `python -m benchmarks.plan_simulation DATA docs/plan-accuracy.md`.

The planner sees a disturbed outline of each lesion, and its cores are then misplaced many times over.
Every third gland is kept for tuning, the planner's and the disturbance's alike.
"""

import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from benchmarks import pages
from pcadtool.geometry import Volume
from pcadtool.inputs.volumes.files import read_volume_file
from pcadtool.mri.filters import CONNECTIVITY_26
from pcadtool.mri.planning.planner import plan_cores
from pcadtool.results.plan import COLUMNS, HOLE_PITCH_MM, ROUTES, ROWS, TRANSPERINEAL

OUTLINE_ERROR_MM = 1.1  # set on the tuning glands, to give the Dice that our outlines have
MIN_OVERLAP = 0.1  # intersection over union, from which PI-CAI counts a lesion as found
TRIALS = 200
RESAMPLES = 2000


class Error(NamedTuple):
    """Standard deviations along each axis: of the fusion, which all of a man's cores share, and of each needle."""

    fusion_mm: float
    needle_mm: float


# "3 mm" can mean a distance or each axis, and it matters as much whether a second needle errs as the first did.
ERRORS = {
    "3 mm in all, half shared": Error(3 / 6**0.5, 3 / 6**0.5),
    "3 mm in all, shared": Error(3 / 3**0.5, 0),
    "3 mm per axis, half shared": Error(3 / 2**0.5, 3 / 2**0.5),
    "3 mm per axis, shared": Error(3, 0),
}
USUAL = "3 mm per axis, half shared"


@dataclass
class Case:
    seed: int
    zones: Volume
    truth: np.ndarray

    def __post_init__(self):
        self.plan = functools.cache(self.plan)

    @property
    def tuning(self):
        return self.seed % 3 == 0

    @property
    def numbers(self):
        return range(1, self.truth.max() + 1)

    @functools.cached_property
    def outlines(self):
        rng, labels = np.random.default_rng(self.seed), np.zeros_like(self.truth)
        for number in self.numbers:
            labels[disturbed(self.truth == number, labels == 0, self.zones.grid.spacing_mm, rng)] = number
        return labels

    def plan(self, route, scheme="12-core", *, seen=True):
        lesions = self.outlines * seen
        return plan_cores(self.zones, lesions, np.zeros_like(lesions), [], route=route, scheme=scheme)

    def hits(self, segments_mm, error=USUAL):
        """Return (lesion, trial, core): whether any of the core, tried every millimetre, lies in the true lesion."""
        rng, (fusion_mm, needle_mm) = np.random.default_rng([self.seed, 1]), ERRORS[error]
        shifts_mm = rng.normal(0, fusion_mm, (TRIALS, 3)) + rng.normal(0, needle_mm, (len(segments_mm), TRIALS, 3))
        starts_mm, ends_mm = np.moveaxis(segments_mm, 1, 0)
        points_mm = np.linspace(starts_mm, ends_mm, 19)[:, :, None] + shifts_mm
        index = np.moveaxis(self.zones.grid.to_index(points_mm), -1, 0)
        found = ndimage.map_coordinates(self.truth, index, order=0, mode="grid-constant")
        return np.array([(found == number).any(axis=0).T for number in self.numbers])


def disturbed(lesion, free, spacing_mm, rng):
    """Shift, swell or shrink, and dent a lesion, until it is one that would still count as found."""
    depth_mm = ndimage.distance_transform_edt(lesion, spacing_mm) - ndimage.distance_transform_edt(~lesion, spacing_mm)
    while True:
        dents = ndimage.gaussian_filter(rng.standard_normal(lesion.shape), 4 / spacing_mm, mode="wrap")
        moved_mm = ndimage.shift(depth_mm, rng.normal(0, OUTLINE_ERROR_MM, 3) / spacing_mm, order=1, mode="nearest")
        outline = moved_mm + OUTLINE_ERROR_MM * (dents / dents.std() + rng.normal()) > 0
        parts, count = ndimage.label(outline & free, CONNECTIVITY_26)
        outline = parts == 1 + np.bincount(parts.ravel(), minlength=2)[1:].argmax()
        if count and (outline & lesion).sum() >= MIN_OVERLAP * (outline | lesion).sum():
            return outline


def read_cases(data):
    for seed, path in enumerate(sorted((data / "mri/atlas").glob("*.nii.gz"))):
        volume = read_volume_file(path)
        volume = volume.resample(volume.grid.upright(), nearest=True)
        labels = volume.array.astype(np.uint8)
        yield Case(seed, volume.with_array(labels % 4), ndimage.label(labels >= 4, CONNECTIVITY_26, np.uint8)[0])


def segments(cores):
    return np.array([(core.start_lps_mm, core.end_lps_mm) for core in cores])


def through_centre(case, plan, number, count):
    """Return `count` cores through the outline's centroid, bound by neither the template nor the urethra."""
    centre_mm = case.zones.grid.to_patient(np.argwhere(case.outlines == number).mean(axis=0))
    direction = np.array(plan.axes_lps[0]) if plan.route == TRANSPERINEAL else centre_mm - plan.origin_lps_mm
    half_mm = direction / np.linalg.norm(direction) * plan.cores[0].length_mm / 2
    return np.tile([centre_mm - half_mm, centre_mm + half_mm], (count, 1, 1))


def held_to_holes(plan, cores):
    """Return the cores as a template alone would place them, from the names of their holes."""
    up, back, left = np.array(plan.axes_lps)
    steps = [(COLUMNS.index(core.hole[0]) - COLUMNS.index("D"), -ROWS.index(core.hole[1:])) for core in cores]
    middles_mm = plan.origin_lps_mm + HOLE_PITCH_MM * np.array(steps) @ [left, back]
    middles_mm += np.outer([core.depth_mm for core in cores], up)
    return middles_mm[:, None] + np.outer([-0.5, 0.5], up) * cores[0].length_mm


def own(case, route, number):
    return [core for core in case.plan(route).cores if core.lesion == number]


# A strategy gives the cores that are taken for one lesion.
def planned(route, count=5):
    return lambda case, number: segments(own(case, route, number)[:count])


def centred(route, count=5):
    return lambda case, number: through_centre(case, case.plan(route), number, count)


def blind(route, scheme="12-core"):
    return lambda case, _: segments(case.plan(route, scheme, seen=False).cores)


def whole_plan(route, count=None):
    return lambda case, _: segments(case.plan(route).cores[:count])


def chances(cases, strategy, error=USUAL):
    """Return, for each gland, its lesions' chances of being hit."""
    return [np.array([c.hits(strategy(c, n), error)[n - 1].any(axis=1).mean() for n in c.numbers]) for c in cases]


def estimate(by_gland, form="{:.1f}"):
    """Return the mean over lesions in per cent, with a 95% interval from a bootstrap over glands."""
    sums, counts = np.array([(100 * values.sum(), len(values)) for values in by_gland]).T
    draws = np.random.default_rng(0).integers(len(sums), size=(RESAMPLES, len(sums)))
    low, high = np.percentile(sums[draws].sum(axis=1) / counts[draws].sum(axis=1), [2.5, 97.5])
    return f"{form} ({form} to {form})".format(sums.sum() / counts.sum(), low, high)


def held_out(cases):
    return [case for case in cases if not case.tuning]


def glands(cases):
    yield "Glands", "Number", "Lesions", "Dice of the disturbed outlines", *(f"Hit, {route}" for route in ROUTES)
    for name, group in {"Held out": held_out(cases), "Tuning": [c for c in cases if c.tuning], "All": cases}.items():
        pairs = [(case.truth == n, case.outlines == n) for case in group for n in case.numbers]
        dice = np.mean([2 * (a & b).sum() / (a.sum() + b.sum()) for a, b in pairs])
        yield name, len(group), len(pairs), f"{dice:.2f}", *(estimate(chances(group, planned(r))) for r in ROUTES)


def errors(cases):
    yield "Error", "Route", "Plan, 5 cores at most", "Centre only, 5 cores", "Plan less centre only", "Plain 12-core"
    for error in ERRORS:
        for route in ROUTES:
            plan, centre, plain = (chances(held_out(cases), s(route), error) for s in (planned, centred, blind))
            gain = estimate(list(map(np.subtract, plan, centre)), "{:+.1f}")
            yield error, route, estimate(plan), estimate(centre), gain, estimate(plain)


def counts(cases):
    yield "Error", "Route", "Cores", "1", "2", "3", "4", "5", "12"
    for error in list(ERRORS)[2:]:
        for route in ROUTES:
            rows = {
                "The plan's first": [*(planned(route, count) for count in range(1, 6)), whole_plan(route, 12)],
                "Centre only": [centred(route, count) for count in (*range(1, 6), 12)],
            }
            for name, strategies in rows.items():
                shares = [np.concatenate(chances(held_out(cases), strategy, error)).mean() for strategy in strategies]
                yield error, route, name, *(f"{100 * share:.1f}" for share in shares)


def variants(cases):
    cases = held_out(cases)
    yield "Lesions and cores", *map(str.capitalize, ROUTES)
    yield "All lesions, by the whole plan", *(estimate(chances(cases, whole_plan(route))) for route in ROUTES)
    small = [np.bincount(c.truth.ravel())[1:] * c.zones.grid.voxel_mm3 < 500 for c in cases]
    for name, chosen in {"under 0.5 mL": small, "of 0.5 mL or more": [~flags for flags in small]}.items():
        shares = (list(map(np.compress, chosen, chances(cases, planned(route)))) for route in ROUTES)
        yield f"The {sum(map(sum, chosen))} lesions {name}, by their own cores", *map(estimate, shares)
    held = chances(cases, lambda case, n: held_to_holes(case.plan(TRANSPERINEAL), own(case, TRANSPERINEAL, n)))
    yield "All lesions, by their own cores held to the template's holes", "", estimate(held)


def missed(cases):
    cases = held_out(cases)
    yield "Scheme", "Route", "Mean number of cores", "Hit"
    for scheme in ("sextant", "12-core", "ginsburg"):
        for route in ROUTES[scheme == "ginsburg" :]:
            count = np.mean([len(case.plan(route, scheme, seen=False).cores) for case in cases])
            yield scheme, route, f"{count:.1f}", estimate(chances(cases, blind(route, scheme)))


if __name__ == "__main__":
    pages.main([glands, errors, counts, variants, missed], lambda data: list(read_cases(data)))
