"""The `slide-default` models that release 0.2 trained: the first stages of a ResNet-18, run fully convolutionally."""

import numpy as np

from pcadtool.geometry import Array
from pcadtool.models.loader import Model
from pcadtool.slides.scan import Judgement, Method, Source

_SUREST = 6.0  # log-odds; surer cells would spread their verdict over their neighbours


def method(model: Model) -> Method:
    network, has_glands = model.network("network"), model.parameters["glands"]

    def judge(pixels: Array, _wanted: Array, _source: Source) -> Judgement:
        cancer, glands = network(np.multiply(pixels.transpose(2, 0, 1)[None], 1 / 255, dtype=np.float32))[0]
        return Judgement(np.clip(cancer, -_SUREST, _SUREST), (glands > 0) & has_glands)

    return judge
