"""Frames, clips, backbones and words."""
