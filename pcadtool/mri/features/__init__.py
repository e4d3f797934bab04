"""Per-voxel features. Training and detection call the same functions."""
