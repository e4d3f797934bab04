"""Run a model once as it is imported: on PI-CAI's own test case, and in both precisions."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import special

from pcadtool.demo.study import Phantom, images
from pcadtool.errors import ModelError
from pcadtool.inputs.volumes.files import read_volume_file
from pcadtool.models.loader import Model
from pcadtool.models.nnunet import NnUNet
from pcadtool.models.runtimes import best_runtime
from pcadtool.mri.nnunet.inference import as_probabilities, lesion_map, preprocessed
from pcadtool.mri.nnunet.windows import averaged_outputs
from pcadtool.mri.study import Study
from pcadtool.training.importing.files import check_downloaded, read_json

MAX_BFLOAT16_ERROR = 0.02
_MAX_SCORE_ERROR = 0.001  # as in PI-CAI's own test
_SUSPICIOUS_SHARE = 0.001


class KnownAnswer(NamedTuple):
    name: str
    study: Study
    score: float


def known_answer(folder: Path) -> KnownAnswer | None:
    """Return the case in the `test` folder of the repository that holds PI-CAI's weights."""
    for root in folder.absolute().parents[:5]:
        for stated in sorted(root.glob("test/cspca-detection-map/*.json")):
            scans = [
                next(root.glob(f"test/images/transverse-{n}-prostate-mri/*.mha"), None) for n in ("t2", "adc", "hbv")
            ]
            if len(paths := list(filter(None, scans))) == len(scans):
                for path in paths:
                    check_downloaded(path)
                t2w, adc, hbv = map(read_volume_file, paths)
                return KnownAnswer(stated.stem, Study(t2w, adc, hbv), float(read_json(stated)))
    return None


def checked_score(model: Model, answer: KnownAnswer) -> float:
    detections = lesion_map(answer.study, model, runtime=best_runtime()).detections
    assert detections
    score = float(detections.array.max())
    if abs(score - answer.score) > _MAX_SCORE_ERROR:
        raise ModelError(
            f"PI-CAI's test case {answer.name} scores {score:.4f}, not the published {answer.score:.4f}; "
            "download all its files again, or add --no-test if the weights are your own"
        )
    return score


def bfloat16_error(model: Model, study: Study | None) -> float | None:
    """Return the largest change of a probability in a study's middle window, or None if nothing here has bfloat16.

    Probabilities near 0 hardly change, so a model that sees nothing in the study would always pass. Its log-odds are
    therefore also compared after raising them until the most suspicious voxels stand at one half.
    """
    if (coarse := best_runtime(bfloat16=True)).precision != "bfloat16":
        return None
    if study is None:
        generated = images(Phantom())
        study = Study(generated["t2w"], generated["adc"], generated["hbv"])
    net, data = model.settings(NnUNet), preprocessed(study, model).data
    middle = tuple(slice(size // 2, size // 2 + 1) for size in data.shape[1:])
    log_odds = []
    for runtime in (best_runtime(), coarse):
        outputs, reached = averaged_outputs(data, model, net, runtime, middle)
        probabilities = as_probabilities(outputs[:, reached], net)[[label != "other" for label in net.labels]]
        log_odds.append(special.logit(probabilities.clip(1e-30, 1 - 1e-7)))
    raised = np.maximum(-np.quantile(log_odds[0], 1 - _SUSPICIOUS_SHARE, axis=1, keepdims=True), 0)
    return max(float(np.ptp(special.expit(np.add(log_odds, shift)), axis=0).max()) for shift in (0, raised))
