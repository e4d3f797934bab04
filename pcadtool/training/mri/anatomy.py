"""Fit the gland and zone network."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from pcadtool.errors import InputError
from pcadtool.evaluation.measure import CaseMeasures, measure_anatomy
from pcadtool.geometry import Array, Volume
from pcadtool.inputs.cases import Case
from pcadtool.inputs.masks.references import read_gland, read_zones
from pcadtool.inputs.studies import load_study
from pcadtool.models.card import Json
from pcadtool.models.loader import Model
from pcadtool.mri.anatomy import network_input, predict_zones
from pcadtool.results.mri import TRANSITION
from pcadtool.training.descent import Batch, descend, export, load_weights, soft_dice
from pcadtool.training.examples import Arrays, Example, Facts, pack_grid, unpack_grid
from pcadtool.training.mri.augment import random_appearance, random_patch, smooth_noise
from pcadtool.training.mri.networks import UNet
from pcadtool.training.trainer import Fit, Trainer

_PATCH = (16, 80, 80)
_CROP_PX = 64


class AnatomyTrainer(Trainer):
    method = "anatomy"
    summary = "A 3D U-Net on T2w at 1 x 1 x 3 mm that outlines the gland and divides it into two zones."
    defaults = {"steps": 4500}
    compared_by = ("dice_gland", "dice_transition", "dice_peripheral")
    starts_from = ("anatomy",)

    def prepare(self, case: Case) -> tuple[Arrays, Facts]:
        t2w = load_study(case, diffusion=False)[0].t2w
        assert t2w is not None
        if path := case.path("zones"):
            zones = read_zones(path, t2w.grid)
        elif path := case.path("gland"):
            zones = read_gland(path, t2w.grid)
        else:
            raise InputError("it has no mask; fill in `zones` or `gland`")
        image = network_input(t2w)
        gland, transition = (
            zones.with_array(mask.astype(np.float32)).resample(image.grid).array
            for mask in (zones.array > 0, zones.array == TRANSITION)
        )
        if not (gland > 0.5).any():
            raise InputError(f"{path.name} is empty; outline the gland or drop the case")
        arrays = {
            "channels": np.stack([np.nan_to_num(image.array), np.isfinite(image.array), gland, transition]),
            "grid": pack_grid(image.grid),
            "zones": zones.array,
            "zones_grid": pack_grid(zones.grid),
        }
        zoned, wide = bool(transition.any()), min(image.grid.shape[1:]) > 90
        centre = np.argwhere(gland > 0.5).mean(axis=0).tolist()
        return arrays, {"stratum": f"{zoned} {wide}", "zoned": zoned, "wide": wide, "centre": centre}

    def problems(self, examples: Sequence[Example]) -> list[str]:
        if any(example.facts["zoned"] for example in examples):
            return []
        return ["no case has a transition zone (label 2); add cases with a `zones` mask"]

    def fit(self, examples: Sequence[Example], fit: Fit) -> Json:
        torch.manual_seed(fit.seed)
        network = nn.Sequential(UNet(1, 2), nn.Sigmoid())
        if fit.start:
            load_weights(network, fit.start.folder / "anatomy.onnx")
        # Full fields with zones are what detection meets, and what cohorts have least of.
        weights = np.array([(3.0 if e.facts["zoned"] else 1.3) if e.facts["wide"] else 1.0 for e in examples])
        wide = [example for example in examples if example.facts["wide"]] or examples

        def draw_batch(rng: np.random.Generator) -> Batch:
            chosen = [examples[index] for index in rng.choice(len(examples), 2, p=weights / weights.sum())]
            patches = [_patch(rng, e, e.facts["centre"] + rng.normal(0, [2, 8, 8])) for e in chosen]
            # One patch from anywhere in a full field teaches what is not prostate.
            anywhere = wide[int(rng.integers(len(wide)))]
            share = rng.uniform([0.35, 0.15, 0.15], [0.65, 0.85, 0.85])
            patch = _patch(rng, anywhere, share * anywhere.arrays()["channels"].shape[1:])
            patches.append(_no_prostate(rng, patch) if rng.random() < 0.25 else patch)
            return tuple(torch.stack(parts) for parts in zip(*patches, strict=True))

        descend(network[0], draw_batch, _loss, self.options["steps"], fit)
        export(network, draw_batch(np.random.default_rng(0))[0][:1], fit.folder / "anatomy.onnx")
        return {"channels": ["t2w"], "parameters": {}}

    def measure(self, model: Model, example: Example) -> CaseMeasures:
        arrays = example.arrays()
        image = Volume(arrays["channels"][0], unpack_grid(arrays["grid"]))
        truth = Volume(arrays["zones"], unpack_grid(arrays["zones_grid"]))
        zones = predict_zones(image, model.network("anatomy"), truth.grid)
        return CaseMeasures.of(example.case, overlaps=measure_anatomy(zones, truth))


def _patch(rng: np.random.Generator, example: Example, centre: Array) -> Batch:
    channels = example.arrays()["channels"]
    image, known, gland, transition = random_patch(rng, channels, centre, _PATCH, max_zoom=1.3, warp_px=3.0)
    if example.facts["wide"] and rng.random() < 0.2:
        # Cut some full fields like the crops, or a crop's edge would announce the gland.
        window = torch.zeros(_PATCH)
        row, column = rng.integers(0, _PATCH[1] - _CROP_PX + 1, 2)
        window[:, row : row + _CROP_PX, column : column + _CROP_PX] = 1
        known = known * window
    zoned = torch.tensor(float(example.facts["zoned"]))
    return (random_appearance(rng, image) * known)[None], (known > 0.9).float(), gland, transition, zoned


def _no_prostate(rng: np.random.Generator, patch: Batch) -> Batch:
    """Make noise, or tissue in an unfamiliar pose, so that other organs are not taken for a gland."""
    image, known, gland, _, zoned = patch
    nothing = torch.zeros(_PATCH)
    if rng.random() < 0.5:
        known = known * (gland < 0.01)
        return image.transpose(2, 3), known.transpose(1, 2), nothing, nothing, zoned
    knots = int(2 ** rng.uniform(1.5, 6.4))
    texture = rng.uniform(0, 0.6) * smooth_noise(rng, (int(rng.integers(2, 17)), knots, knots), _PATCH)
    return random_appearance(rng, texture + 0.15)[None], torch.ones(_PATCH), nothing, nothing, zoned


def _loss(logits: Tensor, known: Tensor, gland: Tensor, transition: Tensor, zoned: Tensor) -> Tensor:
    """Cross-entropy and Dice for the gland, and for the zones of those cases that have them."""

    def entropy(logit: Tensor, truth: Tensor, weight: Tensor) -> Tensor:
        return functional.binary_cross_entropy_with_logits(logit, truth, weight, reduction="sum") / (weight.sum() + 100)

    in_gland, in_transition = logits.sigmoid().unbind(1)
    zoned = known * zoned[:, None, None, None]
    zones = (
        entropy(logits[:, 1], (transition / gland.clamp(min=1e-3)).clamp(0, 1), zoned * gland)
        + soft_dice(in_gland * in_transition, transition, zoned)
        + soft_dice(in_gland * (1 - in_transition), gland - transition, zoned)
    )
    return 2 * entropy(logits[:, 0], gland, known) + soft_dice(in_gland, gland, known) + 0.5 * zones
