"""A model's card: what it is, what it was fitted on, and how well it did."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Literal

import msgspec

from pcadtool import __version__
from pcadtool.results.mri import Suspicion, Tally

FORMAT = 4
Json = dict[str, Any]
Option = int | float | str


class Figure(msgspec.Struct, frozen=True):
    """A metric with its 95% interval, and what it was counted on."""

    value: float
    ci95: tuple[float, float] | None
    counts: dict[str, int]


class Contest(msgspec.Struct, frozen=True, kw_only=True):
    adapted: float
    start: float
    difference_ci95: tuple[float, float] | None
    p: float | None = None


class Comparison(msgspec.Struct, frozen=True, kw_only=True):
    """An adapted model against the one that it started from, on the same patients. The first metric decides."""

    winner: Literal["adapted", "start", "neither"]
    metrics: dict[str, Contest]


class Validation(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Figures on held-out patients. In the file, each stands beside the other keys, under its name."""

    method: str = ""
    cases: int
    patients: int
    figures: dict[str, Figure] = {}
    suspicion: dict[Suspicion, Tally] = {}
    refused_cases: int = 0
    caution: str = ""
    groups: dict[str, Validation] = {}


class Fitting(msgspec.Struct, frozen=True, kw_only=True):
    """How a model was fitted. It names no patient and no folder."""

    cohorts: tuple[str, ...]
    cases: int
    patients: int
    seed: int
    options: dict[str, Option]
    started_from: str | None = None
    required: tuple[str, ...] = ()
    left_out: int = 0  # cases that could not be used


class Card(msgspec.Struct, frozen=True, kw_only=True):
    """`parameters` and `selection` are each method's own."""

    format: int = FORMAT
    written_by: str = f"pcadtool {__version__}"
    method: str
    summary: str = ""
    channels: tuple[str, ...]
    parameters: Json
    selection: Json | None = None
    files: tuple[str, ...] = ()
    sha256: str = ""
    name: str = ""
    data: str = ""
    credit: str = ""
    terms: str = ""
    limits: str = ""
    training: Fitting | None = None
    validation: Validation | None = None
    against_start: Comparison | None = None


def card_from_json(content: Json) -> Card:
    validation = content.get("validation")
    return msgspec.convert(content | {"validation": validation and _nested(validation)}, Card)


def card_to_json(card: Card) -> Json:
    content: Json = msgspec.to_builtins(card)
    return content | {"validation": card.validation and _flat(content["validation"])}


def _nested(stored: Mapping[str, Any]) -> Json:
    figures = {
        name: entry | {"counts": {unit: n for unit, n in entry.items() if unit not in Figure.__struct_fields__}}
        for name, entry in stored.items()
        if name not in Validation.__struct_fields__
    }
    groups = {name: _nested(group) for name, group in stored.get("groups", {}).items()}
    return {**stored, "figures": figures, "groups": groups}


def _flat(nested: Json) -> Json:
    for name, figure in nested.pop("figures", {}).items():
        counts = figure.pop("counts")
        nested[name] = figure | counts
    return nested | ({"groups": {name: _flat(g) for name, g in nested["groups"].items()}} if "groups" in nested else {})
