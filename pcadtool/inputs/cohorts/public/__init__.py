"""Cohorts from the large public sets, as they lie after download. Only tables and names are read."""
