"""Inference with an imported nnU-Net, step for step as its own code does it, but without torch."""
