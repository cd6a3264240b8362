"""A track is one kind of timed rows, such as pictures or speech: how to make them, and how to search them."""
