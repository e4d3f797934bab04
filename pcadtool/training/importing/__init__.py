"""Turn a trained nnU-Net into one of our models."""
