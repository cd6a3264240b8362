"""Training: one loop for every model, and the ways to begin or resume a run."""
