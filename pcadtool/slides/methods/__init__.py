"""Slide methods. Each module's `method(model)` returns the function that judges a block of pixels."""

from pcadtool.errors import ModelError
from pcadtool.models.loader import Model
from pcadtool.slides.scan import Method


def method_of(model: Model) -> Method:
    """Import only the method that is asked for: each brings libraries of its own."""
    match model.method:
        case "slide-default" if "network.onnx" in model.files:
            from pcadtool.slides.methods.resnet import method
        case "slide-default" if "encoder.onnx" in model.files:
            from pcadtool.slides.methods.imported import method
        case "slide-default":
            from pcadtool.slides.methods.default import method
        case "entropy":
            from pcadtool.slides.methods.entropy import method
        case _:
            raise ModelError(f"method {model.method} does not detect on slides; choose another model")
    return method(model)
