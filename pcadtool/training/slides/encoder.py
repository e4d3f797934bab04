"""Cut an ImageNet ConvNeXt down to the two 8-bit graphs that describe a tile. Their weights are never fitted here."""

from __future__ import annotations

import tempfile
import warnings
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn
from torch.jit._trace import TracerWarning

from pcadtool.errors import ModelError, reason
from pcadtool.geometry import Array
from pcadtool.models.loader import onnx_function
from pcadtool.slides.scan import TILE_PX

PRETRAINED = "timm/convnext_tiny.fb_in22k_ft_in1k"
IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # the mean and deviation of its colours
_MEAN, _DEVIATION = torch.tensor(IMAGENET)
_WIDTHS = (96, 192, 384)
_LATE_BLOCKS = 7  # of nine
_DESCRIBING_BLOCKS = (0, 2, 4, 6)
_LEAST_AGREEMENT = 0.98  # the correlation of 8-bit features with exact ones


class _Block(nn.Module):
    """All layers have the names of the published weights, and take (batch, row, column, channel)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv_dw, self.norm = nn.Conv2d(width, width, 7, padding=3, groups=width), nn.LayerNorm(width, 1e-6)
        self.mlp = nn.ModuleDict({"fc1": nn.Linear(width, 4 * width), "fc2": nn.Linear(4 * width, width)})
        self.gamma = nn.Parameter(torch.ones(width))

    def forward(self, values: Tensor) -> tuple[Tensor, Tensor]:
        """Return the output, and the wide layer inside, which tells tissues apart better."""
        wide = nn.functional.gelu(self.mlp["fc1"](self.norm(_convolve(self.conv_dw, values))))
        return values + self.gamma * self.mlp["fc2"](wide), wide


class _Stage(nn.Module):
    def __init__(self, inputs: int, width: int, depth: int) -> None:
        super().__init__()
        layers = [nn.LayerNorm(inputs, 1e-6), nn.Conv2d(inputs, width, 2, 2)] if inputs != width else []
        self.downsample, self.blocks = nn.ModuleList(layers), nn.ModuleList(_Block(width) for _ in range(depth))

    def forward(self, values: Tensor) -> tuple[Tensor, list[Tensor]]:
        if self.downsample:
            values = _convolve(self.downsample[1], self.downsample[0](values))
        wide_layers = []
        for block in self.blocks:
            values, wide = block(values)
            wide_layers.append(wide)
        return values, wide_layers


class _Early(nn.Module):
    """RGB from 0 to 1 in; features of every 8 x 8 pixels out, beginning with those that `_Late` reads."""

    def __init__(self) -> None:
        super().__init__()
        first, second, _ = _WIDTHS
        self.stem = nn.ModuleList([nn.Conv2d(3, first, 4, 4), nn.LayerNorm(first, 1e-6)])
        self.stages = nn.ModuleList([_Stage(first, first, 3), _Stage(first, second, 3)])

    def forward(self, pixels: Tensor) -> Tensor:
        values = self.stem[1](_convolve(self.stem[0], pixels))
        for stage in self.stages:
            values, wide_layers = stage(values)
        return torch.cat([values, wide_layers[-1]], -1)


class _Late(nn.Module):
    """The early features in; features of every 16 x 16 pixels out."""

    def __init__(self) -> None:
        super().__init__()
        self.stages = nn.ModuleDict({"2": _Stage(_WIDTHS[1], _WIDTHS[2], _LATE_BLOCKS)})

    def forward(self, early: Tensor) -> Tensor:
        wide_layers = self.stages["2"](early[..., : _WIDTHS[1]])[1]
        return torch.cat([wide_layers[block] for block in _DESCRIBING_BLOCKS], -1)


def published_encoder() -> dict[str, bytes]:
    """Fetch the published weights, and return the graphs `early` and `late`."""
    weights, graphs = dict(_published_weights()), {}
    # The first layer takes over the scaling of the colours, which would cost a tenth of the time.
    weights["stem.0.weight"] = weights["stem.0.weight"] / _DEVIATION[:, None, None]
    weights["stem.0.bias"] = weights["stem.0.bias"] - weights["stem.0.weight"].sum((2, 3)) @ _MEAN
    values = np.random.default_rng(0).random((1, TILE_PX, TILE_PX, 3), np.float32)
    for name, network in (("early", _Early()), ("late", _Late())):
        network.load_state_dict({key: weights[key] for key in network.state_dict()})
        graphs[name] = graph_of(network, values, PRETRAINED, eight_bits=True)
        values = onnx_function(graphs[name])(values)
    return graphs


def graph_of(network: nn.Module, example: Array, name: str, *, eight_bits: bool) -> bytes:
    """Return a network as ONNX for inputs of the example's size, after checking that it gives the same features."""
    from onnxruntime.quantization import quant_pre_process, quantize_dynamic

    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore", DeprecationWarning)
        warnings.simplefilter("ignore", TracerWarning)  # that the graph holds for one size only
        path, inputs = Path(folder, "exact.onnx"), torch.from_numpy(example)
        torch.onnx.export(network.eval(), (inputs,), str(path), input_names=["input"], opset_version=20, dynamo=False)
        if eight_bits:
            quant_pre_process(path, path, skip_optimization=True, skip_symbolic_shape=True, save_as_external_data=True)
            # With all 8 bits, sums would overflow on processors that lack VNNI.
            quantize_dynamic(path, path := path.with_stem("small"), ["MatMul"], per_channel=True, reduce_range=True)
        graph, expected = path.read_bytes(), network(inputs).numpy()
    agreement = np.corrcoef(onnx_function(graph)(example).ravel(), expected.ravel())[0, 1]
    if not agreement >= (_LEAST_AGREEMENT if eight_bits else 0.9999):
        raise ModelError(f"the ONNX graph does not reproduce {name}; upgrade onnxruntime and train again")
    return graph


def _convolve(layer: nn.Module, values: Tensor) -> Tensor:
    convolved: Tensor = layer(values.permute(0, 3, 1, 2))
    return convolved.permute(0, 2, 3, 1)


def _published_weights() -> Mapping[str, Tensor]:
    from huggingface_hub import hf_hub_download

    try:
        return safetensors.torch.load_file(hf_hub_download(PRETRAINED, "model.safetensors"))
    except Exception as error:  # the hub's errors have no common base
        raise ModelError(
            f"{PRETRAINED} cannot be fetched ({reason(error)}); leave out --set pretrained=download"
        ) from error
