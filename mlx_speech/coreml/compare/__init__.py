"""Holding Core ML packages against the parts of a model."""
