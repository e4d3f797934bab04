"""MRI cases as the detection methods learn from them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from pcadtool.evaluation.measure import CaseMeasures, Prediction, Truth, measure_case
from pcadtool.geometry import Array, Volume
from pcadtool.mri.findings import Analysis
from pcadtool.mri.methods.pca_vip import fine_grid, fine_t2w
from pcadtool.mri.prepare import Prepared
from pcadtool.training.examples import Arrays, Example, leave_out, pack_grid, split_by_patient, unpack_grid

_PREPARED = ("zones", "adc", "hbv", "known", "search", "t2w")


def pack(prepared: Prepared, lesions: Array, *, detail: bool = False) -> Arrays:
    """`detail` adds the finer T2w that texture windows are read from."""
    arrays = {name: array for name in _PREPARED if (array := getattr(prepared, name)) is not None}
    arrays |= {"grid": pack_grid(prepared.grid), "lesions": lesions}
    if detail and prepared.t2w is not None:
        arrays["fine_t2w"] = fine_t2w(prepared).array
    return arrays | {f"map.{name}": values for name, values in prepared.maps.items()}


def measure_example(example: Example, analysis: Analysis, scheme: str | None) -> CaseMeasures:
    prepared, lesions = unpack(example)
    truth = Truth(prepared.volume(lesions), prepared.volume(prepared.zones), not example.facts["outlined"])
    measures = measure_case(example.case, Prediction.of(analysis).resample(prepared.grid), truth, scheme)
    measures.overlaps = {name: value for name, value in measures.overlaps.items() if name == "lesion"}
    return measures


def unpack(example: Example) -> tuple[Prepared, Array]:
    """Return an example as a method sees it, and its lesion labels."""
    arrays = example.arrays()
    maps = {name.removeprefix("map."): values for name, values in arrays.items() if name.startswith("map.")}
    zones, adc, hbv, known, search = (arrays[name] for name in _PREPARED if name != "t2w")
    grid = unpack_grid(arrays["grid"])
    images = {"t2w": Volume(arrays["fine_t2w"], fine_grid(grid))} if "fine_t2w" in arrays else {}
    prepared = Prepared(grid, zones, adc, hbv, known, search, arrays.get("t2w"), maps=maps, images=images)
    return prepared, arrays["lesions"]


def common_channels(examples: Sequence[Example], wanted: Sequence[str]) -> list[str]:
    """A channel that only some cases have is not used: having it can give the label away."""
    return [name for name in wanted if all(name in example.facts["channels"] for example in examples)]


def all_whole(examples: Sequence[Example]) -> bool:
    return all(example.facts["whole"] for example in examples)


def inner_splits(examples: Sequence[Example], count: int, seed: int) -> Iterator[tuple[list[Example], list[Example]]]:
    """Yield (fitted, held out) among the outlined examples, each fitted part with some cancer in it."""
    usable = [example for example in examples if example.facts["outlined"]]
    balanced = [Example(e.case, e.path, e.digest, {"stratum": e.facts["positive"]}) for e in usable]
    return leave_out(usable, split_by_patient(balanced, count, seed + 1))


def sample_voxels(
    cases: Iterable[tuple[Prepared, Array]],
    describe: Callable[[Prepared], Array],
    rng: np.random.Generator,
    *,
    benign_share: float,
    per_case: int,
) -> tuple[Array, Array]:
    """Return feature rows and labels. `describe` gives a row per searched voxel.

    Each case gives up to `per_case` cancer voxels, so that a few large tumours do not decide everything.
    """
    rows, labels = [], []
    for prepared, lesions in cases:
        cancer = lesions[prepared.search] > 0
        chosen = rng.random(len(cancer)) < np.where(cancer, per_case / max(cancer.sum(), 1), benign_share)
        rows.append(describe(prepared)[chosen])
        labels.append(cancer[chosen])
    return np.concatenate(rows), np.concatenate(labels)


def share_within(budget: int, examples: Sequence[Example]) -> float:
    """Return the share of the searched voxels that makes `budget` of them, so memory stays flat."""
    return budget / sum(int(example.arrays()["search"].sum()) for example in examples)
