"""Searching a store: the public `Library` and `Locator`, and the stages that a search goes through."""
