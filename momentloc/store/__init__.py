"""Features and embedded queries on disk: HDF5 shards, a manifest and a recipe."""
