"""Fit the default slide model: linear heads for cancer, grade and glands, on an encoder that stays frozen."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import nn

from pcadtool.errors import InputError, UsageError
from pcadtool.geometry import Array
from pcadtool.inputs.cases import Case
from pcadtool.models.card import Card, Json, Option
from pcadtool.models.loader import Model, bundled_model, onnx_function
from pcadtool.results.terms import NOT_ASSESSED
from pcadtool.slides.marks import Thresholds
from pcadtool.slides.methods.default import NOVELTY_FEATURES
from pcadtool.slides.scan import CELL_UM
from pcadtool.training.descent import export, load_weights
from pcadtool.training.examples import Arrays, Example, Facts, leave_out, short_hash, split_by_patient
from pcadtool.training.slides import heads
from pcadtool.training.slides.encoder import published_encoder
from pcadtool.training.slides.imported import NORMALISATIONS, imported_encoder
from pcadtool.training.slides.thresholds import LEAST_SLIDES, Scored, fitted_thresholds, with_faint
from pcadtool.training.slides.tiles import MEASURED_TILES, SlideTrainer, detected, laboratory
from pcadtool.training.slides.views import Network, gland_features, mean_features, tile_features
from pcadtool.training.trainer import Fit

_ENCODER = ("early", "late")
_HIGH_GRADE = {"3": False, "4": True, "5": True}
_CANCER_PENALTY, _GRADE_PENALTY, _SCREEN_PENALTY, _GLAND_PENALTY = 4.0, 1.0, 0.05, 0.01
_CANCER_GAIN = 1.7  # a heavy penalty carries over to other laboratories, but leaves the odds too timid
_THRESHOLDS, _FITTED = ("threshold", "equivocal", "faint"), "fitted"
_USUAL_THRESHOLDS = with_faint(0.6, 0.25)
_THRESHOLD_FOLDS, _THRESHOLD_SLIDES = 3, 100  # the most of each class that are scored
_MAX_VIEWS, _MAX_GLAND_FIELDS = 48_000, 100  # of a cohort, which bounds memory
_TILE_CELLS_RANGE = 4, 64
_LEAST_NOVELTY_VIEWS = 5 * NOVELTY_FEATURES


class _Views(NamedTuple):
    """A row for each view of a tile. A bag is one case's views of one class, either all changed or all not.

    An imported encoder has no `early` features; they are then the first of its `late` ones.
    """

    early: Array
    late: Array
    cancer: Array
    changed: Array
    bag: Array
    weight: Array
    graded: Array
    high_grade: Array


class SlideDefaultTrainer(SlideTrainer):
    method = "slide-default"
    summary = "Linear heads for cancer, grade and glands, on a frozen 8-bit ConvNeXt at 1.4 µm per pixel."
    defaults = {
        **SlideTrainer.defaults,
        "steps": 50,
        **dict.fromkeys(_THRESHOLDS, _FITTED),
        "pretrained": "bundled",
        "encoder": "",
        "encoder_mpp": 0.5,
        "normalisation": "stated",
    }
    choices = {
        **SlideTrainer.choices,
        "pretrained": ("bundled", "download"),
        "normalisation": ("stated", *NORMALISATIONS),
    }
    starts_from = ("slide-default",)

    def __init__(
        self, options: Mapping[str, str], lesion_segments: Sequence[str] = (), trust_reader: bool = False
    ) -> None:
        super().__init__(options, lesion_segments, trust_reader)
        if name := self.options["encoder"]:
            graph, self.tile_px = imported_encoder(name, self.options["normalisation"])
            self._graphs = {"encoder": graph}
            self.tile_cells = round(self.tile_px * self.options["encoder_mpp"] / CELL_UM)
            if not _TILE_CELLS_RANGE[0] <= self.tile_cells <= _TILE_CELLS_RANGE[1]:
                raise UsageError("--set encoder_mpp: tiles must be 45 to 700 µm wide; give micrometres per pixel")
        elif stray := sorted({"encoder_mpp", "normalisation"} & {*options}):
            raise UsageError(f"--set {stray[0]} describes an encoder; add --set encoder=NAME")
        elif self.options["pretrained"] == "download":
            self._graphs = published_encoder()
        else:
            self._graphs = {name: bundled_model(self.method).files[f"{name}.onnx"] for name in _ENCODER}

    def _option(self, name: str, text: str) -> Option:
        if name == "encoder" or (name in _THRESHOLDS and text == _FITTED):
            return text
        if name not in _THRESHOLDS:
            return super()._option(name, text)
        with contextlib.suppress(ValueError):
            if 0 < float(text) < 1:
                return float(text)
        raise UsageError(f"--set {name}={text}: give a probability like 0.5, or {_FITTED}")

    @property
    def usual_start(self) -> str | None:
        return "bundled" if self.options["pretrained"] == "bundled" and not self.options["encoder"] else None

    @property
    def recipe(self) -> str:
        return f"slide features {self.tile_cells} {hashlib.sha256(b''.join(self._graphs.values())).hexdigest()}"

    @functools.cached_property
    def _networks(self) -> dict[str, Network]:
        return {name: onnx_function(graph, pooled=True) for name, graph in self._graphs.items()}

    def _describe(self, view: Array) -> Arrays:
        if encoder := self._networks.get("encoder"):
            features = encoder(view[None])[0]
            return {"early": features[:NOVELTY_FEATURES], "late": features}
        return mean_features(view, **self._networks)

    def prepare(self, case: Case) -> tuple[Arrays, Facts]:
        pattern = case.columns.get("gleason_pattern")
        if pattern and pattern not in _HIGH_GRADE:
            raise InputError(f"`gleason_pattern` is {pattern!r}; give 3, 4 or 5, or leave it empty if they are mixed")
        arrays, facts = super().prepare(case)
        if len(arrays["tiles"]):
            arrays |= tile_features(arrays["tiles"], self._describe)
        if facts["glands"] and self.options["encoder"]:  # one answer for a whole tile outlines no glands
            facts["glands"] = False
            del arrays["field"], arrays["field_glands"]
        if facts["glands"]:
            arrays |= gland_features(arrays["field"], arrays["field_glands"], self._networks["early"])
        arrays["tiles"] = arrays["tiles"][:MEASURED_TILES]
        return arrays, facts | {"high_grade": _HIGH_GRADE.get(pattern or "")}

    def fit(self, examples: Sequence[Example], fit: Fit) -> Json:
        if fit.start and fit.start.files.get("encoder.onnx") != self._graphs.get("encoder"):
            raise UsageError(f"model {fit.start.name} has another encoder; set the same one, or leave out --start-from")
        given = {name: self.options[name] for name in _THRESHOLDS if self.options[name] != _FITTED}
        scored = [] if {"threshold", "equivocal"} <= {*given} else self._held_out_scores(examples, fit.part(0, 2))
        found = fitted_thresholds(scored) if scored else Thresholds.of(fit.start) if fit.start else _USUAL_THRESHOLDS
        found = with_faint(found.positive, given["equivocal"]) if "equivocal" in given else found
        thresholds = dict(zip(_THRESHOLDS, found, strict=True)) | given | {"threshold_slides": len(scored)}
        fitted = {"channels": ["slide"], "parameters": thresholds | self._fit_heads(examples, fit.part(1, 2))}
        if self.options["encoder"]:
            mpp = self.tile_cells * CELL_UM / self.tile_px
            return fitted | {
                "summary": f"Linear heads on the frozen {Path(self.options['encoder']).name} at {mpp:.2g} µm per pixel."
            }
        return fitted

    def _held_out_scores(self, examples: Sequence[Example], fit: Fit) -> list[Scored]:
        """Score labelled slides as `detect` does, with heads fitted on other patients. Return none if they are few."""
        drawn = sorted(examples, key=lambda example: short_hash([fit.seed, example.digest]))
        classes = [[e for e in drawn if e.facts["label"] is label][:_THRESHOLD_SLIDES] for label in (False, True)]
        splits = list(leave_out(examples, split_by_patient(examples, _THRESHOLD_FOLDS, fit.seed)))
        if min(map(len, classes)) < LEAST_SLIDES or any(self.problems(seen) for seen, _ in splits):
            return []
        chosen, scored = {example.path for own in classes for example in own}, []
        for number, (seen, held_out) in enumerate(splits):
            with tempfile.TemporaryDirectory(dir=fit.folder) as name:
                parameters = self._fit_heads(seen, replace(fit.part(number, len(splits)), folder=Path(name)))
                files = {path.name: path.read_bytes() for path in Path(name).iterdir()}
            card = Card(method=self.method, channels=("slide",), parameters=parameters | {"threshold": 1.0})
            model = Model(fit.folder, card, files)
            for example in held_out:
                found = detected(example.case, model) if example.path in chosen else None
                if found and found.status != NOT_ASSESSED:
                    tissue_mm2 = sum(section.area_mm2 * section.levels for section in found.sections)
                    scored.append(Scored(example.facts["label"], found.score, tissue_mm2, laboratory(example.case)))
        return scored if len({slide.cancer for slide in scored}) == 2 else []

    def _fit_heads(self, examples: Sequence[Example], fit: Fit) -> Json:
        """Write all the ONNX files, and return the parameters that go with them."""
        views, steps = _views(examples), self.options["steps"]
        cancer, grade = _starting_heads(fit.start, "head", views.late)
        loss = heads.bag_loss(views.bag, views.cancer, views.weight)
        cancer = _CANCER_GAIN * heads.fit_head(views.late, loss, _CANCER_PENALTY, steps, cancer / _CANCER_GAIN)
        fit.advance(0.5)
        high = views.high_grade[views.graded]
        if has_grades := bool(high.any() and not high.all()):
            loss = heads.logistic_loss(high, views.weight[views.graded])
            grade = heads.fit_head(views.late[views.graded], loss, _GRADE_PENALTY, steps, grade)
        layers = {"head": _layer(cancer, grade)}
        fields = [example for example in examples if example.facts["glands"]][:_MAX_GLAND_FIELDS]
        if not self.options["encoder"]:
            layers["screen"] = _screen(views, cancer, fields, steps, fit.start)
        if has_novelty := len(views.early) >= _LEAST_NOVELTY_VIEWS:
            layers["novelty"] = heads.whitening(views.early[:, :NOVELTY_FEATURES], ~views.changed)
        for name, layer in layers.items():
            rows = views.late if name == "head" else views.early[:, : layer.in_features]
            export(layer, torch.from_numpy(rows[:4].copy()), fit.folder / f"{name}.onnx")
        for name, graph in self._graphs.items():
            (fit.folder / f"{name}.onnx").write_bytes(graph)
        tile = {"tile_cells": self.tile_cells, "tile_px": self.tile_px} if self.options["encoder"] else {}
        return {"glands": bool(fields), "grades": has_grades, "novelty": has_novelty} | tile


def _screen(views: _Views, cancer: Array, fields: Sequence[Example], steps: int, start: Model | None) -> nn.Linear:
    """Fit the two heads of the early features. The second finds glands.

    The first learns to foretell the cancer head, since labels are too coarse to say that a tile is surely benign.
    """
    screen, glands = _starting_heads(start, "screen", views.early)
    loss = heads.squared_loss(heads.outputs(views.late, cancer))
    screen = heads.fit_head(views.early, loss, _SCREEN_PENALTY, 2 * steps, screen)
    if fields:
        inside = np.concatenate([field.arrays()["in_gland"] for field in fields])
        cells = np.concatenate([field.arrays()["gland_features"] for field in fields], dtype=np.float32)
        glands = heads.fit_head(cells, heads.logistic_loss(inside, np.ones(len(inside))), _GLAND_PENALTY, steps, glands)
    return _layer(screen, glands)


def _views(examples: Sequence[Example]) -> _Views:
    """A case weighs the root of its number of tiles; half of that goes to the changed views."""
    cases, most = [], max(_MAX_VIEWS // 2 // len(examples), 1)
    for number, example in enumerate(e for e in examples if any(e.facts["tiles"])):
        arrays, high_grade = example.arrays(), example.facts["high_grade"]
        count, rows = len(arrays["labels"]), np.arange(len(arrays["tile"]))
        kept = np.append(rows[:count][:most], rows[count:][:most])
        cancer, changed = arrays["labels"][arrays["tile"][kept]], kept >= count
        cases.append(
            _Views(
                arrays["early"][kept],
                arrays["late"][kept],
                cancer,
                changed,
                4 * number + 2 * cancer + changed,
                np.sqrt(np.sum(~changed)) / np.bincount(changed)[changed.astype(int)],
                cancer & (high_grade is not None),
                np.full(len(cancer), bool(high_grade)),
            )
        )
    early, late, *others = zip(*cases, strict=True)
    features = (np.concatenate(parts, dtype=np.float32) for parts in (early, late))
    return _Views(*features, *map(np.concatenate, others))


def _starting_heads(start: Model | None, name: str, features: Array) -> Array:
    """Return the two heads that a file of the starting model holds, or zeros."""
    if start is None:
        return np.zeros((2, features.shape[1] + 1))
    if not (path := start.folder / f"{name}.onnx").exists():
        raise UsageError(f"model {start.name} has the network of release 0.2; leave out --start-from")
    layer = nn.Linear(features.shape[1], 2)
    load_weights(layer, path)
    return torch.column_stack([layer.weight, layer.bias]).detach().double().numpy()


def _layer(*fitted: Array) -> nn.Linear:
    rows = np.array(fitted)
    return heads.linear(rows[:, :-1], rows[:, -1])
