"""Detection methods. Each module has `predict(prepared, model)`, which returns voxel probabilities."""
