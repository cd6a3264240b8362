"""Metrics, their uncertainty, baselines, and files of predictions. Nothing here runs a model."""
