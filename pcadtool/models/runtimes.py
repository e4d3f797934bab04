"""Run large networks with the fastest library that is installed."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType
from typing import Literal

import numpy as np

from pcadtool.geometry import Array
from pcadtool.models.loader import BUNDLED, onnx_function
from pcadtool.threads import core_count

Precision = Literal["float32", "bfloat16"]
_CUDA = "CUDAExecutionProvider"


@dataclass(frozen=True)
class Runtime:
    library: Literal["onnxruntime", "OpenVINO"]
    device: Literal["CPU", "GPU"]
    precision: Precision = "float32"

    def __str__(self) -> str:
        return f"{self.library} on the {self.device}, in {self.precision}"

    def load(self, graph: bytes) -> Callable[[Array], Array]:
        """Return the function that an ONNX graph computes. Its next call may overwrite what it returned."""
        if self.library == "onnxruntime":
            return _on_cuda(graph) if self.device == "GPU" else onnx_function(graph, pooled=True)
        openvino = _openvino()
        assert openvino
        core = openvino.Core()
        options = {"INFERENCE_PRECISION_HINT": "bf16" if self.precision == "bfloat16" else "f32"}
        if self.device == "CPU":
            # Pinned, every worker's threads would crowd onto the same cores.
            options |= {"INFERENCE_NUM_THREADS": str(core_count()), "ENABLE_CPU_PINNING": "NO"}
        request = core.compile_model(core.read_model(graph), self.device, options).create_infer_request()
        return lambda array: request.infer(np.ascontiguousarray(array, np.float32), True, True)[0]


@functools.cache
def best_runtime(*, bfloat16: bool = False) -> Runtime:
    """`bfloat16` allows that precision, on a processor that has it."""
    if _has_cuda():
        return Runtime("onnxruntime", "GPU")
    if not (openvino := _openvino()):
        return Runtime("onnxruntime", "CPU")
    core = openvino.Core()
    # A processor's built-in graphics are no faster than its cores.
    if "GPU" in core.available_devices and core.get_property("GPU", "DEVICE_TYPE").name == "DISCRETE":
        return Runtime("OpenVINO", "GPU")
    has_bfloat16 = "BF16" in core.get_property("CPU", "OPTIMIZATION_CAPABILITIES")
    return Runtime("OpenVINO", "CPU", "bfloat16" if bfloat16 and has_bfloat16 else "float32")


def _openvino() -> ModuleType | None:
    """Import OpenVINO without its model converter, which reports every import to a server."""
    converter = "openvino.tools.ovc"
    blocked = sys.modules.setdefault(converter, None) is None  # type: ignore[arg-type]
    try:
        import openvino
    except ImportError:
        return None
    finally:
        if blocked:
            del sys.modules[converter]
    return openvino  # type: ignore[no-any-return]


def _has_cuda() -> bool:
    """A GPU build lists its provider even on a machine with no GPU, so only a session can tell."""
    import onnxruntime

    if _CUDA not in onnxruntime.get_available_providers():
        return False
    return _CUDA in onnxruntime.InferenceSession(BUNDLED / "anatomy/anatomy.onnx", providers=[_CUDA]).get_providers()


def _on_cuda(graph: bytes) -> Callable[[Array], Array]:
    import onnxruntime

    session = onnxruntime.InferenceSession(graph, providers=[(_CUDA, {"use_tf32": "0"})])
    return lambda array: session.run(None, {"input": np.ascontiguousarray(array, np.float32)})[0]
