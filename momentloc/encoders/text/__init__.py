"""Encoders that turn sentences into vectors: word tables, transformers, and the text side of an image-text model."""
