"""Cohort tables."""
