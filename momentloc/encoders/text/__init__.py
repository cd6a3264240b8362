"""Sentences to vectors: static tables, contextual encoders, and the text side of an image-text model."""
