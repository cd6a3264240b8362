"""Editing, importing and exporting labels, and learning from them."""
