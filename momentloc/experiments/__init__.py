"""Scoring and comparing scorers on labels, and sweeps of many runs."""
