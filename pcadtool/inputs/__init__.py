"""Everything that reads users' files: DICOM studies, volumes, cohorts and reference masks."""
