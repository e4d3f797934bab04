"""Fit Zhu's auto-encoders and cascade."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from scipy import ndimage
from sklearn.ensemble import RandomForestClassifier
from torch import Tensor, nn

from pcadtool.geometry import Array
from pcadtool.models.card import Json
from pcadtool.models.loader import onnx_function
from pcadtool.mri.features.intensity import channel, landmarks, mean_landmarks
from pcadtool.mri.methods import autocontext
from pcadtool.mri.methods.autocontext import Appearance, Function
from pcadtool.mri.prepare import Prepared
from pcadtool.threads import core_count
from pcadtool.training.descent import export
from pcadtool.training.examples import Example
from pcadtool.training.graphs import export_classifier
from pcadtool.training.mri.cases import all_whole, common_channels, inner_splits, unpack
from pcadtool.training.mri.detector import DetectorTrainer
from pcadtool.training.mri.operating_point import Aim
from pcadtool.training.trainer import Fit

LAYERS = (160, 80, 40)
_RING_GAP_PX = 2
_MAX_SAMPLES = 100_000
_AIM = Aim(sensitivity=0.88, false_positives=5.0)  # small cancers are found only at such a cost
_FITS = 4  # three for the calibration, and the model


class AutocontextTrainer(DetectorTrainer):
    method = "autocontext"
    summary = "Zhu et al. 2017: stacked auto-encoders on patches, and a cascade of random forests with context."
    defaults = {"features": "learned+intensity", "forests": 10, "trees": 40, "steps": 300} | _AIM._asdict()
    choices = {"features": autocontext.FEATURE_KINDS}

    def fit(self, examples: Sequence[Example], fit: Fit) -> Json:
        channels = common_channels([e for e in examples if e.facts["outlined"]], ("t2w", "adc", "hbv"))
        depth, parts = 3 if all_whole(examples) else 1, itertools.count()

        def fit_part(part: Sequence[Example], folder: Path) -> Json:
            return self._cascade(part, channels, depth, replace(fit.part(next(parts), _FITS), folder=folder))

        return self.fit_and_calibrate(examples, fit, channels, fit_part, autocontext.scores)

    def _cascade(self, usable: Sequence[Example], channels: Sequence[str], depth: int, fit: Fit) -> Json:
        standards = {
            name: mean_landmarks([landmarks(*channel(unpack(e)[0], name), autocontext.LANDMARKS) for e in usable])
            for name in channels
        }
        plain = Appearance("intensity", depth, standards, {})
        rng, with_cancer = np.random.default_rng(fit.seed), [e for e in usable if e.facts["positive"]]
        samples = {e.path: _samples(e, _MAX_SAMPLES // len(with_cancer), rng) for e in with_cancer}
        appearance = replace(plain, kind=self.options["features"])
        if "learned" in appearance.kind:
            intensities = np.concatenate([_table(e, plain, samples[e.path], None)[0] for e in with_cancer])
            parts = zip(sorted(channels), np.split(intensities, len(channels), axis=1), strict=True)
            appearance = replace(appearance, encoders={name: self._encoder(name, part, fit) for name, part in parts})

        # A forest nearly memorises its samples, so the context that trains the next one comes from
        # forests that have not seen the patient, as it will in detection.
        context: dict[Path, Array] = {}
        levels = self.options["forests"]
        for level in range(levels):
            tables = {e.path: _table(e, appearance, samples[e.path], context.get(e.path)) for e in with_cancer}
            forest, rows = self._forest(list(tables.values()), fit.seed + level)
            export_classifier(forest, rows, fit.folder / f"forest-{level}.onnx")
            for seen, unseen in inner_splits(with_cancer, 2, fit.seed) if level + 1 < levels else ():
                # A lone patient has no others to learn from.
                other = self._forest([tables[e.path] for e in seen], fit.seed + level)[0] if seen else forest
                for e in unseen:
                    votes = autocontext.cascade(
                        _cancer_slices(e), appearance, [other.predict_proba], context.get(e.path)
                    )
                    context[e.path] = votes.astype(np.float16)
            fit.advance((level + 1) / levels)
        return {"features": appearance.kind, "depth": depth, "forests": levels, "landmarks": standards}

    def _forest(self, tables: Sequence[tuple[Array, Array]], seed: int) -> tuple[RandomForestClassifier, Array]:
        rows, labels = (np.concatenate(part) for part in zip(*tables, strict=True))
        forest = RandomForestClassifier(
            self.options["trees"], max_depth=50, min_samples_leaf=8, random_state=seed, n_jobs=core_count()
        )
        return forest.fit(rows, labels).set_params(n_jobs=1), rows

    def _encoder(self, name: str, patches: Array, fit: Fit) -> Function:
        torch.manual_seed(fit.seed)
        inputs = torch.from_numpy(np.ascontiguousarray(patches))
        export(fit_autoencoder(inputs, self.options["steps"]), inputs[:8], path := fit.folder / f"encoder-{name}.onnx")
        return onnx_function(path.read_bytes())


class TiedLayer(nn.Module):
    """A sigmoid layer whose decoder uses the transposed weights."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(nn.init.xavier_uniform_(torch.empty(inputs, outputs), gain=4))
        self.bias, self.decoder_bias = nn.Parameter(torch.zeros(outputs)), nn.Parameter(torch.zeros(inputs))

    def forward(self, values: Tensor) -> Tensor:
        return torch.sigmoid((values - 0.5) @ self.weight + self.bias)

    def decode(self, codes: Tensor) -> Tensor:
        return torch.sigmoid((codes - 0.5) @ self.weight.T + self.decoder_bias)


def fit_autoencoder(patches: Tensor, steps: int) -> nn.Sequential:
    """Pretrain layer by layer, then fine-tune the whole stack on its reconstruction."""

    def reconstruct(layers: Sequence[TiedLayer], inputs: Tensor, steps: int) -> None:
        optimiser = torch.optim.Adam([weight for layer in layers for weight in layer.parameters()], 5e-3, fused=True)
        for _ in range(steps):
            values = batch = inputs[torch.randint(len(inputs), (128,))]
            for layer in layers:
                values = layer(values)
            for layer in reversed(layers):
                values = layer.decode(values)
            optimiser.zero_grad()
            (values - batch).square().mean().backward()
            optimiser.step()

    layers, codes = [], patches
    for size in LAYERS:
        layers.append(TiedLayer(codes.shape[1], size))
        reconstruct(layers[-1:], codes, steps)
        codes = layers[-1](codes).detach()
    reconstruct(layers, patches, 2 * steps)
    return nn.Sequential(*layers)


def ring(cancer: Array, allowed: Array) -> Array:
    """Return as many pixels as the 2D mask has, the nearest that lie more than two pixels off it."""
    distance = np.where(allowed, ndimage.distance_transform_edt(~cancer), 0)
    beyond = np.sort(distance[distance > _RING_GAP_PX])[: np.count_nonzero(cancer)]
    return np.asarray((distance > _RING_GAP_PX) & (distance <= beyond.max(initial=0)))


def _cancer_slices(example: Example) -> Prepared:
    """Search only the slices that samples are drawn from."""
    prepared, lesions = unpack(example)
    return replace(prepared, search=prepared.search & lesions.any(axis=(1, 2), keepdims=True))


def _samples(example: Example, most: int, rng: np.random.Generator) -> Array:
    """Return the indices of the voxels to learn from: the lesions and their rings."""
    prepared, lesions = unpack(example)
    cancer = (lesions > 0) & prepared.search
    rings = [
        ring(plane, allowed) if plane.any() else plane for plane, allowed in zip(cancer, prepared.search, strict=True)
    ]
    return rng.permutation(np.flatnonzero(cancer | rings))[:most]


def _table(example: Example, appearance: Appearance, samples: Array, context: Array | None) -> tuple[Array, Array]:
    prepared, lesions = unpack(example)
    images, chosen = appearance.images(prepared), np.zeros(lesions.shape, bool)
    chosen.flat[samples] = True
    rows = [
        autocontext.with_context(
            appearance.rows(images, index, mask), None if context is None else context[index], mask
        )
        for index, mask in enumerate(chosen)
        if mask.any()
    ]
    return np.concatenate(rows), lesions[chosen] > 0
