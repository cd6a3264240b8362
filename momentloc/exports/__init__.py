"""Writing moments as clips, tables and timelines, without ever replacing an input."""
