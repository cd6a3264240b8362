"""Plan the work of `extract`, and run its stages."""
