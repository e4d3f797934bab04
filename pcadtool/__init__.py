"""Find prostate cancer in MRI and write DICOM that viewers import. Research use only."""

__version__ = "0.2.0"
