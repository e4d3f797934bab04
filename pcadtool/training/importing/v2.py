"""Read a folder of nnU-Net 2: `plans.json`, `dataset.json` and `fold_N/checkpoint_*.pth`."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from pcadtool.geometry import Array
from pcadtool.models.card import Json
from pcadtool.models.nnunet import Interpolation, NnUNet, Normalisation, Triple
from pcadtool.training.importing.files import read_checkpoint, read_json, weights_of
from pcadtool.training.importing.graph import Exported, Layers, unknown_architecture
from pcadtool.training.importing.trained import Trained, cascade, checkpoints, unknown_step, without

PLANS = "plans.json"
_CHECKPOINTS = ("checkpoint_final.pth", "checkpoint_best.pth")
_SLOPES = {"LeakyReLU": 0.01, "ReLU": 0.0}
# Heads for deep supervision, and the second names under which a layer's weights are stored.
_DUPLICATES = re.compile(r"^decoder\.encoder\.|\.all_modules\.|^decoder\.seg_layers\.")


def read(folder: Path, folds: tuple[str, ...]) -> Trained:
    plans, dataset = read_json(folder / PLANS), read_json(folder / "dataset.json")
    paths = checkpoints(folder, _CHECKPOINTS, folds)
    run = read_checkpoint(next(iter(paths.values())))
    configuration = _inherited(plans["configurations"], run["init_args"]["configuration"])
    if configuration.get("previous_stage"):
        raise cascade()
    for what, name, usual in (
        ("preprocessor", configuration["preprocessor_name"], "DefaultPreprocessor"),
        ("label manager", plans.get("label_manager", "LabelManager"), "LabelManager"),
    ):
        if name != usual:
            raise unknown_step(what, name)
    names = dataset.get("channel_names") or dataset["modality"]
    channels = sorted(names, key=int)
    intensities = (
        plans.get("foreground_intensity_properties_per_channel") or plans["foreground_intensity_properties_by_modality"]
    )
    flat = 3 - len(configuration["patch_size"])
    label_names, regions = _labels(dataset["labels"])
    reoriented = plans.get("image_reader_writer", "").endswith("WithReorient")
    net = NnUNet(
        version=2,
        folds=tuple(paths),
        orientation="RAS" if reoriented else dataset.get("orientation", ""),
        transpose=plans["transpose_forward"],
        spacing_mm=[None] * flat + configuration["spacing"],
        patch=[1] * flat + configuration["patch_size"],
        mirror_axes=tuple(axis + flat for axis in run.get("inference_allowed_mirroring_axes") or ()),
        normalisations=tuple(
            _normalisation(scheme, masked, intensities[c])
            for c, scheme, masked in zip(
                channels, configuration["normalization_schemes"], configuration["use_mask_for_norm"], strict=True
            )
        ),
        inwards=_interpolation(configuration, "data"),
        outwards=_interpolation(configuration, "probabilities"),
        labels=(),
        regions=regions,
    )
    architecture = _architecture(configuration)

    def export(fold: str) -> Exported:
        weights = weights_of(read_checkpoint(paths[fold])["network_weights"])
        layers, logits = _network(weights, architecture, net.patch, 3 - flat)
        return layers.export(logits, len(channels), len(label_names) + (not regions))

    return Trained(
        net=net,
        trainer=str(run["trainer_name"]),
        channel_names=tuple(str(names[c]) for c in channels),
        label_names=label_names,
        medians=tuple(intensities[c].get("median") for c in channels),
        export=export,
        data=str(plans.get("dataset_name", "")),
        credit=_stated(dataset, "citation", "reference", "credit"),
        terms=_stated(dataset, "licence", "license"),
    )


def _inherited(configurations: Json, name: str) -> Json:
    """Leaving each one out of its parent's search ends a circle of inheritance."""
    own: Json = configurations[name]
    others = {key: value for key, value in configurations.items() if key != name}
    return _inherited(others, own["inherits_from"]) | own if "inherits_from" in own else own


def _labels(values: Json) -> tuple[tuple[str, ...], bool]:
    """Return the names of the outputs but the background, and whether they are regions that may overlap."""
    sets = {name: set(map(int, v if isinstance(v, list) else [v])) for name, v in values.items() if name != "ignore"}
    named = {name: labels for name, labels in sets.items() if labels != {0}}
    if any(len(labels) > 1 for labels in named.values()):
        return tuple(named), True
    return tuple(name for _, name in sorted({min(labels): name for name, labels in named.items()}.items())), False


def _stated(dataset: Json, *keys: str) -> str:
    return "; ".join(text for key in keys if isinstance(text := dataset.get(key), str) and text.strip())


def _normalisation(scheme: str, masked: bool, intensities: Any) -> Normalisation:
    match scheme:
        case "ZScoreNormalization":
            return Normalisation(scheme="z-score", masked=masked)
        case "RescaleTo01Normalization":
            return Normalisation(scheme="unit range")
        case "NoNormalization":
            return Normalisation(scheme="none")
        case "CTNormalization":
            bounds = (intensities["percentile_00_5"], intensities["percentile_99_5"])
            return Normalisation(scheme="fixed", bounds=bounds, mean=intensities["mean"], deviation=intensities["std"])
    raise unknown_step("normalisation", scheme)


def _interpolation(configuration: Json, of: str) -> Interpolation:
    function, options = configuration[f"resampling_fn_{of}"], configuration[f"resampling_fn_{of}_kwargs"]
    if function != "resample_data_or_seg_to_shape" or options.keys() - {
        "is_seg",
        "order",
        "order_z",
        "force_separate_z",
    }:
        raise unknown_step("resampling", function)
    return Interpolation(
        order=options.get("order", 3),
        order_across=options.get("order_z", 0),
        by_slice=options.get("force_separate_z", False),
    )


def _architecture(configuration: Json) -> Json:
    """Return the network's arguments. Class names are only compared, never imported."""
    if "architecture" in configuration:
        name, arguments = (configuration["architecture"][key] for key in ("network_class_name", "arch_kwargs"))
    else:  # plans from before nnU-Net 2.3
        name = configuration["UNet_class_name"]
        arguments = {"strides": configuration["pool_op_kernel_sizes"], "norm_op": "InstanceNorm", "nonlin": "LeakyReLU"}
    package, _, network = name.rpartition(".")
    if network not in ("PlainConvUNet", "ResidualEncoderUNet") or not re.match("dynamic_network_arch|$", package):
        raise unknown_architecture(f"it is a {name}")
    norm, activation = (str(arguments.get(key)).rpartition(".")[2] for key in ("norm_op", "nonlin"))
    if not norm.startswith("InstanceNorm") or activation not in _SLOPES or arguments.get("nonlin_first"):
        raise unknown_architecture(
            f"it has {activation} {'before' if arguments.get('nonlin_first') else 'after'} {norm}"
        )
    return {
        "residual": network == "ResidualEncoderUNet",
        "strides": arguments["strides"],
        "slope": float((arguments.get("nonlin_kwargs") or {}).get("negative_slope", _SLOPES[activation])),
        "epsilon": float((arguments.get("norm_op_kwargs") or {}).get("eps", 1e-5)),
    }


def _network(weights: dict[str, Array], architecture: Json, patch: Triple, dimensions: int) -> tuple[Layers, str]:
    strides = [[stride] * dimensions if isinstance(stride, int) else stride for stride in architecture["strides"]]
    head = f"decoder.seg_layers.{len(strides) - 2}"
    weights = without(weights, lambda name: _DUPLICATES.search(name) and not name.startswith(f"{head}."))
    layers = Layers(weights, patch, dimensions, architecture["slope"], architecture["epsilon"])
    x, skips = layers.input, []
    if architecture["residual"]:
        x = layers.stack(x, "encoder.stem.convs", "norm")
    for level, stride in enumerate(strides):
        if architecture["residual"]:
            x = _residual_blocks(layers, x, f"encoder.stages.{level}.blocks", stride)
        else:
            x = layers.stack(x, f"encoder.stages.{level}.0.convs", "norm", stride)
        skips.append(x)
    for level, skip in enumerate(reversed(skips[:-1])):
        x = layers.upsampling(x, f"decoder.transpconvs.{level}", skip)
        x = layers.stack(x, f"decoder.stages.{level}.convs", "norm")
    return layers, layers.convolution(x, head)


def _residual_blocks(layers: Layers, x: str, blocks: str, stride: list[int]) -> str:
    index = 0
    while index == 0 or layers.has(f"{blocks}.{index}.conv1.conv"):
        block, strided = f"{blocks}.{index}", index == 0 and max(stride) > 1
        skip = layers.add("AveragePool", x, kernel_shape=stride, strides=stride) if strided else x
        if layers.has(f"{block}.skip.{int(strided)}.conv"):
            skip = layers.normalised(skip, f"{block}.skip.{int(strided)}", "norm")
        x = layers.activated(layers.normalised(x, f"{block}.conv1", "norm", stride if strided else None))
        x = layers.activated(layers.add("Add", layers.normalised(x, f"{block}.conv2", "norm"), skip))
        index += 1
    return x
