"""Comparing a part of a model that hears audio, such as an encoder, with its Core ML twin."""
