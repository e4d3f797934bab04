"""Slide methods. Each module's `method(model)` returns the function that judges a block of pixels."""
