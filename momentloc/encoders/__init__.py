"""The pretrained networks that turn pictures, sentences and speech into vectors or text."""
