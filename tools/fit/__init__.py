"""Fits the weights of the pipeline's scores on the `tune` halves of the test speech."""
