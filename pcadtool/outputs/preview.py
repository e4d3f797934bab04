"""The one picture that stands for a result, as in a notebook."""

import numpy as np
from PIL import Image, ImageOps

from pcadtool.outputs.mri.pictures import key_images
from pcadtool.outputs.pictures import heat_overlay, png
from pcadtool.outputs.slides.pictures import overview
from pcadtool.results.result import MriResult, Result, SlideResult

_LOADED_SLIDE_PX = (900, 600)


def preview(result: Result) -> bytes | None:
    if isinstance(result, MriResult):
        return png(key_images(result)[0])
    if not isinstance(result, SlideResult):
        return None
    if result.images:
        return png(overview(result))
    probability = np.asarray(ImageOps.contain(Image.fromarray(result.probability.array[0]), _LOADED_SLIDE_PX))
    tissue = np.where(probability[..., None] > 0, (200,) * 3, 255)
    return png(Image.fromarray(heat_overlay(tissue, probability.clip(0, 1)).astype(np.uint8)))
