"""From a study to an imported model's lesion map, or to its zones."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import special

from pcadtool.geometry import Array, Volume, bounding_box
from pcadtool.models.loader import Model
from pcadtool.models.nnunet import Label, NnUNet
from pcadtool.models.runtimes import Runtime
from pcadtool.mri.nnunet import picai
from pcadtool.mri.nnunet.channels import channels_of
from pcadtool.mri.nnunet.preprocessing import Preprocessed, preprocess
from pcadtool.mri.nnunet.windows import averaged_outputs
from pcadtool.mri.outside import OutsideMap
from pcadtool.mri.study import Study
from pcadtool.results.mri import PERIPHERAL, TRANSITION

_GLAND_MARGIN_MM = 6.0


class Prediction(NamedTuple):
    """`probabilities` is (output, ...) on the voxels of `reach`, and 0 wherever no window lay."""

    probabilities: Array
    reach: Volume


def predict(study: Study, model: Model, gland: Volume | None = None, runtime: Runtime | None = None) -> Prediction:
    net = model.settings(NnUNet)
    seen = preprocessed(study, model, gland)
    region = None
    if net.fast and gland:
        region = seen.box_of(bounding_box(gland.resample(seen.grid).array > 0, _GLAND_MARGIN_MM / seen.grid.spacing_mm))
    outputs, reached = averaged_outputs(seen.data, model, net, runtime or net.runtime, region)
    probabilities, reach = np.zeros((len(outputs), *seen.grid.shape), np.float32), np.zeros(seen.grid.shape, bool)
    reach[seen.box] = reached.all() or seen.restored(reached.astype(np.float32)) > 0.999
    probabilities[:, *seen.box] = as_probabilities(np.stack([seen.restored(output) for output in outputs]), net)
    return Prediction(probabilities * reach, Volume(reach, seen.grid))


def preprocessed(study: Study, model: Model, gland: Volume | None = None) -> Preprocessed:
    net = model.settings(NnUNet)
    return preprocess(channels_of(study, model.channels, gland, net.orientation), net)


def as_probabilities(outputs: Array, net: NnUNet) -> Array:
    if net.version == 1:
        return np.asarray(outputs.clip(0, 1))
    return np.asarray(special.expit(outputs) if net.regions else special.softmax(outputs, axis=0))


def lesion_map(study: Study, model: Model, gland: Volume | None = None, runtime: Runtime | None = None) -> OutsideMap:
    net = model.settings(NnUNet)
    probabilities, reach = predict(study, model, gland, runtime)
    values = probability_of(probabilities, net, {"lesion"})
    if not net.picai:
        return OutsideMap(reach.with_array(values), reach)
    central = np.zeros(reach.grid.shape, bool)
    central[picai.central_box(central.shape)] = True
    values = (values * central).astype(np.float16).astype(np.float32)  # as nnU-Net hands it over
    return OutsideMap(*map(reach.with_array, (values, reach.array & central, picai.detection_map(values))))


def zone_map(study: Study, model: Model) -> tuple[Volume, Volume]:
    """Return the zones, or the gland in one label if the model knows no zones, and the probability of gland."""
    net = model.settings(NnUNet)
    probabilities, reach = predict(study, model)
    gland = probability_of(probabilities, net, {"peripheral", "transition", "gland"})
    peripheral, transition = (probability_of(probabilities, net, {zone}) for zone in ("peripheral", "transition"))
    # The rest of a gland with one zone is the other.
    if "transition" not in net.labels:
        transition = (gland - peripheral) * ("peripheral" in net.labels)
    elif "peripheral" not in net.labels:
        peripheral = gland - transition
    zones = np.where(transition > peripheral, np.uint8(TRANSITION), np.uint8(PERIPHERAL))
    return reach.with_array(zones * (gland > 0.5)), reach.with_array(gland)


def probability_of(probabilities: Array, net: NnUNet, labels: set[Label]) -> Array:
    """Classes exclude each other, so they add up. Regions do not."""
    chosen = probabilities[[label in labels for label in net.labels]]
    return np.asarray(chosen.max(axis=0, initial=0) if net.regions else np.minimum(chosen.sum(axis=0), 1))
