"""A scorer answering stored videos in batches. Training and the library both use it."""
