"""The gradient-descent loop that every network uses, with checkpoints and a checked export."""

import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
import safetensors.torch
import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from pcadtool.atomic import replace_file
from pcadtool.errors import ModelError
from pcadtool.training.graphs import check_export
from pcadtool.training.trainer import Fit

Batch = tuple[Tensor, ...]  # the network's input, then whatever the loss needs
_CHECKPOINT_STEPS = 200
_MUON_PACE = 2.7  # its learning rate over AdamW's


def descend(
    network: nn.Module,
    draw_batch: Callable[[np.random.Generator], Batch],
    loss: Callable[..., Tensor],
    steps: int,
    fit: Fit,
    *,
    learning_rate: float = 3e-3,
    weight_decay: float = 0.05,
) -> None:
    """Fit `network` in place. A run that resumes from its checkpoint ends with the same weights."""
    checkpoint, fine_tune = fit.folder / f"checkpoint-{fit.seed}.safetensors", fit.start is not None
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    # bfloat16 doubles the speed where the hardware has it, and is far slower elsewhere.
    half = (
        torch.cuda.is_bf16_supported()
        if device.type == "cuda"
        else torch.cpu.get_capabilities().get("avx512_bf16", False)
    )
    network.to(device).train()
    learning_rate *= 0.2 if fine_tune else 1.0
    volumetric = any(weight.ndim == 5 for weight in network.parameters())
    network.to(memory_format=torch.channels_last_3d if volumetric else torch.channels_last)  # type: ignore[call-overload]
    # Muon gets the 3D networks as far in a third of the steps. It does nothing for the 2D ones.
    kernels = {weight: _matrix(weight.detach()) for weight in network.parameters() if _is_inner_3d(weight)}
    others = [weight for weight in network.parameters() if weight not in kernels]
    optimisers: list[Optimizer] = [torch.optim.AdamW(others, weight_decay=weight_decay, foreach=True)]
    if kernels:
        optimisers.append(torch.optim.Muon(kernels.values(), weight_decay=weight_decay, adjust_lr_fn="match_rms_adamw"))
    first = _restore(network, optimisers, checkpoint) if checkpoint.exists() else 0
    for step in range(first, steps):
        done = (step + 1) / steps
        # Statistics of such small batches are noisy, so finish with the ones that detection will use.
        for layer in network.modules():
            if isinstance(layer, nn.BatchNorm2d | nn.BatchNorm3d):
                layer.train(done < 0.7 and not fine_tune)
                layer.momentum = 0.02
        inputs, *targets = (t.to(device) for t in draw_batch(np.random.default_rng([fit.seed, step])))
        with torch.autocast(device.type, torch.bfloat16, enabled=half):
            logits = network(inputs)
        network.zero_grad()
        torch.autograd.backward(loss(logits.float(), *targets))
        nn.utils.clip_grad_norm_(network.parameters(), 2.0)
        for weight, matrix in kernels.items():
            matrix.grad = None if weight.grad is None else _matrix(weight.grad)
        for optimiser, pace in zip(optimisers, (1.0, _MUON_PACE), strict=False):
            optimiser.param_groups[0]["lr"] = pace * learning_rate * min(done / 0.05, 1, (1.01 - done) / 0.7)
            optimiser.step()
        if (step + 1) % _CHECKPOINT_STEPS == 0 or step + 1 == steps:
            _save(network, optimisers, step + 1, checkpoint)
        fit.advance(done)
    network.cpu().eval()


def export(network: nn.Module, example: Tensor, path: Path) -> None:
    """Write ONNX with free batch and image sizes, and check it against torch on another size."""
    free = {axis: f"size{axis}" for axis in range(example.ndim) if axis != 1}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        torch.onnx.export(
            network.eval(),
            (example,),
            path,
            input_names=["input"],
            output_names=["output"],
            dynamic_axes={"input": free, "output": free},
            dynamo=False,
            do_constant_folding=False,  # keeps the weights' names, for `load_weights`
        )
    wider = torch.cat([example, example.flip(-1)], -1 if example.ndim > 2 else 0).contiguous()
    with torch.no_grad():
        expected = network(wider).numpy()
    check_export(path, wider.numpy(), expected)


def load_weights(network: nn.Module, path: Path) -> None:
    """Give `network` the weights that `export` wrote. A last layer for other outputs stays fresh."""
    graph = onnx.load(path).graph
    stored = {tensor.name: torch.tensor(onnx.numpy_helper.to_array(tensor)) for tensor in graph.initializer}
    # The exporter stores equal tensors once, and refers to them through Identity nodes.
    stored |= {n.output[0]: stored[n.input[0]] for n in graph.node if n.op_type == "Identity" and n.input[0] in stored}
    for name, weight in network.state_dict().items():
        if name in stored and stored[name].shape == weight.shape:
            weight.copy_(stored[name])
        elif name in stored and stored[name].shape[0] == weight.shape[0]:  # a first layer with fewer inputs
            weight.mul_(0.3)[:, : stored[name].shape[1]] = stored[name]
        elif name not in stored and not name.endswith("num_batches_tracked"):
            raise ModelError(f"model {path.parent.name} has another architecture; train without --start-from")


def soft_dice(probability: Tensor, truth: Tensor, weight: Tensor) -> Tensor:
    """Return one minus the Dice overlap of the whole batch."""
    return 1 - (2 * (probability * truth * weight).sum() + 100) / (((probability + truth) * weight).sum() + 100)


def _is_inner_3d(weight: Tensor) -> bool:
    return weight.ndim == 5 and min(weight.shape[:2]) >= 16


def _matrix(kernel: Tensor) -> Tensor:
    """Return a channels-last kernel as a matrix in the same memory, since Muon takes only matrices."""
    return kernel.movedim(1, -1).view(len(kernel), -1)


def _save(network: nn.Module, optimisers: list[Optimizer], step: int, path: Path) -> None:
    tensors = {f"network/{name}": value for name, value in network.state_dict().items()}
    for number, optimiser in enumerate(optimisers):
        for index, state in optimiser.state_dict()["state"].items():
            tensors |= {f"{number}.{index}/{name}": value for name, value in state.items()}
    tensors["run/step"] = torch.tensor(step)
    replace_file(path, safetensors.torch.save({name: value.cpu().contiguous() for name, value in tensors.items()}))


def _restore(network: nn.Module, optimisers: list[Optimizer], path: Path) -> int:
    groups: dict[str, dict[str, Tensor]] = {}
    for key, value in safetensors.torch.load_file(path).items():
        group, name = key.split("/")
        groups.setdefault(group, {})[name] = value
    network.load_state_dict(groups.pop("network"))
    step = int(groups.pop("run")["step"])
    for number, optimiser in enumerate(optimisers):
        state = {int(key.split(".")[1]): values for key, values in groups.items() if key.startswith(f"{number}.")}
        optimiser.load_state_dict(optimiser.state_dict() | {"state": state})
    return step
