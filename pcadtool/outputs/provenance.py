"""What produced a result, and the UIDs that follow from it."""

from __future__ import annotations

import hashlib
import json
import uuid
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from pcadtool import __version__
from pcadtool.geometry import Volume
from pcadtool.models.loader import Model

RESEARCH_NOTICE = "For research only. Not a medical device. Not verified by a physician."


@dataclass(frozen=True)
class Provenance:
    """`fingerprint` changes with the input, the models, the settings and the version, and nothing else."""

    case: str
    fingerprint: str
    models: dict[str, Model]
    settings: dict[str, Any]
    sources: dict[str, dict[str, Any]] = field(default_factory=dict)
    replaces: dict[str, Any] | None = None  # the result that was in the folder before

    def uid(self, *names: object) -> str:
        return derived_uid(self.fingerprint, *names)

    @property
    def parameters(self) -> list[str]:
        """Return the models and settings as short ASCII lines for DICOM."""
        models = [f"{role}={model.method} {model.digest[:12]}" for role, model in self.models.items()]
        return models + [f"{name}={value}" for name, value in self.settings.items() if value]

    def to_json(self) -> dict[str, Any]:
        return {
            "software": f"pcadtool {__version__}",
            "notice": RESEARCH_NOTICE,
            "fingerprint": self.fingerprint,
            "models": {r: {"name": m.name, "method": m.method, "sha256": m.digest} for r, m in self.models.items()},
            "settings": self.settings,
            "sources": self.sources,
            "replaces": self.replaces,
        }


def derived_uid(*names: object) -> str:
    return f"2.25.{uuid.uuid5(uuid.NAMESPACE_OID, '/'.join(map(str, ('pcadtool', *names)))).int}"


def fingerprint(volumes: Iterable[Volume | None], facts: object) -> str:
    digest = hashlib.sha256(json.dumps([__version__, facts], sort_keys=True, default=str).encode())
    for volume in filter(None, volumes):
        for array in (volume.array, volume.grid.origin_mm, volume.grid.axes, volume.grid.spacing_mm):
            digest.update(str(array.shape).encode())
            digest.update(array.tobytes())
    return digest.hexdigest()
