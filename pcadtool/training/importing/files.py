"""Read checkpoints and plans without running anything in them."""

from __future__ import annotations

import contextlib
import json
import pickle
import re
from collections import OrderedDict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch

from pcadtool.errors import ModelError, reason
from pcadtool.geometry import Array

_LFS_POINTER = b"version https://git-lfs"
_NUMBER_TYPE = re.compile(r"[biufU]\d{1,3}")
_NUMPY_MODULES = ("numpy.core.multiarray", "numpy._core.multiarray")  # before and since NumPy 2


def check_downloaded(path: Path) -> None:
    if not path.is_file():
        raise ModelError(f"{path} is missing; copy the model's whole folder")
    with path.open("rb") as stream:
        if stream.read(len(_LFS_POINTER)) == _LFS_POINTER:
            raise ModelError(
                f"{path} is a Git LFS pointer, not the file itself; install Git LFS and run `git lfs pull` in the clone"
            )


def read_json(path: Path) -> Any:
    with _reading(path):
        return json.loads(path.read_text(encoding="utf-8-sig"))


def read_pickle(path: Path) -> Any:
    """Return a pickle of containers and numbers, with NumPy's as Python's own."""
    with _reading(path), path.open("rb") as stream:
        return _plain(_DataUnpickler(stream).load())


def read_checkpoint(path: Path) -> Any:
    """Besides tensors, nnU-Net stores its training curves as NumPy numbers."""
    scalar, array = np.float64().__reduce__()[0], np.empty(0).__reduce__()[0]
    allowed: list[Any] = [np.dtype, np.ndarray, *{type(np.dtype(code)) for code in "?bhilqBHILQefd"}]
    allowed += [(f, f"{module}.{f.__name__}") for f in (scalar, array) for module in _NUMPY_MODULES]  # type: ignore[union-attr]
    with _reading(path), torch.serialization.safe_globals(allowed):
        return torch.load(path, map_location="cpu", weights_only=True)


def weights_of(state: dict[str, Any]) -> dict[str, Array]:
    """Distributed and compiled training put a prefix before the names."""
    return {re.sub(r"^(module\.|_orig_mod\.)+", "", name): tensor.float().numpy() for name, tensor in state.items()}


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[None]:
    check_downloaded(path)
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:  # a damaged pickle can raise anything
        if code := re.search(r"GLOBAL ([\w.]+)", str(error)):
            raise ModelError(
                f"{path} asks to run {code[1]}, which is never done; save it again with only weights and numbers"
            ) from error
        raise ModelError(f"{path} is damaged ({reason(error)[:80]}); download or copy it again") from error


class _Stored:
    """Stands in for one of NumPy's types or arrays, so that a file's bytes reach NumPy only as numbers."""

    def __init__(self, *arguments: Any) -> None:
        self.arguments, self.state = arguments, None

    def __setstate__(self, state: Any) -> None:
        self.state = state


def _numbers(content: bytes, kind: _Stored, shape: tuple[int, ...] = (), order: str = "C") -> Any:
    if not _NUMBER_TYPE.fullmatch(kind.arguments[0]):
        return None
    dtype = np.dtype(kind.arguments[0]).newbyteorder(kind.state[1] if kind.state else "=")
    return np.frombuffer(content, dtype).reshape(shape, order="F" if order == "F" else "C").tolist()


class _DataUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        match module.partition(".")[0], name:
            case "collections", "OrderedDict":
                return OrderedDict
            case "numpy", "dtype" | "ndarray" | "_reconstruct":
                return _Stored
            case "numpy", "scalar":
                return lambda kind, content: _numbers(content, kind)
            case "numpy", "_frombuffer":
                return _numbers
        raise pickle.UnpicklingError(f"GLOBAL {module}.{name}")


def _plain(value: Any) -> Any:
    if isinstance(value, _Stored) and value.state:
        _, shape, kind, fortran, content = value.state
        return _numbers(content, kind, shape, "F" if fortran else "C")
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    return [_plain(item) for item in value] if isinstance(value, list | tuple) else value
