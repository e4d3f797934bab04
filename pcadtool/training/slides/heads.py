"""Fit linear heads on frozen features. A head is its weights, followed by its intercept."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import torch
from scipy import optimize, special
from torch import nn

from pcadtool.geometry import Array

Loss = Callable[[Array], tuple[float, Array]]  # the rows' outputs -> the loss, and its slope by each output
_WRONG_CANCER_LABELS = 0.1
_INTERCEPT_PACE = 10.0  # it must keep up with thousands of weights
_COVARIANCE_FLOOR = 0.01


def fit_head(features: Array, loss: Loss, penalty: float, steps: int, start: Array | None = None) -> Array:
    """Minimise the loss, plus the penalty on how far the weights of standardised features move from `start`."""
    mean, scale = features.mean(axis=0), _deviation(features)
    start = np.zeros(len(mean) + 1) if start is None else start
    offset = outputs(features, start)

    def change(standard: Array) -> Array:
        weights = standard[:-1] / scale
        return np.append(weights, _INTERCEPT_PACE * standard[-1] - weights @ mean)

    def objective(standard: Array) -> tuple[float, Array]:
        value, slopes = loss(offset + outputs(features, change(standard)))
        gradient = (slopes.astype(np.float32) @ features - slopes.sum() * mean) / scale + penalty * standard[:-1]
        value += penalty / 2 * float(standard[:-1] @ standard[:-1])
        return value, np.append(gradient, _INTERCEPT_PACE * slopes.sum())

    found = optimize.minimize(objective, np.zeros(len(start)), jac=True, method="L-BFGS-B", options={"maxiter": steps})
    return np.asarray(start + change(found.x))


def outputs(features: Array, head: Array) -> Array:
    return np.asarray(features @ head[:-1].astype(np.float32) + head[-1], float)


def bag_loss(bags: Array, cancer: Array, weights: Array) -> Loss:
    """Judge each bag of rows by its mean odds, which its most suspicious rows decide.

    A cancer fragment holds benign tiles too, and these then cost nothing; in a benign one, the worst tile costs most.
    A few cancer fragments show no cancer at all, so missing one has a bounded cost.
    """
    bags = np.unique(bags, return_inverse=True)[1]
    sizes, is_cancer = np.bincount(bags), np.bincount(bags, cancer) > 0
    bag_weights = np.bincount(bags, _balanced(cancer, weights))

    def loss(log_odds: Array) -> tuple[float, Array]:
        odds = np.exp(np.clip(log_odds, -200, 200))
        sums = np.bincount(bags, odds)
        chance = sums / (sums + sizes)
        labelled = _WRONG_CANCER_LABELS + (1 - _WRONG_CANCER_LABELS) * chance
        costs = np.where(is_cancer, -np.log(labelled), np.log1p(sums / sizes))
        slopes = np.where(is_cancer, -(labelled - _WRONG_CANCER_LABELS) * (1 - chance) / labelled, chance)
        return float(bag_weights @ costs), (bag_weights * slopes / sums)[bags] * odds

    return loss


def logistic_loss(labels: Array, weights: Array) -> Loss:
    weights = _balanced(labels, weights)
    return lambda z: (weights @ (np.logaddexp(0, z) - labels * z), weights * (special.expit(z) - labels))


def squared_loss(targets: Array) -> Loss:
    return lambda z: (np.mean((z - targets) ** 2) / 2, (z - targets) / len(z))


def whitening(features: Array, ordinary: Array) -> nn.Linear:
    """Return the layer after which the `ordinary` rows' median mean square is 1, and unusual rows' is more."""
    mean, scale = features.mean(axis=0), _deviation(features)
    covariance = np.cov((features / scale).T) + _COVARIANCE_FLOOR * np.eye(len(mean))
    matrix = np.linalg.inv(np.linalg.cholesky(covariance)) / scale
    matrix /= np.sqrt(np.median(np.square((features[ordinary] - mean) @ matrix.T).mean(axis=1)))
    return linear(matrix, -matrix @ mean)


def linear(weights: Array, bias: Array) -> nn.Linear:
    layer = nn.Linear(weights.shape[1], weights.shape[0])
    layer.load_state_dict({"weight": torch.tensor(weights), "bias": torch.tensor(bias)})
    return layer


def _deviation(features: Array) -> Array:
    deviation = np.concatenate([part.std(axis=0) for part in np.array_split(features, 16, axis=1)])  # `std` copies
    return np.asarray(deviation + 0.1 * np.median(deviation))  # a feature that never fires must not be blown up


def _balanced(labels: Array, weights: Array) -> Array:
    """Give each class half of the weight."""
    return np.asarray(weights / np.where(labels, weights[labels].sum(), weights[~labels].sum()) / 2)
