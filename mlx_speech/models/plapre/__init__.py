"""Plapre, a Danish voice: a Llama decoder, the Kanade codec and the HiFT vocoder."""

ROPE_BASE = 100_000.0
NOT_THE_DECODER = "kanade|vocoder"
"""A pattern for the other models in its Core ML release."""
