"""MR studies in DICOM: headers, series, their roles and their pixels."""
