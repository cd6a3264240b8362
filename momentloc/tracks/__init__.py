"""A track is one kind of timed rows."""
