"""Fit Vos's candidate thresholds and two discriminants."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
from scipy import special, stats
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from pcadtool.errors import InputError
from pcadtool.geometry import Array
from pcadtool.models.card import Json
from pcadtool.mri.methods import blob
from pcadtool.mri.methods.scores import logit
from pcadtool.training.examples import Example
from pcadtool.training.graphs import export_discriminant
from pcadtool.training.mri.cases import all_whole, common_channels, unpack
from pcadtool.training.mri.detector import DetectorTrainer
from pcadtool.training.mri.operating_point import Aim
from pcadtool.training.mri.selection import fisher_ratios, floating_forward, left_out_auc
from pcadtool.training.trainer import Fit


class BlobTrainer(DetectorTrainer):
    method = "blob"
    summary = "Vos et al. 2012: dark blobs on ADC, quartiles in a sphere around each, and two linear discriminants."
    # The last point of the paper's FROC curve. Small cancers are found only at such a cost.
    defaults = {"classifier": "lda"} | Aim(sensitivity=0.88, false_positives=5.0)._asdict()
    choices = {"classifier": ("lda", "peak")}
    quantitative = True

    def fit(self, examples: Sequence[Example], fit: Fit) -> Json:
        available = common_channels(examples, ("t2w", "t2", "adc", "dce", "t1"))
        if "t2" in available and "t2w" in available:
            available.remove("t2w")  # it only stands in for the T2 map
        names = [name for name, (_, _, source) in blob.PERCENTILES.items() if source in available]
        nine, dimensions = [*names, "peak", "neighbourhood", "squelch"], 3 if all_whole(examples) else 2
        peaks = {}
        for done, example in enumerate(examples, 1):
            prepared, lesions = unpack(example)
            found = blob.find_peaks(prepared, dimensions, names)
            peaks[example.path] = found.features | {"cancer": lesions[tuple(found.index.T)] > 0}
            fit.advance(0.5 * done / len(examples))

        def fit_part(part: Sequence[Example], folder: Path) -> Json:
            features = {name: np.concatenate([peaks[e.path][name] for e in part]) for name in peaks[part[0].path]}
            patients = np.concatenate([np.full(len(peaks[e.path]["peak"]), e.case.patient) for e in part])
            return {"dimensions": dimensions, "features": nine} | self._classifiers(features, patients, nine, folder)

        return self.fit_and_calibrate(examples, fit, available, fit_part, blob.scores)

    def _classifiers(self, features: dict[str, Array], patients: Array, known: list[str], folder: Path) -> Json:
        cancer = features.pop("cancer")
        # The paper's thresholds, 1 and 0.1, are on a scale that it does not give; their ratio is kept.
        min_peak = 0.5 * float(np.percentile(features["peak"][cancer], 5)) if cancer.any() else 0.0
        parameters: Json = {"min_peak": min_peak, "min_squelch": 0.1 * min_peak}
        keep = blob.selected(features, parameters)
        keep |= (keep & ~cancer).sum() < 5  # with hardly any false candidate left, learn from all peaks
        features, cancer, patients = (
            {name: values[keep] for name, values in features.items()},
            cancer[keep],
            patients[keep],
        )
        if min(cancer.sum(), (~cancer).sum()) < 2:
            raise InputError("too few lesions show as dark blobs on ADC to fit this method; add cases")
        names = (
            ["peak"] if self.options["classifier"] == "peak" else [name for name in known if np.ptp(features[name]) > 0]
        )
        parameters["transforms"] = {name: _transform(features[name]) for name in names}
        table = blob.box_cox(features, parameters["transforms"], names).astype(float)
        table += np.random.default_rng(0).normal(0, 1e-3, table.shape)  # a discriminant needs some spread in a class

        def discriminant(stage: str, columns: Sequence[int], rows: Array) -> Array:
            fitted = LinearDiscriminantAnalysis().fit(table[rows][:, columns], cancer[rows])
            export_discriminant(fitted, table[:, columns], folder / f"{stage}.onnx")
            parameters[stage] = [names[column] for column in columns]
            return logit(fitted.predict_proba(table[:, columns])[:, 1])

        everything = np.ones(len(table), bool)
        first = discriminant("first", np.argsort(-fisher_ratios(table, cancer))[:2].tolist(), everything)
        parameters["first_floor"] = min(float(first[cancer].min()) - 1e-3, 0.0)  # a likely cancer always passes
        kept = first >= parameters["first_floor"]
        kept = kept if (~cancer[kept]).sum() > len(names) else everything  # the second stage needs both classes
        merit = partial(_merit, table[kept], cancer[kept], patients[kept])
        discriminant("second", floating_forward(len(names), merit), kept)
        return parameters


def _merit(table: Array, cancer: Array, patients: Array, columns: Sequence[int]) -> float:
    return left_out_auc(table[:, list(columns)], cancer, patients)


def _transform(values: Array) -> list[float]:
    shift = max(0.01 * np.ptp(values) - values.min(), 0.0)
    power = float(np.clip(stats.boxcox_normmax(values + shift, method="mle"), -2, 2))
    transformed = special.boxcox(values + shift, power)
    return [float(shift), power, float(transformed.mean()), float(transformed.std())]
