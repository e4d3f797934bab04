"""Fitting and cross-validation: the only code that imports torch or scikit-learn."""
