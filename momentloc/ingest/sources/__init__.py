"""Where videos come from: followed folders, a benchmark's videos, or imported features."""
