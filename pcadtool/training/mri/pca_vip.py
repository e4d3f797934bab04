"""Rank Ginsburg's features, fit a classifier per zone, and report how stable the choice is."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import KBinsDiscretizer, StandardScaler

from pcadtool.geometry import Array
from pcadtool.models.card import Json
from pcadtool.mri.features.intensity import landmarks, mean_landmarks
from pcadtool.mri.features.texture import PAPER_PIXEL_MM
from pcadtool.mri.methods import pca_vip as method
from pcadtool.outputs.pages import render
from pcadtool.training.examples import Example
from pcadtool.training.graphs import export_classifier
from pcadtool.training.mri import selection
from pcadtool.training.mri.cases import common_channels, sample_voxels, unpack
from pcadtool.training.mri.detector import DetectorTrainer
from pcadtool.training.mri.operating_point import Aim
from pcadtool.training.trainer import REPORT, Fit

_MAX_VOXELS = 100_000
_MIN_ZONE_VOXELS = 20
_STABILITY_VOXELS = 3000
_HISTOGRAM_BINS = 16
_AIM = Aim(sensitivity=0.88, false_positives=8.0)  # small cancers are found only at such a cost


class PcaVipTrainer(DetectorTrainer):
    method = "pca-vip"
    summary = "Ginsburg et al. 2015: texture features ranked by PCA-VIP, and a classifier for each zone on the best."
    defaults = {"classifier": "logistic", "features": 10, "repeats": 30} | _AIM._asdict()
    choices = {"classifier": ("logistic", "bayes")}
    quantitative = True

    def fit(self, examples: Sequence[Example], fit: Fit) -> Json:
        usable = [example for example in examples if example.facts["outlined"]]
        sequences = common_channels(usable, ("t2w", "adc", "dce"))
        standards = {
            name: mean_landmarks([landmarks(*method.corrected(unpack(e)[0], name), method.LANDMARKS) for e in usable])
            for name in sequences
            if name != "dce"
        }
        names, rng, samples = method.feature_names(sequences), np.random.default_rng(fit.seed), {}
        per_case = min(200, _MAX_VOXELS // len(usable) + 1)
        for done, example in enumerate(usable, 1):
            samples[example.path] = sample_voxels(
                [unpack(example)],
                lambda p: np.column_stack(
                    [method.features(p, names, standards, PAPER_PIXEL_MM), method.zone_of_voxels(p)]
                ).astype(np.float32),
                rng,
                benign_share=per_case / example.arrays()["search"].sum(),
                per_case=per_case,
            )
            fit.advance(0.5 * done / len(usable))

        def voxels(part: Sequence[Example], label: int) -> tuple[Array, Array]:
            rows, cancer = (np.concatenate(arrays) for arrays in zip(*(samples[e.path] for e in part), strict=True))
            own = rows[:, -1] == label
            # A zone with next to no cancer in the cohort borrows the whole gland's voxels.
            own = own if min(cancer[own].sum(), (~cancer[own]).sum()) >= _MIN_ZONE_VOXELS else np.ones_like(own)
            return rows[own, :-1], cancer[own]

        def fit_part(part: Sequence[Example], folder: Path) -> Json:
            selected = {}
            for zone, label in method.ZONES.items():
                table, cancer = voxels(part, label)
                best = self._best(table, cancer)
                fitted = classifier(self.options["classifier"]).fit(table[:, best], cancer)
                export_classifier(fitted, table[:, best], folder / f"{zone}.onnx")
                selected[zone] = [names[index] for index in best]
            return {"landmarks": standards, "selected": selected, "window_step_mm": PAPER_PIXEL_MM}

        report = {}
        for zone, label in method.ZONES.items():
            thirds = (voxels(_two_thirds(usable, rng), label) for _ in range(max(self.options["repeats"], 2)))
            report[zone] = _ranking(*voxels(usable, label), names) | {"jaccard": self._stability(thirds)}
        (fit.folder / REPORT).write_bytes(render("selection.html", report=report))
        return self.fit_and_calibrate(examples, fit, sequences, fit_part, method.scores) | {"selection": report}

    def _best(self, table: Array, cancer: Array) -> list[int]:
        return [int(index) for index in np.argsort(-selection.pca_vip(table, cancer)[0])[: self.options["features"]]]

    def _stability(self, cohorts: Iterable[tuple[Array, Array]]) -> dict[str, float]:
        by_vip, by_mrmr = [], []
        for table, cancer in cohorts:
            by_vip.append(self._best(table, cancer))
            step = len(table) // _STABILITY_VOXELS + 1
            by_mrmr.append(selection.mrmr(table[::step], cancer[::step], len(by_vip[-1])))
        return {"PCA-VIP": round(selection.mean_jaccard(by_vip), 3), "mRMR": round(selection.mean_jaccard(by_mrmr), 3)}


def classifier(name: str) -> Pipeline:
    if name == "logistic":
        return make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
    # Naive Bayes with a histogram as each density: every feature puts one count into one of its bins.
    bins = KBinsDiscretizer(_HISTOGRAM_BINS, encode="onehot-dense", strategy="kmeans", random_state=0)
    return make_pipeline(bins, MultinomialNB())


def _two_thirds(examples: Sequence[Example], rng: np.random.Generator) -> list[Example]:
    """Draw two thirds of the patients with cancer, and of those without."""
    drawn: set[str] = set()
    for positive in (True, False):
        patients = sorted({example.case.patient for example in examples if example.facts["positive"] == positive})
        drawn.update(rng.permutation(patients)[: -(-2 * len(patients) // 3)])
    return [example for example in examples if example.case.patient in drawn]


def _ranking(table: Array, cancer: Array, names: Sequence[str]) -> Json:
    scores, dimension = selection.pca_vip(table, cancer)
    sequences = np.array([name.split(".")[0] for name in names])
    return {
        "dimension": dimension,
        "ranking": {names[index]: round(float(scores[index]), 3) for index in np.argsort(-scores)[:20]},
        "shares": {
            str(s): round(float(np.sum(scores[sequences == s] ** 2) / len(names)), 3) for s in np.unique(sequences)
        },
    }
