"""Slides: from a whole-slide image to findings. Nothing here reads files or knows DICOM."""
