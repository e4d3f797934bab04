"""Synthetic input for `pcadtool demo` and for the tests."""
