"""A catalogue of videos, their timed rows and their labels: SQLite beside HDF5 shards."""
