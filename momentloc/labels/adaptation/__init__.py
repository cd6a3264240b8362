"""Learn from a few labels on top of zero-shot, and judge whether that helped."""
