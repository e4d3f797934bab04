"""Zhu et al. 2017: patch features from stacked auto-encoders, into a cascade of random forests."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from pcadtool.geometry import Array
from pcadtool.models.loader import Model
from pcadtool.mri.features import patches
from pcadtool.mri.features.intensity import channel, standardise
from pcadtool.mri.methods.scores import OperatingPoint, logit, probabilities
from pcadtool.mri.prepare import Prepared

Function = Callable[[Array], Array]
FEATURE_KINDS = ("intensity", "haar", "lbp", "hog", "learned", "learned+intensity")
LANDMARKS = 64
_HAND_MADE = {
    "intensity": patches.patches,
    "haar": patches.haar_like,
    "lbp": patches.binary_patterns,
    "hog": patches.oriented_gradients,
}


@dataclass(frozen=True)
class Appearance:
    """How a voxel is described. `standards` and `encoders` are by channel."""

    kind: str
    depth: int
    standards: Mapping[str, Sequence[float]]
    encoders: Mapping[str, Function]

    def images(self, prepared: Prepared) -> dict[str, Array]:
        """Return the histogram-matched channels, with a slice added at each end for deep patches."""
        matched = {
            name: standardise(*channel(prepared, name), np.array(scale)) for name, scale in self.standards.items()
        }
        return {
            name: np.pad(image, [(self.depth // 2,) * 2, (0, 0), (0, 0)], mode="edge")
            for name, image in matched.items()
        }

    def rows(self, images: Mapping[str, Array], index: int, mask: Array) -> Array:
        """Describe the pixels of `mask` in one slice."""
        columns = []
        for name in sorted(images):
            slab = images[name][index : index + self.depth]
            for kind in self.kind.split("+"):
                columns.append(
                    self.encoders[name](patches.patches(slab, mask))
                    if kind == "learned"
                    else _HAND_MADE[kind](slab, mask)
                )
        return np.concatenate(columns, axis=1)


def predict(prepared: Prepared, model: Model) -> Array:
    return probabilities(scores(prepared, model), prepared, OperatingPoint.of(model))


def scores(prepared: Prepared, model: Model) -> Array:
    """Return log-odds that stay finite when the trees are unanimous."""
    parameters = model.parameters
    encoders = {
        name: model.network(f"encoder-{name}") for name in model.channels if "learned" in parameters["features"]
    }
    appearance = Appearance(parameters["features"], parameters["depth"], parameters["landmarks"], encoders)
    forests = [model.network(f"forest-{level}") for level in range(parameters["forests"])]
    return logit(0.01 + 0.98 * cascade(prepared, appearance, forests))


def cascade(
    prepared: Prepared, appearance: Appearance, forests: Sequence[Function], previous: Array | None = None
) -> Array:
    """Return the last forest's votes. `previous` is the map that the first forest takes its context from."""
    images, votes = appearance.images(prepared), np.zeros(prepared.grid.shape, np.float32)
    for index, mask in enumerate(prepared.search):
        if not mask.any():
            continue
        rows, context = appearance.rows(images, index, mask), None if previous is None else previous[index]
        for forest in forests:
            votes[index][mask] = forest(with_context(rows, context, mask))[:, 1]
            context = votes[index]
    return votes


def with_context(rows: Array, context: Array | None, mask: Array) -> Array:
    return rows if context is None else np.concatenate([rows, patches.patches(context[None], mask)], axis=1)
