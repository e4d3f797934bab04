"""Small nnU-Net folders, built and run with nnU-Net's own code."""

import contextlib
import io
import json
import os
import pickle
import sys
from collections import OrderedDict
from unittest import mock

import numpy as np
import SimpleITK as sitk
import torch

ADC = {"mean": 850.0, "median": 840.0, "percentile_00_5": 250.0, "percentile_99_5": 1900.0}
TINY = {
    "features": [4, 6, 8],
    "kernels": [[1, 3, 3], [3, 3, 3], [3, 3, 3]],
    "strides": [[1, 1, 1], [1, 2, 2], [2, 2, 2]],
}
PICAI_SIZE = {
    "features": [32, 64, 128, 256, 320, 320, 320],
    "kernels": [[1, 3, 3]] * 2 + [[3, 3, 3]] * 5,
    "strides": [[1, 1, 1], [1, 2, 2], [1, 2, 2], [2, 2, 2], [2, 2, 2], [1, 2, 2], [1, 2, 2]],
    "patch": [16, 320, 320],
    "spacing": [3.0, 0.5, 0.5],
}


def write_v2(
    folder,
    *,
    channels=("T2W", "ADC", "HBV"),
    labels=None,
    schemes=("ZScore", "CT", "ZScore"),
    masked=False,
    residual=False,
    transpose=(0, 1, 2),
    patch=(12, 64, 64),
    spacing=(3.5, 2.0, 2.0),
    folds=1,
    mirror=(0, 1, 2),
    trainer="nnUNetTrainer",
    adc_unit=1.0,
    adjust=None,
    features=TINY["features"],
    kernels=TINY["kernels"],
    strides=TINY["strides"],
):
    """Write a trained folder with random weights, which `adjust` may change."""
    from dynamic_network_architectures.architectures import unet

    labels, dimensions = labels or {"background": 0, "lesion": 1}, len(patch)
    regions = any(isinstance(value, list) for value in labels.values())
    name = "3d_fullres" if dimensions == 3 else "2d"
    network = "ResidualEncoderUNet" if residual else "PlainConvUNet"
    classes = {"conv_op": f"Conv{dimensions}d", "norm_op": f"InstanceNorm{dimensions}d", "nonlin": "LeakyReLU"}
    arguments = {
        "n_stages": len(features),
        "features_per_stage": features,
        "kernel_sizes": [kernel[-dimensions:] for kernel in kernels],
        "strides": [stride[-dimensions:] for stride in strides],
        "n_blocks_per_stage" if residual else "n_conv_per_stage": [2] * len(features),
        "n_conv_per_stage_decoder": [1 if residual else 2] * (len(features) - 1),
        "conv_bias": True,
        "norm_op_kwargs": {"eps": 1e-5, "affine": True},
        "nonlin_kwargs": {"inplace": True},
    }
    configuration = {
        "preprocessor_name": "DefaultPreprocessor",
        "patch_size": list(patch),
        "spacing": list(spacing),
        "normalization_schemes": [f"{scheme}Normalization" for scheme in schemes],
        "use_mask_for_norm": [masked and scheme == "ZScore" for scheme in schemes],
        "architecture": {
            "network_class_name": f"dynamic_network_architectures.architectures.unet.{network}",
            "arch_kwargs": arguments | {key: f"torch.nn.{value}" for key, value in classes.items()},
            "_kw_requires_import": list(classes),
        },
    }
    for what, order in (("data", 3), ("seg", 1), ("probabilities", 1)):
        configuration[f"resampling_fn_{what}"] = "resample_data_or_seg_to_shape"
        options = {"is_seg": what == "seg", "order": order, "order_z": 0, "force_separate_z": None}
        configuration[f"resampling_fn_{what}_kwargs"] = options
    intensities = {key: value * adc_unit for key, value in (ADC | {"std": 300.0}).items()}
    plans = {
        "dataset_name": "Dataset501_Site",
        "transpose_forward": list(transpose),
        "transpose_backward": np.argsort(transpose).tolist(),
        "image_reader_writer": "SimpleITKIO",
        "label_manager": "LabelManager",
        "configurations": {"base": configuration, name: {"inherits_from": "base"}},
        "foreground_intensity_properties_per_channel": {str(c): intensities for c in range(len(channels))},
    }
    dataset = {"channel_names": dict(enumerate(channels)), "labels": labels, "file_ending": ".nii.gz"}
    dataset |= {"regions_class_order": list(range(1, len(labels)))} if regions else {}
    folder.mkdir(parents=True)
    (folder / "plans.json").write_text(json.dumps(plans))
    (folder / "dataset.json").write_text(json.dumps(dataset))
    for fold in range(folds):
        torch.manual_seed(fold)
        layers = {key: getattr(torch.nn, value) for key, value in classes.items()}
        model = getattr(unet, network)(len(channels), num_classes=len(labels) - regions, **arguments, **layers)
        _randomise(model, adjust)
        checkpoint = {
            "network_weights": model.state_dict(),
            "logging": {"train_losses": [np.float32(0.5)], "dice": [[np.float64(0.1)]]},
            "init_args": {"configuration": name, "device": torch.device("cpu")},
            "trainer_name": trainer,
            "inference_allowed_mirroring_axes": tuple(mirror[:dimensions]) or None,
        }
        (folder / f"fold_{fold}").mkdir()
        torch.save(checkpoint, folder / f"fold_{fold}/checkpoint_final.pth")
    return folder


def _randomise(model, adjust):
    """Untouched, the norms would all be the identity, and a mix-up among them would not show."""
    with torch.no_grad():
        for name, values in model.named_parameters():
            if "norm" in name:
                values += 0.2 * torch.randn_like(values)
            elif "seg_" in name and values.ndim > 1:
                values.normal_(0, values.shape[1] ** -0.5)
        if adjust:
            adjust(model)


def marks_bright(channel, level, gain=4.0):
    """Return what makes a plain network mark, with its last label, what is locally bright in one channel."""

    def adjust(model):
        for name, values in model.named_parameters():
            values.fill_("norm.weight" in name)
        first, last = model.encoder.stages[0][0].convs, model.decoder.stages[-1].convs
        first[0].conv.weight[0, channel] = 1
        for layer, source in ((first[1], 0), (last[0], first[1].conv.out_channels), (last[1], 0)):
            layer.conv.weight[0, source, 0, 1, 1] = 1
        head = model.decoder.seg_layers[-1]
        head.bias[1:] = -50
        head.weight[-1, 0], head.bias[-1] = gain, -gain * level

    return adjust


def run_v2(folder, channels, *, float32=True):
    """Return nnUNetPredictor's probabilities. Left as it is, it adds its windows up in float16."""
    with _quiet():
        from nnunetv2.inference import predict_from_raw_data as original
        from nnunetv2.training.nnUNetTrainer.nnUNetTrainer import nnUNetTrainer

        gaussian = original.compute_gaussian
        with contextlib.ExitStack() as patches:
            # Its search for the trainer would import every one, and some need torchvision.
            patches.enter_context(
                mock.patch.object(original, "recursive_find_trainer_class_by_name", return_value=nnUNetTrainer)
            )
            if float32:
                patches.enter_context(mock.patch.object(torch, "half", torch.float32))
                patches.enter_context(
                    mock.patch.object(
                        original, "compute_gaussian", lambda *a, **k: gaussian(*a, dtype=torch.float32, **k)
                    )
                )
            predictor = original.nnUNetPredictor(device=torch.device("cpu"), allow_tqdm=False)
            predictor.initialize_from_trained_model_folder(str(folder), None)
            array = np.stack([sitk.GetArrayFromImage(channel) for channel in channels]).astype(np.float32)
            spacing = list(channels[0].GetSpacing()[::-1])
            return predictor.predict_single_npy_array(array, {"spacing": spacing}, None, None, True)[1]


def write_v1(
    root,
    *,
    task="Task2203_picai_baseline",
    folds=1,
    masked=False,
    transpose=(0, 1, 2),
    patch=(12, 64, 64),
    spacing=(3.5, 2.0, 2.0),
    bias=0.0,
):
    """Lay a model out as PI-CAI's repository does, and return the trainer's folder. Its own trainer saves it."""
    folder = root / f"results/nnUNet/3d_fullres/{task}/nnUNetTrainerV2__nnUNetPlansv2.1"
    stage = {
        "batch_size": 2,
        "num_pool_per_axis": [1, 2, 2],
        "patch_size": np.array(patch),
        "current_spacing": np.array(spacing),
        "do_dummy_2D_data_aug": np.bool_(True),
        "pool_op_kernel_sizes": TINY["strides"][1:],
        "conv_kernel_sizes": TINY["kernels"],
    }
    intensities = OrderedDict((key, np.float32(value)) for key, value in (ADC | {"sd": 300}).items())
    plans = {
        "num_modalities": 3,
        "modalities": {0: "T2W", 1: "CT", 2: "HBV"},
        "normalization_schemes": OrderedDict(enumerate(["nonCT", "CT", "nonCT"])),
        "use_mask_for_norm": OrderedDict.fromkeys(range(3), masked),
        "dataset_properties": {"intensityproperties": OrderedDict.fromkeys(range(3), intensities)},
        "num_classes": 1,
        "all_classes": [1],
        "base_num_features": 4,
        "keep_only_largest_region": None,
        "min_region_size_per_class": None,
        "transpose_forward": [np.int64(axis) for axis in transpose],
        "transpose_backward": np.argsort(transpose).tolist(),
        "data_identifier": "nnUNetData_plans_v2.1",
        "plans_per_stage": {0: stage},
        "preprocessor_name": "GenericPreprocessor",
    }
    folder.mkdir(parents=True)
    (folder / "plans.pkl").write_bytes(pickle.dumps(plans))
    with _quiet(), _v1_imports():
        from nnunet.training.network_training.nnUNetTrainerV2 import nnUNetTrainerV2

        for fold in range(folds):
            trainer = nnUNetTrainerV2(str(folder / "plans.pkl"), fold, str(folder), str(root), stage=0)
            torch.manual_seed(fold)
            trainer.initialize(False)
            _randomise(trainer.network, lambda model: model.seg_outputs[-1].weight[0].add_(bias))
            trainer.epoch, trainer.all_tr_losses = 0, [np.float32(0.5)]
            trainer.save_checkpoint(str(folder / f"fold_{fold}/model_best.model"))
    return folder


def run_v1(folder, images, scratch):
    """Return the lesion probability and the detection map, by the steps and libraries of PI-CAI's algorithm."""
    with _quiet(), _v1_imports():
        from nnunet.inference.predict import predict_cases
        from picai_prep.preprocessing import crop_or_pad
        from report_guided_annotation import extract_lesion_candidates

        paths = [str(scratch / f"scan_{index:04d}.nii.gz") for index in range(len(images))]
        for scan, path in zip(on_t2w(images), paths, strict=True):
            sitk.WriteImage(scan, path)
        with mock.patch.dict(os.environ, TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD="1"):
            predict_cases(
                str(folder),
                [paths],
                [str(scratch / "scan.nii.gz")],
                None,
                True,
                1,
                1,
                mixed_precision=False,
                overwrite_existing=True,
                checkpoint_name="model_best",
                disable_postprocessing=True,
            )
    probability = np.zeros(images[0].GetSize()[::-1], np.float32)
    box = pickle.loads((scratch / "scan.pkl").read_bytes())["crop_bbox"]
    probability[tuple(slice(*edges) for edges in box)] = np.load(scratch / "scan.npz")["softmax"][1]
    probability = crop_or_pad(crop_or_pad(probability, (20, 384, 384)), probability.shape)
    return probability, extract_lesion_candidates(probability, threshold="dynamic")[0]


def on_t2w(images):
    from picai_prep.preprocessing import Sample

    sample = Sample(scans=list(images))
    sample.preprocess()
    return sample.scans


def scanner_images(study):
    """Return T2w, ADC and high b as PI-CAI's files hold them: whole numbers, each on its own grid."""
    return [sitk.Cast(volume.to_image(), sitk.sitkUInt16) for volume in (study.t2w, study.adc, study.hbv)]


def _quiet():
    return contextlib.redirect_stdout(io.StringIO())


@contextlib.contextmanager
def _v1_imports():
    """nnU-Net 1 imports medpy for its metrics, which play no part here."""
    sys.modules.setdefault("medpy", mock.Mock())
    yield


FINDS_TUMOUR = {"adjust": marks_bright(2, level=14.0), "patch": (16, 64, 64), "spacing": (3.0, 2.5, 2.5)}
