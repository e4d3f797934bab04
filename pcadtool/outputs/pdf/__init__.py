"""A document on paper: as a PDF, and as a DICOM object that holds one."""
