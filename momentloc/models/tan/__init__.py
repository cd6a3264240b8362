"""2D-TAN (Zhang et al., 2020)."""
