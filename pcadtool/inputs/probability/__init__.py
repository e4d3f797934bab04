"""Read another model's probability map."""
