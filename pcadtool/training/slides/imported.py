"""Turn an image encoder from Hugging Face, or a folder, into one ONNX graph. No code of its repository is run."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from pcadtool.errors import ModelError, UsageError, reason
from pcadtool.training.slides.encoder import IMAGENET, graph_of

NORMALISATIONS = {"imagenet": IMAGENET, "half": ((0.5,) * 3, (0.5,) * 3)}
_USUAL_PX = 224
_MOST_EXACT_WEIGHTS = 450_000_000  # an ONNX file holds 2 GB


class ImportedEncoder(NamedTuple):
    graph: bytes
    tile_px: int


class _Describer(nn.Module):
    """(batch, row, column, RGB) from 0 to 1 in; a row of features out."""

    def __init__(self, network: nn.Module, mean: Any, deviation: Any) -> None:
        super().__init__()
        self.network, self.mean, self.deviation = network, torch.tensor(mean), torch.tensor(deviation)

    def forward(self, pixels: Tensor) -> Tensor:
        """A transformer gives its class token and the mean of the others; a convolutional network, its mean."""
        last: Tensor = self.network(((pixels - self.mean) / self.deviation).permute(0, 3, 1, 2)).last_hidden_state
        return torch.cat([last[:, 0], last[:, 1:].mean(1)], 1) if last.ndim == 3 else last.mean((2, 3))


def imported_encoder(name: str, normalisation: str) -> ImportedEncoder:
    import transformers

    transformers.logging.set_verbosity_error()  # type: ignore[no-untyped-call]
    transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    try:
        network = _network(name)
        stated = _stated_input(name, network.config)
        tile_px = stated.get("px") or _USUAL_PX
        if None in (colours := NORMALISATIONS.get(normalisation) or (stated.get("mean"), stated.get("std"))):
            raise UsageError(
                f"encoder {name} does not state how it scales colours; add --set normalisation=half or imagenet"
            )
        example = np.random.default_rng(0).random((1, tile_px, tile_px, 3), np.float32)
        large = sum(weight.numel() for weight in network.parameters()) > _MOST_EXACT_WEIGHTS
        return ImportedEncoder(graph_of(_Describer(network, *colours), example, name, eight_bits=large), tile_px)
    except (UsageError, ModelError):
        raise
    except Exception as error:  # the errors of transformers, the hub and the exporter have no common base
        raise ModelError(
            f"encoder {name} cannot be used ({reason(error)}); name an image model of transformers or timm that has "
            "safetensors weights and needs no code of its own"
        ) from error


def _network(name: str) -> Any:
    """Naming the attention keeps a configuration from naming one that is fetched as code."""
    from transformers import AutoModel

    network, loaded = AutoModel.from_pretrained(
        name,
        trust_remote_code=False,
        use_safetensors=True,
        attn_implementation="eager",
        dtype=torch.float32,
        output_loading_info=True,
    )
    if absent := [key for key in loaded["missing_keys"] if "pooler" not in key]:
        raise ModelError(f"encoder {name} lacks {len(absent)} of its weights, such as {min(absent)}; fetch it again")
    return network


def _stated_input(name: str, config: Any) -> dict[str, Any]:
    """Return `mean`, `std` and `px`, as far as timm's configuration or the preprocessor's gives them."""
    from transformers import ImageProcessingMixin

    if timm := getattr(config, "pretrained_cfg", None):
        return {"mean": timm.get("mean"), "std": timm.get("std"), "px": timm.get("input_size", [None])[-1]}
    try:
        stated = ImageProcessingMixin.get_image_processor_dict(name)[0]
    except OSError:
        return {}
    size = (stated.get("do_center_crop") and stated.get("crop_size")) or stated.get("size")
    px = min(size.values()) if isinstance(size, dict) else size
    return {"mean": stated.get("image_mean"), "std": stated.get("image_std"), "px": px}
