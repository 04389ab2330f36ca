"""Plapre, a Danish voice: a Llama decoder, the Kanade codec and the HiFT vocoder."""
