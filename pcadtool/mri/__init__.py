"""MRI: from a study to findings. Nothing here reads files or knows DICOM."""
