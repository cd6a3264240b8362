"""Sweeps, which train and score many runs, and the tables of their results."""
