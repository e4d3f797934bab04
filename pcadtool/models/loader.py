"""Open and write models. Nothing is ever unpickled."""

from __future__ import annotations

import functools
import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

import msgspec
import numpy as np

from pcadtool.atomic import replace_file
from pcadtool.errors import ModelError, reason
from pcadtool.geometry import Array
from pcadtool.models.card import FORMAT, Card, Json, card_from_json, card_to_json
from pcadtool.threads import core_count

CARD = "card.json"
BUNDLED = Path(__file__).parent
Settings = TypeVar("Settings")


@dataclass(frozen=True, eq=False)
class Model:
    folder: Path
    card: Card
    files: dict[str, bytes] = field(repr=False)
    _networks: dict[str, Callable[[Array], Array]] = field(default_factory=dict, repr=False)

    @property
    def name(self) -> str:
        return self.card.name or self.folder.name

    @property
    def method(self) -> str:
        return self.card.method

    @property
    def channels(self) -> list[str]:
        return list(self.card.channels)

    @property
    def parameters(self) -> Json:
        return dict(self.card.parameters)

    @property
    def digest(self) -> str:
        """Identify everything that decides the model's output."""
        return self.card.sha256

    def settings(self, record: type[Settings]) -> Settings:
        """Return those of the parameters that `record` names."""
        try:
            return msgspec.convert(self.card.parameters, record)
        except msgspec.ValidationError as error:
            raise ModelError(f"model {self.name} is damaged ({reason(error)}); copy or train it again") from error

    def network(self, name: str, threads: int | None = None) -> Callable[[Array], Array]:
        """Return the function that `name`.onnx computes. Give `threads` if the caller shares out the cores itself."""
        if name not in self._networks:
            try:
                graph, pooled = self.files[f"{name}.onnx"], "slide" in self.channels
                self._networks[name] = onnx_function(graph, pooled=pooled, threads=threads)
            except Exception as error:  # onnxruntime's errors have no common base
                raise ModelError(
                    f"model {self.name}: {name}.onnx cannot be run ({reason(error)}); train it again"
                ) from error
        return self._networks[name]


def onnx_function(graph: bytes, *, pooled: bool = False, threads: int | None = None) -> Callable[[Array], Array]:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads or core_count()
    options.log_severity_level = 3
    options.enable_cpu_mem_arena = pooled  # it pays off only over many large runs
    options.enable_mem_pattern = False  # it would reserve memory anew for every image size
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
    return lambda array: session.run(None, {"input": np.ascontiguousarray(array, np.float32)})[-1]


def bundled_model(name: str) -> Model:
    return load_model(BUNDLED / name)


def load_model(folder: Path) -> Model:
    """Open a model, once per process and version of its card."""
    try:
        text = (folder / CARD).read_bytes()
    except OSError as error:
        raise ModelError(f"model {folder} has no readable {CARD}; name a folder that `pcadtool train` wrote") from error
    return _load(folder, text)


@functools.lru_cache(maxsize=8)
def _load(folder: Path, text: bytes) -> Model:
    try:
        content = json.loads(text)
        if content["format"] > FORMAT:
            raise ModelError(f"model {folder} has format {content['format']}, newer than {FORMAT}; upgrade pcadtool")
        card = card_from_json(content)
        files = {Path(name).name: (folder / Path(name).name).read_bytes() for name in card.files}
        if card.sha256 != _digest(card, files):
            raise ValueError("its files do not match its checksum")
        return Model(folder, _migrated(card), files)
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise ModelError(f"model {folder} is damaged ({reason(error)}); copy or train it again") from error


def _migrated(card: Card) -> Card:
    """Give an earlier `default` today's parameters, with which it computes the map that it always did."""
    if card.method != "default" or card.format > 2:
        return card
    *weights, intercept = card.parameters["calibration"]
    if card.format == 1:  # it calibrated the mean of trees and networks, and nothing else
        weights = [weights[0] / 2, weights[0] / 2, 0, 0]
    changed = {"calibration": [*weights[:3], intercept], "gland_size_weight": weights[3]}
    return msgspec.structs.replace(card, parameters=card.parameters | changed)


def write_card(folder: Path, card: Card) -> None:
    """Complete a folder of ONNX files as a model."""
    files = {path.name: path.read_bytes() for path in sorted(folder.glob("*.onnx"))}
    # The checksum is of the parameters as they will be read back.
    card = msgspec.structs.replace(card, parameters=json.loads(json.dumps(card.parameters)), files=tuple(files))
    content = card_to_json(card) | {"sha256": _digest(card, files)}
    replace_file(folder / CARD, (json.dumps(content, indent=1, ensure_ascii=False, allow_nan=False) + "\n").encode())


def _digest(card: Card, files: dict[str, bytes]) -> str:
    digest = hashlib.sha256(json.dumps([card.method, card.channels, card.parameters], sort_keys=True).encode())
    for name in sorted(files):
        digest.update(files[name])
    return digest.hexdigest()
