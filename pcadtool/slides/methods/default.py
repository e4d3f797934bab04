"""The default slide detector: the first stages of a ResNet-18, run fully convolutionally."""

import numpy as np

from pcadtool.geometry import Array
from pcadtool.models.loader import Model
from pcadtool.slides.scan import Method


def method(model: Model) -> Method:
    network, has_glands = model.network("network"), model.parameters["glands"]

    def analyse(pixels: Array, _stain: Array) -> tuple[Array, Array]:
        cancer, glands = network(np.multiply(pixels.transpose(2, 0, 1)[None], 1 / 255, dtype=np.float32))[0]
        return cancer, (glands > 0) & has_glands

    return analyse
