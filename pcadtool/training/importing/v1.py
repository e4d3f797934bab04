"""Read a folder of nnU-Net 1: `plans.pkl`, and `fold_N/model_*.model` with a pickle beside each."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from pcadtool.errors import ModelError
from pcadtool.geometry import Array
from pcadtool.models.nnunet import Interpolation, NnUNet, Normalisation, Triple
from pcadtool.training.importing.files import read_checkpoint, read_pickle, weights_of
from pcadtool.training.importing.graph import Exported, Layers
from pcadtool.training.importing.trained import Trained, cascade, checkpoints, unknown_step, without

PLANS = "plans.pkl"
_CHECKPOINTS = ("model_final_checkpoint.model", "model_best.model")
_PICAI_TASK = re.compile(r"Task\d+_picai_baseline")
_STAGE = 5  # among the trainer's arguments
_SLOPE, _EPSILON = 0.01, 1e-5


def read(folder: Path, folds: tuple[str, ...]) -> Trained:
    stated = read_pickle(folder / PLANS)
    picai = bool(_PICAI_TASK.search(f"{folder.absolute().parent.name} {stated.get('preprocessed_data_folder')}"))
    paths = checkpoints(folder, _CHECKPOINTS[::-1] if picai else _CHECKPOINTS, folds)
    run = read_pickle(Path(f"{next(iter(paths.values()))}.pkl"))
    plans, trainer = run["plans"], str(run["name"])
    if "Cascade" in trainer:
        raise cascade()
    stage = plans["plans_per_stage"][run["init"][_STAGE] or 0]
    if len(stage["patch_size"]) != 3:
        raise ModelError("it is a 2D model of nnU-Net 1; import its 3d_fullres, or train it with nnU-Net 2")
    if (preprocessor := plans.get("preprocessor_name") or "GenericPreprocessor") != "GenericPreprocessor":
        raise unknown_step("preprocessor", preprocessor)
    channels = range(plans["num_modalities"])
    intensities = plans["dataset_properties"]["intensityproperties"] or {}
    back = plans.get("segmentation_export_params", {})
    net = NnUNet(
        version=1,
        folds=tuple(paths),
        orientation="",
        transpose=plans.get("transpose_forward") or (0, 1, 2),
        spacing_mm=stage["current_spacing"],
        patch=stage["patch_size"],
        mirror_axes=() if re.search("(?i)noMirroring|noDA", trainer) else (0, 1, 2),
        normalisations=tuple(
            _normalisation(plans["normalization_schemes"][c], bool(plans["use_mask_for_norm"][c]), intensities.get(c))
            for c in channels
        ),
        outwards=Interpolation(
            order=back.get("interpolation_order", 1),
            order_across=back.get("interpolation_order_z", 0),
            by_slice=back.get("force_separate_z"),
        ),
        labels=(),
        picai=picai,
    )

    def export(fold: str) -> Exported:
        weights = weights_of(read_checkpoint(paths[fold])["state_dict"])
        layers, logits = _network(weights, net.patch, stage["pool_op_kernel_sizes"])
        return layers.export(logits, len(channels), plans["num_classes"] + 1)

    return Trained(
        net=net,
        trainer=trainer,
        channel_names=tuple(str(plans["modalities"][c]) for c in channels),
        label_names=tuple(map(str, range(1, plans["num_classes"] + 1))),  # the plans do not name them
        medians=tuple(intensities[c]["median"] if c in intensities else None for c in channels),
        export=export,
        data=folder.absolute().parent.name,
    )


def _normalisation(scheme: str, masked: bool, intensities: Any) -> Normalisation:
    match scheme:
        case "nonCT":
            return Normalisation(scheme="z-score", masked=masked)
        case "noNorm":
            return Normalisation(scheme="none")
        case "CT":
            bounds = (intensities["percentile_00_5"], intensities["percentile_99_5"])
            return Normalisation(
                scheme="fixed", masked=masked, bounds=bounds, mean=intensities["mean"], deviation=intensities["sd"]
            )
    raise unknown_step("normalisation", scheme)


def _network(weights: dict[str, Array], patch: Triple, strides: list[list[int]]) -> tuple[Layers, str]:
    head = f"seg_outputs.{len(strides) - 1}"  # the others supervise coarser levels in training
    weights = without(weights, lambda name: name.startswith("seg_outputs.") and not name.startswith(f"{head}."))
    layers = Layers(weights, patch, 3, _SLOPE, _EPSILON)

    def halves(x: str, block: str, stride: list[int] | None = None) -> str:
        return layers.stack(layers.stack(x, f"{block}.0.blocks", "instnorm", stride), f"{block}.1.blocks", "instnorm")

    x, skips = layers.input, []
    for level, stride in enumerate([None, *strides[:-1]]):
        skips.append(x := layers.stack(x, f"conv_blocks_context.{level}.blocks", "instnorm", stride))
    x = halves(x, f"conv_blocks_context.{len(strides)}", strides[-1])
    for level, skip in enumerate(reversed(skips)):
        x = halves(layers.upsampling(x, f"tu.{level}", skip), f"conv_blocks_localization.{level}")
    return layers, layers.convolution(x, head)
