"""Learns from a few labels on top of zero-shot search, and judges whether that helped."""
