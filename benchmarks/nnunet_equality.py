"""Compare imported models with nnU-Net's own code, on real studies: `python -m benchmarks.nnunet_equality DATA`.

The networks are small and random, so every voxel depends on every step. The tests run each setting on one study.
"""

from __future__ import annotations

import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from pcadtool.inputs.studies import load_study
from pcadtool.models.loader import load_model
from pcadtool.models.runtimes import Runtime
from pcadtool.mri.nnunet.inference import lesion_map, predict
from pcadtool.mri.study import Study
from pcadtool.pipeline.case import one_case
from pcadtool.training.importing.run import Request, import_model
from tests.support import nnunet

RUNTIMES = (Runtime("onnxruntime", "CPU"), Runtime("OpenVINO", "CPU"))
REGIONS = {"background": 0, "gland": [1, 2], "lesion": [2]}
SETTINGS = {
    "v2, CT normalisation, two folds": {"folds": 2, "patch": (12, 32, 48)},
    "v2, residual, masked, transposed": {
        "residual": True,
        "masked": True,
        "transpose": (2, 0, 1),
        "spacing": (2.2, 2.5, 1.9),
        "patch": (24, 20, 32),
    },
    "v2, 2d, regions": {
        "patch": (24, 48),
        "spacing": (2.5, 2.5),
        "labels": REGIONS,
        "schemes": ("RescaleTo01", "CT", "ZScore"),
    },
    "v1, as PI-CAI, two folds": {"folds": 2, "patch": (12, 32, 48)},
    "v1, masked, transposed": {
        "masked": True,
        "transpose": (1, 0, 2),
        "spacing": (2.2, 2.5, 1.9),
        "patch": (24, 20, 32),
    },
}


def real_study(path: Path, border_px: int = 0) -> Study:
    """Blank a corner and two edges of every image, so that cropping and masks have something to do."""
    study = load_study(one_case([path]))[0]
    slices, *plane = study.t2w.grid.shape
    study = replace(study, t2w=study.t2w.crop((slice(0, slices), *(slice(border_px, n - border_px) for n in plane))))
    grid = study.t2w.grid
    blanked = {}
    for role in ("t2w", "adc", "hbv"):
        image = getattr(study, role)
        points = np.moveaxis(np.indices(image.grid.shape), 0, -1)
        _, down, across = np.moveaxis(grid.to_index(image.grid.to_patient(points)) / grid.shape, -1, 0)
        kept = (down > 0.2) & (across < 0.85) & (down + across > 0.6)
        blanked[role] = image.with_array(np.rint(image.array).clip(0) * kept)
    return replace(study, **blanked)


def differences(setting: str, study: Study, scratch: Path) -> list[float]:
    """Return the largest difference of a probability for each runtime. In version 1 the candidates count too."""
    first = setting.startswith("v1")
    folder = (nnunet.write_v1 if first else nnunet.write_v2)(scratch / "trained", **SETTINGS[setting])
    import_model(folder, scratch / "model", Request(float32=True))
    model, images = load_model(scratch / "model"), nnunet.scanner_images(study)
    if first:
        probability, detections = nnunet.run_v1(folder, images, scratch)
        maps = [lesion_map(study, model, runtime=runtime) for runtime in RUNTIMES]
        return [
            max(np.abs(ours.probability.array - probability).max(), abs(ours.detections.array.max() - detections.max()))
            for ours in maps
        ]
    theirs = nnunet.run_v2(folder, nnunet.on_t2w(images))
    ours = [predict(study, model, runtime=runtime).probabilities for runtime in RUNTIMES]
    lesions = slice(None) if "regions" in setting else slice(1, None)  # outside its crop, theirs is all background
    return [np.abs(probabilities - theirs)[lesions].max() for probabilities in ours]


def main(data: Path) -> None:
    studies = [real_study(path) for path in sorted(data.glob("mri/studies/*.zip")) if "0218" not in path.name]
    print(f"| Setting, on {len(studies)} studies | {' | '.join(runtime.library for runtime in RUNTIMES)} |")
    for setting in SETTINGS:
        found = []
        for study in studies:
            with tempfile.TemporaryDirectory() as scratch:
                found.append(differences(setting, study, Path(scratch)))
        print(f"| {setting} | {' | '.join(f'{worst:.1e}' for worst in np.max(found, axis=0))} |", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
