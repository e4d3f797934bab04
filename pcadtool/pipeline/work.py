"""A case that has been read, and is yet to be computed."""

from __future__ import annotations

import hashlib
import json
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Generic, TypeVar

import msgspec
import numpy as np
from pydicom import Dataset

from pcadtool import __version__
from pcadtool.geometry import Volume
from pcadtool.results.identity import Evidence, Identity, pixel_digest
from pcadtool.results.provenance import Provenance
from pcadtool.results.result import Result
from pcadtool.store.identity import Claim

Kind_co = TypeVar("Kind_co", bound=Result, covariant=True)


@dataclass
class Stopwatch:
    seconds: dict[str, float] = field(default_factory=dict)  # by stage
    _started: float = field(default_factory=time.perf_counter)

    def lap(self, stage: str) -> None:
        self.seconds[stage] = time.perf_counter() - self._started - sum(self.seconds.values())


@dataclass(frozen=True)
class Work(Generic[Kind_co]):
    """It knows enough to tell whether its result is already there."""

    identity: Identity
    evidence: Evidence
    provenance: Provenance
    header: Dataset | None
    compute: Callable[[Stopwatch], Kind_co]

    @property
    def claim(self) -> Claim:
        return Claim.of(self.identity, self.evidence, self.header)


def fingerprint(facts: object, volumes: Iterable[Volume | None] = ()) -> str:
    return _digest([__version__, facts, placed_digest([*filter(None, volumes)])])


def placed_digest(volumes: Sequence[Volume], pixels: Sequence[str] = ()) -> str:
    """Identify images with their positions, in any release. Give `pixels` if their `pixel_digest`s are at hand."""
    # Rounding keeps a library's last digit out of it.
    places = [np.vstack([v.grid.origin_mm, v.grid.axes, v.grid.spacing_mm]).round(4) + 0.0 for v in volumes]
    parts = zip(pixels or map(pixel_digest, volumes), volumes, places, strict=True)
    return _digest([(digest, volume.grid.shape, place.tolist()) for digest, volume, place in parts])


def _digest(content: object) -> str:
    return hashlib.sha256(json.dumps(msgspec.to_builtins(content, enc_hook=str), sort_keys=True).encode()).hexdigest()
