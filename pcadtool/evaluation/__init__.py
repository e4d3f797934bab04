"""Metrics and plots. All methods, and other tools, are scored alike."""
