"""Write a U-Net's weights as an ONNX graph, layer by layer. The weights' shapes give the channels and kernels."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper

from pcadtool.errors import ModelError, reason
from pcadtool.geometry import Array

_OPSET, _IR_VERSION = 17, 8
_MAX_BYTES = 2**31 - 2**20  # of one ONNX file


class Exported(NamedTuple):
    graph: bytes
    gflop: float
    largest_tensor: int


class Layers:
    """Each method adds a layer, and returns the name of its output. Graphs map (1, channel, ...) to logits.

    A 2D network is given a patch of one slice, so that all graphs have three axes.
    """

    def __init__(
        self, weights: Mapping[str, Array], patch: Sequence[int], dimensions: int, slope: float, epsilon: float
    ) -> None:
        self.unused, self.patch, self.dimensions, self.slope = dict(weights), patch, dimensions, slope
        self.nodes: list[onnx.NodeProto] = []
        self.widths = {"input": patch[-1]}
        self.tensors = [numpy_helper.from_array(np.array(epsilon, np.float32), "epsilon")]
        self.tensors += [numpy_helper.from_array(np.array([2]), "slice axis")] * (dimensions == 2)
        self.input = self.add("Squeeze", "input", "slice axis") if dimensions == 2 else "input"

    def add(self, operation: str, *inputs: str, **attributes: Any) -> str:
        output = f"{operation} {len(self.nodes)}"
        self.nodes.append(helper.make_node(operation, inputs, [output], output, **attributes))
        width, stride = self.widths.get(inputs[0], 1), attributes.get("strides", [1])[-1]
        self.widths[output] = width * stride if operation == "ConvTranspose" else math.ceil(width / stride)
        return output

    def has(self, layer: str) -> bool:
        return f"{layer}.weight" in self.unused

    def convolution(self, x: str, layer: str, stride: Sequence[int] | None = None) -> str:
        pads = [(size - 1) // 2 for size in self._kernel(layer)]
        return self.add("Conv", x, *self._parameters(layer), pads=pads * 2, strides=stride or [1] * self.dimensions)

    def upsampling(self, x: str, layer: str, skip: str) -> str:
        stride = self._kernel(layer)
        return self.add("Concat", self.add("ConvTranspose", x, *self._parameters(layer), strides=stride), skip, axis=1)

    def normalised(self, x: str, layer: str, norm: str, stride: Sequence[int] | None = None) -> str:
        """Return a convolution with instance normalisation, which undoes any bias.

        The runtimes' own operator adds a million voxels up one by one, which moves logits by 0.01 in float32.
        """
        self.unused.pop(f"{layer}.conv.bias", None)
        x = self.convolution(x, f"{layer}.conv", stride)
        gain, offset = self._parameters(f"{layer}.{norm}", shape=[1, -1] + [1] * self.dimensions)
        mean = self._mean(x)
        deviation = self.add("Sub", x, mean)
        variance = self.add("Add", self._mean(self.add("Mul", deviation, deviation)), "epsilon")
        scale = self.add("Div", gain, self.add("Sqrt", variance))
        return self.add("Add", self.add("Mul", x, scale), self.add("Sub", offset, self.add("Mul", mean, scale)))

    def activated(self, x: str) -> str:
        return self.add("LeakyRelu", x, alpha=self.slope)

    def stack(self, x: str, layers: str, norm: str, stride: Sequence[int] | None = None) -> str:
        """Return the convolutions `layers`.0, `layers`.1 and so on. The first one strides."""
        index = 0
        while index == 0 or self.has(f"{layers}.{index}.conv"):
            x = self.activated(self.normalised(x, f"{layers}.{index}", norm, None if index else stride))
            index += 1
        return x

    def export(self, logits: str, channels: int, outputs: int) -> Exported:
        """Refuse a network with weights that no layer took: it is not the one that we built."""
        if self.unused:
            raise unknown_architecture(f"it has a layer {min(self.unused)}")
        if sum(len(tensor.raw_data) for tensor in self.tensors) > _MAX_BYTES:
            raise ModelError("the network has over 2 GB of weights; train a smaller one")
        if self.dimensions == 2:
            logits = self.add("Unsqueeze", logits, "slice axis")
        first, last = (
            helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1, count, *self.patch])
            for name, count in (("input", channels), (logits, outputs))
        )
        model = helper.make_model(
            helper.make_graph(self.nodes, "nnU-Net", [first], [last], self.tensors),
            opset_imports=[helper.make_opsetid("", _OPSET)],
            ir_version=_IR_VERSION,
        )
        try:
            graph = onnx.shape_inference.infer_shapes(model, strict_mode=True).graph
        except onnx.shape_inference.InferenceError as error:
            raise ModelError(
                f"the weights do not fit the plans ({reason(error)[:120]}); use the plans that they were trained with"
            ) from error
        shapes = {
            value.name: [size.dim_value for size in value.type.tensor_type.shape.dim]
            for value in (*graph.input, *graph.value_info, *graph.output)
        }
        sizes = {tensor.name: math.prod(tensor.dims) for tensor in self.tensors}
        products = sum(
            sizes[node.input[1]] * math.prod(shapes[node.output[0] if node.op_type == "Conv" else node.input[0]][2:])
            for node in self.nodes
            if node.op_type.startswith("Conv")
        )
        return Exported(model.SerializeToString(), round(2e-9 * products, 3), max(map(math.prod, shapes.values())))

    def _mean(self, x: str) -> str:
        row = [1] * (self.dimensions - 1) + [self.widths[x]]
        return self.add("GlobalAveragePool", self.add("AveragePool", x, kernel_shape=row, strides=row))

    def _kernel(self, layer: str) -> list[int]:
        if not self.has(layer):
            raise unknown_architecture(f"it has no layer {layer}")
        return list(self.unused[f"{layer}.weight"].shape[2:])

    def _parameters(self, layer: str, shape: Sequence[int] | None = None) -> list[str]:
        self._kernel(layer)
        names = [name for name in (f"{layer}.weight", f"{layer}.bias") if name in self.unused]
        for name in names:
            if not np.isfinite(values := self.unused.pop(name)).all():
                raise ModelError(f"{name} holds values that are not numbers; use a checkpoint from before it diverged")
            self.tensors.append(numpy_helper.from_array(values.reshape(shape or values.shape), name))
        return names


def unknown_architecture(why: str) -> ModelError:
    return ModelError(
        f"the network is not nnU-Net's plain or residual U-Net ({why}); "
        "run it with its own code, and give its maps to `detect --probability`"
    )
