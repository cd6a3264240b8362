"""A run is a trained scorer on disk: its weights, its settings and its history."""
