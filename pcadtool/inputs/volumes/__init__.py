"""Volumes that are not DICOM."""
