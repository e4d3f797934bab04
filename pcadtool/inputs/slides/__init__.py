"""Slide files."""
